"""The error of a weather forecast, or of having none, in the band and in the scenarios.

Models learn from the history's weather, which is mostly observed. Training measures how far the forecast
moves when the usual weather stands in for it, and a weather forecast errs by a share of that. For PV the
share is of the last weeks' range from dull to bright, which follows the season.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from gridcast.forecast.arguments import as_earlier_forecasts
from gridcast.forecast.arrays import Array
from gridcast.forecast.features.baselines import USUAL_DAYS, SolarBaseline, baseline_of
from gridcast.forecast.features.batch import error_scale
from gridcast.forecast.features.profiles import filled
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.task import Task
from gridcast.forecast.models.base import Model
from gridcast.forecast.postprocess.residuals import Residuals
from gridcast_core.days import DAY

WeatherSource = Literal["forecast", "observed"] | pd.DataFrame
TYPICAL_ERROR_SHARES = {"ghi_wm2": 0.7, "temp_c": 0.4, "wind_speed_ms": 0.5}
"""A day ahead. benchmarks/forecast_bands.py finds 0.75 and 0.38 in real forecasts; wind's is assumed."""
WIDE_BAND = 0.4
"""PV's band is about 0.75 of its mean on GEFCom2014's weather forecasts, and far less on observed weather."""
SKILL_DAYS = 5
"""After its first day, a weather forecast's skill fades with this time constant (Bauer et al., 2015)."""
ARCHIVE_PRIOR_DAYS = 5
"""With this many days of a site's own earlier forecasts, they count as much as the typical error."""


def occlusion_spreads(
    model: Model, tasks: Sequence[Task], bands: list[Array], labels: Array
) -> dict[str, float]:
    """Hide each known-ahead column in turn. Return how far the median moves in 80% of steps, in spreads."""
    line, spreads = tasks[0].timeline, {}
    if not line.spec.drivers:
        return {}
    scale, seeing = error_scale(tasks), np.array(bands)[..., 1]
    seen = np.isfinite(labels[[task.rows for task in tasks]])
    weights = seen * scale / line.recent_level([task.origin for task in tasks])[:, None] + 1e-12
    for name in line.spec.drivers:
        hidden = model.predict([replace(task, masked=frozenset([name])) for task in tasks], [0.5])
        moved = np.abs(np.array(hidden)[..., 0] - seeing) / scale
        spreads[name] = float(np.quantile(moved, 0.8, weights=weights, method="inverted_cdf"))
    return spreads


def typical_shares(spec: FeatureSpec, bands: list[Array]) -> dict[str, float]:
    """Return the shares to assume, or none if the band shows that the model learnt from weather forecasts."""
    low, median, high = np.concatenate(bands).mean(axis=0)
    if spec.has_rich_weather and high - low > WIDE_BAND * median:
        return {}
    return {name: share for name, share in TYPICAL_ERROR_SHARES.items() if name in spec.drivers}


def error_shares(task: Task, typical: Mapping[str, float], weather: WeatherSource) -> dict[str, float]:
    """Return each weather column's day-ahead error, as a share of the error of the usual day's weather."""
    if isinstance(weather, str) and weather in ("forecast", "observed"):
        return dict(typical) if weather == "forecast" else {}
    line, shares, weather = task.timeline, dict(typical), as_earlier_forecasts(weather)
    for name in shares.keys() & set(weather.columns):
        observed, table = line.fine[name], line.fine_table
        forecast = weather[name].reindex(line.index).to_numpy(float)
        usual = table.mean(observed, USUAL_DAYS).at(table.running)
        errors = np.array([forecast - observed, usual - observed])[:, : task.origin]
        errors = errors[:, np.isfinite(errors).all(axis=0)][:, -60 * table.slots :]
        (own, unaided), days = np.square(errors).sum(axis=1), errors.shape[1] / table.slots
        trust = days / (days + ARCHIVE_PRIOR_DAYS)
        shares[name] += trust * (min(1, np.sqrt(own / (unaided + 1e-12))) - shares[name])
    return shares


def widened(band: Array, task: Task, spreads: Mapping[str, float], shares: Mapping[str, float]) -> Array:
    """Add to a band [step, 3], in quadrature, what is not known about the known-ahead columns."""
    line, spec = task.timeline, task.timeline.spec
    absent = {name: np.isnan(line.fine[name][task.rows, None]) for name in spreads}
    if not shares and not any(map(np.any, absent.values())):
        return band
    scale, median = error_scale([task]).T, band[:, 1:2]
    unaided = {name: size * scale for name, size in spreads.items()}
    missing = sum(absent[name] * error**2 for name, error in unaided.items())
    room = np.full(band.shape, np.inf)
    if spec.solar and "ghi_wm2" in shares:
        dull, bright = _recent_range(task)
        unaided["ghi_wm2"] = filled((bright - dull) / 2, unaided["ghi_wm2"])
        room[:, 2:] = np.fmax(1.05 * bright - median, 0.1 * median)  # little lies above a cloudless sky
    skill = np.exp(-(np.arange(task.steps)[:, None] * (spec.step / DAY) - 1).clip(0) / SKILL_DAYS)
    foretold = sum(
        ~absent[name] * (unaided[name] * (1 - skill * (1 - share))) ** 2 for name, share in shares.items()
    )
    own, foretold = np.square(band - median), np.minimum(foretold, room**2)
    # Generation errs by little else, so where its band is wider already, it has seen such errors.
    variance = own + foretold if spec.follows_calendar else np.maximum(own, foretold)
    return np.asarray(median + np.sqrt(variance + missing) * [-1, 0, 1])


def _recent_range(task: Task) -> tuple[Array, Array]:
    """Return [step, 1] for a dull and a bright day of the last four weeks, under each step's own sun."""
    line, patches = task.timeline, task.rows[:, None] // task.timeline.spec.patch
    baseline, view = SolarBaseline(line, frozenset()), line.table.view(patches, patches[:1])
    profiles = line.table.quantiles(baseline.values / baseline.sky, (0.05, 0.97), 28)
    dull, bright = (profile.at(view) for profile in profiles)
    return dull * view.now(baseline.sky), bright * view.now(baseline.sky)


def with_weather_paths(errors: Residuals, task: Task, band: Array, wide: Array) -> Residuals:
    """Mix the target's departures from its usual day into the errors, by the weather's share of the variance.

    A wrong weather forecast stays wrong for hours, as those departures do and the model's errors do not.
    """
    own, total = (np.square(each[:, 2] - each[:, 0]).sum() for each in (band, wide))
    if own >= 0.9 * total or not len(errors):
        return errors
    line, baseline = task.timeline, baseline_of(task.timeline, frozenset())
    departure = (baseline.values - baseline.usual(line.table.running)) / baseline.spread(line.table.running)
    rows, off_grid = np.divmod(errors.epoch_s - line.epoch_s(np.arange(1)), line.spec.step_s)
    paths = np.where((rows >= 0) & (off_grid == 0), filled(departure)[rows.clip(0) // line.spec.patch], 0)
    own_size, path_size = (np.quantile(np.abs(each), 0.9) + 1e-9 for each in (errors.error, paths))
    mixed = np.sqrt(own / total) * errors.error + np.sqrt(1 - own / total) * paths * own_size / path_size
    return replace(errors, error=mixed)
