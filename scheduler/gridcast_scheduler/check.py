"""The check that every plan passes before anyone sees it.

It reads the plan's table, the site's settings and the state, and uses nothing of the optimization model.
"""

from collections.abc import Iterator

import numpy as np

from gridcast_scheduler.assets.base import SLACK, Record, Violation
from gridcast_scheduler.errors import PlanRejected
from gridcast_scheduler.microgrid import Microgrid


def check_physics(microgrid: Microgrid, record: Record) -> None:
    """Raise `PlanRejected` unless the table keeps the power balance and every limit of the site."""
    for name, column in record.table.items():
        if name.endswith("_kw") and np.isnan(column).any():
            raise PlanRejected(f"The plan's column {name} has a gap.")
    violations = [("The site", violation) for violation in _site_violations(microgrid, record)]
    violations += [(asset.name, violation) for asset in microgrid.assets for violation in asset.check(record)]
    for who, violation in violations:
        if violation.broken.any():
            when = record.timeline.time(violation.broken.argmax() * record.timeline.hours)
            raise PlanRejected(f"{who} breaks {violation.rule} at {when:%Y-%m-%d %H:%M}.")


def check_money(what: str, modelled: float, recomputed: float, scale: float) -> None:
    """Raise `PlanRejected` unless the model counted a cost as the bill and the ageing model do."""
    if not abs(modelled - recomputed) <= 1e-4 * (abs(recomputed) + scale):
        raise PlanRejected(f"The model counted {modelled:.4f} for {what}, but it comes to {recomputed:.4f}.")


def _site_violations(microgrid: Microgrid, record: Record) -> Iterator[Violation]:
    table, grid, nothing = record.table, microgrid.grid, np.zeros(record.timeline.steps)
    grid_kw, load_kw, curtailed_kw = table["grid_kw"], table["load_kw"], table["curtailed_kw"]
    pv_kw, wind_kw, other_kw = (
        table.get(name, nothing) for name in ("pv_kw", "wind_kw", "other_generation_kw")
    )
    unserved_kw = table.get("unserved_kw", nothing)
    drawn_kw = sum((asset.sign * table[asset.column] for asset in microgrid.assets), nothing)
    needed_kw = load_kw - unserved_kw + drawn_kw - pv_kw - wind_kw - other_kw + curtailed_kw
    yield Violation("the power balance", np.abs(grid_kw - needed_kw) > SLACK)

    islanded = sum((outage.share(record.timeline) for outage in microgrid.outage), nothing) > 0
    yield Violation("the outage", islanded & (np.abs(grid_kw) > SLACK))
    yield Violation("serving its load", (unserved_kw < -SLACK) | (~islanded & (unserved_kw > SLACK)))
    if grid.import_limit_kw is not None:
        yield Violation("import_limit_kw", grid_kw > grid.import_limit_kw + SLACK)
    if grid.export_limit_kw is not None:
        yield Violation("export_limit_kw", -grid_kw > grid.export_limit_kw + SLACK)

    made_kw = pv_kw.clip(0) + wind_kw.clip(0) + other_kw.clip(0)
    controllable_kw = pv_kw.clip(0) * microgrid.pv.curtailable + wind_kw.clip(0) * microgrid.wind.curtailable
    too_much = curtailed_kw > np.where(islanded, made_kw, controllable_kw) + SLACK
    yield Violation("what can be curtailed", too_much | (curtailed_kw < -SLACK))
    if not microgrid.required_tariff().reexport:
        used_kw = load_kw + sum((d.sign * table[d.column]).clip(0) for d in microgrid.devices)
        surplus_kw = (pv_kw + wind_kw + other_kw - used_kw).clip(0)
        yield Violation("the ban on re-export", -grid_kw > surplus_kw + SLACK)
