"""The baseline that a plan is measured against: no battery, and every device left to itself."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.circuit import LEAST_PRESENT
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.tables import flow_table


def unmanaged(horizon: Horizon, blocks: Sequence[AssetBlock]) -> Table:
    """Return the steps with no battery and no plan. Generation is still held back where it loses money."""
    draws = _unmanaged_draws(horizon, blocks)
    net_kw = horizon.net_kw - horizon.microgrid.standby_kw + sum(draws)
    spillable_kw = np.where(horizon.outage, np.inf, horizon.curtailable_of(horizon.flows))
    curtailed_kw = np.clip(horizon.grid_floor_kw - net_kw, 0, spillable_kw)
    unserved_kw = np.maximum(net_kw, 0) * horizon.outage
    grid_kw = net_kw + curtailed_kw - unserved_kw
    table = flow_table(horizon, blocks, draws, grid_kw, curtailed_kw + horizon.clipped_kw, unserved_kw)
    table.pop("battery_standby_kw", None)
    return table


def _unmanaged_draws(horizon: Horizon, blocks: Sequence[AssetBlock]) -> list[Floats]:
    """A circuit's load management serves first the devices that give way last."""
    free_kw = [(circuit, np.full(horizon.steps, circuit.limit_kw)) for circuit in horizon.microgrid.circuit]
    draws, unlimited_kw = [], np.full(horizon.steps, np.inf)
    for block in reversed(blocks):
        its_kw = [kw for circuit, kw in free_kw if circuit.feeds(block.asset)]
        draws.append(block.unmanaged_kw(reduce(np.minimum, its_kw, unlimited_kw).clip(0)))
        for circuit_kw in its_kw:
            circuit_kw -= draws[-1] / np.maximum(block.presence, LEAST_PRESENT)
    return draws[::-1]


def worth_left(blocks: Sequence[AssetBlock], table: Table, baseline: Table) -> float:
    """Return the worth of what a table leaves in store, less the work it puts off, against the baseline."""
    worth = 0.0
    for block in blocks:
        sign, column = block.asset.sign, block.asset.column
        worth += block.worth_after(sign * table[column]) - block.worth_unmanaged(sign * baseline[column])
    return worth
