"""One battery's real-time rule, run on many courses of the net load at once.

This is `rule.battery_kw` on arrays. Energy is in kWh at the cell, above the lowest charge that may be used.
"""

import numpy as np

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.scenarios import OVERLOAD_PRICES
from gridcast_scheduler.valuation.end_value import guessed_prices, last_value
from gridcast_scheduler.valuation.peaks import PAST_DAYS, peak_prices, recent_past

ERROR_INFLATION = 1.3
"""A few scenarios miss the bad day that sets a peak, so under a demand charge their errors are enlarged."""


class ScenarioRollout:
    """The horizon's scenarios, followed by a guess at the next day in hours. Arrays begin with the step."""

    def __init__(self, block: BatteryBlock, devices_kw: Floats) -> None:
        horizon, battery = block.horizon, block.asset
        self.block, self.horizon, self.battery = block, horizon, battery
        self.low_soc = battery.floor_soc
        self.usable_kwh = (battery.soc_max - self.low_soc) * block.capacity_kwh
        self.start_kwh = (block.start_level - self.low_soc) * block.capacity_kwh

        flows = horizon.scenario_flows
        error_kw = (horizon.net_of(flows) - horizon.net_kw).T
        # A CVaR weight attends to the bad days itself.
        widening = (
            (ERROR_INFLATION - 1) * (1 - horizon.microgrid.planning.cvar_weight)
            if horizon.rates.demand
            else 0
        )
        net_kw = (horizon.net_kw + devices_kw)[:, None] + error_kw * (1 + widening)

        next_day, next_buy, next_sell = guessed_prices(horizon)
        self.end_value = last_value(battery, next_buy, next_sell, block.wear.store_price[0])
        if battery.end_value_per_kwh is not None:
            self.end_value = battery.end_value_per_kwh
            next_day, next_buy, next_sell = next_day[:0], next_buy[:0], next_sell[:0]
        like = np.append(np.arange(horizon.steps), next_day[:, 0])
        self.steps = len(like)
        self.hours = np.append(
            np.full(horizon.steps, horizon.hours), np.full(len(next_day), next_day.shape[1] * horizon.hours)
        )
        self.net_kw = np.vstack([net_kw, self._next_day_kw(net_kw, devices_kw, next_day)])
        self.export_kw = horizon.export_limit_kw[like, None] + np.zeros_like(self.net_kw)
        if not horizon.tariff.reexport:
            self.export_kw = np.minimum(self.export_kw, np.maximum(-self.net_kw, 0))
        self.covers = np.array([charge.covers[like] for charge in horizon.rates.demand], dtype=bool).reshape(
            -1, self.steps
        )
        self.buy, self.sell = (
            np.append(horizon.buy_price, next_buy),
            np.append(horizon.rates.export_price, next_sell),
        )
        curtails = horizon.curtailable_of(horizon.flows)[like] > 0
        self.surplus_price = np.where(curtails, self.sell.clip(0), self.sell)
        self.overload_price = OVERLOAD_PRICES * horizon.price_scale

    def _next_day_kw(self, net_kw: Floats, devices_kw: Floats, next_day: np.ndarray) -> Floats:
        """Return the same hours of the last four weeks, or where those are unknown, the horizon's own."""
        horizon, repeated = self.horizon, np.roll(net_kw[next_day].mean(axis=1), 1, axis=1)
        if (past := recent_past(horizon)) is None or not len(next_day):
            return np.asarray(repeated)
        weeks = past.net_kw.reshape(PAST_DAYS // 7, -1)
        hours = (horizon.steps + np.arange(next_day.size).reshape(next_day.shape)) * horizon.hours
        earlier = weeks[:, (hours / 168 * weeks.shape[1] + 1e-6).astype(int) % weeks.shape[1]].mean(axis=2).T
        guess = (
            earlier[:, np.arange(net_kw.shape[1]) % len(weeks)] + devices_kw[next_day].mean(axis=1)[:, None]
        )
        return np.asarray(np.where(np.isnan(guess), repeated, guess))

    def step(
        self, step: int, stored: Floats, net_kw: Floats, export_kw: Floats, levels: Floats, cap_kw: Floats
    ) -> tuple[Floats, Floats]:
        """Return the stored energy after one step, and the grid exchange before any curtailment.

        The four `levels` are: buy up to, serve the load down to, store a surplus up to, and sell down to.
        """
        battery, hours = self.battery, self.hours[step]
        filled, drained = hours * battery.charge_efficiency, hours / battery.discharge_efficiency

        def gain(draw_kw: Floats) -> Floats:
            gained: Floats = np.minimum(draw_kw * filled, draw_kw * drained)
            return gained

        refill, reserve, ceiling, sell_to = levels
        after = np.minimum(
            np.maximum(stored + gain(-net_kw), np.minimum(stored, reserve)), np.maximum(stored, ceiling)
        )
        after = np.minimum(np.maximum(after, refill), sell_to)
        gained = np.minimum(np.maximum(after - stored, gain(-export_kw - net_kw)), gain(cap_kw - net_kw))
        gained = np.minimum(np.maximum(gained, -battery.discharge_kw * drained), battery.charge_kw * filled)
        after = np.minimum(np.maximum(stored + gained, 0), self.usable_kwh)
        gained = after - stored
        return after, net_kw + np.maximum(gained / filled, gained / drained)

    def energy_cost(self, step: int, grid_kw: Floats, net_kw: Floats, export_kw: Floats) -> Floats:
        """Return one step's bill for energy. A surplus that cannot be exported, or costs to, is curtailed."""
        bought_kw = np.maximum(grid_kw, 0)
        cost = self.buy[step] * bought_kw + self.surplus_price[step] * np.maximum(
            grid_kw - bought_kw, -export_kw
        )
        if self.sell[step] < self.surplus_price[step]:
            cost += self.sell[step] * np.minimum(grid_kw - np.minimum(net_kw, 0), 0)
        if self.horizon.connection_kw < np.inf:
            cost += self.overload_price * np.maximum(grid_kw - self.horizon.connection_kw, 0)
        return np.asarray(cost * self.hours[step])

    def held_cost(self, stored: Floats) -> Floats:
        """Return the wear of an hour at this charge."""
        wear, low_kwh = self.block.wear, self.low_soc * self.block.capacity_kwh
        cost = np.zeros_like(stored)
        for above_kwh, price in zip(wear.hold_above_kwh, wear.hold_price, strict=True):
            cost += price * np.maximum(stored + (low_kwh - above_kwh), 0)
        return cost

    def costs(self, levels: Floats, cap_kw: Floats) -> Floats:
        """Return the cost as [policy, course], from `levels[step, 4, policy]` and `cap_kw[step, policy]`.

        As in the controller, a cap gives way to a peak that has already been set.
        """
        wear, prices = self.block.wear, peak_prices(self.horizon)
        stored = np.full((cap_kw.shape[1], self.net_kw.shape[1]), self.start_kwh)
        cost, peaks = (
            np.zeros_like(stored),
            np.multiply.outer(self.horizon.paid_peaks_kw, np.ones_like(stored)),
        )
        sizes, depth_price = wear.store_kwh.cumsum()[:-1, None, None], np.diff(wear.store_price)
        buffers = wear.stored_kwh.cumsum()[:-1, None, None] + np.zeros_like(stored)
        drained, deeper = np.zeros_like(stored), np.zeros_like(buffers)
        for step, (net_kw, export_kw) in enumerate(zip(self.net_kw, self.export_kw, strict=True)):
            counted = [peak for peak, covers in zip(peaks, self.covers[:, step], strict=True) if covers]
            cap = (
                np.maximum(cap_kw[step, :, None], np.min(counted, axis=0))
                if counted
                else cap_kw[step, :, None]
            )
            cap = np.minimum(cap, self.horizon.connection_kw)
            after, grid_kw = self.step(step, stored, net_kw, export_kw, levels[step, :, :, None], cap)
            cost += self.energy_cost(step, grid_kw, net_kw, export_kw) + self.hours[step] * self.held_cost(
                after
            )
            for peak in counted:
                np.maximum(peak, grid_kw, out=peak)
            gained, stored = after - stored, after
            drained -= np.minimum(gained, 0)
            buffers += gained
            deeper -= np.minimum(buffers, 0)
            np.minimum(np.maximum(buffers, 0, out=buffers), sizes, out=buffers)
        cost += wear.store_price[0] * drained + np.tensordot(depth_price, deeper, 1) - self.end_value * stored
        return cost + prices.expected(np.moveaxis(peaks, 0, -1))
