"""The check that every plan passes before anyone sees it.

It reads the plan's table, the site's settings and the state, and uses nothing of the optimization model.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from gridcast_core.names import GENERATION
from gridcast_scheduler.arrays import Floats, Table, held_back_kw
from gridcast_scheduler.assets.base import SLACK, Asset, Record, Violation
from gridcast_scheduler.errors import PlanRejected
from gridcast_scheduler.microgrid import Microgrid


def check_physics(microgrid: Microgrid, record: Record) -> None:
    """Raise `PlanRejected` unless the table keeps the power balance and every limit of the site."""
    for name, column in record.table.items():
        if name.endswith("_kw") and np.isnan(column).any():
            raise PlanRejected(f"The plan's column {name} has a gap.")
    rules = _site_violations, _inverter_violations, _grid_charging_violations, _circuit_violations
    violations = [("The site", violation) for rule in rules for violation in rule(microgrid, record)]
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
    grid_kw, curtailed_kw = table["grid_kw"], table["curtailed_kw"]
    load_kw = table["load_kw"] + microgrid.standby_kw
    pv_kw, wind_kw, other_kw = (table.get(name, nothing) for name in GENERATION)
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

    passed_kw = pv_kw.clip(0, microgrid.pv.inverter_kw)
    made_kw = passed_kw + wind_kw.clip(0) + other_kw.clip(0)
    controllable_kw = passed_kw * microgrid.pv.curtailable + wind_kw.clip(0) * microgrid.wind.curtailable
    too_much = held_back_kw(table) > np.where(islanded, made_kw, controllable_kw) + SLACK
    yield Violation("what can be curtailed", too_much | (held_back_kw(table) < -SLACK))
    if not microgrid.required_tariff().reexport:
        surplus_kw = _surplus_kw(microgrid, table, microgrid.devices) - microgrid.pv.clipped_kw(pv_kw)
        yield Violation("the ban on re-export", -grid_kw > surplus_kw.clip(0) + SLACK)


def _inverter_violations(microgrid: Microgrid, record: Record) -> Iterator[Violation]:
    if (limit_kw := microgrid.pv.inverter_kw) is None:
        return
    table, coupled = record.table, microgrid.dc_coupled
    pv_kw, charge_kw = table["pv_kw"].clip(0), _consumed_kw(table, coupled)
    discharge_kw = sum((table[battery.column].clip(0) for battery in coupled), np.zeros(len(pv_kw)))
    too_much_kw = (pv_kw - charge_kw - limit_kw).clip(0)
    yield Violation("the clipping of PV", np.abs(table["pv_clipped_kw"] - too_much_kw) > SLACK)
    yield Violation("pv.inverter_kw", np.minimum(pv_kw, limit_kw) + discharge_kw > limit_kw + SLACK)
    other_kw = sum(np.maximum(table.get(name, 0.0), 0) for name in GENERATION if name != "pv_kw")
    used_pv_kw = pv_kw - (held_back_kw(table) - other_kw).clip(0)
    yield Violation("pv.inverter_kw", charge_kw - used_pv_kw > limit_kw + SLACK)


def _grid_charging_violations(microgrid: Microgrid, record: Record) -> Iterator[Violation]:
    table, banned = record.table, [battery for battery in microgrid.battery if not battery.grid_charging]
    if not banned:
        return
    excess_kw = microgrid.pv.clipped_kw(table["pv_kw"])
    coupled_kw = _consumed_kw(table, [battery for battery in banned if battery.dc_coupled])
    from_ac_side = _consumed_kw(table, banned) > np.minimum(excess_kw, coupled_kw) + SLACK
    left_kw = _surplus_kw(microgrid, table, microgrid.assets) - table.get("pv_clipped_kw", 0.0)
    lacks_surplus = (left_kw < -SLACK) | (table["grid_kw"] > SLACK)
    yield Violation("the ban on grid charging", from_ac_side & lacks_surplus)


def _circuit_violations(microgrid: Microgrid, record: Record) -> Iterator[Violation]:
    for circuit in microgrid.circuit:
        yield from circuit.check(microgrid.devices, record)


def _consumed_kw(table: Table, assets: Sequence[Asset]) -> Floats:
    draws_kw = (asset.sign * table[asset.column] for asset in assets)
    return sum((draw_kw.clip(0) for draw_kw in draws_kw), np.zeros(len(table["load_kw"])))


def _surplus_kw(microgrid: Microgrid, table: Table, assets: Sequence[Asset]) -> Floats:
    """Return the generation, less the load that is served and what these assets consume."""
    served_kw = table["load_kw"] + microgrid.standby_kw - table.get("unserved_kw", 0.0)
    made_kw = sum(table.get(name, 0.0) for name in GENERATION)
    return np.asarray(made_kw - served_kw - _consumed_kw(table, assets))
