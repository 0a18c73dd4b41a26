"""The one bill. Plans, replays and reports all pay through it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.demand import ALL_HOURS
from gridcast_scheduler.tariff.peaks import DemandFee, Peaks
from gridcast_scheduler.tariff.rates import Rates

YEAR_HOURS = 8760


@dataclass(frozen=True)
class DemandLine:
    """What one metered peak adds to its demand charge."""

    name: str
    period: str
    peak_kw: float
    floor_kw: float
    cost: float


@dataclass(frozen=True)
class Bill:
    """Money paid, in the tariff's currency. Earnings are negative."""

    energy: float
    demand: float
    """What these steps add to the demand charges that the peaks before them had already incurred."""
    fixed: float
    """The standing charges, and what brings the bill up to its minimum."""
    peaks: Peaks
    """The peaks after these steps."""
    lines: tuple[DemandLine, ...]
    energy_by_step: Floats
    ratcheted: float
    """Not part of the total: what the peaks before had incurred, by a ratchet, in months that begin here."""

    @property
    def total(self) -> float:
        return self.energy + self.demand + self.fixed


def bill(rates: Rates, grid_kw: ArrayLike, peaks: Peaks | None = None) -> Bill:
    """Return the cost of a grid exchange (positive on import), given the peaks before its first step.

    Tier limits and minimum charges are shared out over time where the steps cover only part of a month.
    """
    grid_kw, before = np.asarray(grid_kw, dtype=float), peaks or {}
    lines, after, ratcheted = _demand_lines(rates, grid_kw, before)
    grid_kwh = grid_kw * rates.hours
    energy = energy_cost(grid_kwh, rates.import_price, rates.export_price)
    energy += _tier_cost(rates, grid_kw, after)
    top_up = _top_up_to_minimum(rates, energy, after)
    energy += _net_metering_settlement(rates, grid_kwh, energy)
    demand = sum((line.cost for line in lines), 0.0)
    return Bill(float(energy.sum()), demand, rates.fixed + top_up, after, lines, energy, ratcheted)


def energy_cost(grid_kwh: Floats, import_price: ArrayLike, export_price: ArrayLike) -> Floats:
    """Return the cost of each exchange with the grid, before tiers and net metering settle."""
    return np.asarray(grid_kwh * np.where(grid_kwh > 0, import_price, export_price))


def _demand_lines(
    rates: Rates, grid_kw: Floats, before: Peaks
) -> tuple[tuple[DemandLine, ...], Peaks, float]:
    """A period's first step pays its least fee: the lowest step, or the minimum demand."""
    after = {name: dict(periods) for name, periods in before.items()}
    paid: dict[DemandFee, float] = {}
    lines, ratcheted = [], 0.0
    for charge in rates.demand:
        fee, peak_kw = charge.fee, charge.peak_kw(grid_kw)
        if fee not in paid:
            paid[fee] = float(fee.curve(fee.billed_kw(before)))
            if not fee.has_begun(before):
                paid[fee] -= float(fee.curve(fee.minimum_kw))
                ratcheted += paid[fee]
        after.setdefault(charge.name, {})[charge.period] = max(charge.recorded_kw(after), peak_kw)
        due = float(fee.curve(fee.billed_kw(after)))
        lines.append(
            DemandLine(charge.name, charge.period, peak_kw, charge.floor_kw(before), due - paid[fee])
        )
        paid[fee] = due
    return tuple(lines), after, ratcheted


def _tier_cost(rates: Rates, grid_kw: Floats, peaks: Peaks) -> Floats | float:
    if not (tiers := rates.tiers):
        return 0.0
    billed_kw = {fee.period: fee.billed_kw(peaks) for fee in rates.fees if fee.name == ALL_HOURS}
    costs = []
    for period, steps, share, _ in rates.months:
        peak_kw = billed_kw.get(period, grid_kw[steps].max(initial=0))
        limits_kwh = share * tiers.limits_kwh(period.days, peak_kw)
        grid_kwh = grid_kw[steps] * rates.hours
        if rates.surplus_price is None:
            costs.append(tiers.cost_in_turn(steps, grid_kwh, limits_kwh))
        else:
            costs.append(tiers.cost_netted(steps, grid_kwh, limits_kwh, rates.import_price[steps]))
    return np.concatenate(costs)


def _top_up_to_minimum(rates: Rates, energy: Floats, peaks: Peaks) -> float:
    """Return what the months, and then each twelve of them, fall short of their minimum charges."""
    if not (rates.minimum_per_month or rates.minimum_per_year):
        return 0.0
    shares = np.array([month.share for month in rates.months])
    bills = np.array([energy[month.steps].sum() for month in rates.months])
    if rates.surplus_price is not None:  # a month's credit is not paid out, but set against later energy
        bills = np.diff(np.maximum.accumulate(bills.cumsum().clip(0)), prepend=0)
    bills += [month.fixed for month in rates.months]
    for fee in rates.fees:
        within = np.array([fee.period.holds(month.period) for month in rates.months])
        bills += within * fee.curve(fee.billed_kw(peaks)) / fee.period.months
    monthly = np.maximum(shares * rates.minimum_per_month - bills, 0) * bool(rates.minimum_per_month)
    years = np.arange(0, len(shares), 12)
    yearly = np.maximum(np.add.reduceat(shares * rates.minimum_per_year / 12 - bills - monthly, years), 0)
    return float(monthly.sum() + yearly.sum() * bool(rates.minimum_per_year))


def _net_metering_settlement(rates: Rates, grid_kwh: Floats, energy: Floats) -> Floats | float:
    """Net metering settles after each whole year: credit that is left lapses, and net export is bought."""
    if rates.surplus_price is None:
        return 0.0
    settlement = np.zeros_like(energy)
    for start, end in pairwise(range(0, len(energy) + 1, round(YEAR_HOURS / rates.hours))):
        payout = min(grid_kwh[start:end].sum(), 0.0) * rates.surplus_price[start:end].mean()
        settlement[end - 1] = max(payout - energy[start:end].sum(), 0.0)
    return settlement
