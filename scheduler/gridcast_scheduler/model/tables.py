"""The columns of plan.csv and steps.csv."""

from collections.abc import Sequence

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.assets.battery import BatteryBlock


def flow_table(
    horizon: Horizon,
    blocks: Sequence[AssetBlock],
    draws: Sequence[Floats],
    grid_kw: Floats,
    curtailed_kw: Floats,
    unserved_kw: Floats,
) -> Table:
    """Return the powers and levels. `unserved_kw` is the critical load that is missed."""
    table: Table = {"load_kw": horizon.load_kw, "pv_kw": np.zeros(horizon.steps), **horizon.flows}
    by_asset: Table = {}
    for block, draw_kw in zip(blocks, draws, strict=True):
        by_asset |= block.columns(draw_kw)
    batteries = [block for block in blocks if isinstance(block, BatteryBlock)]
    table |= {
        "curtailed_kw": curtailed_kw,
        "battery_kw": sum((by_asset[block.asset.column] for block in batteries), np.zeros(horizon.steps)),
        "grid_kw": grid_kw,
        "soc": _pooled(by_asset, batteries, "soc", horizon.steps),
        **by_asset,
    }
    if horizon.microgrid.outage:
        dropped_kw = horizon.load_kw - horizon.served_kw(horizon.load_kw)
        table |= {"outage": horizon.outage.astype(int), "unserved_kw": dropped_kw + unserved_kw}
    return table | {"import_price": horizon.rates.import_price, "export_price": horizon.rates.export_price}


def with_orders(table: Table, orders: Table, batteries: Sequence[BatteryBlock]) -> Table:
    """Add the policy. Its plain columns sum up several batteries, and give the mode of the busiest."""
    steps = len(table["grid_kw"])
    mode = np.full(steps, "hold")
    if batteries:
        busiest = np.argmax([np.abs(table[block.asset.column]) for block in batteries], axis=0)
        mode = np.array([orders[f"{block.asset.name}_mode"] for block in batteries])[
            busiest, np.arange(steps)
        ]
    return {
        **table,
        "mode": mode,
        "import_cap_kw": orders["import_cap_kw"],
        "reserve_soc": _pooled(orders, batteries, "reserve_soc", steps),
        "ceiling_soc": _pooled(orders, batteries, "ceiling_soc", steps),
        "refill_soc": _pooled(orders, batteries, "refill_soc", steps),
        **orders,
    }


def _pooled(table: Table, batteries: Sequence[BatteryBlock], column: str, steps: int) -> Floats:
    if not batteries:
        return np.full(steps, np.nan)
    values = [table[f"{block.asset.name}_{column}"] for block in batteries]
    total_kwh = sum(block.capacity_kwh for block in batteries)
    return np.asarray(np.array([block.capacity_kwh / total_kwh for block in batteries]) @ values)
