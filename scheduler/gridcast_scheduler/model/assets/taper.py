"""A battery's charge taper in the model.

A step has time for so much charging, and each kWh above a knee takes longer. That is not convex: it would
pay to count the slow kWh early. So a guard says whether a step begins above the knee.
"""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np
from numpy.typing import ArrayLike
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.findings import amount
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.block import Block, Limit, ModelBlock


class TaperBlock(ModelBlock):
    def __init__(self, number: int, battery: BatteryBlock) -> None:
        self.number, self.battery, self.horizon = number, battery, battery.horizon
        self.knees = battery.asset.charge_taper
        self.knee_kw = np.array([knee.kw for knee in self.knees])

    @property
    def shape(self) -> Hashable:
        return self.number

    def numbers(self) -> Mapping[str, ArrayLike]:
        battery = self.battery
        knee_kwh = np.array([knee.soc for knee in self.knees]) * battery.capacity_kwh
        return {
            "charge_kw": battery.asset.charge_kw,
            "slowness": battery.asset.charge_kw / self.knee_kw,
            "knee_kwh": knee_kwh,
            "room_below_kwh": np.maximum(knee_kwh - np.asarray(battery.data["lowest_kwh"]), 0),
            "room_above_kwh": np.maximum(np.asarray(battery.data["highest_kwh"]) - knee_kwh, 0),
            "start_kwh": np.maximum(np.asarray(battery.data["start_kwh"]) - knee_kwh, 0),
            "tie_price": self.horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        """`before` and `after` are the energy above each knee, as a step's charging begins and ends."""
        store, hours = block.model().assets[self.number], self.horizon.hours
        knees, steps = range(len(self.knees)), range(self.horizon.steps)
        efficiency = self.battery.asset.charge_efficiency
        block.before = Var(knees, steps, bounds=(0, None))
        block.after = Var(knees, steps, bounds=(0, None))

        def time_taken(b: Block, t: int) -> object:
            slowed = [b.slowness[k] - (b.slowness[k - 1] if k else 1) for k in knees]
            delay = sum(slowed[k] * (b.after[k, t] - b.before[k, t]) for k in knees)
            return store.charge[t] + delay * (1 / (hours * efficiency)) <= b.charge_kw

        block.time = Constraint(steps, rule=time_taken)
        block.reached = Constraint(
            knees, steps, rule=lambda b, k, t: b.after[k, t] >= store.stored[t] - b.knee_kwh[k]
        )
        # These two rows follow from the guard. They make the relaxation close enough to seldom need it.
        block.carried = Constraint(
            knees, steps, rule=lambda b, k, t: b.before[k, t] <= (b.after[k, t - 1] if t else b.start_kwh[k])
        )
        block.filled = Constraint(
            knees,
            steps,
            rule=lambda b, k, t: b.after[k, t] - b.before[k, t] <= hours * efficiency * store.charge[t],
        )
        block.above = Var(knees, steps, domain=Binary)
        block.guards.append(block.above)
        block.only_then = Constraint(
            knees, steps, rule=lambda b, k, t: b.before[k, t] <= b.room_above_kwh[k] * b.above[k, t]
        )

        def no_more(b: Block, k: int, t: int) -> object:
            over_knee = store.stored[t] - store.gains[t] - b.knee_kwh[k]
            return b.before[k, t] <= over_knee + b.room_below_kwh[k] * (1 - b.above[k, t])

        block.no_more = Constraint(knees, steps, rule=no_more)
        block.costs.append(10 * block.tie_price * hours * sum(block.after.values()))

    def limits(self) -> Iterator[Limit]:
        battery = self.battery.asset
        yield Limit(self.battery.charge_limit, "kW", {"charge_kw": 1, "slowness": 1 / self.knee_kw})
        for knee, alone in zip(self.knees, np.eye(len(self.knees)), strict=True):
            words = f"{battery.name}'s charge_taper of {amount(knee.kw)} kW above {knee.soc:.0%}"
            yield Limit(words, "kW", {"slowness": -alone * battery.charge_kw / knee.kw**2})
