"""An impossible day, explained: when, which limits conflict, and the smallest repair."""

from math import ceil

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, runs
from gridcast_scheduler.errors import ImpossibleDay
from gridcast_scheduler.findings import amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.backend.highs import Infeasible, Tolerance
from gridcast_scheduler.model.backend.search import solve
from gridcast_scheduler.model.builder import ModelBuilder
from gridcast_scheduler.model.solved import SolvedModel

MOST_NAMED = 4


def diagnose(horizon: Horizon) -> ImpossibleDay:
    """Elastic programming: let the grid's limits stretch, by as little as makes the day possible."""
    builder = ModelBuilder(horizon, elastic=True)
    compiled = builder.compile()
    time_limit_s = horizon.microgrid.planning.time_limit_s
    try:
        solution = solve(
            compiled.problem(builder.data), 1e-3, lambda _: Tolerance(10 * TINY_KW, TINY_KW), time_limit_s
        )
    except Infeasible:
        return _overloaded_circuit(horizon)
    solved = SolvedModel(builder, compiled, solution)
    beyond_kw = solved.of(builder.grid)["beyond"].reshape(2, -1)
    # The grid's own limits are named anyway. Others conflict if loosening them would shrink the repair.
    others = [
        limit.words
        for limit, gain in solved.limit_gains()
        if gain > 1e-6 and not limit.words.startswith("the ")
    ]
    sentences = [
        _conflict(horizon, excess_kw, side, others)
        for side, excess_kw in zip(("import", "export"), beyond_kw, strict=True)
        if excess_kw.max() > 0
    ]
    return ImpossibleDay(" ".join(["No plan can keep within the site's limits.", *sentences]))


def _overloaded_circuit(horizon: Horizon) -> ImpossibleDay:
    """Whatever the grid allows, only loads that may not be shed for long enough can overload a circuit."""
    microgrid = horizon.microgrid
    loads = [
        load.name
        for load in microgrid.sheddable_load
        if load.max_shed_hours is not None and any(circuit.feeds(load) for circuit in microgrid.circuit)
    ]
    return ImpossibleDay(
        f"No plan can keep both circuit.limit_kw and the max_shed_hours of {', '.join(loads)}. "
        "Raise one of them."
    )


def _conflict(horizon: Horizon, excess_kw: Floats, side: str, others: list[str]) -> str:
    timeline, grid = horizon.timeline, horizon.microgrid.grid
    limit_kw = (grid.import_limit_kw if side == "import" else grid.export_limit_kw) or 0.0
    net_kw = horizon.net_kw if side == "import" else -horizon.net_kw - horizon.curtailable_of(horizon.flows)
    # Excess that is spread out to fill a battery early is not where the conflict lies.
    conflicting = (net_kw > limit_kw) & (excess_kw > 0)
    stretches = runs(conflicting if conflicting.any() else excess_kw > 0)
    spans = [
        (timeline.time(run.start * horizon.hours), timeline.time(run.stop * horizon.hours))
        for run in stretches
    ]
    times = [f"{start:%Y-%m-%d %H:%M}–{end:%H:%M}" for start, end in spans[:MOST_NAMED]]
    when = ", ".join(times) + (f" and {len(stretches) - MOST_NAMED} more" if stretches[MOST_NAMED:] else "")
    highest_kw = np.max([net_kw[run].max() for run in stretches])
    missing_kw = ceil(excess_kw.max() * 100 - 1e-4) / 100
    limits = " and ".join([f"the {side} limit of {amount(limit_kw)} kW", *others[:MOST_NAMED]])
    what, or_else = (
        ("net load", "take that much off the load")
        if side == "import"
        else ("surplus that cannot be curtailed", "make the generation curtailable")
    )
    return (
        f"At {when} the {what} reaches {amount(highest_kw)} kW, which is {missing_kw:.10g} kW too much "
        f"for {limits}. The smallest repair is to raise grid.{side}_limit_kw by {missing_kw:.10g} kW, "
        f"to {limit_kw + missing_kw:.10g}, or to {or_else}."
    )
