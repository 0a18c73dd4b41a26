"""The money behind each action: what the bill would be without it, put into one sentence."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Table, runs
from gridcast_scheduler.findings import Reason, amount
from gridcast_scheduler.tariff import bill

if TYPE_CHECKING:
    from gridcast_scheduler.assets.base import Part
    from gridcast_scheduler.horizon import Horizon

LONGEST_PAUSE_HOURS = 1.0
"""A device's stretches that are no further apart than this get one sentence."""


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

    def __init__(self, horizon: Horizon, table: Table, marginal_price: Floats) -> None:
        self.horizon, self.table = horizon, table
        self.marginal_price = marginal_price
        """What one more kWh of load would cost in each step: the duals of the power balance."""
        self.planned = bill(horizon.rates, table["grid_kw"], horizon.state.peaks)
        self.curtailable_kw = horizon.curtailable_of(horizon.flows)

    def money(self, value: float) -> str:
        return f"{round(value, 2) + 0.0:,.2f} {self.horizon.tariff.currency}".strip()

    def price(self, value: float) -> str:
        return f"{round(value, 3) + 0.0:,.3f}".removesuffix("0")

    def draw_of(self, part: Part) -> Floats:
        return np.asarray(part.asset.sign * self.table[part.asset.column])

    def blocks(self, power_kw: Floats, pause_hours: float = 0) -> list[slice]:
        """Return the stretches of the plan in which a power is above zero."""
        blocks: list[slice] = []
        for run in runs(power_kw[: self.horizon.plan_steps] > 10 * TINY_KW):
            if blocks and (run.start - blocks[-1].stop) * self.horizon.hours <= pause_hours:
                run = slice(blocks.pop().start, run.stop)
            blocks.append(run)
        return blocks

    def only(self, block: slice, power_kw: Floats) -> Floats:
        within = np.zeros(self.horizon.steps)
        within[block] = power_kw[block]
        return within

    def difference(self, extra_draw_kw: Floats) -> Difference:
        horizon, grid_kw = self.horizon, self.table["grid_kw"]
        net_kw = grid_kw - self.table["curtailed_kw"] + extra_draw_kw
        curtailed_kw = np.clip(self.table["grid_floor_kw"] - net_kw, 0, self.curtailable_kw)
        wanted_kw = np.where(extra_draw_kw == 0, grid_kw, net_kw + curtailed_kw)
        other_kw = wanted_kw * ~horizon.outage
        other = bill(horizon.rates, other_kw, horizon.state.peaks)
        energy = other.energy - self.planned.energy
        energy += horizon.hours * horizon.carbon_price @ (other_kw.clip(0) - grid_kw.clip(0))
        energy += sum(
            w.cost(horizon, other_kw) - w.cost(horizon, grid_kw) for w in horizon.microgrid.demand_response
        )
        demand, why = other.demand - self.planned.demand, ""
        if (passed := wanted_kw > self.table["fixed_cap_kw"] + 10 * TINY_KW).any():
            step = int(passed.argmax())
            why = f", and keeps import within {amount(self.table['fixed_cap_kw'][step])} kW"
            why = ", and carries the site through the outage" if horizon.outage[step] else why
        elif (wanted_kw < -horizon.export_limit_kw - 10 * TINY_KW).any():
            why = ", and keeps export within its limit"
        if demand > 0.005:
            low, high = max(
                zip(self.planned.lines, other.lines, strict=True),
                key=lambda pair: pair[1].cost - pair[0].cost,
            )
            why = (
                f", {self.money(demand)} of it by holding the peak at {amount(max(low.peak_kw, low.floor_kw))} kW "
                f"instead of {amount(high.peak_kw)} kW{why}"
            )
        return Difference(float(energy), demand, why)

    def reason(
        self, part: Part, action: str, block: slice, energy_kwh: float, money: float, words: str
    ) -> Reason:
        timeline, name = self.horizon.timeline, part.asset.name
        start, end = (timeline.time(step * timeline.hours) for step in (block.start, block.stop))
        return Reason(
            name, action, start, end, energy_kwh, money, f"{timeline.words(block)}: {name} {words}."
        )

    def shifts(self, part: Part, verb: str, alternative: str) -> Iterator[Reason]:
        """Explain when a load runs, against leaving it to itself. Its blocks share the saving by energy."""
        hours, draw_kw, unmanaged_kw = self.horizon.hours, self.draw_of(part), part.unmanaged_kw()
        taken_kw = draw_kw.clip(0)
        change = self.difference(unmanaged_kw - draw_kw)
        lent = self.difference(taken_kw - draw_kw).total
        saving = change.total - lent + part.worth_after(draw_kw) - part.worth_after(unmanaged_kw)
        blocks = self.blocks(taken_kw, LONGEST_PAUSE_HOURS)
        for block in blocks:
            energy_kwh, share = taken_kw[block].sum() * hours, taken_kw[block].sum() / taken_kw.sum()
            price = -self.difference(-self.only(block, taken_kw)).energy / energy_kwh
            words = f"{verb} {amount(energy_kwh)} kWh at {self.price(price)} a kWh"
            if abs(saving) < 0.005 and not change.why:
                words += ", as no other time is cheaper"
            else:
                whose = "which" if len(blocks) == 1 else "and its timing over the whole plan"
                outcome = (
                    f"saves {self.money(saving)}" if saving >= 0 else f"costs {self.money(-saving)} more"
                )
                words += f", {whose} {outcome} against {alternative}{change.why.replace(' of it by', ' coming from')}"
            yield self.reason(part, "run", block, energy_kwh, saving * share, words)

    def supplies(
        self,
        part: Part,
        verb: str,
        price: float,
        expense: str,
        per_hour: float = 0,
        per_start: float = 0,
        usual_kw: Floats | float = 0.0,
    ) -> Iterator[Reason]:
        """Explain each block in which a device draws less than usual, or supplies, at a price of its own."""
        hours, supply_kw = self.horizon.hours, np.maximum(usual_kw - self.draw_of(part), 0)
        for block in self.blocks(supply_kw):
            energy_kwh = supply_kw[block].sum() * hours
            cost = price * energy_kwh + per_hour * (block.stop - block.start) * hours + per_start
            change = self.difference(self.only(block, supply_kw))
            words = f"{verb} {amount(energy_kwh)} kWh for {self.money(cost)} in {expense}"
            words += self.gain(change, self.marginal_price[block] @ supply_kw[block] * hours)
            yield self.reason(part, "supply", block, energy_kwh, change.total - cost, words)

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
