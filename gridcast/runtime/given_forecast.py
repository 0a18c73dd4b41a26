"""A user's own forecast: quantiles such as `load_kw_q10` become a central forecast and scenarios."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri

from gridcast.site import FLOWS
from gridcast_core.days import HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_scheduler.arrays import Floats

QUANTILE_COLUMNS = {
    flow: {column_name(f"{flow}_q{permille / 10:g}"): permille / 1000 for permille in range(1, 1000)}
    for flow in FLOWS
}
HOURLY_PERSISTENCE = 0.85
"""The correlation of day-ahead load errors an hour apart. Real buildings show 0.8 to 0.96."""


class GivenForecast(NamedTuple):
    frame: pd.DataFrame
    """With each flow's median under its own name."""
    scenarios: dict[str, Floats]
    quantiles: dict[str, dict[float, Floats]]
    """Of the flows that have a band, as the scenarios are."""


def central_and_scenarios(frame: pd.DataFrame, count: int) -> GivenForecast:
    scenarios, bands, random = {}, {}, np.random.default_rng(0)
    for flow, levels in QUANTILE_COLUMNS.items():
        names = {levels[name]: name for name in frame.columns if name in levels}
        if not names:
            continue
        quantiles = frame[list(names.values())].set_axis(list(names), axis=1)
        frame = frame.drop(columns=list(names.values()))
        if flow not in frame and 0.5 not in names:
            raise UserError(
                f"The outlook has {', '.join(names.values())}, but no {flow} or {flow}_q50. Add one."
            )
        frame[flow] = frame[flow] if flow in frame else quantiles[0.5]
        quantiles[0.5] = frame[flow]
        quantiles = quantiles.sort_index(axis=1)
        if (faulty := quantiles.isna().any(axis=1) | (quantiles.diff(axis=1) < -1e-6).any(axis=1)).any():
            raise UserError(
                f"The quantiles of {flow} are missing or out of order at {faulty.idxmax():%Y-%m-%d %H:%M}. "
                "Correct them."
            )
        if count and len(quantiles.columns) > 1:
            scenarios[flow] = _scenarios(quantiles, count, random)
            bands[flow] = dict(zip(sorted({*names, 0.5}), quantiles.to_numpy(float).T, strict=True))
    return GivenForecast(frame, scenarios, bands)


def _scenarios(quantiles: pd.DataFrame, count: int, random: np.random.Generator) -> Floats:
    """Draw from a Gaussian copula with AR(1) errors in antithetic pairs. The outer slopes give the tails."""
    kept = HOURLY_PERSISTENCE ** (step_of(quantiles.index) / HOUR)
    scores = random.standard_normal(((count + 1) // 2, len(quantiles)))
    for step in range(1, len(quantiles)):
        scores[:, step] = kept * scores[:, step - 1] + np.sqrt(1 - kept**2) * scores[:, step]
    scores = np.concatenate([scores, -scores])[:count]
    knots, values, steps = (
        ndtri(quantiles.columns.to_numpy(float)),
        quantiles.to_numpy(),
        np.arange(len(quantiles)),
    )
    lower = np.clip(np.searchsorted(knots, scores) - 1, 0, len(knots) - 2)
    slopes = np.diff(values) / np.diff(knots)
    paths = values[steps, lower] + slopes[steps, lower] * (scores - knots[lower])
    return np.asarray(paths.clip(min(values.min(), 0)))
