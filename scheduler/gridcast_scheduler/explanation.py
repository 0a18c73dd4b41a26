"""What a plan says about itself: its reasons, what its limits cost, and its risk."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.costs import cost_of, unmanaged, worth_left
from gridcast_scheduler.execution import follow
from gridcast_scheduler.findings import LimitCost
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.ledger import Ledger
from gridcast_scheduler.model.answer import Answer
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan, Risk
from gridcast_scheduler.policy.peaks import later_saving


def explained(plan: Plan, answer: Answer, table: Table, stored_prices: Mapping[str, Floats]) -> Plan:
    """Return the plan with its explanations. The table includes the look-ahead."""
    assembly, horizon = answer.assembly, answer.assembly.horizon
    marginal_price = answer.of(assembly.connection).dual("drawing") / horizon.hours
    ledger = Ledger(
        horizon, table, unmanaged(horizon, assembly.parts)["grid_kw"], marginal_price, stored_prices
    )
    reasons = [reason for part in assembly.parts for reason in part.reasons(ledger)]
    return replace(
        plan,
        reasons=tuple(sorted(reasons, key=lambda reason: reason.start.timestamp())),
        limits=tuple(_limit_costs(answer, ledger)),
        risk=_risk(plan, answer) if horizon.outlook.scenario_count else None,
    )


def _limit_costs(answer: Answer, ledger: Ledger) -> Iterator[LimitCost]:
    """Yield the binding limits, dearest first. The stand-in price of a bent wish is not money."""
    horizon, bends = ledger.horizon, any(answer.shortfalls())
    for limit, gain in sorted(answer.limit_gains(), key=lambda pair: -pair[1]):
        opening = f"Loosening {limit.words} by 1 {limit.unit}"
        if bends and gain > horizon.wish_price * horizon.hours / 2:
            yield LimitCost(limit.words, limit.unit, np.nan, f"{opening} would reduce a shortfall.")
        elif gain >= 0.005:
            yield LimitCost(
                limit.words, limit.unit, gain, f"{opening} would save up to {ledger.money(gain)}."
            )


def _risk(plan: Plan, answer: Answer) -> Risk:
    """Run the controller through each scenario, and count its outcome as `Plan.saving` counts the plan's."""
    horizon, parts, costs, savings = answer.assembly.horizon, answer.assembly.parts, [], []
    planned = horizon.without_look_ahead
    for scenario in range(horizon.outlook.scenario_count):
        flows = {name: courses[scenario, : planned.steps] for name, courses in horizon.scenario_flows.items()}
        outlook = Outlook(planned.frame.assign(**flows), data_step=horizon.outlook.data_step)
        course = Horizon(plan.microgrid, outlook, plan.state)
        running = [asset.part(course) for asset in plan.microgrid.assets]
        table, baseline = follow(course, running, plan.columns), unmanaged(course, running)
        later = later_saving(planned, table["grid_kw"], baseline["grid_kw"])
        costs.append(cost_of(course, table).total - worth_left(parts, table, baseline) - later)
        savings.append(cost_of(course, baseline, with_batteries=False).total - costs[-1])
    worst = sorted(costs)[-ceil(len(costs) * (1 - plan.microgrid.planning.cvar_level) - 1e-9) :]
    mean, cvar, mean_saving = (float(np.mean(values)) for values in (costs, worst, savings))
    return Risk(len(costs), mean, min(costs), max(costs), cvar, mean_saving)
