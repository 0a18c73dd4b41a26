"""A stationary battery, with wear priced by the depth of each cycle and by the charge that it rests at."""

from collections.abc import Iterator
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_scheduler.ageing import Ageing, WearPrices, WearSettings
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.base import SLACK, Asset, Name, Record, Spending, Violation
from gridcast_scheduler.assets.states import BatteryState, DeviceStates, Fraction, States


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

    @property
    def floor_soc(self) -> float:
        """The lowest charge in everyday use."""
        return self.backup_soc or self.soc_min

    def ageing_in(self, state: DeviceStates) -> Ageing:
        return state.battery(self.name).ageing or self.new_ageing()

    def present_kwh(self, state: DeviceStates) -> float:
        return self.capacity_kwh * self.health(self.ageing_in(state))

    def prices(self, state: DeviceStates, temp_c: Floats) -> WearPrices:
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

    def check(self, record: Record) -> Iterator[Violation]:
        power, capacity = record.table[self.column], self.present_kwh(record.state)
        stored = capacity * self._soc_path(record)
        drained = np.where(power > 0, power / self.discharge_efficiency, power * self.charge_efficiency)
        slack = SLACK + 1e-7 * capacity
        yield Violation("charge_kw", -power > self.charge_kw + SLACK)
        yield Violation("discharge_kw", power > self.discharge_kw + SLACK)
        yield Violation(
            "its energy balance", np.abs(np.diff(stored) + drained * record.timeline.hours) > slack
        )
        yield Violation("soc_min", (power > SLACK) & (stored[1:] < self.soc_min * capacity - slack))
        yield Violation("soc_max", (power < -SLACK) & (stored[1:] > self.soc_max * capacity + slack))

    def spending(self, record: Record) -> Spending:
        stored = self.present_kwh(record.state) * self._soc_path(record)
        prices = self.prices(record.state, self._temperature(record))
        return Spending(wear=prices.cost(stored, record.timeline.hours))

    def advance(self, record: Record, state: States) -> States:
        path = np.clip(self._soc_path(record), 0, 1)
        ageing = self.aged(self.ageing_in(state), path, record.timeline.hours, self._temperature(record))
        return state.with_entry("batteries", self.name, BatteryState(soc=path[-1], ageing=ageing))

    def _soc_path(self, record: Record) -> Floats:
        return np.append(record.state.battery(self.name).soc, record.table[f"{self.name}_soc"])

    def _temperature(self, record: Record) -> Floats:
        if isinstance(self.cell_temp_c, str):
            return record.table[f"{self.name}_c"]
        return np.full(record.timeline.steps, self.cell_temp_c)
