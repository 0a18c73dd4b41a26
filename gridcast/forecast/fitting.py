"""From a history to a forecaster: train, weigh, calibrate, then learn the validation period too."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gridcast.forecast.arguments import as_place, as_settings, as_table, require_columns
from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.models.base import Member
from gridcast.forecast.models.catalogue import fewest_days, fixed_shares, member_class, member_settings
from gridcast.forecast.models.on_nodes import FeatureGraphModel
from gridcast.forecast.place import Place
from gridcast.forecast.postprocess.blend import Blend
from gridcast.forecast.postprocess.calibration import rolling_residuals, rolling_tasks
from gridcast.forecast.postprocess.weather import occlusion_spreads, typical_shares
from gridcast.forecast.quantiles import BAND
from gridcast.forecast.settings import ForecastSettings, ModelSettings
from gridcast.forecast.threads import one_thread
from gridcast_core.days import DAY
from gridcast_core.errors import UserError

ERROR_DAYS = 42
"""How many days of errors are kept for calibration and scenarios."""


def fit(
    past: pd.DataFrame | pd.Series,
    target: str | None = None,
    settings: ForecastSettings | Mapping[str, object] | str | None = None,
    place: Place | str | None = None,
    known_ahead: Sequence[str] = (),
) -> Forecaster:
    """Train a model of the column `target` of `past`, a table or Series with a zone-aware index.

    `settings` may be just a model's name, and `place` just a country. `known_ahead` names the columns of
    numbers, flags or categories whose future values `predict` will be given. The target never is one.
    """
    if isinstance(past, pd.Series) and isinstance(target, str):
        past = past.rename(target)
    past = as_table(past, "past", "load_kw")
    target = past.columns[0] if target is None and past.shape[1] == 1 else target
    if not isinstance(target, str):
        raise UserError(f"`target` must name the column to forecast. Choose from: {', '.join(past.columns)}.")
    known_ahead = (
        [known_ahead] if isinstance(known_ahead, str) else [] if known_ahead is None else list(known_ahead)
    )
    require_columns(past, known_ahead, ", which `known_ahead` names")
    settings = as_settings(settings).for_target(target)
    with one_thread():
        return _fit(
            TrainingData(past, target, settings, as_place(place), known_ahead, fewest_days(settings, target))
        )


def train_member(data: TrainingData, settings: ModelSettings) -> Member:
    return member_class(settings.model).fit(data, settings)


def _fit(data: TrainingData) -> Forecaster:
    spec, settings, line = data.spec, data.spec.settings, data.line
    readings = data.readings[spec.target].dropna()
    trained_days = len(readings) * (spec.step / DAY)
    shares = fixed_shares(spec, trained_days)
    fixed = [train_member(data, settings.for_member(name, settings.seed)) for name in shares]
    selection = _select_nodes(data) if settings.select else None
    blend = Blend.weigh(
        [train_member(data, own) for own in member_settings(settings, spec.target, spec.has_rich_weather)],
        data,
    )

    first, last = np.flatnonzero(np.isfinite(line.measured))[[0, -1]]
    tasks = rolling_tasks(line, line.row(line.index[first] + DAY), last + 1, ERROR_DAYS)
    bands = blend.predict(tasks, BAND)
    weather_spreads = occlusion_spreads(blend, tasks, bands, data.labels)
    for member in blend.members:
        member.fine_tune(data)
    return Forecaster(
        spec=spec,
        nodes=max((each.nodes for each in blend.members if isinstance(each, FeatureGraphModel)), default=()),
        blend=blend,
        fixed=Blend(fixed, list(shares.values())),
        trained_until=data.trained_until,
        trained_days=trained_days,
        validation_start=data.validation_start,
        errors=rolling_residuals(tasks, bands, data.labels),
        weather_spreads=weather_spreads,
        weather_error_shares=typical_shares(spec, bands),
        last_readings=readings.astype(np.float32),
        input_means=spec.daily_means(data.readings),
        selection=selection,
    )


def _select_nodes(data: TrainingData) -> pd.DataFrame:
    """Narrow the samples to the selected nodes, and return why each was kept or dropped."""
    from gridcast.forecast.training.searches import select_nodes  # the optimizers are slow to import

    selection = select_nodes(data.samples, data.spec.settings)
    data.samples = data.samples.only(selection.features)
    return selection.table
