"""A battery's later days, from the same recorded days as they were planned at another health."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gridcast.studies.lifetime import BatteryBay, pooled

FOLLOW_HEALTH = r"^(saving|discharged_kwh|full_cycles|wear|planned_wear)$|_gain$"
"""The columns that move with the health. The others repeat as they were."""
LEAST_CHANGE = 0.01
"""Two replays whose healths differ by a smaller share say nothing of its effect."""
MOST_ELASTICITY = 3.0
"""A figure that is all but zero in one replay may change by any factor."""


def elasticities(before: pd.DataFrame, after: pd.DataFrame) -> dict[str, float]:
    """Compare two replays of the same days: by what share does each figure move for a share of health?"""
    change = after["soh"].to_numpy() / before["soh"].to_numpy() - 1
    if abs(change.mean()) < LEAST_CHANGE:
        return {}
    found = {}
    for name in before.filter(regex=FOLLOW_HEALTH).columns:
        if in_proportion := before[name].to_numpy() @ change:
            elasticity = (after[name].sum() - before[name].sum()) / in_proportion
            found[name] = float(np.clip(elasticity, -MOST_ELASTICITY, MOST_ELASTICITY))
    return found


def projected(
    planned: pd.DataFrame, days: range, bays: Sequence[BatteryBay], elasticity: Mapping[str, float]
) -> pd.DataFrame:
    """Repeat a round of planned days, each scaled to the health of its own time, and age the batteries.

    Days count from 1, which is the round's first row.
    """
    recorded, rows = planned.to_dict("records"), []
    for day in days:
        row = {str(name): value for name, value in recorded[(day - 1) % len(recorded)].items()}
        healths = [{"soh": bay.ageing.health(bay.cell)} for bay in bays]
        change = pooled(bays, healths)["soh"] / row["soh"] - 1
        row |= {name: row[name] * (1 + each * change) for name, each in elasticity.items()}
        rows.append(row | pooled(bays, [bay.end_day(day, bay.aged_by(row)) for bay in bays]))
    return pd.DataFrame(rows, pd.RangeIndex.from_range(days, name="day"))
