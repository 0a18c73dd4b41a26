"""What charge is worth against a peak that no forecast foresaw.

One such peak decides a charge on the year's. Under a monthly charge, keeping ready gained nothing.
"""

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.policy.error_model import HIGH
from gridcast_scheduler.policy.stages import Stages

SURPRISES_PER_HOUR, SURPRISE_HOURS = 1e-4, 1.0
"""A judgement: about one a year, of an hour. A tenth as many gave the same saving."""


def readiness(horizon: Horizon, stages: Stages, usable_kwh: Floats, discharge_kw: float) -> Floats:
    """Return the expected saving of having these energies in hand, as [stage, energy]."""
    price_per_kw = np.zeros(len(stages.each))
    for charge in horizon.rates.demand:
        if charge.fee.period.months > 1:
            price_per_kw += charge.covers[stages.like] * charge.fee.curve.per_kw
    high_kw = stages.quantiles_kw[:, HIGH].clip(TINY_KW)
    busyness = (high_kw / high_kw.max()) ** 4  # surprises come on top of the busy hours
    chances = SURPRISES_PER_HOUR * busyness * [stage.hours for stage in stages.each]
    return np.outer(chances * price_per_kw, np.minimum(usable_kwh / SURPRISE_HOURS, discharge_kw))
