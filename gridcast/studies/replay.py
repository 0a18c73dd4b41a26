"""The same real days, run in several ways and paid for by the same bill."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridcast.studies.accounts import Row, account, settle, total
from gridcast.studies.operators import (
    AsMetered,
    Day,
    Operator,
    Planner,
    Rule,
    Stretch,
    foreseen,
    wear_blind,
    with_batteries,
)
from gridcast_core.days import DAY, step_of
from gridcast_core.progress import track
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.policy.peak_shaver import peak_shaver_orders
from gridcast_scheduler.simulation.execution import Execution
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff import bill

BASELINE, DEFAULT, FORESIGHT = "no_battery", "wear_aware", "perfect_foresight"
STRATEGIES = (
    BASELINE,
    "planned_devices",
    "as_metered",
    "self_consumption",
    "peak_shaver",
    "wear_blind",
    DEFAULT,
    FORESIGHT,
)
COSTS = ("energy", "demand", "other", "wear")
FORESEEN_STEPS = 9_000
"""Perfect foresight plans this many steps at once: three months of quarter hours, or a year of hours."""
FORESIGHT_LIMIT_S = 1800.0
"""The site's own time limit is meant for one day's plan."""
FORESEEN_DAYS_WITH_DEVICES = 3
"""Devices bring binaries, and the search over them does not end for a longer plan."""


@dataclass(frozen=True)
class Run:
    steps: pd.DataFrame
    totals: Row
    daily_cost: "pd.Series[float]"
    state: State
    failures: tuple[str, ...]

    @property
    def cost(self) -> float:
        return sum(self.totals[part] for part in COSTS)


def run(operator: Operator, stretches: Iterable[Stretch], state: State) -> Run:
    """Operate through the stretches in turn, each starting from the state that the last one really left."""
    rows, executions, failures, peaks = [], [], [], state.peaks
    for stretch in stretches:
        outcome = operator.run(stretch, state)
        rows.append(account(outcome))
        executions.append(outcome.execution)
        failures += [outcome.failure] if outcome.failure else []
        state = outcome.execution.state
    settle(rows, executions, peaks)
    steps = pd.concat([execution.table for execution in executions])
    return Run(steps, total(rows), _daily_cost(steps, rows, executions), state, tuple(failures))


def _daily_cost(
    steps: pd.DataFrame, rows: Sequence[Row], executions: Sequence[Execution]
) -> "pd.Series[float]":
    """Energy falls on its own step, and a peak on the step that raises it. The rest is spread evenly."""
    costs = []
    for row, execution in zip(rows, executions, strict=True):
        horizon, grid_kw = execution.horizon, execution.columns["grid_kw"]
        paid = bill(horizon.rates, grid_kw, horizon.state.peaks)
        cost = paid.energy_by_step.copy()
        for charge, line in zip(horizon.rates.demand, paid.lines, strict=True):
            reached_kw = np.maximum.accumulate(np.where(charge.covers, grid_kw, 0).clip(line.floor_kw))
            rises = np.diff(reached_kw, prepend=line.floor_kw)
            cost += line.cost * rises / (rises.sum() or 1)
        costs.append(cost + (sum(row[part] for part in COSTS) - cost.sum()) / len(cost))
    return pd.Series(np.concatenate(costs)).groupby(pd.DatetimeIndex(steps.index).date).sum()


def compare(
    microgrid: Microgrid,
    days: Sequence[Day],
    state: State,
    strategies: Collection[str] = STRATEGIES,
    metered_kw: "pd.Series[float] | None" = None,
) -> dict[str, Run]:
    """Run the site with no battery, by the default plans, and by those of the strategies that suit it."""
    bare = with_batteries(microgrid, ())
    others: dict[str, Operator] = {}
    if microgrid.battery:
        others |= {"planned_devices": Planner(bare)} if microgrid.devices else {}
        others |= {} if metered_kw is None else {"as_metered": AsMetered(microgrid, metered_kw)}
        others |= {
            "self_consumption": Rule(microgrid),
            "peak_shaver": Rule(microgrid, peak_shaver_orders),
            "wear_blind": wear_blind(microgrid),
        }
    chosen = {name: operator for name, operator in others.items() if name in strategies}
    operators: dict[str, Operator] = {BASELINE: Rule(bare), **chosen, DEFAULT: Planner(microgrid)}
    stretches = [stretch for day in days for stretch in day]
    runs = {name: run(operator, track(stretches, name), state) for name, operator in operators.items()}
    return runs | ({FORESIGHT: perfect_foresight(microgrid, days, state)} if FORESIGHT in strategies else {})


def perfect_foresight(microgrid: Microgrid, days: Sequence[Day], state: State) -> Run:
    """Plan on what really came. Nobody pays for what is left at the end, so it is given no worth."""
    unvalued = [battery.model_copy(update={"end_value_per_kwh": 0.0}) for battery in microgrid.battery]
    believed = with_batteries(microgrid, unvalued)
    if not microgrid.devices:
        time_limit_s = max(microgrid.planning.time_limit_s, FORESIGHT_LIMIT_S)
        planning = microgrid.planning.model_copy(update={"time_limit_s": time_limit_s})
        believed = believed.model_copy(update={"planning": planning})
    stretches = list(foreseen(days, foreseen_steps(microgrid, days)))
    return run(Planner(microgrid, believed), track(stretches, FORESIGHT), state)


def foreseen_steps(microgrid: Microgrid, days: Sequence[Day]) -> int:
    longest_day = round(25 / 24 * (DAY / step_of(days[0][0].actual.index)))
    if microgrid.devices:
        return FORESEEN_DAYS_WITH_DEVICES * longest_day
    # Within one plan the capacity is constant, so a battery that fades is planned a month at a time. So is
    # a period that must be cut anyway or has stepped fees, as the solver's time grows faster than its length.
    too_long = sum(len(stretch.actual) for day in days for stretch in day) > FORESEEN_STEPS
    has_steps = any(
        charge.steps and charge.period == "month" for charge in microgrid.required_tariff().demand
    )
    by_month = too_long or has_steps or any(battery.fades for battery in microgrid.battery)
    return min(32 * longest_day, FORESEEN_STEPS) if by_month else FORESEEN_STEPS
