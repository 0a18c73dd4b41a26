"""Operating a site through its recorded days again and again, while its batteries fade and are replaced."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridcast.life_settings import YEAR_DAYS, LifeSettings
from gridcast.studies.accounts import Row, account, settle, soc_path, total
from gridcast.studies.cases import study_year
from gridcast.studies.finance import Holding
from gridcast.studies.operators import Day, Operator
from gridcast_scheduler.ageing import Ageing
from gridcast_scheduler.ageing.stress import Stress
from gridcast_scheduler.ageing.wear import growth_until
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import BatteryState
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.simulation.execution import Execution
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff.ratchets import moved_back

MILESTONES = (0.8, 0.7)
CASH = ["energy", "demand", "other"]
GAINS = ("calendar_damage", "cycle_damage", "c_rate_cycles", "full_cycles")
"""What a day adds to a battery's age. A day's row has each as `<battery>_<key>_gain`."""


class BatteryBay:
    """One battery's place at the site, through all the batteries that fill it."""

    def __init__(self, battery: Battery, settings: LifeSettings) -> None:
        self.battery, self.cell, self.settings = battery, battery.cell_model, settings
        self.ageing, self.stress = battery.new_ageing(), Stress(self.cell)
        self.gain_columns = [f"{battery.name}_{key}_gain" for key in GAINS]
        self.replaced_on: list[int] = []
        self.days_to: dict[float, int] = {}
        """When the first battery reached each milestone of health."""
        self.projected_days_to: dict[float, float] = {}
        """When it would have, had both its damages gone on growing as they did."""
        self.warranty_days: dict[str, int] = {}
        """When it reached each limit of its warranty."""

    @property
    def holding(self) -> Holding:
        """What the owner has paid for so far."""
        at_start, at_end = (self._life_left(ageing) for ageing in (self.battery.new_ageing(), self.ageing))
        return Holding(self.battery, self.replaced_on, at_start, at_end)

    def measure(self, executions: Sequence[Execution]) -> tuple[Row, Row]:
        """Count the stress of a day that was run. Return the battery's use, and what it added to its age."""
        battery = self.battery
        paths = [soc_path(battery, execution) for execution in executions]
        for path, execution in zip(paths, executions, strict=True):
            self.stress.add(path, execution.horizon.hours, battery.cell_temperature(execution.horizon.frame))
        gains = self._age(battery.ageing_in(executions[-1].state)) - self._age(self.ageing)
        use = {"full_cycles": gains[-1], "mean_soc": np.concatenate([path[1:] for path in paths]).mean()}
        return use, dict(zip(self.gain_columns, gains.tolist(), strict=True))

    def aged_by(self, row: Row) -> Ageing:
        """Return the cells' age after the gains in a day's row."""
        age = self._age(self.ageing) + [row[column] for column in self.gain_columns]
        return self.ageing.model_copy(
            update=dict(zip(GAINS, age.clip(0).tolist(), strict=True), reversals=())
        )

    def end_day(self, day: int, ageing: Ageing) -> Row:
        """Return the day's health and losses, and then replace the battery if it is worn out or too old."""
        calendar_loss, cycle_loss = ageing.losses(self.cell)
        health, settings = 1 - calendar_loss - cycle_loss, self.settings
        if not self.replaced_on:
            self._follow_first(day, ageing, health)
        self.ageing = ageing
        is_old = max(self.replaced_on, default=0) + settings.service_days <= day
        if health <= settings.replace_at_health or (is_old and day < settings.days):
            self.replaced_on.append(day)
            self.ageing = Ageing()
        return {"soh": health, "calendar_loss": calendar_loss, "cycle_loss": cycle_loss}

    def _age(self, ageing: Ageing) -> Floats:
        return np.array([*ageing.damage(self.cell), ageing.c_rate_cycles, ageing.full_cycles])

    def _life_left(self, ageing: Ageing) -> float:
        """Return the share of the time until its replacement that a cell's health still allows."""
        growth = growth_until(self.cell, ageing.damage(self.cell), 1 - self.settings.replace_at_health)
        return max(1 - 1 / growth, 0.0)

    def _follow_first(self, day: int, ageing: Ageing, health: float) -> None:
        cell, settings = self.cell, self.settings
        for milestone in MILESTONES:
            if health <= milestone:
                self.days_to.setdefault(milestone, day)
            if self.battery.initial_health == 1:  # a used battery's damage did not grow at this site's pace
                self.projected_days_to[milestone] = day * growth_until(
                    cell, ageing.damage(cell), 1 - milestone
                )
        limits = {
            "years": day >= YEAR_DAYS * settings.warranty_years,
            "cycles": ageing.full_cycles >= settings.warranty_cycles,
            "health": health <= settings.warranty_health,
        }
        self.warranty_days = {limit: day for limit, reached in limits.items() if reached} | self.warranty_days


def pooled(bays: Sequence[BatteryBay], rows: Sequence[Row]) -> Row:
    """Return the batteries' figures as one, by nameplate capacity. Several keep their own health too."""
    capacity_kwh = sum(bay.battery.capacity_kwh for bay in bays)
    whole: Row = {}
    for bay, row in zip(bays, rows, strict=True):
        share = bay.battery.capacity_kwh / capacity_kwh
        whole |= {key: whole.get(key, 0.0) + share * value for key, value in row.items()}
        whole |= {f"{bay.battery.name}_soh": row["soh"]} if len(bays) > 1 else {}
    return whole


def live(
    operator: Operator,
    days: Sequence[Day],
    length: int,
    bays: Sequence[BatteryBay] = (),
    state: State | None = None,
) -> tuple[pd.DataFrame, State]:
    """Return a row for each of `length` days, and the state from which another round of them would start.

    A round is billed as one. Its last day takes the difference, which the column `settlement` shows.
    Where one peak sets a whole year's charge, the year's days share its demand charges evenly.
    """
    microgrid = operator.microgrid
    state = state or State(batteries={b.name: BatteryState(soc=b.floor_soc) for b in microgrid.battery})
    rounds: list[pd.DataFrame] = []
    for first in range(0, length, len(days)):
        rows, executions, peaks = [], [], state.peaks
        for number, day in enumerate(days[: length - first], first + 1):
            for bay in bays:
                cells = BatteryState(soc=state.battery(bay.battery.name).soc, ageing=bay.ageing)
                state = state.with_entry("batteries", bay.battery.name, cells)
            outcomes = []
            for stretch in day:
                outcomes.append(operator.run(stretch, state))
                state = outcomes[-1].execution.state
            executions += (today := [outcome.execution for outcome in outcomes])
            row, figures = total([account(outcome) for outcome in outcomes]), []
            for bay in bays:
                use, gains = bay.measure(today)
                row |= gains
                figures.append(use | bay.end_day(number, bay.battery.ageing_in(state)))
            rows.append(row | pooled(bays, figures))
        months = _billing_months(microgrid, days[: len(rows)])
        # A month that is only begun pays a whole month's demand charge, but stands for less time.
        weights = pd.Series(1.0, CASH)
        weights["demand"] = len(rows) / sum(month.days_in_month for month in months)
        unsettled = pd.DataFrame(rows)[CASH]
        settle(rows, executions, peaks, whole_years=False)
        table = pd.DataFrame(rows)
        if microgrid.required_tariff().has_yearly_charge:
            years = np.array([study_year(day, days[0]) for day in days[: len(rows)]])
            table["demand"] = unsettled["demand"] = table["demand"].groupby(years).transform("mean")
        table[CASH] *= weights
        rounds.append(table.assign(settlement=table[CASH].sum(axis=1) - unsettled @ weights))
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
