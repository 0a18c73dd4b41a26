"""The self-consumption rule, which needs no plan: a study's baseline, and a live site's fallback."""

from collections.abc import Callable
from dataclasses import asdict

import numpy as np
import pandas as pd

from gridcast_scheduler.arrays import Table
from gridcast_scheduler.controller import OrderController
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.assets.catalogue import asset_blocks
from gridcast_scheduler.model.baseline import unmanaged
from gridcast_scheduler.model.tables import with_orders
from gridcast_scheduler.order import BatteryOrder, Mode, Order, orders_in
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.simulation.execution import SHOWN_ORDERS, Execution, executed, rollout
from gridcast_scheduler.state import State


def fallback_order(microgrid: Microgrid, peak_kw: float = 0.0) -> Order:
    """Return an order that needs no prices, and leaves the devices alone.

    The batteries follow the net load. Given a peak so far, they stay full to hold it instead.
    """
    if peak_kw:
        full = {b.name: BatteryOrder(Mode.CHARGE, b.soc_max, b.soc_max) for b in microgrid.battery}
        return Order(full, import_cap_kw=peak_kw)
    return Order({b.name: BatteryOrder(Mode.FOLLOW, b.floor_soc, b.soc_max) for b in microgrid.battery})


def self_consumption_orders(horizon: Horizon) -> Table:
    orders: Table = {"import_cap_kw": horizon.import_limit_kw}
    for name, order in fallback_order(horizon.microgrid).batteries.items():
        orders |= {f"{name}_{key}": np.full(horizon.steps, value) for key, value in asdict(order).items()}
    return orders


def execute_unplanned(
    microgrid: Microgrid,
    actual: pd.DataFrame,
    state: State,
    data_step: pd.Timedelta | None = None,
    rule: Callable[[Horizon], Table] = self_consumption_orders,
    past: pd.DataFrame | None = None,
) -> Execution:
    """Run the steps of `actual` by a rule for the batteries, with each device as it would run by itself."""
    horizon = Horizon(microgrid, Outlook(actual, data_step=data_step, past=past), state)
    blocks = asset_blocks(horizon)
    table = unmanaged(horizon, blocks)
    if not microgrid.battery:
        return executed(horizon, table)
    orders = rule(horizon) | {
        "fixed_cap_kw": horizon.import_limit_kw,
        "grid_floor_kw": horizon.grid_floor_kw,
        "curtailed_kw": np.zeros(horizon.steps),
    }
    table = with_orders(table, orders, [block for block in blocks if isinstance(block, BatteryBlock)])
    shown = {name: table[name] for name in SHOWN_ORDERS}
    return executed(horizon, rollout(horizon, blocks, OrderController(orders_in(microgrid, table))) | shown)
