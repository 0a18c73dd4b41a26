"""What a battery of any size saves under perfect foresight, and which size is worth most.

The saving is concave in capacity and power, and one solve gives its slope in both. So the best size is found
by Benders decomposition, which keeps the two sizes from tying every step of a year to every other.
"""

from typing import NamedTuple

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC
from scipy.optimize import linprog

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.model.backend.compiler import CompiledModel
from gridcast_scheduler.model.backend.highs import Relaxation
from gridcast_scheduler.model.baseline import unmanaged
from gridcast_scheduler.model.block import Block
from gridcast_scheduler.model.demand_charges import DemandCharges

MOST_HOURS = 12
"""The search ends at the site's highest exchange, for this long. Trading alone can pay at any size."""
GAP, MOST_ROUNDS = 1e-4, 60
"""The search stops when no size nearby can gain this share of the saving."""


class Size(NamedTuple):
    capacity_kwh: float
    power_kw: float


class Cut(NamedTuple):
    saving: float
    slopes: Floats
    """What one more kWh, and one more kW, would save."""


class SizingModel:
    """One linear program over the whole horizon of a site that has no battery. Devices run unplanned.

    Batteries are like `battery` but for their size. They start at their lowest charge, and neither wear,
    leak, idle nor taper, so no real one saves more.
    """

    def __init__(self, horizon: Horizon, battery: Battery) -> None:
        self.horizon, self.battery = horizon, battery
        bare = unmanaged(horizon, asset_blocks(horizon))
        self.net_kw = bare["grid_kw"] + horizon.clipped_kw - bare["curtailed_kw"]
        highest_kw = float(np.abs(self.net_kw).max()) or 1.0
        self.largest = Size(MOST_HOURS * highest_kw, highest_kw)
        self.demand = DemandCharges(horizon, self.net_kw + highest_kw)
        self._data = self._demand_numbers() | dict.fromkeys(Size._fields, np.array(0.0))
        with PauseGC():
            self._compiled = CompiledModel(self._build())
        self._relaxation = Relaxation(self._compiled.problem(self._named(Size(0, 0))), horizon.price_scale)
        self._bare_cost = self._relaxation.relax().cost
        self._cuts: dict[Size, Cut] = {}

    @property
    def is_bound(self) -> bool:
        """Whether the model's bill is the true one. Tiers, steps, minimums and netting are not linear."""
        rates = self.horizon.rates
        settles = rates.tiers or rates.minimum_per_month or rates.minimum_per_year
        return not (settles or self.demand.kinks or rates.surplus_price is not None)

    def saving(self, size: Size) -> float:
        return self._cut(size).saving

    def best(self, price_per_kwh: float, price_per_kw: float) -> Size:
        """Return the size whose saving most exceeds its price for the horizon. It may be nothing."""
        # Of equal sizes, take the smallest.
        prices = np.array([price_per_kwh, price_per_kw]) + 1e3 * self.horizon.tie_price
        first = Size(self.largest.power_kw / 3, self.largest.power_kw / 6)
        self._cut(first)
        for _ in range(MOST_ROUNDS):
            best = max(self._cuts, key=lambda size: self.saving(size) - prices @ size)
            value = self.saving(best) - prices @ best
            hoped, size = self._most_hopeful(prices, best, np.maximum(best, np.divide(first, 2)) / 2)
            if hoped - value <= GAP * self.saving(best) or size in self._cuts:
                break
            self._cut(size)
        return best if value > GAP * self.saving(best) and min(best) > 0 else Size(0.0, 0.0)

    def _most_hopeful(self, prices: Floats, centre: Size, reach: Floats) -> tuple[float, Size]:
        """The master problem: the best size under all cuts. A trust region keeps each next solve short."""
        low, high = np.maximum(centre - reach, 0), np.minimum(centre + reach, self.largest)
        found = linprog(
            [*prices, -1.0],
            [[*-cut.slopes, 1.0] for cut in self._cuts.values()],
            [cut.saving - float(cut.slopes @ size) for size, cut in self._cuts.items()],
            bounds=[*zip(np.minimum(low, high), high, strict=True), (None, None)],
        )
        assert found.x is not None and found.fun is not None
        return -found.fun, Size(*found.x[:2].tolist())

    def _cut(self, size: Size) -> Cut:
        if size not in self._cuts:
            sized = self._compiled.problem(self._named(size))
            self._relaxation.bound(np.arange(len(sized.cost)), sized.lower, sized.upper)
            solved = self._relaxation.relax()
            rises = self._compiled.sensitivities(solved.values, solved.column_duals, solved.row_duals)
            slopes = -np.concatenate([rises[f"grid.{name}"] for name in Size._fields])
            self._cuts[size] = Cut(max(self._bare_cost - solved.cost, 0.0), slopes)
        return self._cuts[size]

    def _named(self, size: Size) -> dict[str, Floats]:
        return {f"grid.{name}": np.asarray(x) for name, x in (self._data | size._asdict()).items()}

    def _demand_numbers(self) -> dict[str, Floats]:
        """As in a life study, a demand charge counts for the share of its period that the horizon covers."""
        rates, demand = self.horizon.rates, self.demand
        days = [month.period.days for month in rates.months]
        covered = np.average([month.share for month in rates.months], weights=days)
        weights = np.zeros(len(demand.curves))  # nothing for the later months that a ratchet binds
        for m, fee in enumerate(rates.fees):
            touched = sum(fee.period.holds(month.period) for month in rates.months)
            weights[m] = covered * touched / fee.period.months
        numbers = {name: np.asarray(values, dtype=float) for name, values in demand.numbers().items()}
        numbers["peak_price"] = numbers["peak_price"] * weights
        if demand.kinks:
            numbers["kink_price"] = numbers["kink_price"] * weights[[m for m, _ in demand.kinks]]
        return numbers

    def _build(self) -> pyo.ConcreteModel:
        model = pyo.ConcreteModel()
        model.grid = block = pyo.Block(concrete=True)
        for name, values in self._data.items():
            block.add_component(name, pyo.Param(*map(range, np.shape(values)), mutable=True, initialize=0.0))
        self._add_battery(block)
        self._add_grid(block)
        horizon, steps = self.horizon, range(self.horizon.steps)
        buy = (horizon.hours * horizon.rates.import_price).tolist()
        sell = (horizon.hours * horizon.rates.export_price).tolist()
        energy = sum(buy[t] * block.buy[t] - sell[t] * block.sell[t] for t in steps)
        model.objective = pyo.Objective(expr=energy + self.demand.add(block, "peak", lambda t: block.buy[t]))
        return model

    def _add_battery(self, block: Block) -> None:
        """stored[t] = stored[t-1] + hours * (charge * efficiency - discharge / efficiency)."""
        battery, horizon, steps = self.battery, self.horizon, range(self.horizon.steps)
        for name, rated_kw in (("charge", battery.charge_kw), ("discharge", battery.discharge_kw)):
            block.add_component(
                name, pyo.Var(steps, bounds=(0, rated_kw / battery.power_kw * block.power_kw))
            )
        block.stored = pyo.Var(steps, bounds=(0, (battery.soc_max - battery.floor_soc) * block.capacity_kwh))
        filled = horizon.hours * battery.charge_efficiency
        drained = horizon.hours / battery.discharge_efficiency

        def dynamics(b: Block, t: int) -> object:
            before = b.stored[t - 1] if t else 0
            return b.stored[t] - before - filled * b.charge[t] + drained * b.discharge[t] == 0

        block.dynamics = pyo.Constraint(steps, rule=dynamics)
        clipped_kw = horizon.clipped_kw * battery.dc_coupled
        block.captured = pyo.Var(np.flatnonzero(clipped_kw).tolist(), bounds=lambda _, t: (0, clipped_kw[t]))
        block.limits = pyo.ConstraintList()
        for t in block.captured:
            block.limits.add(block.captured[t] <= block.charge[t])
        if battery.dc_coupled:
            for t, spare_kw in enumerate(np.asarray(horizon.microgrid.pv.spare_kw(horizon.pv_kw)).tolist()):
                block.limits.add(block.discharge[t] <= spare_kw)
        if not battery.grid_charging:
            for t, surplus_kw in enumerate((np.maximum(-self.net_kw, 0) + clipped_kw).tolist()):
                block.limits.add(block.charge[t] <= surplus_kw)

    def _add_grid(self, block: Block) -> None:
        """buy - sell = net load + curtailed + charge - discharge. Limits yield to the bare site's needs."""
        horizon, steps, net_kw = self.horizon, range(self.horizon.steps), self.net_kw
        spillable_kw = horizon.curtailable_of(horizon.flows)
        buy_kw = np.maximum(horizon.import_limit_kw, net_kw).tolist()
        sell_kw = np.maximum(horizon.exportable_kw(net_kw), -net_kw - spillable_kw).tolist()
        block.buy = pyo.Var(steps, bounds=lambda _, t: (0, buy_kw[t]))
        block.sell = pyo.Var(steps, bounds=lambda _, t: (0, sell_kw[t]))
        block.curtailed = pyo.Var(
            np.flatnonzero(spillable_kw).tolist(), bounds=lambda _, t: (0, spillable_kw[t])
        )

        curtailed, captured = dict(block.curtailed), dict(block.captured)

        def balance(b: Block, t: int) -> object:
            held_kw = curtailed.get(t, 0) - captured.get(t, 0)
            return b.buy[t] - b.sell[t] - b.charge[t] + b.discharge[t] - held_kw == float(net_kw[t])

        block.balance = pyo.Constraint(steps, rule=balance)
        # Where export earns more than import costs, energy must not pass straight from one to the other.
        rates = horizon.rates
        usable_kw = np.maximum(net_kw + spillable_kw * (rates.import_price < 0), 0)
        for t in np.flatnonzero(rates.export_price > rates.import_price).tolist():
            block.limits.add(block.buy[t] - block.charge[t] <= float(usable_kw[t]))
