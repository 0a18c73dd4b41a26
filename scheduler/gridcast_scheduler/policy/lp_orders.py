"""From a solved plan to the orders that the controller follows: a mode, an import cap and a reserve a step.

Where the day goes as forecast, these orders give the planned powers exactly.
"""

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Table, held_back_kw
from gridcast_scheduler.controller import OrderController
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.solved import SolvedModel
from gridcast_scheduler.model.tables import captured_kw, with_orders
from gridcast_scheduler.order import modes_of, orders_in
from gridcast_scheduler.policy.base import Decision
from gridcast_scheduler.policy.slack import device_slack
from gridcast_scheduler.valuation.fee_price import FREE_CHANCE
from gridcast_scheduler.valuation.peaks import peak_prices

DEFENDED_SHARE = 0.9
"""The reserve is what defends the cap in this share of the scenarios. Set by hand."""
SURE_CHANCE = 0.0
"""Charging goes beyond the plan only up to a peak that the month passes in every outcome."""


class LpOrderPolicy:
    """Follows the linear program's own plan. It takes every site."""

    def needs_scenarios(self, horizon: Horizon) -> bool:
        return True

    def decide(self, solved: SolvedModel) -> Decision:
        horizon, batteries, table = solved.builder.horizon, solved.builder.batteries, solved.table()
        cost = solved.checked_cost(table)
        prices = {block.asset.name: block.stored_price(solved.of(block)) for block in batteries}
        orders = _site_orders(horizon, table)
        orders |= device_slack(horizon, solved.builder.assets, table, orders["charge_cap_kw"])
        for block in batteries:
            worth, cycle_price = prices[block.asset.name], solved.cycle_price(block)
            orders |= _battery_orders(horizon, table, orders["import_cap_kw"], block, worth, cycle_price)
        table = with_orders(table, orders, batteries)
        return Decision("program", table, cost, prices, OrderController(orders_in(horizon.microgrid, table)))


def _site_orders(horizon: Horizon, table: Table) -> Table:
    grid_kw, fixed_cap = table["grid_kw"], _fixed_cap_kw(horizon, table["grid_kw"])
    cap_kw, charge_cap_kw = (
        np.minimum(fixed_cap, np.maximum(_peak_cap_kw(horizon, grid_kw, chance), grid_kw))
        for chance in (FREE_CHANCE, SURE_CHANCE)
    )
    all_held_back = held_back_kw(table) >= horizon.curtailable_of(horizon.flows) - TINY_KW
    held_floor = np.where(all_held_back, np.clip(horizon.grid_floor_kw, grid_kw, cap_kw), grid_kw)
    return {
        "import_cap_kw": cap_kw,
        "charge_cap_kw": charge_cap_kw,
        "fixed_cap_kw": fixed_cap,
        "grid_floor_kw": np.where(
            held_back_kw(table) > TINY_KW, held_floor, np.minimum(horizon.grid_floor_kw, grid_kw)
        ),
    }


def _peak_cap_kw(horizon: Horizon, grid_kw: Floats, chance: float) -> Floats:
    """Return the peak to defend in each step: the planned one, or the one that is paid for already."""
    cap = np.full(horizon.steps, np.inf)
    charges = horizon.rates.demand
    levels_kw = peak_prices(horizon).free_kw(
        chance, reached_kw=[charge.peak_kw(grid_kw) for charge in charges]
    )
    for charge, level in zip(charges, levels_kw, strict=True):
        cap[charge.covers] = np.minimum(cap[charge.covers], level)
    return cap


def _fixed_cap_kw(horizon: Horizon, grid_kw: Floats) -> Floats:
    """Return the cap that holds whatever peak has been set: the limit, the band and demand response."""
    microgrid, cap = horizon.microgrid, horizon.import_limit_kw
    if microgrid.import_band and microgrid.import_band.max_kw is not None:
        cap = np.minimum(cap, microgrid.import_band.max_kw)
    for window in microgrid.demand_response:
        if window.cap_kw is not None:
            cap = np.where(window.touches(horizon.timeline), np.minimum(cap, window.cap_kw), cap)
    return np.maximum(cap, grid_kw)


def _battery_orders(
    horizon: Horizon,
    table: Table,
    cap_kw: Floats,
    block: BatteryBlock,
    worth: Floats,
    cycle_price: Floats | float,
) -> Table:
    battery = block.asset
    power, soc = table[battery.column], table[f"{battery.name}_soc"]
    left_kw = table["grid_kw"] - held_back_kw(table)  # the net load that the battery leaves to others
    charging, discharging = power < -TINY_KW, power > TINY_KW
    importing, exporting = left_kw > TINY_KW, left_kw < -TINY_KW
    at_cap = table["grid_kw"] > cap_kw - TINY_KW

    # Where the plan is silent, prices decide: is a kWh worth more in the cells, or at the meter?
    margin = 1e-3 * horizon.price_scale
    use_price = block.wear.store_price[0] + cycle_price
    use_pays = horizon.buy_price * battery.discharge_efficiency - use_price > worth - margin
    keeping_pays = worth * battery.charge_efficiency > horizon.rates.export_price - margin
    supplies = np.where(discharging, ~(at_cap & importing), use_pays) | horizon.outage
    absorbs = charging | keeping_pays | horizon.outage
    sells = discharging & (exporting | (held_back_kw(table) > TINY_KW))
    buys = importing & (power + captured_kw(horizon, table, battery) < -TINY_KW)
    leaves_surplus = exporting | (battery.dc_coupled & (table.get("pv_clipped_kw", 0.0) > TINY_KW))

    kept = _kept_for_cap(horizon, table, cap_kw, block)
    # Where the plan leaves part of the net load to the grid, only a departure from its charge is made up.
    as_planned = importing | (discharging & exporting)
    reserve = np.where(as_planned, soc, np.minimum(np.maximum(kept, block.floor_path), soc))
    return {
        f"{battery.name}_mode": modes_of(buys, sells, supplies, absorbs),
        f"{battery.name}_reserve_soc": np.clip(reserve, 0, 1),
        f"{battery.name}_ceiling_soc": np.where(leaves_surplus, np.clip(soc, 0, 1), battery.soc_max),
        f"{battery.name}_refill_soc": np.zeros(horizon.steps),
    }


def _kept_for_cap(horizon: Horizon, table: Table, cap_kw: Floats, block: BatteryBlock) -> Floats:
    """Return the charge needed after each step to defend the cap from then on, and to end as required."""
    battery, soc = block.asset, table[f"{block.asset.name}_soc"]
    if battery.soc_end is None and np.isinf(cap_kw).all():
        return np.full(horizon.steps, battery.soc_min)
    unaided_kw = (table["grid_kw"] - held_back_kw(table) + table[battery.column])[None]
    if horizon.outlook.scenario_count:
        unaided_kw = unaided_kw + horizon.net_of(horizon.scenario_flows) - horizon.net_kw
    # It is refilled no faster than the plan has it charge.
    power = np.clip(unaided_kw - cap_kw, np.minimum(table[battery.column], 0), battery.discharge_kw)
    drop = np.where(power > 0, power / battery.discharge_efficiency, power * battery.charge_efficiency)
    drop *= horizon.hours / block.capacity_kwh
    spent = np.cumsum(drop, axis=1)
    most_spent_later = np.maximum.accumulate(spent[:, ::-1], axis=1)[:, ::-1]
    needed = most_spent_later - spent + battery.soc_min
    if battery.soc_end is not None:
        last = horizon.plan_steps - 1
        needed[:, : last + 1] = np.maximum(needed, soc[last] + spent[:, [last]] - spent)[:, : last + 1]
    return np.asarray(np.quantile(needed, DEFENDED_SHARE, axis=0))
