"""The one bill. Plans, replays and reports all pay through it."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcast_scheduler.tariff.rates import Peaks, Rates

YEAR_HOURS = 8760


@dataclass(frozen=True)
class DemandLine:
    """What one demand charge adds in one billing month."""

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
    peaks: Peaks
    """The peaks after these steps."""
    lines: tuple[DemandLine, ...]
    energy_by_step: NDArray[np.float64]

    @property
    def total(self) -> float:
        return self.energy + self.demand + self.fixed


def bill(rates: Rates, grid_kw: ArrayLike, peaks: Peaks | None = None) -> Bill:
    """Return the cost of a grid exchange (positive on import), given the peaks before its first step."""
    grid_kw = np.asarray(grid_kw, dtype=float)
    before = peaks or {}
    after = {name: dict(months) for name, months in before.items()}
    lines = []
    for charge in rates.demand:
        peak_kw, floor_kw = charge.peak_kw(grid_kw), charge.floor_kw(before)
        months = after.setdefault(charge.name, {})
        months[charge.period] = max(months.get(charge.period, 0.0), peak_kw)
        cost = charge.price_per_kw * (charge.floor_kw(after) - floor_kw)
        lines.append(DemandLine(charge.name, charge.period, peak_kw, floor_kw, cost))
    energy = _energy_by_step(rates, grid_kw * rates.hours)
    demand = sum((line.cost for line in lines), 0.0)
    return Bill(float(energy.sum()), demand, rates.fixed, after, tuple(lines), energy)


def energy_cost(
    grid_kwh: NDArray[np.float64], import_price: ArrayLike, export_price: ArrayLike
) -> NDArray[np.float64]:
    """Return the cost of each exchange with the grid, before net metering settles."""
    return np.asarray(grid_kwh * np.where(grid_kwh > 0, import_price, export_price))


def _energy_by_step(rates: Rates, grid_kwh: NDArray[np.float64]) -> NDArray[np.float64]:
    cost = energy_cost(grid_kwh, rates.import_price, rates.export_price)
    if rates.surplus_price is not None:
        # Net metering settles after each whole year: credit that is left lapses, and net export is bought.
        steps = round(YEAR_HOURS / rates.hours)
        for end in range(steps, len(cost) + 1, steps):
            year = slice(end - steps, end)
            payout = min(grid_kwh[year].sum(), 0.0) * rates.surplus_price[year].mean()
            cost[end - 1] += max(payout - cost[year].sum(), 0.0)
    return cost
