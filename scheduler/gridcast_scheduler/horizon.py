"""The numbers that all blocks of one plan share: the outlook and the site's rules, laid on the steps."""

from dataclasses import replace
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridcast_core.days import HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION
from gridcast_scheduler.arrays import Floats, Indices
from gridcast_scheduler.assets.timeline import Span, StepTimeline
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook, series
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff import Rates
from gridcast_scheduler.tariff.marginal import at_margin
from gridcast_scheduler.tariff.ratchets import Ratchets, ratchets_after
from gridcast_scheduler.tariff.repeating import repeating_columns

USUAL_SPAN = pd.Timedelta(weeks=4)


class NextDay(NamedTuple):
    """A guess at the 24 hours after the horizon."""

    like: Indices
    """The step of the horizon that each of its steps is taken to resemble."""
    buy_price: Floats
    sell_price: Floats
    is_known: bool
    """Whether those prices are certain."""


class Horizon:
    def __init__(self, microgrid: Microgrid, outlook: Outlook, state: State) -> None:
        self.microgrid, self.outlook, self.state = microgrid, outlook, state
        self.tariff = microgrid.required_tariff()
        self.frame = outlook.frame.tz_convert(microgrid.timezone)
        self.timeline = StepTimeline.of(self.frame.index, microgrid.timezone, microgrid.calendar)
        self.steps, self.hours, self.plan_steps = self.timeline.steps, self.timeline.hours, outlook.plan_steps
        rates = self.tariff.rates(self.frame, outlook.data_step)
        minutes, data_step = self.tariff.demand_interval_minutes, outlook.data_step
        self.meter_hours = minutes / 60 if minutes else data_step / HOUR if data_step else self.hours
        """The interval over which demand is averaged."""
        named = ["load_kw", *(name for name in GENERATION if name in self.frame)]
        self.flows = {name: series(self.frame, name, "The plan") for name in named}
        self.load_kw = self.flows["load_kw"]
        self.pv_kw = self.flows.get("pv_kw", np.zeros(self.steps))
        self.clipped_kw = microgrid.pv.clipped_kw(self.pv_kw) + np.zeros(self.steps)
        """The PV above the inverter's limit. Generation and the net load leave it out."""
        self.generation_kw = sum((self.flows[name] for name in named[1:]), -self.clipped_kw)

        self.outage = np.zeros(self.steps, dtype=bool)
        for outage in microgrid.outage:
            self.outage |= outage.touches(self.timeline)
        self.net_kw = self.net_of(self.flows)
        self.rates = self._at_margin(rates, self.net_kw)
        grid = microgrid.grid
        self.connection_kw = np.inf if grid.import_limit_kw is None else grid.import_limit_kw
        self.import_limit_kw = np.where(self.outage, 0, self.connection_kw)
        export_limit_kw = np.inf if grid.export_limit_kw is None else grid.export_limit_kw
        self.export_limit_kw = np.where(self.outage, 0, export_limit_kw)

        self.carbon_price = np.zeros(self.steps)
        if carbon := microgrid.carbon:
            self.carbon_price = carbon.price_per_kg * series(self.frame, carbon.grid_kg_per_kwh, "[carbon]")
        self.buy_price = self.rates.import_price + self.carbon_price
        self.price_scale = float(np.abs(self.buy_price).mean()) or 1.0
        self.tie_price = 1e-6 * self.price_scale
        """Too small to change a plan's cost, and large enough to choose between plans of equal cost."""
        dearest = max(np.abs(self.buy_price).max(), np.abs(self.rates.export_price).max(), self.price_scale)
        curves = [*(fee.curve for fee in self.rates.fees), *self.ratchets.curves]
        peak_price = sum(curve.steepest for curve in curves)
        self.violation_penalty = float(200 * dearest + 2 * peak_price / self.hours)
        """More than any kWh can cost, even at a new peak: a soft constraint yields only to limits."""

    def _at_margin(self, rates: Rates, net_kw: Floats) -> Rates:
        """The month's other days are like the last four weeks, or with no past, like these steps."""
        if not (rates.tiers or rates.minimum_per_month or rates.minimum_per_year):
            return rates
        usual_kw, past = np.empty(0), self.outlook.past
        if past is not None and len(past) > 1:
            usual_kw = self.past_net_kw[-(USUAL_SPAN // step_of(past.index)) :]
        usual_kw = usual_kw[np.isfinite(usual_kw)]
        return at_margin(rates, net_kw, usual_kw if usual_kw.size else self.net_kw, self.state.peaks)

    def served_kw(self, load_kw: Floats) -> Floats:
        """Return the load that is to be served: all of it, or in an outage its critical part."""
        served = load_kw
        for outage in self.microgrid.outage:
            critical_kw = np.minimum(served, outage.critical(load_kw))
            served = np.where(outage.touches(self.timeline), critical_kw, served)
        return served

    def net_of(self, flows: dict[str, Floats]) -> Floats:
        """Return the load and the batteries' standby draw, less the generation that reaches the AC side."""
        used_kw = self.served_kw(flows["load_kw"]) + self.microgrid.standby_kw
        passed = self._after_clipping(flows)
        return used_kw - sum(passed.get(name, 0.0) for name in GENERATION)

    @property
    def past_net_kw(self) -> Floats:
        """The net load in each row of the outlook's `past`, with gaps as NaN."""
        if (past := self.outlook.past) is None or "load_kw" not in past:
            return np.empty(0)
        made = {name: np.nan_to_num(past[name].to_numpy(dtype=float)) for name in GENERATION if name in past}
        used_kw = past["load_kw"].to_numpy(dtype=float) + self.microgrid.standby_kw
        return np.asarray(used_kw - sum(self._after_clipping(made).values()))

    def _after_clipping(self, flows: dict[str, Floats]) -> dict[str, Floats]:
        if self.microgrid.pv.inverter_kw is None or "pv_kw" not in flows:
            return flows
        return flows | {"pv_kw": flows["pv_kw"] - self.microgrid.pv.clipped_kw(flows["pv_kw"])}

    def curtailable_of(self, flows: dict[str, Floats]) -> Floats:
        """Return the generation that can be held back. In an outage that is all of it."""
        allowed = (self.microgrid.pv.curtailable, self.microgrid.wind.curtailable, False)
        held_back, flows = np.zeros_like(flows["load_kw"]), self._after_clipping(flows)
        for name, curtailable in zip(GENERATION, allowed, strict=True):
            held_back = held_back + np.maximum(flows.get(name, 0.0), 0) * (self.outage | curtailable)
        return held_back

    def exportable_kw(self, net_kw: Floats) -> Floats:
        """Return the most that may be exported. Without re-export, that is the net load's own surplus."""
        surplus_kw = np.full_like(net_kw, np.inf) if self.tariff.reexport else np.maximum(-net_kw, 0)
        return np.minimum(self.export_limit_kw, surplus_kw)

    @cached_property
    def scenario_flows(self) -> dict[str, Floats]:
        """Each flow as [scenario, step]. One without scenarios of its own is the same in all."""
        shape = self.outlook.scenario_count, self.steps
        flows = {**self.flows, **self.outlook.scenarios}
        return {
            name: np.broadcast_to(np.asarray(values, dtype=float), shape) for name, values in flows.items()
        }

    @property
    def without_look_ahead(self) -> "Horizon":
        if self.plan_steps == self.steps:
            return self
        outlook = replace(self.outlook, frame=self.frame.iloc[: self.plan_steps], scenarios={}, end=None)
        return Horizon(self.microgrid, outlook, self.state)

    @cached_property
    def ratchets(self) -> Ratchets:
        return ratchets_after(self.tariff, self.rates, self.state.peaks, max(self.net_kw.mean(), 0.0))

    @cached_property
    def paid_peaks_kw(self) -> list[float]:
        """For each demand charge, the peak that adds nothing to this month's bill or to a later one."""
        charges = zip(self.rates.demand, self.ratchets.free_kw.tolist(), strict=True)
        return [min(charge.floor_kw(self.state.peaks), free_kw) for charge, free_kw in charges]

    @cached_property
    def free_peak_kw(self) -> Floats:
        """The import in each step that adds to no demand charge."""
        free = np.full(self.steps, np.inf)
        for charge, paid_kw in zip(self.rates.demand, self.paid_peaks_kw, strict=True):
            free[charge.covers] = np.minimum(free[charge.covers], paid_kw)
        return free

    @cached_property
    def grid_floor_kw(self) -> Floats:
        """The exchange below which generation is better held back: the export limit, or zero at a loss."""
        floor = np.where(self.rates.export_price < 0, 0, -self.export_limit_kw)
        return np.where(self.buy_price < 0, np.minimum(self.free_peak_kw, self.import_limit_kw), floor)

    def spare_kw(self, shaved_kw: float) -> Floats:
        """Return the extra import that sets no new peak, if `shaved_kw` comes off the day's own."""
        level = self.import_limit_kw.copy()
        for charge, paid_kw in zip(self.rates.demand, self.paid_peaks_kw, strict=True):
            net = np.where(charge.covers, self.net_kw, 0)
            least_peak = max(paid_kw, net.max() - shaved_kw)
            unavoidable = np.maximum(np.maximum.accumulate(net), least_peak)
            level = np.where(charge.covers, np.minimum(level, unavoidable), level)
        return np.asarray(np.maximum(level - self.net_kw, 0))

    @cached_property
    def next_day(self) -> NextDay:
        """The last day comes round again. Prices that follow the calendar, or repeat weekly, are exact."""
        count = max(round(24 / self.hours), 1)
        like = np.arange(self.steps - count, self.steps) % self.steps  # a horizon under a day repeats
        buy, sell = self.rates.import_price[like], self.rates.export_price[like]
        is_known = not self.tariff.columns
        if self.tariff.period or self.tariff.columns:
            step = step_of(self.frame.index)
            index = pd.date_range(self.frame.index[-1] + step, periods=count, freq=step)
            columns = repeating_columns(self.tariff.columns, self.outlook.past, self.frame, index)
            if columns is not None:
                try:
                    rates = self._at_margin(self.tariff.rates(columns), self.net_kw[like])
                    buy, sell, is_known = rates.import_price, rates.export_price, True
                except UserError:
                    pass  # The periods leave part of that day unpriced, which is no fault of this plan.
        return NextDay(like, buy + self.carbon_price[like], sell, is_known)

    def later_price(self, after_steps: int, until_hours: float, running_hours: float) -> float:
        """Return the likely price of work left for the cheapest hours between a step and a deadline."""
        count = min(ceil(until_hours / self.hours - 1e-6) - after_steps, self.steps + len(self.next_day.like))
        if count <= 0:
            return 0.0
        prices = np.append(self.buy_price[after_steps:], np.resize(self.next_day.buy_price, count))[:count]
        # A little dearer than it looks, so that at equal prices the work is done now.
        cheapest = np.sort(prices)[: max(ceil(running_hours / self.hours), 1)]
        return float(cheapest.mean()) + 1e-3 * self.price_scale

    def later_kwh(self, stay: Span, max_kw: float, needed_kwh: float) -> float:
        """Return what a vehicle can count on after the horizon: its share of the spare import."""
        hours = stay.end - self.timeline.length
        if hours <= 0:
            return 0.0
        like, vehicles = self.next_day.like, len(self.microgrid.ev)
        steady_kw = needed_kwh / (stay.end - max(stay.start, 0))
        below_peak = np.maximum(self.free_peak_kw[like], self.net_kw.max()) - self.net_kw[like]
        below_limit = np.maximum(self.connection_kw - self.net_kw[like], 0)
        power_kw = np.minimum(np.maximum(below_peak / vehicles, steady_kw), below_limit / vehicles)
        return float(np.minimum(power_kw, max_kw)[: ceil(hours / self.hours)].mean() * hours)
