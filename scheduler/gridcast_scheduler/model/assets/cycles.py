"""A battery's daily limit on cycles in the model."""

from collections.abc import Hashable, Iterator

import numpy as np
from pyomo.core import Constraint

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.findings import amount
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, ModelBlock, Parameters


class CycleLimitBlock(ModelBlock):
    def __init__(self, number: int, battery: BatteryBlock) -> None:
        self.number, self.battery, self.horizon = number, battery, battery.horizon
        self.days, self.day_of_step = np.unique(np.array(self.horizon.timeline.days), return_inverse=True)

    @property
    def shape(self) -> Hashable:
        return self.number, self.day_of_step.tobytes()

    def numbers(self) -> Parameters:
        battery, horizon = self.battery.asset, self.horizon
        left = [battery.cycles_left(horizon.state.cycles_on(battery.name, day)) for day in self.days]
        return {
            "left_kwh": np.array(left) * self.battery.capacity_kwh,
            "drained_hours": horizon.hours / battery.discharge_efficiency * ~horizon.outage,
        }

    def build(self, block: Block) -> None:
        """What leaves the cells on each local day, outages aside, is at most what is left of its cycles."""
        discharge = block.model().assets[self.number].discharge

        def allowance(b: Block, day: int) -> object:
            steps = np.flatnonzero(self.day_of_step == day).tolist()
            return sum(b.drained_hours[t] * discharge[t] for t in steps) <= b.left_kwh[day]

        block.allowance = Constraint(range(len(self.days)), rule=allowance)

    def price(self, solved: BlockSolution) -> Floats:
        """Return what a kWh out of the cells in each step takes from a better use on the same day."""
        return -solved.dual("allowance")[self.day_of_step]

    def limits(self) -> Iterator[Limit]:
        battery = self.battery.asset
        words = f"{battery.name}'s max_cycles_per_day of {amount(battery.max_cycles_per_day or 0)}"
        yield Limit(words, "cycle", {"left_kwh": self.battery.capacity_kwh})
