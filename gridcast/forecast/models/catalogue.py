"""The models by name, and what each `forecast.model` is made of.

A new model is a `Member` in a file here, a line in `_CLASSES` and a name in the settings.
"""

from pkgutil import resolve_name

from gridcast.forecast.features.spec import WEATHER_DRIVEN, FeatureSpec
from gridcast.forecast.models.base import Member
from gridcast.forecast.settings import NAIVE_MODELS, NETWORKS, ModelSettings, NetworkSettings
from gridcast_core.names import GENERATION

_CLASSES = {
    "rbagcn_pretrained": "pretrained:Pretrained",
    "rbagcn_adapted": "pretrained:Adapted",
    **dict.fromkeys(NETWORKS, "network:NetworkModel"),
    **dict.fromkeys(NAIVE_MODELS, "on_nodes:Naive"),
    "lightgbm": "trees:Trees",
    "qrnn": "qrnn:Qrnn",
    "chronos2": "chronos:Chronos2",
}
"""Imported when used, since each brings a library that is slow to load."""
BLEND_ON_RICH_WEATHER = ("qrnn", "lightgbm")
"""For generation with more of a weather model's fields than irradiance, temperature and wind speed."""
SITE_TRAINED = ("rbagcn", "ann", "lightgbm")
_SITE_TRAINING_SETTINGS = (NetworkSettings.model_fields.keys() - {"device"}) | {
    *("inputs", "window_hours", "patch_minutes", "features", "select", "max_sensors", "frif"),
    *("trend_target", "trees"),
}
"""The pretrained network reads none of these, so whoever sets one wants the site-trained models."""
COLD_START_DAYS = 42
CHRONOS2_SHARE, CHRONOS2_COLD_START_SHARE = 0.4, 0.6
"""Chosen on the development cases of benchmarks/forecast_accuracy.py."""


def member_class(name: str) -> type[Member]:
    found: type[Member] = resolve_name(f"gridcast.forecast.models.{_CLASSES[name]}")
    return found


def member_settings(settings: ModelSettings, target: str, rich_weather: bool = False) -> list[ModelSettings]:
    """Return the settings of the members that are weighed and calibrated, each with a seed of its own."""
    usual = BLEND_ON_RICH_WEATHER if rich_weather else _usual_members(settings, target)
    blend = settings.members or usual
    # A model with all of the fixed share still needs some errors to shape its scenarios.
    recipes = {"blend": blend, "blend_chronos2": blend, "chronos2": ("seasonal_naive",)}
    names = recipes.get(settings.model, (settings.model,))
    return [settings.for_member(name, settings.seed + number) for number, name in enumerate(names)]


def _usual_members(settings: ModelSettings, target: str) -> tuple[str, ...]:
    fields = ModelSettings.model_fields
    is_tailored = any(getattr(settings, name) != fields[name].default for name in _SITE_TRAINING_SETTINGS)
    # Leads of under a day are the site-trained models' own: they work at the meter's step.
    if is_tailored or settings.horizon_hours < 24:
        return SITE_TRAINED if target in GENERATION else (*SITE_TRAINED, "rbagcn", "ann")
    usual = ("ann", "lightgbm") if target in (*GENERATION, *WEATHER_DRIVEN) else ("rbagcn_adapted",)
    return (*usual, *(name for name in SITE_TRAINED if name in settings.networks and name not in usual))


def fixed_shares(spec: FeatureSpec, trained_days: float) -> dict[str, float]:
    """Return the members that are too slow to replay on past days, and so join with a fixed share."""
    lit = spec.solar and "ghi_wm2" in spec.drivers  # the array's own yield from irradiance is far better
    share = CHRONOS2_COLD_START_SHARE if trained_days < COLD_START_DAYS else CHRONOS2_SHARE
    recipes = {"chronos2": {"chronos2": 1.0}, "blend_chronos2": {} if lit else {"chronos2": share}}
    return recipes.get(spec.settings.model, {})


def fewest_days(settings: ModelSettings, target: str) -> int:
    """Return the days of readings that `settings.model` needs."""
    members = [own.model for own in member_settings(settings, target)]
    return max(
        member_class(name).fewest_days
        for name in ([settings.model] if settings.model in _CLASSES else members)
    )
