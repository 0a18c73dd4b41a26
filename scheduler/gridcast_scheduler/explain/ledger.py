"""The money behind each action: what the bill would be without it, put into one sentence."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Flags, Floats, Table, held_back_kw, runs
from gridcast_scheduler.costs import response_cost
from gridcast_scheduler.findings import Reason, amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.tariff import bill
from gridcast_scheduler.valuation.peaks import later_saving

LONGEST_PAUSE_HOURS = 1.0
"""A device's stretches that are no further apart than this get one sentence."""
SAME_PRICE = 0.0005
"""Prices that differ by less are printed alike."""


class Difference(NamedTuple):
    """How the day would go with another draw, all else as planned."""

    energy: float
    """The extra cost of energy, carbon and demand response."""
    demand: float
    why: str
    """The peak or the limit that would give way, as a clause that starts with a comma. Often empty."""

    @property
    def total(self) -> float:
        return self.energy + self.demand


class Ledger:
    """Accounts for a plan over its whole horizon, since an action's reason may lie in the look-ahead."""

    def __init__(
        self,
        horizon: Horizon,
        table: Table,
        baseline: Table,
        marginal_price: Floats,
        stored_price: Mapping[str, Floats],
    ) -> None:
        self.horizon, self.table, self.baseline = horizon, table, baseline
        self.marginal_price = marginal_price
        """What one more kWh of load would cost in each step: the duals of the power balance."""
        buy, sell = horizon.buy_price, horizon.rates.export_price
        supplied = np.any([a.sign * table[a.column] < -TINY_KW for a in horizon.microgrid.assets], axis=0)
        supplied &= table["grid_kw"] > -TINY_KW
        self.own_price = np.where(supplied, np.clip(marginal_price, np.minimum(sell, buy), buy), sell)
        """The worth of a kWh that is not bought: its export price, or its worth to what supplies it."""
        self.stored_price = stored_price
        """What one more kWh in each battery's cells would save, in each step."""
        self.planned = bill(horizon.rates, table["grid_kw"], horizon.state.peaks)
        self.curtailable_kw = horizon.curtailable_of(horizon.flows)

    def money(self, value: float) -> str:
        return f"{round(value, 2) + 0.0:,.2f} {self.horizon.tariff.currency}".strip()

    def price(self, value: float) -> str:
        return f"{round(value, 3) + 0.0:,.3f}".removesuffix("0")

    def rate(self, price: float, steps: slice | Flags) -> str:
        """Give a price for some steps. One that the tariff does not name in them is a mean."""
        named = np.append(self.horizon.buy_price[steps], self.horizon.rates.export_price[steps])
        return f"{self.price(price)} a kWh" + " on average" * bool((abs(named - price) > SAME_PRICE).all())

    def draw_of(self, block: AssetBlock) -> Floats:
        return np.asarray(block.asset.sign * self.table[block.asset.column])

    def periods(self, power_kw: Floats, pause_hours: float = 0) -> list[slice]:
        """Return the stretches of the plan in which a power is above zero."""
        periods: list[slice] = []
        for run in runs(power_kw[: self.horizon.plan_steps] > 10 * TINY_KW):
            if periods and (run.start - periods[-1].stop) * self.horizon.hours <= pause_hours:
                run = slice(periods.pop().start, run.stop)
            periods.append(run)
        return periods

    def only(self, period: slice, power_kw: Floats) -> Floats:
        within = np.zeros(self.horizon.steps)
        within[period] = power_kw[period]
        return within

    def difference(self, extra_draw_kw: Floats) -> Difference:
        horizon, grid_kw = self.horizon, self.table["grid_kw"]
        net_kw = grid_kw - held_back_kw(self.table) + extra_draw_kw
        curtailed_kw = np.clip(self.table["grid_floor_kw"] - net_kw, 0, self.curtailable_kw)
        wanted_kw = np.where(extra_draw_kw == 0, grid_kw, net_kw + curtailed_kw)
        energy = self._energy_cost(wanted_kw * ~horizon.outage) - self._energy_cost(grid_kw)
        # The plan fills the room under its peak, so credit only peaks that the baseline would have.
        highest_kw = np.where(
            horizon.outage, wanted_kw, np.minimum(wanted_kw, np.maximum(self.baseline["grid_kw"], grid_kw))
        )
        demand, peak_clause = self._peak_saved(highest_kw * ~horizon.outage)
        return Difference(energy, demand, peak_clause + self._limit_kept(highest_kw))

    def draw_costs(self, block: AssetBlock, draw_kw: Floats) -> Floats:
        """Return what a load's draw adds to the cost of energy in each step, all else as planned."""
        horizon, table = self.horizon, self.table
        others_kw = table["grid_kw"] - held_back_kw(table) - self.draw_of(block)

        def cost(net_kw: Floats) -> Floats:
            grid_kw = net_kw + np.clip(table["grid_floor_kw"] - net_kw, 0, self.curtailable_kw)
            return np.asarray(grid_kw * np.where(grid_kw > 0, horizon.buy_price, self.own_price))

        return (cost(others_kw + draw_kw) - cost(others_kw)) * horizon.hours

    def _energy_cost(self, grid_kw: Floats) -> float:
        horizon = self.horizon
        responses = response_cost(horizon, grid_kw)
        carbon = horizon.hours * horizon.carbon_price @ grid_kw.clip(0)
        return float(bill(horizon.rates, grid_kw).energy + carbon + responses)

    def _peak_saved(self, grid_kw: Floats) -> tuple[float, str]:
        other = bill(self.horizon.rates, grid_kw, self.horizon.state.peaks)
        so_far = other.demand - self.planned.demand
        saved = so_far + later_saving(self.horizon, self.table["grid_kw"], grid_kw)
        if saved < 0.005:
            return saved, ""
        pairs = zip(self.planned.lines, other.lines, strict=True)
        low, high = max(
            pairs, key=lambda pair: (pair[1].cost - pair[0].cost, pair[1].peak_kw - pair[0].peak_kw)
        )
        held_kw = max(low.peak_kw, low.floor_kw) if high.peak_kw > low.floor_kw else low.peak_kw
        held = f"{amount(held_kw)} kW instead of {amount(high.peak_kw)} kW"
        held += f" ({self.money(so_far)} if no later day is higher)" * (so_far >= saved + 0.005)
        return saved, f", {self.money(saved)} of it by holding the peak at {held}"

    def _limit_kept(self, grid_kw: Floats) -> str:
        cap_kw = self.table["fixed_cap_kw"]
        if (passed := grid_kw > cap_kw + 10 * TINY_KW).any():
            if self.horizon.outage[passed].any():
                return ", and helps to carry the site through the outage"
            return f", and helps to keep import within {amount(cap_kw[passed][0])} kW"
        if (grid_kw < -self.horizon.export_limit_kw - 10 * TINY_KW).any():
            return ", and helps to keep export within its limit"
        return ""

    def reason(
        self, block: AssetBlock, action: str, period: slice, energy_kwh: float, money: float, words: str
    ) -> Reason:
        timeline, name = self.horizon.timeline, block.asset.name
        start, end = (timeline.time(step * timeline.hours) for step in (period.start, period.stop))
        return Reason(
            name, action, start, end, energy_kwh, money, f"{timeline.words(period)}: {name} {words}."
        )

    def shifts(
        self, block: AssetBlock, action: str, verb: str, alternative: str, window: range | None = None
    ) -> Iterator[Reason]:
        """Explain when a load runs, against leaving it to itself. The most moved carries any peak saved.

        A fixed energy in a `window` is credited only for the part that is moved. A load with no window is
        compared by what the same service would cost.
        """
        steps, hours, fixed_energy = self.horizon.plan_steps, self.horizon.hours, window is not None
        within = slice(None) if window is None else slice(window.start, window.stop)
        draw_kw, unmanaged_kw = (
            self.only(within, kw) for kw in (self.draw_of(block), self.baseline[block.asset.column])
        )
        taken_kw = draw_kw.clip(0)
        unmoved_kw = np.minimum(taken_kw, unmanaged_kw) * fixed_energy
        costs, unmoved_costs, unmanaged_costs = (
            self.draw_costs(block, kw) for kw in (taken_kw, unmoved_kw, unmanaged_kw)
        )
        left_worth = block.worth_after(draw_kw[:steps]) - block.worth_after(unmanaged_kw[:steps])
        compared_kwh = (unmanaged_kw - unmoved_kw if fixed_energy else taken_kw)[:steps].sum() * hours
        usual_cost = (unmanaged_costs - unmoved_costs)[:steps].sum() + left_worth * (not fixed_energy)
        usual_price = float(usual_cost / max(compared_kwh, TINY_KW))
        moved_kw = taken_kw - unmoved_kw
        savings = (usual_price * moved_kw * hours - costs + unmoved_costs) * (compared_kwh > TINY_KW)
        open_prices = self.horizon.buy_price[self.only(within, block.most_kw) > taken_kw + TINY_KW]
        change = self.difference(unmanaged_kw - taken_kw)
        periods = self.periods(taken_kw, LONGEST_PAUSE_HOURS)
        largest = max(periods, key=lambda period: moved_kw[period].sum(), default=None)
        for period in periods:
            energy_kwh = taken_kw[period].sum() * hours
            price = float(costs[period].sum()) / energy_kwh
            saving = savings[period].sum() + max(change.demand, 0) * (period is largest)
            words = f"{verb} {amount(energy_kwh)} kWh at {self.rate(price, period)}"
            if saving >= 0.005:
                words += f", which saves {self.money(saving)} against {alternative}"
            else:
                words += f" for {self.money(price * energy_kwh)}"
                words += ", as no cheaper time is open to it" * bool((open_prices > price - SAME_PRICE).all())
            words += change.why if period is largest and (saving >= 0.005 or not change.demand) else ""
            yield self.reason(block, action, period, energy_kwh, saving, words)

        put_off_kwh = (unmanaged_kw - draw_kw)[:steps].sum() * hours if compared_kwh else 0.0
        if fixed_energy and put_off_kwh > 10 * TINY_KW and left_worth < 0:
            saving = usual_price * put_off_kwh + left_worth
            words = f"leaves {amount(put_off_kwh)} kWh for after the plan's end, at about "
            words += f"{self.price(-left_worth / put_off_kwh)} a kWh"
            words += f", which saves {self.money(saving)} against {alternative}" if saving >= 0.005 else ""
            yield self.reason(
                block,
                "wait",
                slice(runs(unmanaged_kw[:steps] > 0)[-1].start, steps),
                put_off_kwh,
                saving,
                words,
            )

    def supplies(
        self,
        block: AssetBlock,
        action: str,
        verb: str,
        price: float,
        expense: str,
        per_hour: float = 0,
        per_start: float = 0,
        usual_kw: Floats | float = 0.0,
    ) -> Iterator[Reason]:
        """Explain each period in which a device draws less than usual, or supplies, at a price of its own."""
        hours, supply_kw = self.horizon.hours, np.maximum(usual_kw - self.draw_of(block), 0)
        for period in self.periods(supply_kw):
            energy_kwh = supply_kw[period].sum() * hours
            cost = price * energy_kwh + per_hour * (period.stop - period.start) * hours + per_start
            change = self.difference(self.only(period, supply_kw))
            words = f"{verb} {amount(energy_kwh)} kWh for {self.money(cost)} in {expense}"
            words += self.gain(change, float(self.marginal_price[period] @ supply_kw[period]) * hours)
            yield self.reason(block, action, period, energy_kwh, change.total - cost, words)

    def gain(self, change: Difference, marginal_worth: float) -> str:
        """Say what a supply brings. Its marginal worth shows a benefit that the central forecast does not."""
        if abs(change.total) < 0.005 and change.why:
            return change.why.replace(", and", ", which", 1)
        outcome = (
            f"saves {self.money(change.total)}" if change.total >= 0 else f"adds {self.money(-change.total)}"
        )
        hedges = (
            self.horizon.outlook.scenario_count
            and not change.why
            and marginal_worth > 1.5 * abs(change.total)
        )
        return f", which {outcome} on the bill{change.why}" + (
            ", and more if the load is high" if hedges else ""
        )
