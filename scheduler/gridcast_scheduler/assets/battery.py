"""A stationary battery, with wear priced by the depth of each cycle and by the charge that it rests at."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gridcast_core.settings import Settings
from gridcast_scheduler.ageing import Ageing, WearPrices, WearSettings
from gridcast_scheduler.arrays import TINY_KW, Floats, Table
from gridcast_scheduler.assets.base import SLACK, Asset, Fault, Fraction, Name, Part, Record, Spending
from gridcast_scheduler.findings import Reason, Shortfall, amount
from gridcast_scheduler.model.piece import Block, Limit, Solved
from gridcast_scheduler.policy.end_value import SLICES, end_values

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon
    from gridcast_scheduler.ledger import Ledger
    from gridcast_scheduler.state import State


class BatteryState(Settings):
    soc: Fraction
    """The charge, as a share of the present capacity."""
    ageing: Ageing | None = None
    """Its health and open cycles. By default those of a battery at `initial_health`."""


class Battery(WearSettings, Asset):
    name: Name = "battery"
    """Names the battery in messages, in the state file and in its columns."""
    capacity_kwh: float = Field(gt=0, le=1e8)
    """The nameplate energy, between a state of charge of 0 and 1."""
    charge_kw: float = Field(ge=0, le=1e8)
    """The highest charging power, on the AC side."""
    discharge_kw: float = Field(ge=0, le=1e8)
    """The highest discharging power, on the AC side."""
    charge_efficiency: Fraction = Field(default=0.95, ge=0.1)
    """The share of the charging energy that reaches the cells."""
    discharge_efficiency: Fraction = Field(default=0.95, ge=0.1)
    """The share of the cells' energy that reaches the building."""
    soc_min: Fraction = 0.1
    """It is never discharged below this state of charge."""
    soc_max: Fraction = 0.9
    """It is never charged above this one."""
    backup_soc: Fraction | None = None
    """Charge below this is kept for outages, and for staying within the import limit."""
    soc_end: Fraction | None = None
    """The state of charge at the plan's end. By default the plan chooses it, and what is left is valued."""
    end_value_per_kwh: float | None = Field(default=None, ge=0)
    """The worth of each kWh left in store. By default derived from the prices and load likely to follow."""

    group: ClassVar[str] = "Batteries"
    sign: ClassVar[int] = -1

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.soc_min >= self.soc_max:
            raise ValueError(
                f"soc_min is {self.soc_min:g}, not below soc_max ({self.soc_max:g}). Correct one of them."
            )
        for key, soc in (("soc_end", self.soc_end), ("backup_soc", self.backup_soc)):
            if soc is not None and not self.soc_min <= soc <= self.soc_max:
                raise ValueError(
                    f"{key} is {soc:g}, outside soc_min to soc_max ({self.soc_min:g} to {self.soc_max:g}). "
                    f"Move {key} into that range, or widen the range."
                )
        if self.soc_end is not None and self.soc_end < (self.backup_soc or 0):
            raise ValueError(
                f"soc_end is {self.soc_end:g}, below backup_soc ({self.backup_soc:g}). Raise it."
            )
        if self.soc_end is not None and self.end_value_per_kwh:
            raise ValueError("soc_end fixes the end state, so end_value_per_kwh has no effect. Keep one.")
        return self

    @property
    def needs_columns(self) -> tuple[str, ...]:
        return (self.cell_temp_c,) if isinstance(self.cell_temp_c, str) else ()

    def ageing_in(self, state: State) -> Ageing:
        return state.battery(self.name).ageing or self.new_ageing()

    def present_kwh(self, state: State) -> float:
        return self.capacity_kwh * self.health(self.ageing_in(state))

    def prices(self, state: State, temp_c: Floats) -> WearPrices:
        return self.wear_prices(
            self.ageing_in(state),
            capacity_kwh=self.capacity_kwh,
            soc=state.battery(self.name).soc,
            soc_min=self.soc_min,
            soc_max=self.soc_max,
            c_rate=self.discharge_kw / self.capacity_kwh,
            discharge_efficiency=self.discharge_efficiency,
            temp_c=float(temp_c.mean()),
        )

    def part(self, horizon: Horizon) -> BatteryPart:
        return BatteryPart(self, horizon)

    def check(self, record: Record) -> Iterator[Fault]:
        power, capacity = record.table[self.column], self.present_kwh(record.state)
        stored = capacity * self._soc_path(record)
        drained = np.where(power > 0, power / self.discharge_efficiency, power * self.charge_efficiency)
        slack = SLACK + 1e-7 * capacity
        yield Fault("charge_kw", -power > self.charge_kw + SLACK)
        yield Fault("discharge_kw", power > self.discharge_kw + SLACK)
        yield Fault("its energy balance", np.abs(np.diff(stored) + drained * record.timeline.hours) > slack)
        yield Fault("soc_min", (power > SLACK) & (stored[1:] < self.soc_min * capacity - slack))
        yield Fault("soc_max", (power < -SLACK) & (stored[1:] > self.soc_max * capacity + slack))

    def spending(self, record: Record) -> Spending:
        stored = self.present_kwh(record.state) * self._soc_path(record)
        prices = self.prices(record.state, self._temperature(record))
        return Spending(wear=prices.cost(stored, record.timeline.hours))

    def advance(self, record: Record, state: State) -> State:
        path = np.clip(self._soc_path(record), 0, 1)
        ageing = self.aged(self.ageing_in(state), path, record.timeline.hours, self._temperature(record))
        return state.with_entry("batteries", self.name, BatteryState(soc=path[-1], ageing=ageing))

    def _soc_path(self, record: Record) -> Floats:
        return np.append(record.state.battery(self.name).soc, record.table[f"{self.name}_soc"])

    def _temperature(self, record: Record) -> Floats:
        if isinstance(self.cell_temp_c, str):
            return record.table[f"{self.name}_c"]
        return np.full(record.timeline.steps, self.cell_temp_c)


class BatteryPart(Part):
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
    def floor_soc(self) -> Floats:
        """The charge to stay above. From below, it rises as fast as charging can without a new peak."""
        battery, horizon = self.asset, self.horizon
        goal = battery.backup_soc or battery.soc_min
        if self.start_level >= goal and not horizon.outage.any():
            return np.full(horizon.steps, goal)
        spare_kw = horizon.spare_kw(battery.discharge_kw) / len(horizon.microgrid.battery)
        rises = np.minimum(spare_kw, battery.charge_kw) * horizon.hours * battery.charge_efficiency
        floor, floors = self.start_level, []
        for rise, outage in zip(rises / self.capacity_kwh, horizon.outage, strict=True):
            floor = min(floor, battery.soc_min) if outage else min(floor + rise, goal)
            floors.append(floor)
        return np.array(floors)

    @property
    def shape(self) -> Hashable:
        battery = self.asset
        ends_at = battery.soc_end is not None and self.horizon.plan_steps
        efficiencies = battery.charge_efficiency, battery.discharge_efficiency
        return efficiencies, self.starts_outside, bool(battery.backup_soc), ends_at

    def numbers(self) -> Mapping[str, ArrayLike]:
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
            "floor_kwh": self.floor_soc * capacity,
            "end_kwh": (battery.soc_end or 0) * capacity,
            "slice_kwh": (battery.soc_max - battery.soc_min) * capacity / SLICES,
            "end_value": self.end_value * (not ends_fixed),
            "depth_price": np.diff(wear.store_price, prepend=0.0),
            "buffer_kwh": np.cumsum(wear.store_kwh)[:-1],
            "buffered_kwh": np.cumsum(wear.stored_kwh)[:-1],
            "hold_above_kwh": wear.hold_above_kwh,
            "hold_price": wear.hold_price,
            "tie_price": self.horizon.tie_price,
            "wish_price": self.horizon.wish_price,
        }

    def build(self, block: Block) -> None:
        steps = range(self.horizon.steps)
        self._add_flows(block, steps)
        self._add_direction(block, steps)
        self._add_wear(block, steps)
        self._add_wishes(block, steps)

    def _add_flows(self, block: Block, steps: range) -> None:
        """stored[t] = stored[t-1] + hours * (charge * efficiency - discharge / efficiency)."""
        from pyomo.core import Constraint, Var

        battery, hours = self.asset, self.horizon.hours
        block.charge = Var(steps, bounds=(0, block.charge_kw))
        block.discharge = Var(steps, bounds=(0, block.discharge_kw))
        block.stored = Var(steps, bounds=(block.lowest_kwh, block.highest_kwh))
        block.draws = {t: block.charge[t] - block.discharge[t] for t in steps}
        block.gains = [block.stored[t] - (block.stored[t - 1] if t else block.start_kwh) for t in steps]
        filled, drained = hours * battery.charge_efficiency, hours / battery.discharge_efficiency
        block.dynamics = Constraint(
            steps, rule=lambda b, t: b.gains[t] - filled * b.charge[t] + drained * b.discharge[t] == 0
        )
        # Between plans of equal cost, prefer the one that cycles least and charges last.
        idling = 100 * sum(block.charge[t] + block.discharge[t] for t in steps)
        block.costs.append(block.tie_price * hours * (idling + sum(block.stored[t] for t in steps[:-1])))

    def _add_direction(self, block: Block, steps: range) -> None:
        """Never both ways at once. A battery that starts outside its range may only move towards it."""
        from pyomo.core import Binary, Constraint, Var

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
        from pyomo.core import Constraint, Var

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

    def _add_wishes(self, block: Block, steps: range) -> None:
        """The floor and the end state bend, at a price. What is left at the very end has a worth."""
        from pyomo.core import Constraint, Var

        if self.starts_outside or self.asset.backup_soc:
            block.missing = Var(steps, bounds=(0, None))
            block.floor = Constraint(steps, rule=lambda b, t: b.stored[t] + b.missing[t] >= b.floor_kwh[t])
            block.costs.append(block.wish_price * sum(block.missing.values()))
        if self.asset.soc_end is not None:
            block.off_end = Var(range(2), bounds=(0, None))
            last = block.stored[self.horizon.plan_steps - 1]
            block.ending = Constraint(expr=last + block.off_end[0] - block.off_end[1] == block.end_kwh)
            block.costs.append(block.wish_price * sum(block.off_end.values()))
        block.left = Var(range(SLICES), bounds=(0, block.slice_kwh))
        block.slices = Constraint(expr=sum(block.left.values()) <= block.stored[steps[-1]] - block.lowest_kwh)
        block.costs += [-block.end_value[k] * block.left[k] for k in range(SLICES)]

    def modelled_wear(self, solved: Solved) -> float:
        """Return the wear that the model counted, for the check to compare."""
        wear, hours = self.wear, self.horizon.hours
        deeper, held = (
            solved[name].reshape(-1, self.horizon.steps).sum(axis=1) for name in ("deeper", "held")
        )
        drained = solved["discharge"].sum() * hours / self.asset.discharge_efficiency
        return float(
            wear.store_price[0] * drained
            + np.diff(wear.store_price) @ deeper
            + wear.hold_price @ held * hours
        )

    def draw_kw(self, solved: Solved) -> Floats:
        return solved["charge"] - solved["discharge"]

    def unmanaged_kw(self) -> Floats:
        return np.zeros(self.horizon.steps)

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        battery = self.asset
        gain_kw = (
            draw_kw * battery.charge_efficiency if draw_kw > 0 else draw_kw / battery.discharge_efficiency
        )
        return level + gain_kw * self.horizon.hours / self.capacity_kwh

    def columns(self, draw_kw: Floats) -> Table:
        table = {self.asset.column: -draw_kw, f"{self.asset.name}_soc": np.round(self.levels(draw_kw), 10)}
        return table | ({f"{self.asset.name}_c": self.temp_c} if self.asset.needs_columns else {})

    def worth_after(self, draw_kw: Floats) -> float:
        battery = self.asset
        edges = np.linspace(battery.soc_min, battery.soc_max, SLICES + 1)
        filled = np.diff(np.minimum(edges, self.levels(draw_kw)[-1]))
        return float(filled @ self.end_value * self.capacity_kwh)

    def stored_price(self, solved: Solved) -> Floats:
        """Return what one more kWh in the cells would save, in each step."""
        return -solved.dual("dynamics")

    def reasons(self, ledger: Ledger) -> Iterator[Reason]:
        from gridcast_scheduler.storage_reasons import storage_reasons

        return storage_reasons(self, ledger)

    def limits(self) -> Iterator[Limit]:
        battery, name = self.asset, self.asset.name
        yield Limit(f"{name}'s charge_kw of {amount(battery.charge_kw)} kW", "kW", {"charge_kw": 1})
        yield Limit(f"{name}'s discharge_kw of {amount(battery.discharge_kw)} kW", "kW", {"discharge_kw": 1})
        yield Limit(f"{name}'s soc_max of {battery.soc_max:.0%}", "kWh", {"highest_kwh": 1, "max_kwh": 1})
        lower = {"lowest_kwh": -1, "min_kwh": -1} | ({} if battery.backup_soc else {"floor_kwh": -1})
        yield Limit(f"{name}'s soc_min of {battery.soc_min:.0%}", "kWh", lower)
        if battery.backup_soc:
            yield Limit(f"{name}'s backup_soc of {battery.backup_soc:.0%}", "kWh", {"floor_kwh": -1})

    def shortfalls(self, solved: Solved) -> Iterator[Shortfall]:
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
            back = self.floor_soc >= goal - 1e-9
            when = f", by {self.horizon.timeline.clock(int(back.argmax()) + 1)}" if back.any() else ""
            yield (
                f"{battery.name} starts at {start:.0%}, below its {key} of {goal:.0%}. "
                f"It recovers as fast as it can without setting a new peak{when}."
            )
        if start > battery.soc_max + 1e-6:
            yield (
                f"{battery.name} starts at {start:.0%}, above its soc_max of {battery.soc_max:.0%}. "
                "It is not charged until it is back below that."
            )
