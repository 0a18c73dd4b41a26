"""What a plan says about itself: its reasons, what its limits cost, and its risk."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gridcast_scheduler.costs import cost_of
from gridcast_scheduler.explain.battery_reasons import battery_reasons
from gridcast_scheduler.explain.ledger import Ledger
from gridcast_scheduler.findings import LimitCost, Reason
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.model.assets.ev import EvBlock
from gridcast_scheduler.model.assets.flexible_load import FlexibleLoadBlock
from gridcast_scheduler.model.assets.generator import GeneratorBlock
from gridcast_scheduler.model.assets.sheddable_load import SheddableLoadBlock
from gridcast_scheduler.model.assets.thermal import ThermalBlock
from gridcast_scheduler.model.baseline import unmanaged, worth_left
from gridcast_scheduler.model.solved import SolvedModel
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan, Risk
from gridcast_scheduler.policy.base import Decision
from gridcast_scheduler.simulation.execution import rollout
from gridcast_scheduler.valuation.peaks import later_saving


def explained(plan: Plan, solved: SolvedModel, decision: Decision) -> Plan:
    """Return the plan with its explanations."""
    builder, horizon = solved.builder, solved.builder.horizon
    marginal_price = solved.of(builder.grid).dual("drawing") / horizon.hours
    baseline = unmanaged(horizon, builder.assets)
    ledger = Ledger(horizon, decision.table, baseline, marginal_price, decision.stored_prices)
    reasons = [reason for block in builder.assets for reason in _reasons(block, ledger)]
    return replace(
        plan,
        reasons=tuple(sorted(reasons, key=lambda reason: reason.start.timestamp())),
        limits=tuple(_limit_costs(solved, ledger)),
        risk=_risk(plan, solved) if horizon.outlook.scenario_count else None,
    )


def _limit_costs(solved: SolvedModel, ledger: Ledger) -> Iterator[LimitCost]:
    """Yield the binding limits, dearest first. The penalty of a violated soft constraint is not money."""
    horizon, falls_short = ledger.horizon, any(solved.shortfalls())
    for limit, gain in sorted(solved.limit_gains(), key=lambda pair: -pair[1]):
        opening = f"Loosening {limit.words} by 1 {limit.unit}"
        if falls_short and gain > horizon.violation_penalty * horizon.hours / 2:
            yield LimitCost(limit.words, limit.unit, np.nan, f"{opening} would reduce a shortfall.")
        elif gain >= 0.005:
            yield LimitCost(
                limit.words, limit.unit, gain, f"{opening} would save up to {ledger.money(gain)}."
            )


def _risk(plan: Plan, solved: SolvedModel) -> Risk:
    """Run the controller through each scenario, and count its outcome as `Plan.saving` counts the plan's."""
    horizon, blocks, costs, savings = solved.builder.horizon, solved.builder.assets, [], []
    planned = horizon.without_look_ahead
    for scenario in range(horizon.outlook.scenario_count):
        flows = {
            name: flows_kw[scenario, : planned.steps] for name, flows_kw in horizon.scenario_flows.items()
        }
        outlook = Outlook(planned.frame.assign(**flows), data_step=horizon.outlook.data_step)
        realised = Horizon(plan.microgrid, outlook, plan.state)
        running = asset_blocks(realised)
        table, baseline = rollout(realised, running, plan.controller), unmanaged(realised, running)
        later = later_saving(planned, table["grid_kw"], baseline["grid_kw"])
        costs.append(cost_of(realised, table).total - worth_left(blocks, table, baseline) - later)
        savings.append(cost_of(realised, baseline, with_batteries=False).total - costs[-1])
    cvar = float(plan.microgrid.planning.cvar(np.array(costs)))
    return Risk(len(costs), float(np.mean(costs)), min(costs), max(costs), cvar, float(np.mean(savings)))


def _reasons(block: AssetBlock, ledger: Ledger) -> Iterator[Reason]:
    """Yield a sentence for each thing that one asset does."""
    match block:
        case BatteryBlock():
            yield from battery_reasons(block, ledger)
        case EvBlock(asset=ev):
            for stay in block.stays:
                yield from ledger.shifts(block, "charge", "charges", "charging on arrival", stay)
            yield from ledger.supplies(block, "discharge", "feeds the building", ev.wear_cost_per_kwh, "wear")
        case FlexibleLoadBlock():
            for job in block.jobs:
                yield from ledger.shifts(block, "run", "uses", "starting at once", job.window)
        case GeneratorBlock(asset=generator):
            costs = generator.cost_per_hour, generator.start_cost
            yield from ledger.supplies(block, "generate", "makes", block.price, "running costs", *costs)
        case SheddableLoadBlock(asset=load):
            price = load.shed_cost_per_kwh
            yield from ledger.supplies(block, "shed", "sheds", price, "lost service", usual_kw=block.most_kw)
        case ThermalBlock(asset=store):
            action = "cool" if store.direction < 0 else "heat"
            yield from ledger.shifts(block, action, f"{action}s with", "a plain thermostat")
