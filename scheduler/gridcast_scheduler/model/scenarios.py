"""The bill of one plan in each scenario of load and generation.

Every scenario shares the plan. On top of it the batteries may absorb some of that scenario's forecast error,
as the controller will, within their power and the charge that the plan leaves them. The grid takes the rest.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyomo.core import Constraint, Var

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.battery_rule import headroom
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.block import Block, ModelBlock, Parameters
from gridcast_scheduler.model.grid import GridBlock

OVERLOAD_PRICES = 20
"""A kWh past a limit in a scenario weighs this many mean prices. The controller would throttle a device."""


class ScenarioBlock(ModelBlock):
    """Its block is `model.scenarios`, and has a bill for each."""

    def __init__(self, horizon: Horizon, connection: GridBlock, batteries: Sequence[BatteryBlock]) -> None:
        self.horizon, self.grid, self.batteries = horizon, connection, batteries
        self.count = horizon.outlook.scenario_count
        self.needs_headroom = any(block.asset.needs_headroom for block in batteries)

    def numbers(self) -> Parameters:
        horizon, flows = self.horizon, self.horizon.scenario_flows
        net_kw, cap_kw = horizon.net_of(flows), horizon.import_limit_kw
        for window in horizon.microgrid.demand_response:
            if window.cap_kw is not None and window.penalty_per_kwh is None:
                cap_kw = np.where(window.touches(horizon.timeline), np.minimum(cap_kw, window.cap_kw), cap_kw)
        numbers: dict[str, ArrayLike] = {
            "net_kw": net_kw,
            "curtailable_kw": horizon.curtailable_of(flows),
            "buy_kw": cap_kw,
            "sell_kw": horizon.exportable_kw(net_kw),
            # Scenarios have no binaries, so buying and selling at once must not pay.
            "sell_price": np.minimum(horizon.rates.export_price, horizon.buy_price),
            "overload_price": OVERLOAD_PRICES * horizon.price_scale + np.abs(horizon.buy_price),
        }
        if not self.batteries:
            return numbers
        sizes = [battery.capacity_kwh for battery in self.batteries]
        efficiencies = [(b.asset.charge_efficiency, b.asset.discharge_efficiency) for b in self.batteries]
        prices = [(b.wear.store_price.mean(), b.end_value.mean()) for b in self.batteries]
        into, out = np.average(efficiencies, axis=0, weights=sizes)
        wear, worth = np.average(prices, axis=0, weights=sizes)
        error_kw = net_kw - horizon.net_kw
        return numbers | {
            "least_extra_kw": np.minimum(error_kw, 0),
            "most_extra_kw": np.maximum(error_kw, 0),
            "drained_hours": horizon.hours * np.where(error_kw > 0, 1 / out, into),
            "extra_price": horizon.hours * np.sign(error_kw) * (wear / 2 + horizon.tie_price),
            "end_value": worth,
            **(self._power_limits(net_kw) if self.needs_headroom else {}),
        }

    def _power_limits(self, net_kw: Floats) -> dict[str, Floats]:
        """A scenario gets at least the central headroom, so that the shared plan always fits."""
        horizon, limits = self.horizon, {}
        flows = (horizon.pv_kw, -horizon.net_kw), (horizon.scenario_flows.get("pv_kw", 0.0), -net_kw)
        for key in ("charge_kw", "discharge_kw"):
            limits[key] = np.zeros_like(net_kw)
            for battery in horizon.microgrid.battery:
                central_kw, own_kw = (getattr(headroom(horizon.microgrid, battery, *f), key) for f in flows)
                limits[key] += np.minimum(getattr(battery, key) + 1, np.maximum(central_kw, own_kw))
        return limits

    def build(self, block: Block) -> None:
        grid, hours = block.model().grid, self.horizon.hours
        scenarios, steps = range(self.count), range(self.horizon.steps)
        block.buy = Var(scenarios, steps, bounds=lambda b, s, t: (0, b.buy_kw[t]))
        block.sell = Var(scenarios, steps, bounds=lambda b, s, t: (0, b.sell_kw[s, t]))
        block.curtailed = Var(scenarios, steps, bounds=lambda b, s, t: (0, b.curtailable_kw[s, t]))
        block.overload = Var(scenarios, steps, bounds=(0, None))
        block.overflow = Var(scenarios, steps, bounds=(0, None))
        absorbing = self._add_absorbing(block, scenarios, steps) if self.batteries else [0] * self.count

        def balance(b: Block, s: int, t: int) -> Any:
            supplied = b.buy[s, t] + b.overload[s, t] + (b.extra[s, t] if self.batteries else 0)
            spilled = b.sell[s, t] + b.overflow[s, t] + b.curtailed[s, t]
            return supplied - spilled - grid.draw[t] == b.net_kw[s, t]

        def bill(s: int) -> Any:
            energy = sum(
                grid.buy_price[t] * block.buy[s, t]
                - block.sell_price[t] * block.sell[s, t]
                + block.overload_price[t] * (block.overload[s, t] + block.overflow[s, t])
                for t in steps
            )
            peaks = self.grid.demand.add(block, f"peak{s}", lambda t: block.buy[s, t] + block.overload[s, t])
            return hours * energy + peaks + absorbing[s]

        block.balance = Constraint(scenarios, steps, rule=balance)
        block.bills = [bill(s) for s in scenarios]

    def _add_absorbing(self, block: Block, scenarios: range, steps: range) -> list[Any]:
        """The batteries act as one. Return each scenario's cost of the extra wear and the charge used up."""
        stores = block.model().assets[: len(self.batteries)]
        lowest, highest = sum(b.lowest_kwh for b in stores), sum(b.highest_kwh for b in stores)
        charge_kw, discharge_kw = sum(b.charge_kw for b in stores), sum(b.discharge_kw for b in stores)
        block.extra = Var(
            scenarios, steps, bounds=lambda b, s, t: (b.least_extra_kw[s, t], b.most_extra_kw[s, t])
        )
        block.stored = Var(scenarios, steps, bounds=(lowest, highest))
        planned_draw = [sum(store.draws[t] for store in stores) for t in steps]
        planned_gain = [sum(store.gains[t] - store.leaks[t] for store in stores) for t in steps]

        def dynamics(b: Block, s: int, t: int) -> Any:
            before = b.stored[s, t - 1] if t else sum(store.start_kwh for store in stores)
            return b.stored[s, t] - before - planned_gain[t] + b.drained_hours[s, t] * b.extra[s, t] == 0

        def power(b: Block, s: int, t: int) -> Any:
            return -charge_kw, b.extra[s, t] - planned_draw[t], discharge_kw

        def within_headroom(b: Block, s: int, t: int) -> Any:
            return -b.charge_kw[s, t], b.extra[s, t] - planned_draw[t], b.discharge_kw[s, t]

        block.dynamics = Constraint(scenarios, steps, rule=dynamics)
        block.power = Constraint(scenarios, steps, rule=power)
        if self.needs_headroom:
            block.headroom = Constraint(scenarios, steps, rule=within_headroom)
        planned_end = sum(store.stored[steps[-1]] for store in stores)
        return [
            sum(block.extra_price[s, t] * block.extra[s, t] for t in steps)
            + block.end_value * (planned_end - block.stored[s, steps[-1]])
            for s in scenarios
        ]
