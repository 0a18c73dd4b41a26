"""The models by name, and what each `forecast.model` is made of.

A new model is a `Member` in a file here, a line in `_CLASSES` and a name in the settings.
"""

from pkgutil import resolve_name

from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.models.base import Member
from gridcast.forecast.settings import NAIVE_MODELS, NETWORKS, ModelSettings
from gridcast_core.names import GENERATION

_CLASSES = {
    **dict.fromkeys(NETWORKS, "network:NetworkModel"),
    **dict.fromkeys(NAIVE_MODELS, "on_nodes:Naive"),
    "lightgbm": "trees:Trees",
    "qrnn": "qrnn:Qrnn",
    "chronos2": "chronos:Chronos2",
}
"""Imported when used, since each brings a library that is slow to load."""
BLEND = ("rbagcn", "ann", "lightgbm")
BLEND_ON_RICH_WEATHER = ("qrnn", "lightgbm")
"""For generation with more of a weather model's fields than irradiance, temperature and wind speed."""
COLD_START_DAYS = 42
CHRONOS2_SHARE, CHRONOS2_COLD_START_SHARE = 0.4, 0.6
"""Chosen on the development cases of benchmarks/forecast_accuracy.py."""


def member_class(name: str) -> type[Member]:
    found: type[Member] = resolve_name(f"gridcast.forecast.models.{_CLASSES[name]}")
    return found


def member_settings(settings: ModelSettings, target: str, rich_weather: bool = False) -> list[ModelSettings]:
    """Return the settings of the members that are weighed and calibrated, each with a seed of its own."""
    # A site may have three kinds of generation, and second seeds would double the time to its first plan.
    blend: tuple[str, ...] = BLEND if target in GENERATION else (*BLEND, "rbagcn", "ann")
    blend = settings.members or (BLEND_ON_RICH_WEATHER if rich_weather else blend)
    # A model with all of the fixed share still needs some errors to shape its scenarios.
    recipes = {"blend": blend, "blend_chronos2": blend, "chronos2": ("seasonal_naive",)}
    names = recipes.get(settings.model, (settings.model,))
    return [settings.for_member(name, settings.seed + number) for number, name in enumerate(names)]


def fixed_shares(spec: FeatureSpec, trained_days: float) -> dict[str, float]:
    """Return the members that are too slow to replay on past days, and so join with a fixed share."""
    lit = spec.solar and "ghi_wm2" in spec.drivers  # the array's own yield from irradiance is far better
    share = CHRONOS2_COLD_START_SHARE if trained_days < COLD_START_DAYS else CHRONOS2_SHARE
    recipes = {"chronos2": {"chronos2": 1.0}, "blend_chronos2": {} if lit else {"chronos2": share}}
    return recipes.get(spec.settings.model, {})


def fewest_days(settings: ModelSettings) -> int:
    """Return the days of readings that `settings.model` needs."""
    return member_class(settings.model).fewest_days if settings.model in _CLASSES else Member.fewest_days
