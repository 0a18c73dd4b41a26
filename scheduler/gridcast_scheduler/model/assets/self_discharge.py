"""A battery's self-discharge in the model."""

from collections.abc import Sequence
from typing import Any

from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.model.block import Block


def add_leaks(block: Block, before: Sequence[Any], share: float, may_be_below: bool) -> list[Any]:
    """Return each step's loss: share * max(stored before it - soc_min, 0), in a battery's own block."""
    if not share:
        return [0] * len(before)
    usable = [stored - block.min_kwh for stored in before]
    if not may_be_below:
        return [share * kwh for kwh in usable]
    steps = range(len(before))
    block.usable = Var(steps, bounds=(0, None))
    block.all_usable = Constraint(steps, rule=lambda b, t: b.usable[t] >= usable[t])
    block.in_range = Var(steps, domain=Binary)
    block.guards.append(block.in_range)
    block.only_in_range = Constraint(steps, rule=lambda b, t: b.usable[t] <= b.highest_kwh * b.in_range[t])
    block.no_more_usable = Constraint(
        steps, rule=lambda b, t: b.usable[t] <= usable[t] + b.min_kwh * (1 - b.in_range[t])
    )
    return [share * block.usable[t] for t in steps]
