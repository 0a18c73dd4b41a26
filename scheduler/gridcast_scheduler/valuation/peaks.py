"""What a new peak is likely to cost.

A peak costs nothing if the rest of the month passes it anyway. The last weeks show how high that will be:
each of their days has a lowest peak that the batteries could have held, and the days left are like those.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gridcast_core.days import HOUR, step_of
from gridcast_core.names import GENERATION
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.tariff import DemandCharge
from gridcast_scheduler.tariff.ratchets import Ratchets

# These were set by hand, on the development data that docs/benchmarks/studies.md names.
PAST_DAYS = 28
LEAST_PAST_DAYS = 7
MONTH_DAYS = 30.4
READY_SHARE = 0.6
"""Without foresight, about this share of a battery's energy is there for a peak."""
INDEPENDENT_SHARE = 0.5
"""Weather and work come in spells, so the days left count as fewer independent ones."""
DRIFT = 1 + 0.05 * np.array([-1.28, -0.52, 0, 0.52, 1.28])
"""Five equally likely shifts of the coming weeks: the normal quantiles 0.1 to 0.9, at a spread of 5%."""
FREE_CHANCE = 0.25
"""The linear program takes a peak as free where it has no more than this chance to be the month's."""


class Past(NamedTuple):
    """The last whole 24-hour days before the horizon, oldest first."""

    times: pd.DatetimeIndex
    net_kw: Floats
    """As [day, step], with gaps as NaN."""


@dataclass(frozen=True)
class PeakPrice:
    """One demand charge in its own month."""

    per_kw: float
    floor_kw: float
    """This much is billed already."""
    later_kw: Floats
    """The peaks that the rest of the month may bring, in rising order."""
    chances: Floats

    def passed_kw(self, chance: float) -> float:
        """Return a level that the rest of the month reaches anyway, but for this chance."""
        return float(self.later_kw[np.searchsorted(self.chances.cumsum(), chance)])

    def expected(self, peak_kw: ArrayLike) -> Floats:
        """Return the month's expected charge, if the horizon peaks at this level."""
        billed_kw = np.maximum(np.maximum(peak_kw, self.floor_kw)[..., None], self.later_kw)
        return np.asarray(self.per_kw * billed_kw @ self.chances)


@dataclass(frozen=True)
class PeakPrices:
    """The horizon's demand charges, over every month that its peaks bind."""

    charges: list[PeakPrice]
    ratchets: Ratchets

    def floors_kw(self, chance: float = FREE_CHANCE) -> Floats:
        """Return what each charge bills in its own month anyway, but for this chance."""
        return np.array([max(price.floor_kw, price.passed_kw(chance)) for price in self.charges])

    def free_kw(self, chance: float = FREE_CHANCE) -> Floats:
        """Return the peaks that add to no month's bill, but for this chance."""
        return np.minimum(self.floors_kw(chance), self.ratchets.free_kw)

    def expected(self, peaks_kw: Floats) -> Floats:
        """Return the expected charges of all those months, given the horizon's peaks as [..., charge]."""
        own_months = sum(price.expected(peaks_kw[..., k]) for k, price in enumerate(self.charges))
        return np.asarray(own_months + self.ratchets.cost(peaks_kw))


@lru_cache(maxsize=2)
def recent_past(horizon: Horizon) -> Past | None:
    past = horizon.outlook.past
    if past is None or len(past) < 2 or "load_kw" not in past:
        return None
    step = step_of(past.index)
    per_day = round(24 * HOUR / step)
    end = past.index[-1] + (horizon.frame.index[0] - past.index[-1]) // step * step
    index = pd.date_range(end=end - step, periods=PAST_DAYS * per_day, freq=step).tz_convert(
        horizon.timeline.zone
    )
    made_kw = sum(np.nan_to_num(past[name].to_numpy(dtype=float)) for name in GENERATION if name in past)
    net_kw = np.append(past["load_kw"].to_numpy(dtype=float) - made_kw, np.nan)
    rows = (index[0] - past.index[0]) // step + np.arange(len(index))
    return Past(
        index, net_kw[np.where((rows >= 0) & (rows < len(past)), rows, -1)].reshape(PAST_DAYS, per_day)
    )


@lru_cache(maxsize=4)
def peak_prices(horizon: Horizon) -> PeakPrices:
    """Return the price of each of the horizon's demand charges. With no past, every new kW costs in full."""
    past = recent_past(horizon) if horizon.rates.demand else None
    earlier = horizon.tariff.demand_charges(past.times) if past else ()
    prices = []
    for charge in horizon.rates.demand:
        later_kw, chances = np.zeros(1), np.ones(1)
        covers = [other.covers for other in earlier if other.name == charge.name]
        if past and covers and charge.share_left:
            counted_kw = np.where(np.any(covers, axis=0).reshape(past.net_kw.shape), past.net_kw, -np.inf)
            seen = np.isnan(counted_kw).mean(axis=1) < 0.1
            if seen.sum() >= LEAST_PAST_DAYS:
                held_kw = lowest_peaks(horizon, counted_kw[seen], 24 / counted_kw.shape[1], READY_SHARE)
                later_kw, chances = _highest_of(held_kw, charge)
        prices.append(PeakPrice(charge.price_per_kw, charge.floor_kw(horizon.state.peaks), later_kw, chances))
    ratchets = horizon.ratchets
    passed_kw = ratchets.shares * [price.passed_kw(FREE_CHANCE) for price in prices]
    floor_kw = np.maximum(ratchets.floor_kw, passed_kw.max(axis=1, initial=0))
    return PeakPrices(prices, replace(ratchets, floor_kw=floor_kw))


def _highest_of(daily_kw: Floats, charge: DemandCharge) -> tuple[Floats, Floats]:
    """Return the distribution of the highest of the days left: the daily one, to the power of their count."""
    draws = max(1.0, charge.share_left * MONTH_DAYS * INDEPENDENT_SHARE)
    chances = np.diff(np.linspace(0, 1, len(daily_kw) + 1) ** draws)
    levels_kw = np.outer(np.sort(daily_kw), DRIFT).ravel()
    order = np.argsort(levels_kw, kind="stable")
    return levels_kw[order], np.repeat(chances / len(DRIFT), len(DRIFT))[order]


def lowest_peaks(horizon: Horizon, net_kw: Floats, hours: float, ready_share: float = 1.0) -> Floats:
    """Return the lowest cap that the batteries could hold through each row from full, by bisection."""
    batteries = horizon.microgrid.battery
    net_kw = np.where(np.isnan(net_kw), -np.inf, net_kw)
    high = net_kw.max(axis=1).clip(0)
    if not batteries:
        return np.asarray(high)
    ready_kwh = ready_share * sum(
        b.present_kwh(horizon.state) * (b.soc_max - b.floor_soc) * b.discharge_efficiency for b in batteries
    )
    round_trip = np.mean([b.charge_efficiency * b.discharge_efficiency for b in batteries])
    charge_kw, low = (
        sum(b.charge_kw for b in batteries),
        (high - sum(b.discharge_kw for b in batteries)).clip(0),
    )
    for _ in range(10):
        cap = (low + high) / 2
        over_kw = np.maximum(net_kw - cap[:, None], -charge_kw)
        spent_kwh = hours * np.where(over_kw > 0, over_kw, over_kw * round_trip).cumsum(axis=1)
        below_full_kwh = spent_kwh - np.minimum.accumulate(spent_kwh.clip(max=0), axis=1)
        holds = below_full_kwh.max(axis=1) <= ready_kwh
        low, high = np.where(holds, low, cap), np.where(holds, cap, high)
    return np.asarray(high)


def passing_saving(horizon: Horizon, grid_kw: Floats, other_kw: Floats) -> float:
    """Return how much of one exchange's demand saving over another the month's rest is likely to undo."""
    passing = 0.0
    for charge, price in zip(horizon.rates.demand, peak_prices(horizon).charges, strict=True):
        peaks_kw = np.array([charge.peak_kw(grid_kw), charge.peak_kw(other_kw)])
        unseen = price.per_kw * np.maximum(peaks_kw, price.floor_kw) - price.expected(peaks_kw)
        passing += float(unseen[1] - unseen[0])
    return passing


def ratchet_saving(horizon: Horizon, grid_kw: Floats, other_kw: Floats) -> float:
    """Return what one grid exchange saves over another in the later months that a ratchet binds."""
    peaks_kw = [[charge.peak_kw(kw) for charge in horizon.rates.demand] for kw in (grid_kw, other_kw)]
    ours, theirs = peak_prices(horizon).ratchets.cost(peaks_kw)
    return float(theirs - ours)


def later_saving(horizon: Horizon, grid_kw: Floats, other_kw: Floats) -> float:
    """Return what the time after the horizon adds to the saving that its bill shows."""
    return ratchet_saving(horizon, grid_kw, other_kw) - passing_saving(horizon, grid_kw, other_kw)
