"""A battery's charge taper in the model.

A step has time for so much charging, and each kWh above a knee takes longer. That is not convex: it would
pay to count the slow kWh early. So a guard says whether a step begins above the knee.
"""

from collections.abc import Hashable, Iterator

import numpy as np
from pyomo.core import Binary, ConstraintList, Var

from gridcast_scheduler.findings import amount
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.block import Block, Limit, ModelBlock, Parameters


class TaperBlock(ModelBlock):
    def __init__(self, number: int, battery: BatteryBlock) -> None:
        self.number, self.battery, self.horizon = number, battery, battery.horizon
        self.knees = battery.asset.charge_taper
        self.knee_kw = np.array([knee.kw for knee in self.knees])

    @property
    def shape(self) -> Hashable:
        return self.number

    def numbers(self) -> Parameters:
        battery = self.battery
        knee_kwh = np.array([knee.soc for knee in self.knees]) * battery.capacity_kwh
        lowest, highest, start = (
            np.asarray(battery.data[f"{key}_kwh"]) for key in ("lowest", "highest", "start")
        )
        room_above_kwh = np.maximum(highest - knee_kwh, 0)
        chord_slope = np.minimum(room_above_kwh / (highest - lowest), 1)
        return {
            "charge_kw": battery.asset.charge_kw,
            "slowness": battery.asset.charge_kw / self.knee_kw,
            "knee_kwh": knee_kwh,
            "room_below_kwh": np.maximum(knee_kwh - lowest, 0),
            "room_above_kwh": room_above_kwh,
            "start_kwh": np.maximum(start - knee_kwh, 0),
            "chord_slope": chord_slope,
            "chord_kwh": room_above_kwh - chord_slope * highest,
            "tie_price": self.horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        """`before` and `after` are the energy above each knee, as a step's charging begins and ends."""
        store, hours = block.model().assets[self.number], self.horizon.hours
        knees, steps = range(len(self.knees)), range(self.horizon.steps)
        filled = hours * self.battery.asset.charge_efficiency
        block.before = Var(knees, steps, bounds=(0, None))
        block.after = Var(knees, steps, bounds=(0, None))
        block.gained = Var(knees, steps, bounds=(0, None))
        slowed = [block.slowness[k] - (block.slowness[k - 1] if k else 1) for k in knees]
        block.rows = ConstraintList()
        for t in steps:
            delay = sum(slowed[k] * block.gained[k, t] for k in knees)
            block.rows.add(store.charge[t] + delay * (1 / filled) <= block.charge_kw)
        for k in knees:
            self._add_knee(block, store, k, filled)
        block.costs.append(10 * block.tie_price * hours * sum(block.after.values()))

    def _add_knee(self, block: Block, store: Block, k: int, filled: float) -> None:
        steps, add = range(self.horizon.steps), block.rows.add
        block.add_component(f"above{k}", above := Var(steps, domain=Binary))
        block.guards.append(above)
        block.regions.append(above)
        for t in steps:
            before, after = block.before[k, t], block.after[k, t]
            over_knee = store.stored[t] - block.knee_kwh[k]
            add(after >= over_knee)
            add(block.gained[k, t] >= after - before)
            add(before <= block.room_above_kwh[k] * above[t])
            add(before <= over_knee - store.gains[t] + block.room_below_kwh[k] * (1 - above[t]))
            # These three cut off no real plan, and bring the relaxation close to one.
            add(before <= (block.after[k, t - 1] if t else block.start_kwh[k]))
            add(after - before <= filled * store.charge[t])
            add(after <= block.chord_slope[k] * store.stored[t] + block.chord_kwh[k])

    def limits(self) -> Iterator[Limit]:
        battery = self.battery.asset
        yield Limit(self.battery.charge_limit, "kW", {"charge_kw": 1, "slowness": 1 / self.knee_kw})
        for knee, alone in zip(self.knees, np.eye(len(self.knees)), strict=True):
            words = f"{battery.name}'s charge_taper of {amount(knee.kw)} kW above {knee.soc:.0%}"
            yield Limit(words, "kW", {"slowness": -alone * battery.charge_kw / knee.kw**2})
