"""Moving the state on through steps that were planned or run."""

from dataclasses import replace
from datetime import UTC, timedelta

import numpy as np
import pandas as pd

from gridcast_core.days import step_of
from gridcast_core.errors import UserError
from gridcast_scheduler.arrays import LARGEST, Table
from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.assets.timeline import StepTimeline
from gridcast_scheduler.measured import Measured, overlaid
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import SITE_COLUMNS, Mode
from gridcast_scheduler.state import PlanInForce, State
from gridcast_scheduler.tariff import Peaks

PRICE_COLUMNS = ("import_price", "export_price")


def advance(microgrid: Microgrid, table: Table, timeline: StepTimeline, state: State, peaks: Peaks) -> State:
    """Return the state after some steps. A device that their table does not have keeps its entry."""
    record = Record(table, timeline, state)
    for asset in microgrid.assets:
        if asset.column in table:
            state = asset.advance(record, state)
    return state.model_copy(update={"at": timeline.time(timeline.length), "peaks": peaks})


def in_force(microgrid: Microgrid, before: State, index: pd.DatetimeIndex, table: Table) -> PlanInForce:
    """Return what the state keeps of a plan: enough to stay close to it, and to find the state within it."""
    own = tuple(f"{asset.name}_" for asset in microgrid.assets)
    columns = {
        name: tuple(np.round(column.clip(-LARGEST, LARGEST), 10).tolist())
        for name, column in table.items()
        if (name in ("grid_kw", *PRICE_COLUMNS, *SITE_COLUMNS) or name.startswith(own))
        and not name.endswith("_mode")
    }
    return PlanInForce.model_construct(
        start=index[0].to_pydatetime(),
        step_minutes=step_of(index).total_seconds() / 60,
        columns=columns,
        modes={b.name: tuple(map(Mode, table[f"{b.name}_mode"].tolist())) for b in microgrid.battery},
        before=before.model_copy(update={"plan": None, "measured": Measured()}),
    )


def expected_state(microgrid: Microgrid, before: State, index: pd.DatetimeIndex, table: Table) -> State:
    plan = in_force(microgrid, before, index, table)
    state = _within(microgrid, plan, plan.steps, before.measured)
    return state.model_copy(update={"peaks": overlaid(state.peaks, before.measured.metered_peaks)})


def state_at(microgrid: Microgrid, state: State, time: pd.Timestamp) -> State:
    """Return a saved state as of a time, supposing that its plan has been followed until then."""
    plan = state.plan
    if plan is None:
        return state
    step = timedelta(minutes=plan.step_minutes)
    steps = (time.to_pydatetime().astimezone(UTC) - plan.start.astimezone(UTC)) // step
    if steps < 0:
        raise UserError(
            f"The state's plan starts at {plan.start:%Y-%m-%d %H:%M}, after {time:%Y-%m-%d %H:%M}. "
            "Use an earlier state file, or plan from a later time."
        )
    return _within(microgrid, plan, steps, state.measured) if steps < plan.steps else state


def _within(microgrid: Microgrid, plan: PlanInForce, steps: int, measured: Measured) -> State:
    state = plan.before
    if steps:
        table = {name: np.array(column[:steps]) for name, column in plan.columns.items()}
        first_step = StepTimeline.of(_index(microgrid, plan, 1), microgrid.timezone, microgrid.calendar)
        timeline = replace(first_step, steps=steps)
        try:
            state = advance(microgrid, table, timeline, state, _peaks(microgrid, plan, steps))
        except KeyError as error:
            raise UserError(
                f"The state's plan has no column {error}: the site's devices have changed since. "
                "Remove 'plan' from the state file, or plan without it."
            ) from None
    return state.model_copy(update={"plan": plan, "measured": measured})


def _peaks(microgrid: Microgrid, plan: PlanInForce, steps: int) -> Peaks:
    tariff = microgrid.required_tariff()
    peaks = {name: dict(months) for name, months in plan.before.peaks.items()}
    if not tariff.has_demand_charge or "grid_kw" not in plan.columns:
        return peaks
    planned = pd.Series(plan.columns["grid_kw"][:steps], _index(microgrid, plan, steps))
    for name, months in tariff.peaks_from(planned).items():
        for month, peak_kw in months.items():
            known = peaks.setdefault(name, {})
            known[month] = max(known.get(month, 0.0), peak_kw)
    return peaks


def _index(microgrid: Microgrid, plan: PlanInForce, steps: int) -> pd.DatetimeIndex:
    start = pd.Timestamp(plan.start).tz_convert(microgrid.timezone)
    return pd.date_range(start, periods=steps, freq=pd.Timedelta(minutes=plan.step_minutes))
