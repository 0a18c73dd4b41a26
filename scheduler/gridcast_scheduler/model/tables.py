"""The columns of plan.csv and steps.csv."""

from collections.abc import Sequence

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Table
from gridcast_scheduler.assets.battery import Battery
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
    """Return the powers and levels. `curtailed_kw` includes clipping, and `unserved_kw` is critical load."""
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
    if horizon.microgrid.pv.inverter_kw:
        table["pv_clipped_kw"] = lost_to_clipping(horizon, draws)
    if standby_kw := horizon.microgrid.standby_kw:
        table["battery_standby_kw"] = np.full(horizon.steps, standby_kw)
    if horizon.microgrid.outage:
        dropped_kw = horizon.load_kw - horizon.served_kw(horizon.load_kw)
        table |= {"outage": horizon.outage.astype(int), "unserved_kw": dropped_kw + unserved_kw}
    return table | {"import_price": horizon.rates.import_price, "export_price": horizon.rates.export_price}


def lost_to_clipping(horizon: Horizon, draws: Sequence[Floats]) -> Floats:
    """Return the PV above the inverter's limit that is not stored, given each asset's draw."""
    batteries = zip(horizon.microgrid.battery, draws, strict=False)
    stored_kw = sum(draw_kw.clip(0) for battery, draw_kw in batteries if battery.dc_coupled)
    return np.asarray(np.maximum(horizon.clipped_kw - stored_kw, 0).round(9))


def captured_kw(horizon: Horizon, table: Table, battery: Battery) -> Floats:
    """Return the PV that a battery saves from clipping. Several share it in proportion to their charging."""
    if not battery.dc_coupled:
        return np.zeros(horizon.steps)
    all_kw = sum((-table[other.column]).clip(0) for other in horizon.microgrid.dc_coupled)
    share = (-table[battery.column]).clip(0) / np.maximum(all_kw, TINY_KW)
    return np.asarray(share * (horizon.clipped_kw - table["pv_clipped_kw"]))


def with_orders(table: Table, orders: Table, batteries: Sequence[BatteryBlock]) -> Table:
    """Add the policy. Its plain columns sum up several batteries, and give the mode of the busiest."""
    steps = len(table["grid_kw"])
    mode = np.full(steps, "hold")
    if batteries:
        busiest = np.argmax([np.abs(table[block.asset.column]) for block in batteries], axis=0)
        modes = np.array([orders[f"{block.asset.name}_mode"] for block in batteries])
        mode = modes[busiest, np.arange(steps)]
    plain = {
        "mode": mode,
        "import_cap_kw": orders["import_cap_kw"],
        "reserve_soc": _pooled(orders, batteries, "reserve_soc", steps),
        "ceiling_soc": _pooled(orders, batteries, "ceiling_soc", steps),
        "refill_soc": _pooled(orders, batteries, "refill_soc", steps),
    }
    return table | plain | {name: column for name, column in orders.items() if name not in plain}


def _pooled(table: Table, batteries: Sequence[BatteryBlock], column: str, steps: int) -> Floats:
    if not batteries:
        return np.full(steps, np.nan)
    values = [table[f"{block.asset.name}_{column}"] for block in batteries]
    total_kwh = sum(block.capacity_kwh for block in batteries)
    return np.asarray(np.array([block.capacity_kwh / total_kwh for block in batteries]) @ values)
