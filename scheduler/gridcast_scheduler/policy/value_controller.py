"""The value function in real time: each call picks the cap and the thresholds that cost least from now on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Numbers, hat_weights, located
from gridcast_scheduler.battery_rule import Thresholds
from gridcast_scheduler.controller import SetPoints, dispatch, net_load_kw
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import BatteryOrder, Mode, Order
from gridcast_scheduler.policy.corridor import Corridor, steered
from gridcast_scheduler.policy.error_model import ESTIMATES
from gridcast_scheduler.policy.peak_ladder import PeakLadder
from gridcast_scheduler.policy.stages import Stages
from gridcast_scheduler.policy.value_function import ValueFunction
from gridcast_scheduler.policy.waiting import Waiting
from gridcast_scheduler.readings import NO_PROGRESS, Readings

TRIED_CAPS = np.linspace(0, 1, 20) ** 2
"""Places between the lowest cap that can be held and the one that would let the batteries charge freely."""
TRIED_RUNGS = np.linspace(0, 1, 40) ** 1.3
"""Places on the ladder. Without them, a strong inverter would spread the tried caps several kW apart."""


@dataclass(frozen=True)
class ValueController:
    orders: Sequence[Order]
    """The rows of plan.csv."""
    program: Sequence[Order]
    """The linear program's, for each step's devices, caps and floor."""
    stages: Stages
    ladder: PeakLadder | None
    values: Mapping[str, ValueFunction]
    corridors: Mapping[str, Corridor]
    waiting: Waiting
    cycles_kept: Mapping[str, Floats]
    """For a battery with a daily limit, the cycles that the rest of each step's day is planned to use."""

    def set_points(self, microgrid: Microgrid, step: int, readings: Readings) -> SetPoints:
        return StepDecision(self, microgrid, step, readings).set_points

    def error_after(self, step: int, error: float, net_kw: float) -> float:
        stages = self.stages
        return stages.filters[step].updated(
            error, stages.quantiles_kw[step], net_kw, stages.error_weights[step]
        )


class StepDecision:
    """One call's decision. `order` makes the controller's own rule carry it out."""

    def __init__(
        self, controller: ValueController, microgrid: Microgrid, step: int, readings: Readings
    ) -> None:
        self.microgrid, self.step, self.readings = microgrid, step, readings
        self.stage, self.ladder = controller.stages.each[step], controller.ladder
        self.progress = progress = readings.progress or NO_PROGRESS
        self.values = {battery.name: controller.values[battery.name] for battery in microgrid.battery}
        self.cycles_kept, planned = controller.cycles_kept, controller.program[step]

        self.peaks_kw: list[float] = []
        place, level_kw = 0.0, inf
        if ladder := self.ladder:
            for key, low_kw, counts in zip(ladder.keys, ladder.low_kw, ladder.covers[step], strict=True):
                self.peaks_kw.append(max(progress.peaks_kw.get(key, 0.0), low_kw, counts * readings.peak_kw))
                level_kw = min(level_kw, self.peaks_kw[-1]) if counts else level_kw
            place = ladder.place(step, self.peaks_kw)
        self.net_kw = net_load_kw(microgrid, readings)
        error = controller.error_after(step, progress.error, progress.step_mean_kw(self.net_kw))
        for name in planned.devices:
            if name in readings.assumed or name not in readings.levels:  # its progress is taken from the rows
                planned = replace(
                    planned, devices=planned.devices | {name: controller.orders[step].devices[name]}
                )
        self.offers = offers = controller.waiting.offers(microgrid, planned, readings, step, error, level_kw)
        self.net_kw += sum(offer.wanted_kw for offer in offers.values())
        self.to_go = {name: _interpolated(v.to_go[step], ESTIMATES, error) for name, v in self.values.items()}
        """For each battery, as [point, rung]."""

        self.level_kw = level_kw if self.values else inf
        self._settle(place)
        if ladder and self.values and self._is_held_back():
            self.level_kw, place = self._cheapest_level(ladder)
            self._settle(place)
        self.planned, corridors = planned, controller.corridors
        plain = None if offers or corridors else self._plain_set_points()
        self.set_points = plain or dispatch(microgrid, self.order, readings, offers, peak_kw=0.0)
        if corridors and (batteries := steered(corridors, microgrid, step, readings, self.set_points)):
            needed_kw = progress.reached_kw(self.net_kw - sum(entry.power_kw for entry in batteries.values()))
            self.level_kw = max(self.level_kw, min(needed_kw, planned.import_cap_kw))
            caps = {"import_cap_kw": progress.allowed_kw(self.level_kw), "charge_cap_kw": inf}
            self.order = replace(planned, batteries=batteries, curtailed_kw=inf, **caps)
            self.set_points = dispatch(microgrid, self.order, readings, offers, peak_kw=0.0)

    @cached_property
    def order(self) -> Order:
        planned, batteries = self.planned, {name: self._battery_order(name) for name in self.values}
        caps_kw = self.progress.allowed_kw(self.level_kw), planned.fixed_cap_kw, planned.grid_floor_kw
        return Order(batteries, planned.devices, *caps_kw, outage=planned.outage, charge_cap_kw=self.level_kw)

    def _plain_set_points(self) -> SetPoints | None:
        """Where one battery acts alone and nothing is held back, its own outcome is the site's."""
        battery, *others = self.microgrid.battery
        is_free = self.stage.reexports and self.grid_kw >= self.planned.grid_floor_kw
        if others or self.microgrid.pv.inverter_kw or not is_free:
            return None
        power_kw = min(
            max(round((self.net_kw - self.grid_kw) * 1e11) / 1e11, -battery.charge_kw), battery.discharge_kw
        )
        return SetPoints({battery.name: power_kw}, 0.0, self.net_kw - power_kw, 0.0)

    @property
    def throttled_kw(self) -> float:
        """The most that a limit takes from a device beyond what it can make up."""
        power_kw, offers = self.set_points.power_kw, self.offers
        needs_kw = {name: min(offer.wanted_kw, offer.urgent_kw) for name, offer in offers.items()}
        return max((needs_kw[d.name] - d.sign * power_kw[d.name] for d in self.microgrid.devices), default=0)

    def _settle(self, place: float) -> None:
        """Find each battery's thresholds at one place on the ladder, and what it then does under the cap."""
        self.slices = {
            name: _interpolated(to_go, self.ladder.rungs, place) if self.ladder else to_go[:, 0]
            for name, to_go in self.to_go.items()
        }
        self.outcomes, self.grid_kw = {}, 0.0
        cap_kw = self._own_cap_kw(self.progress.allowed_kw(self.level_kw))
        for name, values in self.values.items():
            to = self._steadied(name, values.thresholds(self.step, self.slices[name]))
            grid_kw, after = self._act(name, to, float(cap_kw), self.level_kw, self.readings.levels[name])
            self.outcomes[name] = to, float(grid_kw), float(after)
            self.grid_kw += values.share * grid_kw

    def _act(
        self, name: str, to: Thresholds, cap_kw: Numbers, level_kw: Numbers, soc: Numbers
    ) -> tuple[Numbers, Numbers]:
        values, readings = self.values[name], self.readings
        cycles = (
            inf if self.stage.limit_kw == 0 else values.battery.cycles_left(readings.cycles.get(name, 0.0))
        )
        bounds = self.stage.bounds(self.net_kw, cap_kw, level_kw)
        return values.act(
            self.microgrid, to, bounds, self.net_kw, soc, readings.hours, readings.pv_kw, cycles
        )

    def _own_cap_kw(self, cap_kw: Numbers) -> Numbers:
        """Return the scaled batteries' cap. It is lower where they make up for one that cannot hold it."""
        if len(self.values) < 2:
            return cap_kw
        least_kw, shares = self._least_kw(), [values.share for values in self.values.values()]
        knots_kw = np.sort(least_kw)
        joint_kw = np.maximum(knots_kw[:, None], least_kw) @ shares / sum(shares)
        return np.where(cap_kw < joint_kw[-1], np.interp(cap_kw, joint_kw, knots_kw), cap_kw)

    def _least_kw(self) -> Floats:
        """Return the lowest exchange that each scaled battery could bring about."""
        resting = Thresholds(0.0, 1.0, 0.0, 1.0)
        return np.array(
            [self._act(name, resting, -1e12, None, self.readings.levels[name])[0] for name in self.values]
        )

    def _is_held_back(self) -> bool:
        """Whether a higher peak would spare the batteries a discharge, or let them charge more."""
        cap_kw = self.progress.allowed_kw(self.level_kw)
        if cap_kw >= self.stage.cap_kw and self.grid_kw <= cap_kw:
            return False
        return bool(
            self.grid_kw > (min(cap_kw, self.level_kw) if self.grid_kw > self.net_kw else cap_kw) - TINY_KW
        )

    def _cheapest_level(self, ladder: PeakLadder) -> tuple[float, float]:
        """Weigh each peak's own price against the energy, the wear and the cost to go that it leads to."""
        reached_kw = self.progress.reached_kw
        shares = np.array([values.share for values in self.values.values()])
        lowest_kw = max(self.level_kw, reached_kw(self._least_kw() @ shares / shares.sum()))
        charging_kw = self.net_kw + sum(battery.charge_kw for battery in self.microgrid.battery)
        highest_kw = max(lowest_kw, reached_kw(charging_kw))
        tried_kw = lowest_kw + (highest_kw - lowest_kw) * TRIED_CAPS
        rungs_kw = np.interp(TRIED_RUNGS, ladder.rungs, ladder.caps_kw[self.step])
        levels_kw = np.concatenate([tried_kw, rungs_kw, [reached_kw(self.net_kw)], ladder.edges_kw])
        levels_kw = levels_kw.clip(lowest_kw, highest_kw)
        peaks_kw = np.maximum(self.peaks_kw, levels_kw[:, None] * ladder.covers[self.step])
        places = ladder.place(self.step, list(peaks_kw.T))
        caps_kw = self._own_cap_kw(self.progress.allowed_kw(levels_kw))
        weights, tried = hat_weights(ladder.rungs, places), np.arange(len(places))

        cost = ladder.cost(self.step, peaks_kw, places)
        for name, values in self.values.items():
            to_go, soc = self.to_go[name] @ weights, self.readings.levels[name]
            to = self._steadied(name, values.thresholds(self.step, to_go.T))
            grid_kw, after = self._act(name, to, caps_kw, levels_kw, np.full(len(tried), soc))
            point, share = values.locate(after)
            later = (1 - share) * to_go[point, tried] + share * to_go[point + 1, tried]
            now = self.stage.cost(grid_kw, self.net_kw) * self.readings.hours / self.stage.hours
            wear = values.wear_to(self.step, np.interp(soc, values.soc, values.wear[self.step]), point, share)
            cost = cost + values.share * (now + wear + later)
        best = int(cost.argmin())
        return float(levels_kw[best]), float(places[best])

    def _steadied(self, name: str, to: Thresholds) -> Thresholds:
        """Spread a trade over the whole step, and keep the cycles that are planned for later."""
        soc, progress = self.readings.levels[name], self.progress
        if self.readings.hours < progress.start_hours:
            start, left = progress.start_levels.get(name, soc), self.readings.hours / progress.start_hours
            to = to._replace(
                buy_to=np.minimum(to.buy_to, soc + left * (to.buy_to - start)),
                sell_to=np.maximum(to.sell_to, soc + left * (to.sell_to - start)),
            )
        if name in self.cycles_kept:
            cycles_left = self.values[name].battery.cycles_left(self.readings.cycles.get(name, 0.0))
            lowest = soc - max(cycles_left - self.cycles_kept[name][self.step], 0)
            to = to._replace(serve_to=np.maximum(to.serve_to, lowest), sell_to=np.maximum(to.sell_to, lowest))
        return to

    def _battery_order(self, name: str) -> BatteryOrder:
        """Name the mode that gives this outcome. What one battery trades with the grid, no other undoes."""
        values, soc, (to, grid_kw, after) = self.values[name], self.readings.levels[name], self.outcomes[name]
        buy_to, serve_to, store_to, sell_to = (min(max(float(level), 0.0), 1.0) for level in to)
        battery, rested = values.battery, values.battery.rested(soc, self.readings.hours)
        power_kw = values.share * (self.net_kw - grid_kw)
        exchanges_kw = [outcome[1] for outcome in self.outcomes.values()]
        if self.stage.band_bottom and grid_kw < self.stage.valley_kw + TINY_KW:
            buy_to = max(buy_to, after) if after > rested else buy_to
            serve_to, sell_to = max(serve_to, after), max(sell_to, after)
        if max(exchanges_kw) > max(self.net_kw, 0) + TINY_KW:
            serve_to = max(serve_to, min(after, rested))
        if min(exchanges_kw) < min(self.net_kw, 0) - TINY_KW:
            store_to = min(store_to, max(after, rested))
        if after > rested:
            store_to = max(store_to, after)

        if power_kw < -TINY_KW and grid_kw > TINY_KW:
            return BatteryOrder(Mode.CHARGE, buy_to, store_to, buy_to, power_kw)
        if (
            power_kw > TINY_KW
            and rested > sell_to
            and after >= sell_to - 1e-11
            and (grid_kw < -TINY_KW or serve_to > sell_to)
        ):
            return BatteryOrder(Mode.DISCHARGE, sell_to, store_to, min(buy_to, sell_to), power_kw)
        serves, stores = serve_to < battery.soc_max, store_to > battery.floor_soc
        mode = (Mode.HOLD, Mode.STORE, Mode.SERVE, Mode.FOLLOW)[2 * serves + stores]
        return BatteryOrder(mode, serve_to if serves else buy_to, store_to, buy_to, power_kw)

    def stored_price(self, name: str) -> float:
        """Return what one more kWh in a battery's cells would save after this step."""
        values, (_, _, after) = self.values[name], self.outcomes[name]
        reach = values.soc[1] / 2 - values.soc[0] / 2
        around = max(after - reach, values.soc[0]), min(after + reach, values.soc[-1])
        below, above = np.interp(around, values.soc, self.slices[name]).tolist()
        return float((below - above) / max(around[1] - around[0], reach) / values.capacity_kwh)


def _interpolated(values: Floats, knots: Floats, at: float) -> Floats:
    """Interpolate along the last axis."""
    lower, share = located(knots, at)
    return values[..., lower : lower + 2].dot((1 - share, share))  # type: ignore[no-any-return]
