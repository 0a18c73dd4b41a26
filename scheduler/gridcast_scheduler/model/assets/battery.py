"""A battery's energy balance, its wear by depth and by charge, and the worth of what it is left with."""

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.ageing import WearPrices
from gridcast_scheduler.arrays import TINY_KW, Floats, Table
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.battery_rule import Headroom, headroom, soc_range
from gridcast_scheduler.findings import Shortfall, amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, Parameters
from gridcast_scheduler.valuation.end_value import SLICES, end_values


class BatteryBlock(AssetBlock):
    asset: Battery

    def __init__(self, asset: Battery, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.start_level = horizon.state.battery(asset.name).soc
        self.capacity_kwh = asset.present_kwh(horizon.state)
        self.least_kw = np.full(horizon.steps, -asset.discharge_kw)
        self.most_kw = np.full(horizon.steps, asset.charge_kw)
        self.temp_c = asset.cell_temperature(horizon.frame)
        self.starts_outside = not asset.soc_min - 1e-9 <= self.start_level <= asset.soc_max + 1e-9

    @cached_property
    def wear(self) -> WearPrices:
        return self.asset.prices(self.horizon.state, self.temp_c)

    @cached_property
    def end_value(self) -> Floats:
        """The worth of a kWh left in each of some equal slices of the usable range, lowest first."""
        if self.asset.end_value_per_kwh is not None:
            return np.full(SLICES, self.asset.end_value_per_kwh)
        return end_values(self.asset, self.capacity_kwh, float(self.wear.store_price[0]), self.horizon)

    @cached_property
    def floor_path(self) -> Floats:
        """The charge to stay above. From below, it rises as fast as charging can without a new peak."""
        battery, horizon = self.asset, self.horizon
        goal = battery.floor_soc
        if self.start_level >= goal and not horizon.outage.any():
            return np.full(horizon.steps, goal)
        spare_kw = horizon.spare_kw(battery.discharge_kw) / len(horizon.microgrid.battery)
        # It does not wait for a surplus, or the reserve could be spent through a dark night after an outage.
        most_kw = np.minimum(spare_kw, headroom(horizon.microgrid, battery, horizon.pv_kw, np.inf).charge_kw)
        floor, floors = self.start_level, []
        for charge_kw, outage in zip(most_kw.tolist(), horizon.outage, strict=True):
            rested = battery.rested(floor, horizon.hours)
            _, reached = soc_range(battery, Headroom(charge_kw), rested, horizon.hours / self.capacity_kwh)
            floor = min(floor, battery.soc_min) if outage else min(reached, goal)
            floors.append(floor)
        return np.array(floors)

    @property
    def floor_lag(self) -> Floats:
        """How far that floor is below the backup reserve, outages aside."""
        return np.asarray((self.asset.floor_soc - self.floor_path) * ~self.horizon.outage)

    @property
    def rebuilds_reserve(self) -> bool:
        return bool(self.asset.backup_soc and self.floor_lag.any())

    @property
    def shape(self) -> Hashable:
        battery = self.asset
        ends_at = battery.soc_end is not None and self.horizon.plan_steps
        losses = battery.charge_efficiency, battery.discharge_efficiency, battery.self_discharge_per_day
        return losses, self.starts_outside, bool(battery.backup_soc), ends_at

    def numbers(self) -> Parameters:
        battery, capacity, wear = self.asset, self.capacity_kwh, self.wear
        ends_fixed = battery.soc_end is not None and self.horizon.plan_steps == self.horizon.steps
        return {
            "charge_kw": battery.charge_kw,
            "discharge_kw": battery.discharge_kw,
            "start_kwh": self.start_level * capacity,
            "lowest_kwh": min(battery.soc_min, self.start_level) * capacity,
            "highest_kwh": max(battery.soc_max, self.start_level) * capacity,
            "min_kwh": battery.soc_min * capacity,
            "max_kwh": battery.soc_max * capacity,
            "floor_kwh": self.floor_path * capacity,
            "lag_kwh": self.floor_lag * capacity if self.rebuilds_reserve else [],
            "end_kwh": (battery.soc_end or 0) * capacity,
            "slice_kwh": (battery.soc_max - battery.soc_min) * capacity / SLICES,
            "end_value": self.end_value * (not ends_fixed),
            "depth_price": np.diff(wear.store_price, prepend=0.0),
            "buffer_kwh": np.cumsum(wear.store_kwh)[:-1],
            "buffered_kwh": np.cumsum(wear.stored_kwh)[:-1],
            "hold_above_kwh": wear.hold_above_kwh,
            "hold_price": wear.hold_price,
            "tie_price": self.horizon.tie_price,
            "violation_penalty": self.horizon.violation_penalty,
        }

    def build(self, block: Block) -> None:
        steps = range(self.horizon.steps)
        self._add_flows(block, steps)
        self._add_direction(block, steps)
        self._add_wear(block, steps)
        self._add_soft_constraints(block, steps)

    def _add_flows(self, block: Block, steps: range) -> None:
        """stored[t] = stored[t-1] - leak + hours * (charge * efficiency - discharge / efficiency)."""
        battery, hours = self.asset, self.horizon.hours
        block.charge = Var(steps, bounds=(0, block.charge_kw))
        block.discharge = Var(steps, bounds=(0, block.discharge_kw))
        block.stored = Var(steps, bounds=(block.lowest_kwh, block.highest_kwh))
        block.draws = {t: block.charge[t] - block.discharge[t] for t in steps}
        before = [block.start_kwh, *(block.stored[t] for t in steps[:-1])]
        block.leaks = self._add_leaks(block, before)
        block.gains = [block.stored[t] - before[t] + block.leaks[t] for t in steps]
        filled, drained = hours * battery.charge_efficiency, hours / battery.discharge_efficiency
        block.dynamics = Constraint(
            steps, rule=lambda b, t: b.gains[t] - filled * b.charge[t] + drained * b.discharge[t] == 0
        )
        # Between plans of equal cost, prefer the one that cycles least and charges last.
        idling = 100 * sum(block.charge[t] + block.discharge[t] for t in steps)
        block.costs.append(block.tie_price * hours * (idling + sum(block.stored[t] for t in steps[:-1])))

    def _add_leaks(self, block: Block, before: list[Any]) -> list[Any]:
        """Return each step's self-discharge: share * max(stored before it - soc_min, 0)."""
        share = self.asset.leak_share(self.horizon.hours)
        if not share:
            return [0] * len(before)
        usable = [stored - block.min_kwh for stored in before]
        if not self.starts_outside:
            return [share * kwh for kwh in usable]
        steps = range(len(before))
        block.usable = Var(steps, bounds=(0, None))
        block.all_usable = Constraint(steps, rule=lambda b, t: b.usable[t] >= usable[t])
        block.in_range = Var(steps, domain=Binary)
        block.guards.append(block.in_range)
        block.only_in_range = Constraint(
            steps, rule=lambda b, t: b.usable[t] <= b.highest_kwh * b.in_range[t]
        )
        block.no_more_usable = Constraint(
            steps, rule=lambda b, t: b.usable[t] <= usable[t] + b.min_kwh * (1 - b.in_range[t])
        )
        return [share * block.usable[t] for t in steps]

    def _add_direction(self, block: Block, steps: range) -> None:
        """Never both ways at once. A battery that starts outside its range may only move towards it."""
        block.charging = Var(steps, domain=Binary)
        block.guards.append(block.charging)
        block.only_in = Constraint(steps, rule=lambda b, t: b.charge[t] <= b.charge_kw * b.charging[t])
        block.only_out = Constraint(
            steps, rule=lambda b, t: b.discharge[t] <= b.discharge_kw * (1 - b.charging[t])
        )
        if self.starts_outside:
            under, over = block.min_kwh - block.lowest_kwh, block.highest_kwh - block.max_kwh
            block.not_lower = Constraint(
                steps, rule=lambda b, t: b.stored[t] >= b.min_kwh - under * b.charging[t]
            )
            block.not_higher = Constraint(
                steps, rule=lambda b, t: b.stored[t] <= b.highest_kwh - over * b.charging[t]
            )

    def _add_wear(self, block: Block, steps: range) -> None:
        """The cheapest k+1 depth stores are buffer k. Discharge that it cannot supply is dearer."""
        hours, buffers, holds = self.horizon.hours, range(len(block.buffer_kwh)), range(len(block.hold_price))
        block.buffer = Var(buffers, steps, bounds=lambda b, k, t: (0, b.buffer_kwh[k]))
        block.deeper = Var(buffers, steps, bounds=(0, None))
        block.held = Var(holds, steps, bounds=(0, None))

        def depth(b: Block, k: int, t: int) -> object:
            before = b.buffer[k, t - 1] if t else b.buffered_kwh[k]
            return b.deeper[k, t] >= b.buffer[k, t] - before - b.gains[t]

        block.depth = Constraint(buffers, steps, rule=depth)
        block.holding = Constraint(
            holds, steps, rule=lambda b, k, t: b.held[k, t] >= b.stored[t] - b.hold_above_kwh[k]
        )
        block.costs += [
            block.depth_price[0] * hours / self.asset.discharge_efficiency * sum(block.discharge.values()),
            *(block.depth_price[k + 1] * sum(block.deeper[k, t] for t in steps) for k in buffers),
            *(block.hold_price[k] * hours * sum(block.held[k, t] for t in steps) for k in holds),
        ]

    def _add_soft_constraints(self, block: Block, steps: range) -> None:
        """The floor and the end state bend, at a price. What is left at the very end has a worth."""
        if self.starts_outside or self.asset.backup_soc:
            block.missing = Var(steps, bounds=(0, None))
            block.floor = Constraint(steps, rule=lambda b, t: b.stored[t] + b.missing[t] >= b.floor_kwh[t])
            block.costs.append(block.violation_penalty * sum(block.missing.values()))
        if self.rebuilds_reserve:  # while the floor is lower, only charging or resting may end below it
            block.reserve = Constraint(
                steps,
                rule=lambda b, t: (
                    b.stored[t] + b.missing[t] >= b.floor_kwh[t] + b.lag_kwh[t] * (1 - b.charging[t])
                ),
            )
        if self.asset.soc_end is not None:
            block.off_end = Var(range(2), bounds=(0, None))
            last = block.stored[self.horizon.plan_steps - 1]
            block.ending = Constraint(expr=last + block.off_end[0] - block.off_end[1] == block.end_kwh)
            block.costs.append(block.violation_penalty * sum(block.off_end.values()))
        block.left = Var(range(SLICES), bounds=(0, block.slice_kwh))
        block.slices = Constraint(expr=sum(block.left.values()) <= block.stored[steps[-1]] - block.lowest_kwh)
        block.costs += [-block.end_value[k] * block.left[k] for k in range(SLICES)]

    def modelled_wear(self, solved: BlockSolution) -> float:
        """Return the wear that the model counted, for the check to compare."""
        wear, hours = self.wear, self.horizon.hours
        deeper, held = (
            solved[name].reshape(-1, self.horizon.steps).sum(axis=1) for name in ("deeper", "held")
        )
        drained = solved["discharge"].sum() * hours / self.asset.discharge_efficiency
        cycling = wear.store_price[0] * drained + np.diff(wear.store_price) @ deeper
        return float(cycling + wear.hold_price @ held * hours)

    def draw_kw(self, solved: BlockSolution) -> Floats:
        return solved["charge"] - solved["discharge"]

    def consumption(self, block: Block) -> Mapping[int, Any]:
        return dict(block.charge)

    def unmanaged_kw(self, room_kw: Floats) -> Floats:
        return np.zeros(self.horizon.steps)

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        battery, hours = self.asset, self.horizon.hours
        return float(battery.rested(level, hours) + battery.gain_kw(-draw_kw) * hours / self.capacity_kwh)

    def columns(self, draw_kw: Floats) -> Table:
        table = {self.asset.column: -draw_kw, f"{self.asset.name}_soc": np.round(self.levels(draw_kw), 10)}
        return table | ({f"{self.asset.name}_c": self.temp_c} if self.asset.needs_columns else {})

    def worth_after(self, draw_kw: Floats) -> float:
        return self._worth_at(self.levels(draw_kw)[-1])

    def worth_unmanaged(self, draw_kw: Floats) -> float:
        """The baseline has no battery, so self-discharge counts against the plan."""
        return self._worth_at(self.start_level)

    def _worth_at(self, soc: float) -> float:
        battery = self.asset
        edges = np.linspace(battery.soc_min, battery.soc_max, SLICES + 1)
        filled = np.diff(np.minimum(edges, soc))
        return float(filled @ self.end_value * self.capacity_kwh)

    def stored_price(self, solved: BlockSolution) -> Floats:
        """Return what one more kWh in the cells would save, in each step."""
        return -solved.dual("dynamics")

    @property
    def charge_limit(self) -> str:
        return f"{self.asset.name}'s charge_kw of {amount(self.asset.charge_kw)} kW"

    def limits(self) -> Iterator[Limit]:
        battery, name = self.asset, self.asset.name
        yield Limit(self.charge_limit, "kW", {"charge_kw": 1})
        yield Limit(f"{name}'s discharge_kw of {amount(battery.discharge_kw)} kW", "kW", {"discharge_kw": 1})
        yield Limit(f"{name}'s soc_max of {battery.soc_max:.0%}", "kWh", {"highest_kwh": 1, "max_kwh": 1})
        lower = {"lowest_kwh": -1, "min_kwh": -1} | ({} if battery.backup_soc else {"floor_kwh": -1})
        yield Limit(f"{name}'s soc_min of {battery.soc_min:.0%}", "kWh", lower)
        if battery.backup_soc:
            yield Limit(f"{name}'s backup_soc of {battery.backup_soc:.0%}", "kWh", {"floor_kwh": -1})

    def shortfalls(self, solved: BlockSolution) -> Iterator[Shortfall]:
        battery, name, steps = self.asset, self.asset.name, self.horizon.plan_steps
        soc = solved["stored"][:steps] / self.capacity_kwh
        if battery.soc_end is not None and (off := solved["off_end"].sum()) > 10 * TINY_KW:
            words = (
                f"{name} ends at {soc[-1]:.1%}, {amount(off)} kWh from its soc_end of {battery.soc_end:.0%}."
            )
            yield Shortfall(name, off, "kWh", f"{words} The limits allow no closer.")
        if battery.backup_soc and (missing := solved["missing"][:steps]).max() > 10 * TINY_KW:
            when = self.horizon.timeline.clock(int(missing.argmax()) + 1)
            words = f"{name} is {amount(missing.max())} kWh short of its backup reserve at {when}."
            yield Shortfall(name, missing.max(), "kWh", f"{words} The limits allow no more.")

    def notes(self) -> Iterator[str]:
        battery, start = self.asset, self.start_level
        key, goal = ("backup_soc", battery.backup_soc) if battery.backup_soc else ("soc_min", battery.soc_min)
        if start < goal - 1e-6:
            back = self.floor_path >= goal - 1e-9
            when = f", by {self.horizon.timeline.clock(int(back.argmax()) + 1)}" if back.any() else ""
            how = f"it can without setting a new peak{when}" if battery.grid_charging else "a surplus allows"
            yield (
                f"{battery.name} starts at {start:.0%}, below its {key} of {goal:.0%}. "
                f"It recovers as fast as {how}."
            )
        if start > battery.soc_max + 1e-6:
            yield (
                f"{battery.name} starts at {start:.0%}, above its soc_max of {battery.soc_max:.0%}. "
                "It is not charged until it is back below that."
            )
