"""What a plan says about itself: its reasons, what its limits cost, and its risk."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import ceil

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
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
from gridcast_scheduler.simulation.execution import follow
from gridcast_scheduler.valuation.peaks import later_saving


def explained(plan: Plan, solved: SolvedModel, table: Table, stored_prices: Mapping[str, Floats]) -> Plan:
    """Return the plan with its explanations. The table includes the look-ahead."""
    builder, horizon = solved.builder, solved.builder.horizon
    marginal_price = solved.of(builder.grid).dual("drawing") / horizon.hours
    ledger = Ledger(
        horizon, table, unmanaged(horizon, builder.assets)["grid_kw"], marginal_price, stored_prices
    )
    reasons = [reason for block in builder.assets for reason in reasons_of(block, ledger)]
    return replace(
        plan,
        reasons=tuple(sorted(reasons, key=lambda reason: reason.start.timestamp())),
        limits=tuple(_limit_costs(solved, ledger)),
        risk=_risk(plan, solved) if horizon.outlook.scenario_count else None,
    )


def _limit_costs(solved: SolvedModel, ledger: Ledger) -> Iterator[LimitCost]:
    """Yield the binding limits, dearest first. The stand-in price of a bent wish is not money."""
    horizon, bends = ledger.horizon, any(solved.shortfalls())
    for limit, gain in sorted(solved.limit_gains(), key=lambda pair: -pair[1]):
        opening = f"Loosening {limit.words} by 1 {limit.unit}"
        if bends and gain > horizon.violation_penalty * horizon.hours / 2:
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
        course = Horizon(plan.microgrid, outlook, plan.state)
        running = asset_blocks(course)
        table, baseline = follow(course, running, plan.columns), unmanaged(course, running)
        later = later_saving(planned, table["grid_kw"], baseline["grid_kw"])
        costs.append(cost_of(course, table).total - worth_left(blocks, table, baseline) - later)
        savings.append(cost_of(course, baseline, with_batteries=False).total - costs[-1])
    worst = sorted(costs)[-ceil(len(costs) * (1 - plan.microgrid.planning.cvar_level) - 1e-9) :]
    mean, cvar, mean_saving = (float(np.mean(values)) for values in (costs, worst, savings))
    return Risk(len(costs), mean, min(costs), max(costs), cvar, mean_saving)


def reasons_of(block: AssetBlock, ledger: Ledger) -> Iterator[Reason]:
    """Yield a sentence for each thing that one asset does."""
    match block:
        case BatteryBlock():
            yield from battery_reasons(block, ledger)
        case EvBlock(asset=ev):
            yield from ledger.shifts(block, "charge", "charges", "charging on arrival")
            yield from ledger.supplies(block, "discharge", "feeds the building", ev.wear_cost_per_kwh, "wear")
        case FlexibleLoadBlock():
            yield from ledger.shifts(block, "run", "uses", "starting at once")
        case GeneratorBlock(asset=generator):
            costs = generator.cost_per_hour, generator.start_cost
            yield from ledger.supplies(block, "generate", "makes", block.price, "running costs", *costs)
        case SheddableLoadBlock(asset=load):
            price = load.shed_cost_per_kwh
            yield from ledger.supplies(block, "shed", "sheds", price, "lost service", usual_kw=block.most_kw)
        case ThermalBlock(asset=store):
            action = "cool" if store.direction < 0 else "heat"
            yield from ledger.shifts(
                block, action, f"{action}s with", "a plain thermostat", fixed_energy=False
            )
