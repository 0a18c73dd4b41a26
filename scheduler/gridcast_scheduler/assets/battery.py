"""A stationary battery, with wear priced by the depth of each cycle and by the charge that it rests at."""

from collections.abc import Iterator
from datetime import date
from math import inf
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_scheduler.ageing import Ageing, WearPrices, WearSettings
from gridcast_scheduler.ageing.wear import cell_prices, flat_prices
from gridcast_scheduler.arrays import Floats, Numbers, extremes
from gridcast_scheduler.assets.base import SLACK, Asset, Name, Record, Spending, Violation
from gridcast_scheduler.assets.states import BatteryState, DayCycles, DeviceStates, Fraction, States
from gridcast_scheduler.assets.taper import Taper, time_from_empty

USUAL_POWER_SHARE = 0.7
"""A battery that has not run yet is taken to cycle at this share of its rated power."""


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
    dc_coupled: bool = False
    """Whether it shares `pv.inverter_kw` with the PV, and so can store what that inverter would clip."""
    grid_charging: bool = True
    """False lets it charge only from generation that the site does not use itself."""
    charge_taper: Taper = ()
    """Lower charging powers as it fills. `[{ soc = 0.8, kw = 5 }]` allows 5 kW above 80%."""
    standby_kw: float = Field(default=0, ge=0, le=1e8)
    """What its electronics and cooling draw at all times, if `load_kw` does not include that."""
    self_discharge_per_day: Fraction = Field(default=0, le=0.5)
    """The share of the charge above `soc_min` that it loses in a day."""
    max_cycles_per_day: float | None = Field(default=None, gt=0, le=1000)
    """The most that it discharges on one local day, in full cycles of its present capacity."""
    cost_per_kw: float = Field(default=0, ge=0)
    """What its inverter costs for each kW, beside `replacement_cost_per_kwh`. Only studies use it."""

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
        if self.charge_taper and (first_kw := self.charge_taper[0].kw) > self.charge_kw:
            raise ValueError(
                f"charge_taper allows {first_kw:g} kW, above charge_kw ({self.charge_kw:g}). "
                "Correct one of them."
            )
        return self

    @property
    def needs_columns(self) -> tuple[str, ...]:
        return (self.cell_temp_c,) if isinstance(self.cell_temp_c, str) else ()

    @property
    def power_kw(self) -> float:
        """The inverter's rating."""
        return max(self.charge_kw, self.discharge_kw)

    @property
    def floor_soc(self) -> float:
        """The lowest charge in everyday use."""
        return self.backup_soc or self.soc_min

    @property
    def needs_headroom(self) -> bool:
        """Whether its power depends on more than its own charge."""
        return self.dc_coupled or not self.grid_charging or self.max_cycles_per_day is not None

    def leak_share(self, hours: float) -> float:
        return float(1 - (1 - self.self_discharge_per_day) ** (hours / 24))

    def rested(self, soc: Numbers, hours: float) -> Numbers:
        """Return the charge after some hours of self-discharge."""
        if not self.self_discharge_per_day:
            return soc
        _, greater = extremes(soc)
        return soc - self.leak_share(hours) * greater(soc - self.soc_min, 0.0)

    def gain_kw(self, power_kw: float) -> float:
        """Return how fast a power, positive on discharge, adds energy to the cells."""
        return -power_kw / self.discharge_efficiency if power_kw > 0 else -power_kw * self.charge_efficiency

    def cycles_of(self, power_kw: Numbers, soc_per_kw: float) -> Numbers:
        """Return the full cycles that a power uses. `soc_per_kw` is its time over the present capacity."""
        _, greater = extremes(power_kw)
        return greater(power_kw, 0.0) * soc_per_kw / self.discharge_efficiency

    def cycles_left(self, cycles_today: Numbers) -> Numbers:
        if self.max_cycles_per_day is None:
            return inf
        _, greater = extremes(cycles_today)
        return greater(self.max_cycles_per_day - cycles_today, 0.0)

    def resized(self, energy: float, power: float) -> Self:
        """Return the battery with its capacity, and all its powers, times these factors."""
        powers = {key: power * getattr(self, key) for key in ("charge_kw", "discharge_kw", "standby_kw")}
        taper = tuple(step.model_copy(update={"kw": power * step.kw}) for step in self.charge_taper if power)
        return self.model_copy(
            update={"capacity_kwh": energy * self.capacity_kwh, "charge_taper": taper, **powers}
        )

    def ageing_in(self, state: DeviceStates) -> Ageing:
        return state.battery(self.name).ageing or self.new_ageing()

    def present_kwh(self, state: DeviceStates) -> float:
        return self.capacity_kwh * self.health(self.ageing_in(state))

    def prices(self, state: DeviceStates, temp_c: Floats) -> WearPrices:
        """Return the prices of wear for a plan that starts from this state."""
        ageing, soc = self.ageing_in(state), state.battery(self.name).soc
        if self.wear_cost_per_kwh is not None or not self.life_price_per_kwh:
            flat = (self.wear_cost_per_kwh or 0.0) * self.discharge_efficiency
            return flat_prices(self.present_kwh(state), soc, flat)
        rated_c_rate = self.discharge_kw / self.capacity_kwh
        return cell_prices(
            self.cell_model,
            ageing,
            capacity_kwh=self.capacity_kwh,
            life_price_per_kwh=self.life_price_per_kwh,
            soc=soc,
            soc_range=(self.soc_min, self.soc_max),
            c_rate=ageing.usual_c_rate(prior=USUAL_POWER_SHARE * min(rated_c_rate, 1.0)),
            temp_c=float(temp_c.mean()),
        )

    def check(self, record: Record) -> Iterator[Violation]:
        power, capacity = record.table[self.column], self.present_kwh(record.state)
        path, hours = self._soc_path(record), record.timeline.hours
        before, after = capacity * self.rested(path[:-1], hours), capacity * path[1:]
        drained = np.where(power > 0, power / self.discharge_efficiency, power * self.charge_efficiency)
        slack = SLACK + 1e-7 * capacity
        yield Violation("charge_kw", -power > self.charge_kw + SLACK)
        yield Violation("discharge_kw", power > self.discharge_kw + SLACK)
        yield Violation("its energy balance", np.abs(after - before + drained * hours) > slack)
        yield Violation("soc_min", (power > SLACK) & (after < self.soc_min * capacity - slack))
        yield Violation("soc_max", (power < -SLACK) & (after > self.soc_max * capacity + slack))
        if self.charge_taper:
            start, end = (
                time_from_empty(self.charge_taper, self.charge_kw, kwh / capacity) for kwh in (before, after)
            )
            late_hours = (end - start) * capacity / self.charge_efficiency - hours
            yield Violation("charge_taper", late_hours * self.charge_taper[-1].kw > slack)
        if self.max_cycles_per_day:
            passed = (self._cycles_so_far(record) - self.max_cycles_per_day) * capacity > slack
            yield Violation("max_cycles_per_day", passed & (self._cycles(record) * capacity > slack))

    def spending(self, record: Record) -> Spending:
        capacity, path, hours = self.present_kwh(record.state), self._soc_path(record), record.timeline.hours
        leaked = path[:-1] - self.rested(path[:-1], hours)
        prices = self.prices(record.state, self._temperature(record))
        return Spending(wear=prices.cost(capacity * path, hours, capacity * leaked))

    def advance(self, record: Record, state: States) -> States:
        path = np.clip(self._soc_path(record), 0, 1)
        ageing = self.aged(self.ageing_in(state), path, record.timeline.hours, self._temperature(record))
        if self.max_cycles_per_day:
            used = DayCycles(day=record.timeline.days[-1], cycles=self._cycles_so_far(record)[-1])
            state = state.with_entry("cycles", self.name, used)
        return state.with_entry("batteries", self.name, BatteryState(soc=path[-1], ageing=ageing))

    def _cycles(self, record: Record) -> Floats:
        """Return the cycles that each step uses of the daily limit. An outage is exempt."""
        counted_kw = record.table[self.column] * (record.table.get("outage", 0) == 0)
        return np.asarray(self.cycles_of(counted_kw, record.timeline.hours / self.present_kwh(record.state)))

    def _cycles_so_far(self, record: Record) -> Floats:
        """Return the count of each step's own day, at the end of that step."""
        counts: dict[date, float] = {}
        so_far = []
        for day, cycles in zip(record.timeline.days, self._cycles(record).tolist(), strict=True):
            counts[day] = counts.get(day, record.state.cycles_on(self.name, day)) + cycles
            so_far.append(counts[day])
        return np.array(so_far)

    def _soc_path(self, record: Record) -> Floats:
        return np.append(record.state.battery(self.name).soc, record.table[f"{self.name}_soc"])

    def _temperature(self, record: Record) -> Floats:
        if isinstance(self.cell_temp_c, str):
            return record.table[f"{self.name}_c"]
        return np.full(record.timeline.steps, self.cell_temp_c)
