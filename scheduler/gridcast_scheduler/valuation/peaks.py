"""What a new peak is likely to cost.

A peak costs nothing if the rest of the month passes it anyway. The last weeks show how high that will be:
each of their days has a lowest peak that the batteries could have held, and the days left are like those.
Nor does it cost anything up to the level that pays for itself, as room to charge in the days left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.tariff import DemandCharge, DemandFee
from gridcast_scheduler.tariff.ratchets import Ratchets
from gridcast_scheduler.valuation.fee_price import FREE_CHANCE, FeePrice
from gridcast_scheduler.valuation.recent_days import Past, daily_arbitrage, lowest_peaks, recent_past

# These were set by hand, on the development data that docs/benchmarks/studies.md names.
LEAST_PAST_DAYS = 7
READY_SHARE = 0.7
"""Without foresight, about this share of a battery's energy is there for a peak."""
INDEPENDENT_SHARE = 0.5
"""Weather and work come in spells, so the days left count as fewer independent ones."""
DRIFT = 0.1
"""The coming weeks may lie higher or lower than the last, with this standard deviation."""
SHIFTS = np.array([-1.28, -0.52, 0, 0.52, 1.28])
"""Five equally likely ones: the normal quantiles 0.1 to 0.9."""
QUIET_CHANCE, MONTH_DAYS = 0.03, 31
"""The chance that a month, or what is left of one, stays below all that the last weeks suggest."""
PEAK_HOURS = 2
"""Grids of peaks span only the power that can be held for this long. More would make them too coarse."""
TRIED_RISES = np.linspace(0, 1, 16) ** 2
"""Places between the lowest of the past days' peaks and one that lets the batteries charge freely."""


@dataclass(frozen=True)
class PeakPrices:
    """The horizon's demand charges, over every month that the peaks of `rates.demand` bind."""

    fees: list[FeePrice]
    ratchets: Ratchets

    def expected(self, peaks_kw: Floats) -> Floats:
        """Return the expected charges of all those months, given the horizon's peaks as [..., peak]."""
        return np.asarray(sum(price.expected(peaks_kw) for price in self.fees) + self.ratchets.cost(peaks_kw))

    def guarded(self, peaks_kw: Floats) -> Floats:
        """Like `expected`, but with a small chance that no later day is higher. So no new peak is free."""
        cost = self.ratchets.cost(peaks_kw)
        for price in self.fees:
            quiet = quiet_chance(price.fee)
            cost = cost + (1 - quiet) * price.expected(peaks_kw) + quiet * price.so_far(peaks_kw)
        return np.asarray(cost)

    def free_kw(self, chance: float = FREE_CHANCE, reached_kw: ArrayLike = 0.0) -> Floats:
        """Return the highest peaks that cost no more than `reached_kw` does, but for this chance."""
        free_kw = self.ratchets.free_kw
        reached_kw = np.full(free_kw.shape, reached_kw, dtype=float)
        for price in self.fees:
            free_kw[price.places] = np.minimum(free_kw[price.places], price.free_kw(reached_kw, chance))
        return np.asarray(np.maximum(free_kw, reached_kw))

    def edges_kw(self, place: int, chance: float = FREE_CHANCE) -> list[float]:
        """Return the levels of one peak that stay just below each step of its fee. They are worth trying."""
        price = next(price for price in self.fees if place in price.places)
        return [float(edge_kw[price.places.index(place)]) for edge_kw in price.edges_kw(chance)]


def quiet_chance(fee: DemandFee) -> float:
    return QUIET_CHANCE * min(MONTH_DAYS / max(fee.days_left, 1), 1)


@lru_cache(maxsize=4)
def peak_prices(horizon: Horizon) -> PeakPrices:
    """Return the price of each of the horizon's demand charges. With no past, every new kW costs in full."""
    past = recent_past(horizon) if horizon.rates.demand else None
    peaks, prices, passed_kw = horizon.state.peaks, [], np.zeros(len(horizon.rates.demand))
    for fee, places in horizon.rates.fees.items():
        own = [horizon.rates.demand[place] for place in places]
        recorded_kw = np.array(fee.highest_kw(peaks, without=[charge.period for charge in own]))
        daily_kw = _past_daily_peaks(horizon, past, fee) if past else np.empty(0)
        if past and fee.days_left and len(daily_kw) >= LEAST_PAST_DAYS:
            later_kw, chances = _highest_of(daily_kw, fee)
            paying_kw = _paying_kw(horizon, past, fee, daily_kw)
            later_kw = np.maximum(later_kw, paying_kw * (later_kw > 0))
        else:
            later_kw, chances = _unknown_days(horizon, own, recorded_kw)
        others_kw = np.hstack([np.broadcast_to(recorded_kw, later_kw.shape), later_kw])
        others_kw = -np.sort(-others_kw)[:, : fee.highest_days]
        so_far_kw = np.array([charge.recorded_kw(peaks) for charge in own])
        prices.append(FeePrice(fee, places, so_far_kw, fee.billed_kw(peaks), recorded_kw, others_kw, chances))
        passed_kw[places] = prices[-1].likely_others_kw()[0]
    ratchets = horizon.ratchets
    floor_kw = np.maximum(ratchets.floor_kw, (ratchets.shares * passed_kw).max(axis=1, initial=0))
    return PeakPrices(prices, replace(ratchets, floor_kw=floor_kw))


def _past_daily_peaks(horizon: Horizon, past: Past, fee: DemandFee) -> Floats:
    """Return the peak that the batteries could have held in a fee's hours on each day read."""
    counted = past.counted(fee.name)
    counted_kw = np.where(counted, past.net_kw, -np.inf)
    seen = (np.isnan(counted_kw).mean(axis=1) < 0.1) & counted.any()
    return lowest_peaks(horizon, counted_kw[seen], past.hours, READY_SHARE)


def _paying_kw(horizon: Horizon, past: Past, fee: DemandFee, daily_kw: Floats) -> float:
    """Return the peak up to which the days left earn more from room to charge than it adds to the bill."""
    charge_kw = sum(min(b.charge_kw, b.capacity_kwh / PEAK_HOURS) for b in horizon.microgrid.battery)
    if not charge_kw:
        return 0.0
    levels_kw = daily_kw.min() + (np.ptp(daily_kw) + charge_kw) * TRIED_RISES
    is_own = [charge.fee == fee for charge in horizon.rates.demand]
    cost = fee.curve(levels_kw) + horizon.ratchets.cost(np.outer(levels_kw, is_own))
    best = (cost - fee.days_left * daily_arbitrage(horizon, past, past.counted(fee.name), levels_kw)).argmin()
    return float(levels_kw[best]) if best else 0.0


def _highest_of(daily_kw: Floats, fee: DemandFee) -> tuple[Floats, Floats]:
    """Return the highest peaks of the days left as [outcome, rank], and each outcome's chance.

    The highest is an order statistic of the past days. The next ones lie one day's share of those below it.
    """
    count, draws = len(daily_kw), max(1.0, fee.days_left * INDEPENDENT_SHARE)
    chances = np.diff(np.linspace(0, 1, count + 1) ** draws)
    ranks = np.arange(fee.highest_days)
    places = np.arange(count)[:, None] - ranks * count / max(fee.days_left, 1)
    ranked_kw = np.interp(places, np.arange(count), np.sort(daily_kw)) * (ranks < fee.days_left)
    levels_kw = (ranked_kw[:, None] * (1 + DRIFT * SHIFTS)[:, None]).reshape(-1, len(ranks))
    order = np.argsort(levels_kw.sum(axis=1), kind="stable")
    return levels_kw[order], np.repeat(chances / len(SHIFTS), len(SHIFTS))[order]


def _unknown_days(
    horizon: Horizon, own: Sequence[DemandCharge], recorded_kw: Floats
) -> tuple[Floats, Floats]:
    """With no past to go by, the days that a mean of daily peaks still lacks are taken to be like these."""
    fee = own[0].fee
    lacking = min(fee.highest_days - int(np.count_nonzero(recorded_kw)) - len(own), ceil(fee.days_left))
    if lacking <= 0:
        return np.zeros((1, fee.highest_days)), np.ones(1)
    counted_kw = np.where([charge.covers for charge in own], horizon.net_kw, -np.inf)
    held_kw = lowest_peaks(horizon, counted_kw, horizon.hours).max()
    ranked_kw = held_kw * (np.arange(fee.highest_days) < lacking)
    return np.outer(1 + DRIFT * SHIFTS, ranked_kw), np.full(len(SHIFTS), 1 / len(SHIFTS))


def passing_saving(horizon: Horizon, grid_kw: Floats, other_kw: Floats) -> float:
    """Return how much of one exchange's demand saving over another the month's rest is likely to undo."""
    peaks_kw, passing = _peaks_kw(horizon, grid_kw, other_kw), 0.0
    for price in peak_prices(horizon).fees:
        ours, theirs = price.so_far(peaks_kw) - price.expected(peaks_kw)
        passing += float(theirs - ours)
    return passing


def ratchet_saving(horizon: Horizon, grid_kw: Floats, other_kw: Floats) -> float:
    """Return what one grid exchange saves over another in the later months that a ratchet binds."""
    ours, theirs = peak_prices(horizon).ratchets.cost(_peaks_kw(horizon, grid_kw, other_kw))
    return float(theirs - ours)


def later_saving(horizon: Horizon, grid_kw: Floats, other_kw: Floats) -> float:
    """Return what the time after the horizon adds to the saving that its bill shows."""
    return ratchet_saving(horizon, grid_kw, other_kw) - passing_saving(horizon, grid_kw, other_kw)


def _peaks_kw(horizon: Horizon, *exchanges_kw: Floats) -> Floats:
    return np.array(
        [[charge.peak_kw(grid_kw) for charge in horizon.rates.demand] for grid_kw in exchanges_kw]
    )
