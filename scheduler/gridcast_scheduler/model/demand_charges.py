"""Demand charges in the model: the metered peaks, the demand that each fee bills, and what that costs."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyomo.core import Binary, ConstraintList, Var

from gridcast_scheduler.arrays import TINY_KW, Floats
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.block import Block, BlockSolution, Parameters
from gridcast_scheduler.valuation.peaks import peak_prices, quiet_chance


class DemandCharges:
    """The fees of the horizon, and then those of the later months that a ratchet binds.

    Its numbers are parameters of the grid's block, and each scenario adds its own peaks.
    """

    def __init__(self, horizon: Horizon, highest_kw: Floats) -> None:
        self.horizon, self.prices = horizon, peak_prices(horizon)
        charges, ratchets = horizon.rates.demand, self.prices.ratchets
        own_shares = [[price.fee.share_of(charge) for charge in charges] for price in self.prices.fees]
        self.shares = np.vstack([np.reshape(own_shares, (len(own_shares), len(charges))), ratchets.shares])
        """The share of each metered peak that each fee bills at least, as [fee, peak]."""
        self.curves = [*(price.fee.curve for price in self.prices.fees), *ratchets.curves]
        self.kinks = [(m, kink) for m, curve in enumerate(self.curves) for kink in curve.kinks]
        self.means = {m: price for m, price in enumerate(self.prices.fees) if price.fee.highest_days > 1}
        self.highest_kw = highest_kw
        self.is_guarded = bool(horizon.microgrid.battery and horizon.microgrid.devices and charges)
        """The batteries put a small price on any new peak. Devices that ignored it would make them cycle."""

    @property
    def is_nonlinear(self) -> bool:
        """Whether some fee is more than a price times one peak."""
        return bool(self.kinks or self.means)

    @property
    def shape(self) -> Hashable:
        charges = self.horizon.rates.demand
        metering = tuple((c.window.tobytes(), c.step.tobytes(), c.weight.tobytes()) for c in charges)
        kinks = tuple((m, kink.per_kw > 0, kink.jump > 0) for m, kink in self.kinks)
        means = tuple((m, tuple(price.places), price.fee.highest_days) for m, price in self.means.items())
        return metering, self.shares.tobytes(), kinks, means, self.is_guarded

    def numbers(self) -> Parameters:
        least_kw = np.append([price.least_kw() for price in self.prices.fees], self.prices.ratchets.floor_kw)
        peak_price = np.array([curve.per_kw for curve in self.curves], dtype=float)
        numbers: dict[str, ArrayLike] = {"least_billed_kw": least_kw, "peak_price": peak_price}
        if self.kinks:
            horizon = self.horizon
            error_kw = (horizon.net_of(horizon.scenario_flows) - horizon.net_kw).max(initial=0)
            most_kw = 2 * (self.highest_kw.max(initial=0) + error_kw)
            numbers |= {
                "kink_kw": [
                    max(kink.below_kw, least_kw[m]) if least_kw[m] < kink.from_kw else kink.below_kw
                    for m, kink in self.kinks
                ],
                "kink_price": [kink.jump or kink.per_kw for _, kink in self.kinks],
                "most_billed_kw": [most_kw + least_kw[m] + 1 for m, _ in self.kinks],
            }
        if self.is_guarded:
            numbers |= {"paid_kw": self.horizon.paid_peaks_kw, "guard_price": self._guard_prices()}
        for m, price in self.means.items():
            peak_price[m] += price.headroom_price
            numbers |= {f"other_days_kw_{m}": price.likely_others_kw(), f"so_far_kw_{m}": price.so_far_kw}
        return numbers

    def _guard_prices(self) -> Floats:
        """Return a price for each peak that the model would otherwise let rise for nothing."""
        prices = [quiet_chance(charge.fee) * charge.fee.curve.per_kw for charge in self.horizon.rates.demand]
        return np.asarray(prices * (self.prices.free_kw() > np.add(self.horizon.paid_peaks_kw, TINY_KW)))

    def add(self, block: Block, name: str, import_kw: Callable[[int], Any]) -> Any:
        """Add one scenario's peaks to a block, and return what the fees cost."""
        grid, charges = block.model().grid, self.horizon.rates.demand
        peaks = _added(block, name, Var(range(len(charges)), bounds=(0, None)))
        billed = Var(range(len(self.curves)), bounds=lambda b, m: (grid.least_billed_kw[m], None))
        _added(block, f"{name}_billed", billed)
        rules = _added(block, f"{name}_metering", ConstraintList())
        for k, charge in enumerate(charges):
            for window in charge.windows():
                rules.add(sum(weight * import_kw(t) for t, weight in window) <= peaks[k])
        for m, k in np.argwhere(self.shares).tolist():
            rules.add(float(self.shares[m, k]) * peaks[k] <= billed[m])
        for m in self.means:
            rules.add(self._mean_of_highest(block, f"{name}_days_{m}", m, peaks, rules) <= billed[m])
        kinks = sum(self._kink(block, f"{name}_kink_{j}", j, billed, rules) for j in range(len(self.kinks)))
        guard = self._guard(block, f"{name}_rise", peaks, rules) if self.is_guarded else 0
        return sum(grid.peak_price[m] * billed[m] for m in billed) + kinks + guard

    def _guard(self, block: Block, name: str, peaks: Var, rules: ConstraintList) -> Any:
        grid, rises = block.model().grid, _added(block, name, Var(range(len(peaks)), bounds=(0, None)))
        for k in rises:
            rules.add(peaks[k] - rises[k] <= grid.paid_kw[k])
        return sum(grid.guard_price[k] * rises[k] for k in rises)

    def _mean_of_highest(self, block: Block, name: str, m: int, peaks: Var, rules: ConstraintList) -> Any:
        """The mean of the n highest is the least, over any level, of level + sum(excess over it) / n."""
        grid, price = block.model().grid, self.means[m]
        so_far_kw, others_kw = grid.component(f"so_far_kw_{m}"), grid.component(f"other_days_kw_{m}")
        for day, k in enumerate(price.places):
            rules.add(peaks[k] >= so_far_kw[day])
        days_kw = [*(peaks[k] for k in price.places), *others_kw.values()]
        level = _added(block, f"{name}_level", Var([0], bounds=(0, None)))[0]
        excess = _added(block, f"{name}_excess", Var(range(len(days_kw)), bounds=(0, None)))
        for day, peak_kw in enumerate(days_kw):
            rules.add(level + excess[day] - peak_kw >= 0)
        return level + sum(excess.values()) / price.fee.highest_days

    def _kink(self, block: Block, name: str, j: int, billed: Var, rules: ConstraintList) -> Any:
        """A dearer tier is convex. A step or a cheaper tier takes a binary: whether demand passes it."""
        grid, (m, kink) = block.model().grid, self.kinks[j]
        paid = _added(block, name, Var([0], domain=Binary) if kink.jump else Var([0], bounds=(0, None)))[0]
        if kink.jump:
            rules.add(billed[m] - grid.most_billed_kw[j] * paid <= grid.kink_kw[j])
        elif kink.per_kw > 0:
            rules.add(billed[m] - paid <= grid.kink_kw[j])
        else:
            passed = _added(block, f"{name}_passed", Var([0], domain=Binary))[0]
            rules.add(paid - billed[m] + grid.kink_kw[j] * passed <= 0)
            rules.add(paid - grid.most_billed_kw[j] * passed <= 0)
        return grid.kink_price[j] * paid

    def modelled_fees(self, grid: BlockSolution) -> Floats:
        """Return what the model counted for each of the horizon's own fees, on the central outlook."""
        billed = zip(self.curves, grid["peak_billed"], strict=True)
        fees = np.array([curve.base + curve.per_kw * kw for curve, kw in billed])
        for j, (m, kink) in enumerate(self.kinks):
            fees[m] += (kink.jump or kink.per_kw) * grid[f"peak_kink_{j}"][0]
        return fees[: len(self.prices.fees)]


def _added(block: Block, name: str, component: Any) -> Any:
    block.add_component(name, component)
    return component
