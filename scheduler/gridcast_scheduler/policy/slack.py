"""How far each device may fall behind its plan, to give way to the cap, and still catch up under it."""

from collections.abc import Sequence

import numpy as np

from gridcast_scheduler.arrays import Floats, Table, held_back_kw
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock


def device_slack(horizon: Horizon, blocks: Sequence[AssetBlock], table: Table, cap_kw: Floats) -> Table:
    return {
        f"{block.asset.name}_{block.asset.slack_suffix}": block.slack(draw_kw, extra_kw).round(8)
        for block, draw_kw, extra_kw in spare_power(horizon, blocks, table, cap_kw)
    }


def spare_power(
    horizon: Horizon, blocks: Sequence[AssetBlock], table: Table, cap_kw: Floats
) -> list[tuple[AssetBlock, Floats, Floats]]:
    """Return each device that can wait, its draw and its share of what the cap and circuits leave."""
    patient = [block for block in blocks if block.asset.slack_suffix]
    if not patient:
        return []
    draws_kw = np.array([table[block.asset.column] for block in patient])
    spare_kw = np.where(draws_kw < 0, 0, np.array([block.most_kw for block in patient]) - draws_kw).clip(0)
    used_kw = table["grid_kw"] - held_back_kw(table) + table["battery_kw"].clip(0)
    spare_kw *= _share_that_fits(spare_kw, cap_kw - used_kw)
    for circuit in horizon.microgrid.circuit:
        fed = np.array([circuit.feeds(block.asset) for block in patient])
        drawn_kw = sum(table[block.asset.column].clip(0) for block in blocks if circuit.feeds(block.asset))
        spare_kw[fed] *= _share_that_fits(spare_kw[fed], np.asarray(circuit.limit_kw - drawn_kw))
    return list(zip(patient, draws_kw, spare_kw, strict=True))


def _share_that_fits(wanted_kw: Floats, room_kw: Floats) -> Floats:
    return np.asarray(np.clip(room_kw / (wanted_kw.sum(axis=0) + 1e-9), 0, 1))
