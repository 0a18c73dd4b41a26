"""The peaks so far as one coordinate of the state, whatever the number of demand charges.

Each charge has a range from what is lost anyway to what hardly any day needs. A rung of the ladder puts all
charges at the same fraction of their ranges, since a high load raises them together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Flags, Floats, Numbers
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.policy.error_model import HIGH, LOW
from gridcast_scheduler.policy.stages import Stages
from gridcast_scheduler.tariff.fee_curve import STEP_MARGIN
from gridcast_scheduler.valuation.peaks import PEAK_HOURS, PeakPrices, peak_prices
from gridcast_scheduler.valuation.recent_days import lowest_peaks

RUNGS = np.linspace(0, 1, 8) ** 1.3
NARROWEST_RANGE = 0.3
"""As a share of the batteries' power."""
MOST_EDGES = 3
"""Each step of a fee adds a rung on either side of it, for this many of a charge's next steps."""


@dataclass(frozen=True)
class PeakLadder:
    """Arrays are by charge, by rung, and by stage first where they vary in time."""

    keys: list[tuple[str, str]]
    prices: PeakPrices
    low_kw: list[float]
    edges_kw: Floats
    """The levels just below each step of a fee."""
    rungs: Floats
    covers: list[list[bool]]
    restarts: Flags
    """Whether no peak so far matters after this stage, as at the end of a billing month."""
    slopes: list[list[float]]
    """How far a kW of each peak moves the place on the ladder. Charges count by what they would cost."""
    caps_kw: Floats
    costs: Floats
    """What the charges that are still open would add to the bill at each rung."""
    ranges_kw: Floats
    """Their ranges, with zero for the others."""

    @classmethod
    def of(cls, horizon: Horizon, stages: Stages) -> Self | None:
        """Return None where there is no demand charge."""
        if not (charges := horizon.rates.demand):
            return None
        prices, covers = (
            peak_prices(horizon),
            np.transpose([charge.covers[stages.like] for charge in charges]),
        )
        low_kw, range_kw = _ranges(horizon, stages, covers[: horizon.steps].T)
        edges = [(k, kw) for k in range(len(charges)) for kw in prices.edges_kw(k)[:MOST_EDGES]]
        sides = [
            (kw * side - low_kw[k]) / range_kw[k] for k, kw in edges for side in (1, 1 + 2 * STEP_MARGIN)
        ]
        rungs = np.unique([*RUNGS, *(place for place in sides if 0 < place < 2)])
        rises_kw = np.outer(rungs, range_kw)

        restarts, still_open = zip(*map(_open_charges, np.split(covers, [horizon.steps])), strict=True)
        kinds, kind = np.unique(np.vstack(still_open), axis=0, return_inverse=True)
        cost = partial(_added_cost, prices, low_kw)
        weights = (cost(np.diag(range_kw)) + 1e-9) * kinds + 1e-12
        return cls(
            [charge.key for charge in charges],
            prices,
            low_kw.tolist(),
            np.array([kw for _, kw in edges]),
            rungs,
            covers.tolist(),
            np.concatenate(restarts),
            (weights / weights.sum(axis=1, keepdims=True) / range_kw)[kind].tolist(),
            np.where(covers[:, None], low_kw + rises_kw, np.inf).min(axis=2),
            cost(rises_kw * kinds[:, None])[kind],
            (range_kw * kinds)[kind],
        )

    def place(self, stage: int, peaks_kw: Sequence[Numbers]) -> Numbers:
        """Return where on the ladder each charge's peak puts the site, as a fraction of the ranges."""
        charges = zip(peaks_kw, self.low_kw, self.slopes[stage], strict=True)
        return sum([slope * (peak_kw - low_kw) for peak_kw, low_kw, slope in charges])

    def cost(self, stage: int, peaks_kw: Floats, places: Floats) -> Floats:
        """Return what peaks [candidate, charge] cost, but for a constant.

        Along the ladder it is interpolated as the cost to go is. Otherwise their sum would dip between rungs.
        """
        alike_kw = self.low_kw + np.outer(np.minimum(places, self.rungs[-1]), self.ranges_kw[stage])
        own, on_ladder = self.prices.guarded(np.array([peaks_kw, alike_kw]))
        return np.asarray(own - on_ladder + np.interp(places, self.rungs, self.costs[stage]))


def _ranges(horizon: Horizon, stages: Stages, covers: Flags) -> tuple[Floats, Floats]:
    """The lowest level is paid for already, or could not be held even on a light day."""
    steps = horizon.steps
    light_kw, heavy_kw = (
        np.where(covers, stages.quantiles_kw[:steps, score] + stages.devices_kw[:steps], -np.inf)
        for score in (LOW, HIGH)
    )
    held_kw = lowest_peaks(horizon, light_kw, horizon.hours)
    power_kw = sum(min(b.discharge_kw, b.capacity_kwh / PEAK_HOURS) for b in horizon.microgrid.battery)
    if horizon.meter_hours > horizon.hours:  # the meter's mean may hide what the batteries cannot shave
        held_kw = np.minimum(
            held_kw, [c.peak_kw(kw) for c, kw in zip(horizon.rates.demand, light_kw, strict=True)]
        )
    low_kw = np.maximum(horizon.paid_peaks_kw, held_kw)
    return low_kw, np.maximum(heavy_kw.max(axis=1) - low_kw, NARROWEST_RANGE * power_kw + TINY_KW)


def _open_charges(covers: Flags) -> tuple[Flags, Flags]:
    """Cut the stages where no charge counts on both sides, and say which still count before the next cut."""
    begun = np.logical_or.accumulate(covers)
    ahead = np.logical_or.accumulate(covers[::-1])[::-1]
    restarts = ~(begun & np.vstack([ahead[1:], np.zeros_like(ahead[:1])])).any(axis=1)
    still_open = covers.copy()
    for stage in reversed(np.flatnonzero(~restarts)):
        still_open[stage] |= still_open[stage + 1]
    return restarts, still_open


def _added_cost(prices: PeakPrices, low_kw: Floats, rises_kw: Floats) -> Floats:
    return prices.guarded(low_kw + rises_kw) - prices.guarded(low_kw)
