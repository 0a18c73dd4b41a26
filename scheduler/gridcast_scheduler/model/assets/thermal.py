"""A thermal store in the model: a first-order heat balance, with comfort as a soft constraint."""

from collections.abc import Iterator

import numpy as np
from pyomo.core import Constraint, Var

from gridcast_core.errors import UserError
from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.cop import HIGHEST_COP, cop_at
from gridcast_scheduler.assets.thermal import Thermal
from gridcast_scheduler.findings import Shortfall, amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, BlockSolution, Limit, Parameters
from gridcast_scheduler.outlook import series


class ThermalBlock(AssetBlock):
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
        self.cop = _cop(asset, horizon)
        self.c_per_kw = asset.direction * self.cop * self.c_per_heat_kw
        self.min_c, self.max_c = asset.band_c(horizon.timeline)
        self.kwh_per_level = horizon.hours / np.abs(self.c_per_kw)

    def _worth_per_c(self, steps: int) -> float:
        """A degree in hand saves the electricity for it, at the cheaper prices of the next hours.

        The best COP counts, since a poorer one would make hoarding heat look like a gain on every day.
        """
        asset, horizon = self.asset, self.horizon
        price = horizon.later_price(steps, steps * horizon.hours + 6, running_hours=3)
        return 0.95 * asset.direction * max(price, 0) * asset.capacity_kwh_per_c / float(self.cop.max())

    def numbers(self) -> Parameters:
        asset, horizon = self.asset, self.horizon
        price = asset.discomfort_cost_per_c_hour
        penalty = 2 * horizon.violation_penalty * horizon.hours / np.abs(self.c_per_kw).min()
        return {
            "power_kw": asset.power_kw,
            "c_per_kw": self.c_per_kw,
            "start_c": self.start_level,
            "drift_c": self.free_heat_kw * self.c_per_heat_kw,
            "min_c": self.min_c,
            "max_c": self.max_c,
            "step_price": penalty if price is None else price * horizon.hours,
            "end_value": self._worth_per_c(horizon.steps),
            "tie_price": horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        steps = range(self.horizon.steps)
        block.power = Var(steps, bounds=(0, block.power_kw))
        block.draws = {t: block.power[t] for t in steps}
        block.within = Var(steps, bounds=lambda b, t: (b.min_c[t], b.max_c[t]))
        block.cold = Var(steps, bounds=(0, None))
        block.warm = Var(steps, bounds=(0, None))
        temp = [block.start_c, *(block.within[t] - block.cold[t] + block.warm[t] for t in steps)]
        block.heat = Constraint(
            steps,
            rule=lambda b, t: temp[t + 1] == self.kept * temp[t] + b.c_per_kw[t] * b.power[t] + b.drift_c[t],
        )
        block.costs += [
            block.step_price * sum(block.cold[t] + block.warm[t] for t in steps),
            block.tie_price * sum(block.power.values()),
            -block.end_value * temp[-1],
        ]

    def draw_kw(self, solved: BlockSolution) -> Floats:
        return solved["power"]

    def unmanaged_kw(self, room_kw: Floats) -> Floats:
        """A thermostat that holds the middle of the band, less the setback."""
        asset, level, powers = self.asset, self.start_level, []
        targets = (asset.min_c + asset.max_c) / 2 + (self.min_c - asset.min_c) + (self.max_c - asset.max_c)
        for step, (target, outage) in enumerate(zip(targets, self.horizon.outage, strict=True)):
            needed_kw = (target - self.level_after(step, level, 0.0)) / self.c_per_kw[step]
            powers.append(0.0 if outage else min(max(needed_kw, 0.0), asset.power_kw, room_kw[step]))
            level = self.level_after(step, level, powers[-1])
        return np.array(powers)

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        drift_c = self.c_per_heat_kw * self.free_heat_kw[step]
        return float(self.kept * level + self.c_per_kw[step] * draw_kw + drift_c)

    def slack(self, draw_kw: Floats, extra_kw: Floats) -> Floats:
        """It stays within the comfort band, and is back on its plan by the horizon's end."""
        levels_c, regained_c = self.levels(draw_kw), extra_kw * np.abs(self.c_per_kw)
        spare_c = (levels_c - self.min_c if self.asset.direction > 0 else self.max_c - levels_c).clip(0)
        slack_c = np.zeros(len(draw_kw))
        for step in reversed(range(len(draw_kw) - 1)):
            slack_c[step] = min(spare_c[step], slack_c[step + 1] + regained_c[step + 1])
        return slack_c

    def columns(self, draw_kw: Floats) -> Table:
        name, levels = self.asset.name, self.levels(draw_kw)
        return {
            self.asset.column: draw_kw,
            f"{name}_start_c": np.append(self.start_level, levels[:-1]),
            f"{name}_c": levels,
            f"{name}_free_heat_kw": self.free_heat_kw,
        } | ({} if self.asset.fixed_cop else {f"{name}_cop": self.cop})

    def worth_after(self, draw_kw: Floats) -> float:
        return float(self.levels(draw_kw)[-1] * self._worth_per_c(len(draw_kw)))

    def limits(self) -> Iterator[Limit]:
        asset = self.asset
        yield Limit(f"{asset.name}'s power_kw of {amount(asset.power_kw)} kW", "kW", {"power_kw": 1})
        yield Limit(f"{asset.name}'s min_c of {amount(asset.min_c)} °C", "°C", {"min_c": -1})
        yield Limit(f"{asset.name}'s max_c of {amount(asset.max_c)} °C", "°C", {"max_c": 1})

    def shortfalls(self, solved: BlockSolution) -> Iterator[Shortfall]:
        name, horizon = self.asset.name, self.horizon
        for side, word in (("cold", "below"), ("warm", "above")):
            off_c = solved[side][: horizon.plan_steps]
            if off_c.max() > 0.01:
                when = horizon.timeline.clock(int(off_c.argmax()) + 1)
                outside = f"{word} its band for {amount((off_c > 0.01).sum() * horizon.hours)} h"
                sentence = f"{name} is {outside}, by up to {amount(off_c.max())} °C at {when}."
                yield Shortfall(name, off_c.sum() * horizon.hours, "°C h", sentence)

    def notes(self) -> Iterator[str]:
        if self.asset.name not in self.horizon.state.temperatures_c and self.asset.initial_c is None:
            start = amount(self.start_level)
            yield f"No state gives {self.asset.name}'s temperature. It is taken to be {start} °C."


def _cop(store: Thermal, horizon: Horizon) -> Floats:
    values = series(horizon.frame, store.cop_input, f"{store.name}'s cop")
    if isinstance(store.cop, tuple):
        return cop_at(store.cop, values)
    if (faulty := (values <= 0) | (values > HIGHEST_COP)).any():
        raise UserError(
            f"{store.name}'s cop, the column '{store.cop}', is {values[faulty][0]:g} at "
            f"{horizon.frame.index[int(faulty.argmax())]:%Y-%m-%d %H:%M}. "
            f"A COP is above 0 and at most {HIGHEST_COP}."
        )
    return values
