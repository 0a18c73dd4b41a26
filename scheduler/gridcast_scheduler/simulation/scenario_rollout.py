"""A lone battery on many scenarios and under many thresholds at once, while the devices keep their plan."""

from datetime import date
from functools import cached_property
from math import inf

import numpy as np

from gridcast_scheduler.ageing.wear import DepthStores
from gridcast_scheduler.arrays import Floats, Indices, Numbers
from gridcast_scheduler.battery_rule import (
    UNBOUNDED,
    GridBounds,
    Headroom,
    Thresholds,
    battery_step,
    headroom,
)
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.scenarios import OVERLOAD_PRICES
from gridcast_scheduler.simulation.meter import CycleMeter, PeakMeter
from gridcast_scheduler.tariff.billing import energy_cost
from gridcast_scheduler.valuation.end_value import guessed_prices, last_value
from gridcast_scheduler.valuation.peaks import PAST_DAYS, peak_prices, recent_past

ERROR_INFLATION = 1.3
"""A few scenarios miss the bad day that sets a peak, so under a demand charge their errors are enlarged.
Set by hand, on the development data that docs/benchmarks/studies.md names."""


class ScenarioRollout:
    """The horizon's scenarios, then a guess at the next day in hours. Arrays are [step, policy, scenario]."""

    def __init__(self, block: BatteryBlock, devices_kw: Floats) -> None:
        self.block = block
        self.horizon, self.battery = horizon, battery = block.horizon, block.asset
        self.central_kw = horizon.net_kw + devices_kw
        error_kw = (horizon.net_of(horizon.scenario_flows) - horizon.net_kw).T
        if horizon.rates.demand:  # a CVaR weight attends to the bad days itself
            error_kw *= 1 + (ERROR_INFLATION - 1) * (1 - horizon.microgrid.planning.cvar_weight)
        net_kw = self.central_kw[:, None] + error_kw

        next_day, next_buy, next_sell = guessed_prices(horizon)
        self.end_value = last_value(battery, next_buy, next_sell, block.wear.store_price[0])
        if battery.end_value_per_kwh is not None:
            self.end_value = battery.end_value_per_kwh
            next_day, next_buy, next_sell = next_day[:0], next_buy[:0], next_sell[:0]
        self.like = np.append(np.arange(horizon.steps), next_day[:, 0])
        """The step of the horizon whose limits and demand charges each step has."""
        self.steps = len(self.like)
        self.hours = horizon.hours * np.repeat([1, next_day.shape[1]], [horizon.steps, len(next_day)])
        self.net_kw = np.vstack([net_kw, self._next_day_kw(net_kw, devices_kw, next_day)])[:, None]
        self.floor_kw = -horizon.export_limit_kw[self.like, None, None]
        if not horizon.tariff.reexport:
            self.floor_kw = np.maximum(self.floor_kw, np.minimum(self.net_kw, 0))
        pv_kw = horizon.scenario_flows.get("pv_kw", np.zeros(error_kw.T.shape)).T
        self.pv_kw = np.vstack([pv_kw, np.roll(pv_kw[next_day].mean(axis=1), 1, axis=1)])[:, None]
        self.buy = np.append(horizon.buy_price, next_buy)
        self.sell = np.append(horizon.rates.export_price, next_sell)
        self.curtails = (horizon.curtailable_of(horizon.flows)[self.like] > 0) & (self.sell < 0)

    @cached_property
    def days(self) -> list[date]:
        """The local date of each step."""
        return [self.horizon.timeline.time(start).date() for start in self.hours.cumsum() - self.hours]

    def _next_day_kw(self, net_kw: Floats, devices_kw: Floats, next_day: Indices) -> Floats:
        """Return the same hours of the last four weeks, or where those are unknown, the horizon's own."""
        horizon, repeated_kw = self.horizon, np.roll(net_kw[next_day].mean(axis=1), 1, axis=1)
        if (past := recent_past(horizon)) is None or not len(next_day):
            return np.asarray(repeated_kw)
        weeks_kw = past.net_kw.reshape(PAST_DAYS // 7, -1)
        weeks, steps_a_week = weeks_kw.shape
        hours_ahead = (horizon.steps + np.arange(next_day.size).reshape(next_day.shape)) * horizon.hours
        step_of_week = (hours_ahead / 168 * steps_a_week + 1e-6).astype(int) % steps_a_week
        hourly_kw = weeks_kw[:, step_of_week].mean(axis=2).T  # [hour, week]
        guess_kw = (
            hourly_kw[:, np.arange(net_kw.shape[1]) % weeks] + devices_kw[next_day].mean(axis=1)[:, None]
        )
        return np.asarray(np.where(np.isnan(guess_kw), repeated_kw, guess_kw))

    def headroom(self, step: int, cycles_left: Numbers = inf) -> Headroom:
        if not self.battery.needs_headroom:
            return UNBOUNDED
        return headroom(
            self.horizon.microgrid, self.battery, self.pv_kw[step], -self.net_kw[step], cycles_left
        )

    def step(
        self,
        step: int,
        soc: Floats,
        to: Thresholds,
        cap_kw: Floats,
        limit_kw: float = inf,
        cycles_left: Numbers = inf,
    ) -> tuple[Floats, Floats]:
        """Return the charge after a step, and the step's grid exchange once generation has been curtailed."""
        soc, room = self.battery.rested(soc, self.hours[step]), self.headroom(step, cycles_left)
        net_kw, floor_kw = self.net_kw[step], self.floor_kw[step]
        bounds, soc_per_kw = (
            GridBounds(floor_kw, cap_kw, limit_kw),
            self.hours[step] / self.block.capacity_kwh,
        )
        power_kw, after = battery_step(self.battery, to, bounds, net_kw, soc, soc_per_kw, room)
        grid_kw = net_kw - power_kw - room.captured_kw(power_kw)
        if self.curtails[step]:  # only what the battery sells on top of the surplus is paid for
            floor_kw = np.minimum(grid_kw - np.minimum(net_kw, 0), 0)
        return after, np.maximum(grid_kw, floor_kw)

    def energy_cost(self, step: int, grid_kw: Floats) -> Floats:
        """Return one step's bill for energy, with a penalty on passing the connection's limit."""
        horizon, hours = self.horizon, self.hours[step]
        cost = energy_cost(grid_kw, hours * self.buy[step], hours * self.sell[step])
        if horizon.connection_kw < inf:
            cost += (
                hours * OVERLOAD_PRICES * horizon.price_scale * np.maximum(grid_kw - horizon.connection_kw, 0)
            )
        return cost

    def costs(self, thresholds: Floats, cap_kw: Floats) -> Floats:
        """Return costs as [policy, scenario], for thresholds [step, 4, policy] and caps [step, policy]."""
        horizon, block, wear, limit_kw = self.horizon, self.block, self.block.wear, self.horizon.connection_kw
        soc = np.full((cap_kw.shape[1], self.net_kw.shape[2]), block.start_level)
        cost = np.zeros_like(soc)
        meter = PeakMeter(horizon, like=soc, later=self.like[horizon.steps :].tolist())
        stores = DepthStores(wear.store_kwh, wear.stored_kwh, wear.store_price, like=soc)
        battery, cycles, left = self.battery, CycleMeter(self.battery, horizon.state), inf
        for step, hours in enumerate(self.hours):
            if battery.max_cycles_per_day:
                left = battery.cycles_left(cycles.used(self.days[step]))
            raised_kw = np.maximum(cap_kw[step, :, None], np.minimum(meter.peak_kw(step), limit_kw))
            after, grid_kw = self.step(
                step, soc, Thresholds(*thresholds[step, :, :, None]), raised_kw, limit_kw, left
            )
            meter.read(step, grid_kw)
            gain_kwh = (after - battery.rested(soc, hours)) * block.capacity_kwh
            if battery.max_cycles_per_day:
                cycles.read(self.days[step], -gain_kwh * battery.discharge_efficiency / hours, hours)
            cost += self.energy_cost(step, grid_kw) + stores.move(gain_kwh)
            cost += hours * wear.hold_costs(after * block.capacity_kwh)
            soc = after
        cost -= self.end_value * (soc - block.start_level) * block.capacity_kwh
        peaks_kw = np.reshape(meter.peaks_kw, (-1, *cost.shape))
        return cost + peak_prices(horizon).expected(np.moveaxis(peaks_kw, 0, -1))
