"""Heating, cooling or hot water: one thermal mass that is kept within a band of temperatures.

heat_capacity * dT/dt = ±cop * power - loss * (T - ambient) + gains - use
"""

from collections.abc import Iterator
from math import exp
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_core.errors import UserError
from gridcast_core.settings import AnyCase
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.base import SLACK, DeviceOrder, Load, Offer, Record, Violation
from gridcast_scheduler.assets.cop import Cop
from gridcast_scheduler.assets.states import DeviceStates, States
from gridcast_scheduler.assets.timeline import EVERY_DAY, Days, StepTimeline
from gridcast_scheduler.tariff.hours import ClockText
from gridcast_scheduler.tariff.settings import NumberOrColumn

INDOORS_C = 20.0


class Thermal(Load):
    kind: Annotated[Literal["heating", "cooling", "hot_water"], AnyCase]
    """heating, cooling or hot_water."""
    power_kw: float = Field(gt=0, le=1e6)
    """The highest electric power. It can run at any mean power below that."""
    cop: Cop = 1.0
    """The heat moved for each kWh of electricity: 1 for a resistive heater, about 3 for a heat pump. It may
    be a column, or points of a data sheet: `[{ temp_c = -7, cop = 2.3 }, { temp_c = 7, cop = 3.9 }]`."""
    source_c: NumberOrColumn | None = None
    """The temperature that such points refer to: a number or a column. By default the column `temp_c`."""
    capacity_kwh_per_c: float = Field(gt=0)
    """The heat that warms the mass by one degree. 1,000 litres of water take 1.16."""
    loss_kw_per_c: float = Field(ge=0)
    """The heat that flows to the surroundings for each degree of difference."""
    ambient_c: NumberOrColumn | None = None
    """The surroundings: a number or a column. By default the column `temp_c`, or 20 for hot water."""
    gain_kw: NumberOrColumn = 0.0
    """Heat from people, machines and the sun: a number or a column."""
    use_kw: NumberOrColumn = 0.0
    """Heat that is drawn off, as with hot water: a number or a column."""
    min_c: float
    """The bottom of the comfort band."""
    max_c: float
    """Its top."""
    start: ClockText = "00:00"
    """The local time from which comfort is wanted."""
    end: ClockText = "24:00"
    """The time until which it is wanted."""
    days: Days = EVERY_DAY
    """The days on which it is wanted, as `"workdays"` or `"mon-fri"`. By default every day."""
    setback_c: float = Field(default=4, ge=0)
    """How much colder (for cooling, warmer) than the band it may get outside those hours."""
    initial_c: float | None = None
    """The temperature at the start, where no state gives it. By default the middle of the band."""
    discomfort_cost_per_c_hour: float | None = Field(default=None, ge=0)
    """The price of an hour one degree outside the band. By default only the limits can force it out."""

    group: ClassVar[str] = "Heating and cooling"
    level_suffix: ClassVar[str] = "start_c"
    slack_suffix: ClassVar[str] = "slack_c"
    needs_reading: ClassVar[bool] = True

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.min_c > self.max_c:
            raise ValueError(f"min_c is {self.min_c:g}, above max_c ({self.max_c:g}). Swap or correct them.")
        if self.source_c is not None and not isinstance(self.cop, tuple):
            raise ValueError(
                "source_c has no effect unless cop is a list of points. Give those, or remove it."
            )
        return self

    @property
    def cop_input(self) -> float | str:
        """The COP itself, or the temperature at which its curve is read."""
        if isinstance(self.cop, tuple):
            return "temp_c" if self.source_c is None else self.source_c
        return self.cop

    @property
    def fixed_cop(self) -> float | None:
        """None where it varies. A plan then has it in the column `<name>_cop`."""
        return None if isinstance(self.cop, str | tuple) else self.cop

    @property
    def surroundings(self) -> float | str:
        if self.ambient_c is None:
            return INDOORS_C if self.kind == "hot_water" else "temp_c"
        return self.ambient_c

    @property
    def needs_columns(self) -> tuple[str, ...]:
        inputs = self.surroundings, self.gain_kw, self.use_kw, self.cop_input
        return tuple(given for given in inputs if isinstance(given, str))

    @property
    def direction(self) -> int:
        return -1 if self.kind == "cooling" else 1

    def response(self, hours: float) -> tuple[float, float]:
        """Return the share of a temperature that outlasts a step, and the degrees that a kW of heat adds."""
        if not self.loss_kw_per_c:
            return 1.0, hours / self.capacity_kwh_per_c
        kept = exp(-hours * self.loss_kw_per_c / self.capacity_kwh_per_c)
        return kept, (1 - kept) / self.loss_kw_per_c

    def start_c(self, state: DeviceStates) -> float:
        usual = (self.min_c + self.max_c) / 2 if self.initial_c is None else self.initial_c
        return state.temperatures_c.get(self.name, usual)

    def band_c(self, timeline: StepTimeline) -> tuple[Floats, Floats]:
        """Return the lowest and the highest temperature that is wanted at each step's end."""
        wanted = timeline.share(*timeline.spans(self.start, self.end, self.days)) > 0
        setback_c = self.setback_c * ~(wanted | np.append(wanted[1:], False))  # ready as the hours begin
        return self.min_c - setback_c * (self.direction > 0), self.max_c + setback_c * (self.direction < 0)

    def offer(self, order: DeviceOrder, level: float, hours: float, present: float, outage: bool) -> Offer:
        """Add to the planned power whatever brings the temperature back to the planned one."""
        kept, c_per_kw = self.response(hours)
        behind_c = self.direction * kept * (order.level - level)
        cop = self.fixed_cop or order.cop
        if cop is None:
            raise UserError(f"The order has no cop for '{self.name}'. Use a plan of this site.")
        needed_kw = order.power_kw + behind_c / (c_per_kw * cop)
        urgent_kw = needed_kw - order.slack / (c_per_kw * cop)
        wanted_kw, slack_hours = min(max(needed_kw, 0.0), self.power_kw), -urgent_kw * hours / self.power_kw
        return Offer(wanted_kw, 0.0, 0.0, max(urgent_kw, 0.0), slack_hours, needed_kw)

    def check(self, record: Record) -> Iterator[Violation]:
        power, after = record.table[self.column], record.table[f"{self.name}_c"]
        yield Violation("power_kw", (power < -SLACK) | (power > self.power_kw + SLACK))
        temp_c = np.append(self.start_c(record.state), after[:-1])
        cop = self.fixed_cop or record.table[f"{self.name}_cop"]
        heat_kw = self.direction * cop * power + record.table[f"{self.name}_free_heat_kw"]
        if self.loss_kw_per_c:
            settles_at = heat_kw / self.loss_kw_per_c
            time_constants = record.timeline.hours * self.loss_kw_per_c / self.capacity_kwh_per_c
            expected = settles_at + (temp_c - settles_at) * np.exp(-time_constants)
        else:
            expected = temp_c + heat_kw * record.timeline.hours / self.capacity_kwh_per_c
        yield Violation("its heat balance", np.abs(expected - after) > SLACK)

    def advance(self, record: Record, state: States) -> States:
        return state.with_entry("temperatures_c", self.name, float(record.table[f"{self.name}_c"][-1]))
