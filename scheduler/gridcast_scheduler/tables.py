"""The columns of plan.csv and steps.csv."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.base import Part
from gridcast_scheduler.assets.battery import BatteryPart
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid

BATTERY_COLUMNS = ("kw", "soc", "mode", "reserve_soc", "ceiling_soc", "refill_soc")


def flow_table(
    horizon: Horizon,
    parts: Sequence[Part],
    draws: Sequence[Floats],
    grid_kw: Floats,
    curtailed_kw: Floats,
    unserved_kw: Floats,
) -> Table:
    """Return the powers and levels. `unserved_kw` is the critical load that is missed."""
    table: Table = {"load_kw": horizon.load_kw, "pv_kw": np.zeros(horizon.steps), **horizon.flows}
    by_asset: Table = {}
    for part, draw_kw in zip(parts, draws, strict=True):
        by_asset |= part.columns(draw_kw)
    batteries = [part for part in parts if isinstance(part, BatteryPart)]
    table |= {
        "curtailed_kw": curtailed_kw,
        "battery_kw": sum((by_asset[part.asset.column] for part in batteries), np.zeros(horizon.steps)),
        "grid_kw": grid_kw,
        "soc": _pooled(by_asset, batteries, "soc", horizon.steps),
        **by_asset,
    }
    if horizon.microgrid.outage:
        dropped_kw = horizon.load_kw - horizon.served_kw(horizon.load_kw)
        table |= {"outage": horizon.outage.astype(int), "unserved_kw": dropped_kw + unserved_kw}
    return table | {"import_price": horizon.rates.import_price, "export_price": horizon.rates.export_price}


def with_orders(table: Table, orders: Table, batteries: Sequence[BatteryPart]) -> Table:
    """Add the policy. Its plain columns sum up several batteries, and give the mode of the busiest."""
    steps = len(table["grid_kw"])
    mode = np.full(steps, "hold")
    if batteries:
        busiest = np.argmax([np.abs(table[part.asset.column]) for part in batteries], axis=0)
        mode = np.array([orders[f"{part.asset.name}_mode"] for part in batteries])[busiest, np.arange(steps)]
    return {
        **table,
        "mode": mode,
        "import_cap_kw": orders["import_cap_kw"],
        "reserve_soc": _pooled(orders, batteries, "reserve_soc", steps),
        "ceiling_soc": _pooled(orders, batteries, "ceiling_soc", steps),
        "refill_soc": _pooled(orders, batteries, "refill_soc", steps),
        **orders,
    }


def first_steps(table: Table, steps: int) -> Table:
    return {name: column[:steps] for name, column in table.items()}


def as_frame(table: Table, index: pd.Index, microgrid: Microgrid) -> pd.DataFrame:
    """Return the table for users. A site's only battery needs no columns under its own name."""
    repeated: set[str] = set()
    if len(microgrid.battery) == 1:
        repeated = {f"{microgrid.battery[0].name}_{column}" for column in BATTERY_COLUMNS} - {"battery_kw"}
    columns = {name: column for name, column in table.items() if name not in repeated}
    return pd.DataFrame(columns, index=index.rename("timestamp"))


def _pooled(table: Table, batteries: Sequence[BatteryPart], column: str, steps: int) -> Floats:
    if not batteries:
        return np.full(steps, np.nan)
    values = [table[f"{part.asset.name}_{column}"] for part in batteries]
    total_kwh = sum(part.capacity_kwh for part in batteries)
    return np.asarray(np.array([part.capacity_kwh / total_kwh for part in batteries]) @ values)
