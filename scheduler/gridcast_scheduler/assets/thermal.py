"""Heating, cooling or hot water: one thermal mass that is kept within a band of temperatures.

heat_capacity * dT/dt = ±cop * power - loss * (T - ambient) + gains - use
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from math import exp
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gridcast_core.settings import AnyCase
from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.base import SLACK, Fault, Load, Offer, Order, Part, Record
from gridcast_scheduler.findings import Reason, Shortfall, amount
from gridcast_scheduler.model.piece import Block, Limit, Solved
from gridcast_scheduler.outlook import series
from gridcast_scheduler.tariff.hours import ClockText
from gridcast_scheduler.tariff.settings import NumberOrColumn
from gridcast_scheduler.timeline import EVERY_DAY, Days

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon
    from gridcast_scheduler.ledger import Ledger
    from gridcast_scheduler.state import State

INDOORS_C = 20.0


class Thermal(Load):
    kind: Annotated[Literal["heating", "cooling", "hot_water"], AnyCase]
    """heating, cooling or hot_water."""
    power_kw: float = Field(gt=0, le=1e6)
    """The highest electric power. It can run at any mean power below that."""
    cop: float = Field(default=1, gt=0, le=20)
    """The heat moved for each kWh of electricity: 1 for a resistive heater, about 3 for a heat pump."""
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
    has_level: ClassVar[bool] = True

    @model_validator(mode="after")
    def _has_a_band(self) -> Self:
        if self.min_c > self.max_c:
            raise ValueError(f"min_c is {self.min_c:g}, above max_c ({self.max_c:g}). Swap or correct them.")
        return self

    @property
    def surroundings(self) -> float | str:
        if self.ambient_c is None:
            return INDOORS_C if self.kind == "hot_water" else "temp_c"
        return self.ambient_c

    @property
    def needs_columns(self) -> tuple[str, ...]:
        return tuple(
            given for given in (self.surroundings, self.gain_kw, self.use_kw) if isinstance(given, str)
        )

    @property
    def direction(self) -> int:
        return -1 if self.kind == "cooling" else 1

    def response(self, hours: float) -> tuple[float, float]:
        """Return the share of a temperature that outlasts a step, and the degrees that a kW of heat adds."""
        if not self.loss_kw_per_c:
            return 1.0, hours / self.capacity_kwh_per_c
        kept = exp(-hours * self.loss_kw_per_c / self.capacity_kwh_per_c)
        return kept, (1 - kept) / self.loss_kw_per_c

    def start_c(self, state: State) -> float:
        usual = (self.min_c + self.max_c) / 2 if self.initial_c is None else self.initial_c
        return state.temperatures_c.get(self.name, usual)

    def part(self, horizon: Horizon) -> ThermalPart:
        return ThermalPart(self, horizon)

    def offer(self, order: Order, level: float, hours: float, present: float) -> Offer:
        """Add to the planned power whatever brings the temperature back onto its planned course."""
        kept, c_per_kw = self.response(hours)
        behind_c = self.direction * kept * (order[f"{self.name}_start_c"] - level)
        return Offer(min(max(order[self.column] + behind_c / (c_per_kw * self.cop), 0.0), self.power_kw), 0.0)

    def check(self, record: Record) -> Iterator[Fault]:
        power, after = record.table[self.column], record.table[f"{self.name}_c"]
        yield Fault("power_kw", (power < -SLACK) | (power > self.power_kw + SLACK))
        temp_c = np.append(self.start_c(record.state), after[:-1])
        heat_kw = self.direction * self.cop * power + record.table[f"{self.name}_free_heat_kw"]
        if self.loss_kw_per_c:
            settles_at = heat_kw / self.loss_kw_per_c
            time_constants = record.timeline.hours * self.loss_kw_per_c / self.capacity_kwh_per_c
            expected = settles_at + (temp_c - settles_at) * np.exp(-time_constants)
        else:
            expected = temp_c + heat_kw * record.timeline.hours / self.capacity_kwh_per_c
        yield Fault("its heat balance", np.abs(expected - after) > SLACK)

    def advance(self, record: Record, state: State) -> State:
        return state.with_entry("temperatures_c", self.name, float(record.table[f"{self.name}_c"][-1]))


class ThermalPart(Part):
    asset: Thermal

    def __init__(self, asset: Thermal, horizon: Horizon) -> None:
        self.asset, self.horizon = asset, horizon
        self.least_kw, self.most_kw = np.zeros(horizon.steps), np.full(horizon.steps, asset.power_kw)
        self.start_level = asset.start_c(horizon.state)
        ambient_c, gain_kw, use_kw = (
            series(horizon.frame, given, asset.name)
            for given in (asset.surroundings, asset.gain_kw, asset.use_kw)
        )
        self.free_heat_kw = asset.loss_kw_per_c * ambient_c + gain_kw - use_kw
        """The heat that would flow in if the mass were at 0 °C."""
        self.kept, self.c_per_heat_kw = asset.response(horizon.hours)
        self.c_per_kw = asset.direction * asset.cop * self.c_per_heat_kw

        wanted = horizon.timeline.share(*horizon.timeline.spans(asset.start, asset.end, asset.days)) > 0
        setback_c = asset.setback_c * ~(wanted | np.append(wanted[1:], False))  # ready as the hours begin
        self.min_c = asset.min_c - setback_c * (asset.direction > 0)
        self.max_c = asset.max_c + setback_c * (asset.direction < 0)

    def _worth_per_c(self, steps: int) -> float:
        """A degree in hand saves the electricity for it, at the cheaper prices of the next hours."""
        asset, horizon = self.asset, self.horizon
        price = horizon.later_price(steps, steps * horizon.hours + 6, running_hours=3)
        return 0.95 * asset.direction * max(price, 0) * asset.capacity_kwh_per_c / asset.cop

    def numbers(self) -> Mapping[str, ArrayLike]:
        asset, horizon = self.asset, self.horizon
        price = asset.discomfort_cost_per_c_hour
        return {
            "power_kw": asset.power_kw,
            "start_c": self.start_level,
            "drift_c": self.free_heat_kw * self.c_per_heat_kw,
            "min_c": self.min_c,
            "max_c": self.max_c,
            "step_price": 2 * horizon.wish_price * horizon.hours / abs(self.c_per_kw)
            if price is None
            else price * horizon.hours,
            "end_value": self._worth_per_c(horizon.steps),
            "tie_price": horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        from pyomo.core import Constraint, Var

        steps = range(self.horizon.steps)
        block.power = Var(steps, bounds=(0, block.power_kw))
        block.draws = {t: block.power[t] for t in steps}
        block.within = Var(steps, bounds=lambda b, t: (b.min_c[t], b.max_c[t]))
        block.cold = Var(steps, bounds=(0, None))
        block.warm = Var(steps, bounds=(0, None))
        temp = [block.start_c, *(block.within[t] - block.cold[t] + block.warm[t] for t in steps)]
        block.heat = Constraint(
            steps,
            rule=lambda b, t: temp[t + 1] == self.kept * temp[t] + self.c_per_kw * b.power[t] + b.drift_c[t],
        )
        block.costs += [
            block.step_price * sum(block.cold[t] + block.warm[t] for t in steps),
            block.tie_price * sum(block.power.values()),
            -block.end_value * temp[-1],
        ]

    def draw_kw(self, solved: Solved) -> Floats:
        return solved["power"]

    def unmanaged_kw(self) -> Floats:
        """A thermostat that holds the middle of the band, less the setback."""
        asset, level, powers = self.asset, self.start_level, []
        targets = (asset.min_c + asset.max_c) / 2 + (self.min_c - asset.min_c) + (self.max_c - asset.max_c)
        for step, (target, outage) in enumerate(zip(targets, self.horizon.outage, strict=True)):
            needed_kw = (target - self.level_after(step, level, 0.0)) / self.c_per_kw
            powers.append(0.0 if outage else min(max(needed_kw, 0.0), asset.power_kw))
            level = self.level_after(step, level, powers[-1])
        return np.array(powers)

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        return float(
            self.kept * level + self.c_per_kw * draw_kw + self.c_per_heat_kw * self.free_heat_kw[step]
        )

    def columns(self, draw_kw: Floats) -> Table:
        name, levels = self.asset.name, self.levels(draw_kw)
        return {
            self.asset.column: draw_kw,
            f"{name}_start_c": np.append(self.start_level, levels[:-1]),
            f"{name}_c": levels,
            f"{name}_free_heat_kw": self.free_heat_kw,
        }

    def worth_after(self, draw_kw: Floats) -> float:
        return float(self.levels(draw_kw)[-1] * self._worth_per_c(len(draw_kw)))

    def reasons(self, ledger: Ledger) -> Iterator[Reason]:
        action = "cool" if self.asset.direction < 0 else "heat"
        return ledger.shifts(self, action, f"{action}s with", "a plain thermostat", fixed_energy=False)

    def limits(self) -> Iterator[Limit]:
        asset = self.asset
        yield Limit(f"{asset.name}'s power_kw of {amount(asset.power_kw)} kW", "kW", {"power_kw": 1})
        yield Limit(f"{asset.name}'s min_c of {amount(asset.min_c)} °C", "°C", {"min_c": -1})
        yield Limit(f"{asset.name}'s max_c of {amount(asset.max_c)} °C", "°C", {"max_c": 1})

    def shortfalls(self, solved: Solved) -> Iterator[Shortfall]:
        name, horizon = self.asset.name, self.horizon
        for side, word in (("cold", "below"), ("warm", "above")):
            off_c = solved[side][: horizon.plan_steps]
            if off_c.max() > 0.01:
                when = horizon.timeline.clock(int(off_c.argmax()) + 1)
                yield Shortfall(
                    name,
                    off_c.sum() * horizon.hours,
                    "°C h",
                    f"{name} is {word} its band for {amount((off_c > 0.01).sum() * horizon.hours)} h, "
                    f"by up to {amount(off_c.max())} °C at {when}.",
                )

    def notes(self) -> Iterator[str]:
        if self.asset.name not in self.horizon.state.temperatures_c and self.asset.initial_c is None:
            start = amount(self.start_level)
            yield f"No state gives {self.asset.name}'s temperature. It is taken to be {start} °C."
