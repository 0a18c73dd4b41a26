"""The baseline that a plan is measured against: no battery, and every device left to itself."""

from collections.abc import Sequence

import numpy as np

from gridcast_scheduler.arrays import Table
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.tables import flow_table


def unmanaged(horizon: Horizon, blocks: Sequence[AssetBlock]) -> Table:
    """Return the steps with no battery and no plan. Generation is still held back where it loses money."""
    draws = [block.unmanaged_kw() for block in blocks]
    net_kw = horizon.net_kw + sum(draws)
    spillable_kw = np.where(horizon.outage, np.inf, horizon.curtailable_of(horizon.flows))
    curtailed_kw = np.clip(horizon.grid_floor_kw - net_kw, 0, spillable_kw)
    unserved_kw = np.maximum(net_kw, 0) * horizon.outage
    return flow_table(horizon, blocks, draws, net_kw + curtailed_kw - unserved_kw, curtailed_kw, unserved_kw)


def worth_left(blocks: Sequence[AssetBlock], table: Table, baseline: Table) -> float:
    """Return the worth of what a table leaves in store, less the work it puts off, against the baseline."""

    def worth(steps: Table) -> float:
        return sum((block.worth_after(block.asset.sign * steps[block.asset.column]) for block in blocks), 0.0)

    return worth(table) - worth(baseline)
