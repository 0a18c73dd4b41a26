"""Operating a site through its recorded days again and again, while its batteries fade and are replaced."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from gridcast.life_settings import LifeSettings
from gridcast.studies.accounts import Row, account, settle, soc_path, total
from gridcast.studies.finance import Holding
from gridcast.studies.operators import Day, Operator
from gridcast_scheduler.ageing import Ageing, Cell
from gridcast_scheduler.ageing.stress import Stress
from gridcast_scheduler.ageing.wear import growth_until
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import BatteryState
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.simulation.execution import Execution
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff.ratchets import moved_back

MILESTONES = (0.8, 0.7)


@dataclass
class Service:
    """One battery's place at the site, through all the batteries that fill it."""

    battery: Battery
    settings: LifeSettings
    stress: Stress
    replaced_on: list[int] = field(default_factory=list)
    days_to: dict[float, int] = field(default_factory=dict)
    """When the first battery reached each milestone of health."""
    projected_days_to: dict[float, float] = field(default_factory=dict)
    """When it would have, had both its damages gone on growing as they did."""
    warranty_days: dict[str, int] = field(default_factory=dict)
    """When it reached each limit of its warranty."""

    def holding(self, state: State) -> Holding:
        """Return what the owner has paid for, by the time of this state."""
        at_start, at_end = (
            life_left(self.battery.cell_model, ageing, self.settings)
            for ageing in (self.battery.new_ageing(), self.battery.ageing_in(state))
        )
        return Holding(self.battery, self.replaced_on, at_start, at_end)

    def inspect(self, day: int, executions: Sequence[Execution], state: State) -> tuple[Row, State]:
        """Take the day's figures, and replace the battery if it is worn out or too old."""
        battery, cell, settings = self.battery, self.battery.cell_model, self.settings
        paths = [soc_path(battery, execution) for execution in executions]
        for path, execution in zip(paths, executions, strict=True):
            self.stress.add(path, execution.horizon.hours, battery.cell_temperature(execution.horizon.frame))
        ageing = battery.ageing_in(state)
        calendar_loss, cycle_loss = ageing.losses(cell)
        health = 1 - calendar_loss - cycle_loss
        if not self.replaced_on:
            self._follow_first(day, ageing, health)
        row = {
            "soh": health,
            "calendar_loss": calendar_loss,
            "cycle_loss": cycle_loss,
            "full_cycles": sum(np.abs(np.diff(path)).sum() for path in paths) / 2,
            "mean_soc": np.concatenate([path[1:] for path in paths]).mean(),
        }
        is_old = max(self.replaced_on, default=0) + settings.service_days <= day < settings.days
        if health <= settings.replace_at_health or is_old:
            self.replaced_on.append(day)
            fresh = BatteryState(soc=state.battery(battery.name).soc, ageing=Ageing())
            state = state.with_entry("batteries", battery.name, fresh)
        return row, state

    def _follow_first(self, day: int, ageing: Ageing, health: float) -> None:
        cell, settings = self.battery.cell_model, self.settings
        damage, at_start = ageing.damage(cell), self.battery.new_ageing().damage(cell)
        for milestone in MILESTONES:
            if health <= milestone:
                self.days_to.setdefault(milestone, day)
            if not any(at_start):  # a used battery's earlier damage did not grow at this site's pace
                self.projected_days_to[milestone] = day * growth_until(cell, damage, 1 - milestone)
        limits = {
            "years": day >= 365 * settings.warranty_years,
            "cycles": ageing.full_cycles >= settings.warranty_cycles,
            "health": health <= settings.warranty_health,
        }
        self.warranty_days = {limit: day for limit, reached in limits.items() if reached} | self.warranty_days


def life_left(cell: Cell, ageing: Ageing, settings: LifeSettings) -> float:
    """Return the share of the time until its replacement that a cell's health still allows."""
    return max(1 - 1 / growth_until(cell, ageing.damage(cell), 1 - settings.replace_at_health), 0.0)


def live(
    operator: Operator, days: Sequence[Day], length: int, services: Sequence[Service]
) -> tuple[pd.DataFrame, State]:
    """Return a row for each of `length` days, and the last state. Health is pooled by nameplate capacity."""
    microgrid = operator.microgrid
    state = State(batteries={b.name: BatteryState(soc=b.floor_soc) for b in microgrid.battery})
    shares = np.array([service.battery.capacity_kwh for service in services])
    rounds: list[pd.DataFrame] = []
    for first in range(0, length, len(days)):
        rows, executions, peaks = [], [], state.peaks
        for number, day in enumerate(days[: length - first], first + 1):
            outcomes = []
            for stretch in day:
                outcomes.append(operator.run(stretch, state))
                state = outcomes[-1].execution.state
            executions += (today := [outcome.execution for outcome in outcomes])
            rows.append(row := total([account(outcome) for outcome in outcomes]))
            for service, share in zip(services, shares / shares.sum(), strict=True):
                figures, state = service.inspect(number, today, state)
                row |= {key: row.get(key, 0.0) + share * value for key, value in figures.items()}
                row |= {f"{service.battery.name}_soh": figures["soh"]} if len(services) > 1 else {}
        settle(rows, executions, peaks, whole_years=False)
        months = _billing_months(microgrid, days[: len(rows)])
        # A month that is only begun pays a whole month's demand charge, but stands for less time.
        covered = len(rows) / sum(month.days_in_month for month in months)
        rounds.append(pd.DataFrame([row | {"demand": covered * row["demand"]} for row in rows]))
        state = _rewound(state, len(months))
    return pd.concat(rounds).set_axis(pd.RangeIndex(1, length + 1, name="day")), state


def _billing_months(microgrid: Microgrid, days: Sequence[Day]) -> list[pd.Period]:
    shift = pd.Timedelta(days=microgrid.required_tariff().billing_day - 1)
    first, last = (day[0].actual.index[0].tz_localize(None) - shift for day in (days[0], days[-1]))
    return list(pd.period_range(first, last, freq="M"))


def _rewound(state: State, months: int) -> State:
    """Return the state for the first recorded day again. Its monthly peaks become those of earlier months."""
    peaks = moved_back(state.peaks, months)
    return State(batteries=state.batteries, peaks=peaks, temperatures_c=state.temperatures_c)
