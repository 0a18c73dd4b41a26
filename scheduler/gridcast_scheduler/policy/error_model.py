"""How the net load departs from its forecast: how far in each step, and how long a departure lasts.

An error is counted as a normal score, its place among the forecast's own quantiles, so skew and tails stay
as the forecaster measured them. A score is a lasting part, AR(1), plus noise. A steady-state Kalman filter
estimates the lasting part, and that estimate is the policy's memory of the day so far.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from math import sqrt
from statistics import NormalDist

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gridcast_scheduler.arrays import TINY_KW, Floats, hat_weights, located
from gridcast_scheduler.horizon import Horizon

HOURLY_PERSISTENCE, PERSISTENCE_WITHOUT_PEAKS = 0.88, 0.7
"""The errors that set peaks last longer than most."""
LASTING_SHARE = 0.7
"""Of a score's variance. Fitting this and the persistence to each site gained nothing."""
SPREAD = 1.0
"""Errors are taken to be this much larger than the forecast says."""
TELLING_HOURS = 8
"""From the small hours to noon."""

SCORES = np.array([-2.33, -1.28, -0.67, 0, 0.67, 1.28, 1.64, 2.33, 3.5])
"""Where the net load's quantiles are tabled. The last is extrapolated from the two before it."""
LOW, UPPER, UNLIKELY, HIGH = 1, -4, -3, -2
"""The places of the quantiles 0.1, 0.9, 0.95 and 0.99 among them."""
ESTIMATES = np.linspace(-1.2, 2, 5)
"""The grid of the filter's estimate. It reaches further up, where peaks are set."""
NOISE_EDGES = np.array([0, 0.2, 0.55, 0.82, 0.95, 0.992, 1])
"""Cuts the noise into outcomes by probability, finely in the upper tail."""
SCENARIO_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9)
"""The quantiles that a few scenarios can show."""

_score = np.vectorize(NormalDist().inv_cdf)
_CHANCES = np.diff(NOISE_EDGES)
_NOISE = _score(NOISE_EDGES[:-1] + _CHANCES / 2)
EXPECTATION = np.kron(np.eye(len(ESTIMATES)), _CHANCES[:, None]).astype(float)
"""Takes the mean over the noise, from [..., outcome] to [..., estimate]."""


def persistence_of(horizon: Horizon) -> float:
    return HOURLY_PERSISTENCE if horizon.rates.demand else PERSISTENCE_WITHOUT_PEAKS


@dataclass(frozen=True)
class ErrorFilter:
    """The model for steps of one length. An outcome is one estimate before the step, with one noise."""

    persistence: float
    kept: float
    gain: float
    placing: Floats
    """Turns the quantiles [..., score] into the outcomes' net loads."""
    following: Floats
    """Turns values [..., estimate] after the step into those that each outcome leads to."""

    @classmethod
    @lru_cache(maxsize=16)
    def for_steps_of(cls, hours: float, persistence: float, metered_steps: float = 1.0) -> "ErrorFilter":
        """A meter that averages several steps sees less of their noise."""
        kept, noise = persistence**hours, 1 - LASTING_SHARE
        drift = LASTING_SHARE * (1 - kept**2)
        half = (noise * (1 - kept**2) - drift) / 2
        doubt = sqrt(half**2 + drift * noise) - half  # the estimate's variance, from the Riccati equation
        gain = doubt / (doubt + noise)
        surprise = sqrt((doubt + noise / metered_steps) / (_CHANCES @ _NOISE**2)) * _NOISE
        scores, after = ((ESTIMATES[:, None] + share * surprise).ravel() for share in (1, gain))
        return cls(persistence, kept, gain, hat_weights(SCORES, scores), hat_weights(ESTIMATES, kept * after))

    def updated(self, estimate: float, quantiles_kw: Floats, net_kw: float, weight: float = 1.0) -> float:
        """Return the next step's expected score, once this step's net load is known."""
        if quantiles_kw.item(-1) < quantiles_kw.item(0) + TINY_KW:
            return self.kept * estimate
        lower, share = located(quantiles_kw, net_kw)
        score: float = (1 - share) * SCORES.item(lower) + share * SCORES.item(lower + 1)
        return self.kept * (estimate + weight * self.gain * (score - estimate))


def error_weights(horizon: Horizon, quantiles_kw: Floats) -> Floats:
    """Return how much each step's error tells of the coming ones: its variance over the largest of theirs.

    A kettle at night says nothing of the day's clouds. Under a demand charge all count in full, since a
    building that runs high in the morning sets its peak later.
    """
    if horizon.rates.demand:
        return np.ones(len(quantiles_kw))
    variance = (quantiles_kw[:, UPPER] - quantiles_kw[:, LOW]) ** 2 + TINY_KW**2
    ahead = max(round(TELLING_HOURS / horizon.hours), 1)
    return np.asarray(variance / sliding_window_view(np.pad(variance, (0, ahead - 1)), ahead).max(axis=1))


def net_quantiles(horizon: Horizon) -> Floats:
    """Return the net load as [step, score], for the horizon and as far past it as the forecast goes.

    The flows' errors are taken as independent, and add in quadrature. A CVaR weight moves all scores up
    towards the mean of those beyond its level.
    """
    planning, given = horizon.microgrid.planning, horizon.outlook.quantiles
    tail_mean = NormalDist().pdf(_score(max(planning.cvar_level, 1e-9))) / (1 - planning.cvar_level)
    scores = SCORES + planning.cvar_weight * tail_mean
    if not given:
        paths_kw = horizon.net_of(horizon.scenario_flows)
        found_kw = np.quantile(paths_kw, SCENARIO_LEVELS, axis=0, method="inverted_cdf")
        net_kw = _at_scores(dict(zip(SCENARIO_LEVELS, found_kw, strict=True)), scores)
        return np.asarray(horizon.net_kw[:, None] + SPREAD * (net_kw - horizon.net_kw[:, None]))

    steps = min(len(levels[0.5]) for levels in given.values())
    central_kw, variance = np.full(steps, float(horizon.microgrid.standby_kw)), np.zeros((steps, len(scores)))
    for name, flow_kw in horizon.flows.items():
        sign, median_kw = 1 if name == "load_kw" else -1, np.resize(flow_kw, steps)
        values_kw = median_kw[:, None]
        if name in given:
            own_kw = given[name][0.5][:steps]
            median_kw[horizon.steps :] = own_kw[horizon.steps :]
            values_kw = _at_scores(given[name], sign * scores)[:steps] + (median_kw - own_kw)[:, None]
            values_kw = values_kw.clip(0 if median_kw.min() >= 0 else -np.inf)
        if name == "pv_kw":
            median_kw, values_kw = (kw - horizon.microgrid.pv.clipped_kw(kw) for kw in (median_kw, values_kw))
        central_kw += sign * median_kw
        variance += (values_kw - median_kw[:, None]) ** 2
    central_kw[: horizon.steps] = horizon.net_kw
    return np.asarray(central_kw[:, None] + SPREAD * np.sign(scores) * np.sqrt(variance))


def _at_scores(quantiles: Mapping[float, Floats], scores: Floats) -> Floats:
    """Interpolate as [step, score]. Beyond the given levels the tails grow as Student's t with 4 degrees."""
    levels = sorted(quantiles)
    known, values = _heavy(_score(levels)), np.column_stack([quantiles[level] for level in levels])
    if len(levels) == 1:
        return np.repeat(values, len(scores), axis=1)
    within = scores.clip(SCORES[0], SCORES[HIGH])
    slope = (_heavy(SCORES[HIGH]) - _heavy(SCORES[HIGH - 1])) / (SCORES[HIGH] - SCORES[HIGH - 1])
    wanted = _heavy(within) + slope * (scores - within)
    lower = np.clip(np.searchsorted(known, wanted) - 1, 0, len(levels) - 2)
    slopes = np.diff(values) / np.diff(known)
    return np.asarray(values[:, lower] + slopes[:, lower] * (wanted - known[lower]))


def _heavy(scores: Floats) -> Floats:
    return scores + 0.1 * scores**3
