"""One case of a life study, from its days to its figures."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from gridcast.life_settings import YEAR_DAYS, LifeSettings
from gridcast.studies.cases import Case, study_year
from gridcast.studies.finance import Finance
from gridcast.studies.lifetime import CASH, MILESTONES, BatteryBay, live
from gridcast.studies.operators import Day, Operator, Rule, with_batteries
from gridcast.studies.projection import elasticities, projected
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.state import State

DAILY = ["soh", "calendar_loss", "cycle_loss", "saving", "discharged_kwh", "full_cycles", "mean_soc"]
COUNTS = ["failed_plans", "timed_out_plans", "shortfalls", "hours_over_limit"]
MOST_FAILED_SHARE = 0.02
"""A week a year. On these days a case ran the self-consumption rule, and not its own strategy."""


@dataclass(frozen=True)
class Life:
    daily: pd.DataFrame
    """By day: health and its two losses before any replacement, the saving, the use, and `cash` so far.

    The columns that end in `_gain` serve projections, and are left out of life.csv.
    """
    figures: dict[str, Any]
    """Plain data, as in summary.json."""


def run_case(microgrid: Microgrid, days: Sequence[Day], case: Case, settings: LifeSettings) -> Life:
    """Live one case. Its savings are against the same site, run in the same way, with no battery."""
    site, days = case.site(microgrid, settings), case.days(days)
    bays, operator = [BatteryBay(battery, settings) for battery in site.battery], case.operator(site)
    planned = planned_days(site, days, settings)
    before = _repeated(without_battery(site, case), days, planned)
    table, state = live(operator, days, planned, bays)
    bills = _before_and_after({"without_battery": before, "with_battery": table}, days[:planned])
    table = _with_savings(table, before)
    if planned < settings.days:
        table = pd.concat([table, _later_days(operator, days, table, before, bays, state)])
    finance = Finance(settings, [bay.holding for bay in bays], table["saving"].to_numpy())
    investment = finance.investment()
    table["saving"] = investment.savings
    daily = table[[*DAILY, *table.filter(regex="_(soh|gain)$")]].assign(
        replacements=[sum(day in bay.replaced_on for bay in bays) for day in table.index],
        cash=investment.cash,
    )
    figures = {
        "strategy": case.strategy,
        "changes": case.changes,
        **{
            f"days_to_{100 * level:.0f}": _earliest([bay.days_to.get(level) for bay in bays])
            for level in MILESTONES
        },
        **{
            f"projected_days_to_{100 * level:.0f}": _earliest(
                [bay.projected_days_to.get(level) for bay in bays]
            )
            for level in MILESTONES
        },
        "replacements": sum(len(bay.replaced_on) for bay in bays),
        "planned_days": planned,
        "bill_without_battery_per_year": before[CASH].sum(axis=1).mean() * YEAR_DAYS,
        **bills,
        **finance.figures(),
        "cost_per_discharged_kwh": investment.cost_per_kwh(
            table["discharged_kwh"].to_numpy(), settings.discount_rate
        ),
        "planned_wear": table["planned_wear"].sum(),
        "wear": table["wear"].sum(),
        **{name: table[name].sum() for name in COUNTS},
        "balance_error_kw": table["balance_error_kw"].max(),
        "years": _years(table),
        "batteries": {bay.battery.name: _battery(bay, len(table) / planned) for bay in bays},
    }
    return Life(daily, figures)


def planned_days(site: Microgrid, days: Sequence[Day], settings: LifeSettings) -> int:
    """Return how many of the first days are planned: whole rounds of the recorded ones, for a year at least.

    A ratchet has nothing to look back to in the first year, so it takes a further one.
    """
    tariff, year = site.required_tariff(), ceil(YEAR_DAYS / len(days)) * len(days)
    has_ratchet = tariff.demand_ratchet or any(charge.ratchet for charge in tariff.demand)
    planned = 2 * year if has_ratchet else year
    saves_time = planned + len(_first_year(days)) < settings.days
    return planned if saves_time and not settings.plan_every_day else settings.days


def without_battery(site: Microgrid, case: Case | None = None) -> Operator:
    """Return what a battery's saving is measured against: any devices are still run in the case's way."""
    bare = with_batteries(site, ())
    return (case or Case()).operator(bare) if bare.devices else Rule(bare)


def _later_days(
    operator: Operator,
    days: Sequence[Day],
    table: pd.DataFrame,
    before: pd.DataFrame,
    bays: Sequence[BatteryBay],
    state: State,
) -> pd.DataFrame:
    """Project the last round. To see what fade does, its first year is planned again at a middling health."""
    last, year = table.iloc[-len(days) :], _first_year(days)
    later = range(len(table) + 1, bays[0].settings.days + 1)
    # A round's settlement is spread over its days, since the study may end within one.
    spread = last.assign(saving=last["saving"] - last["settled_saving"] + last["settled_saving"].mean())
    health = projected(spread, later, deepcopy(bays), {})["soh"]
    middle, aged = int(np.abs(health - health.mean()).argmin()), deepcopy(bays)
    projected(spread, later[:middle], aged, {})
    again = _with_savings(live(operator, year, len(year), aged, state)[0], before.iloc[-len(days) :])
    if len(year) < len(days):  # one year's settlement cannot be set beside that of several
        again["saving"] -= again["settled_saving"]
    return projected(spread, later, bays, elasticities(last.iloc[: len(year)], again))


def _first_year(days: Sequence[Day]) -> Sequence[Day]:
    return [day for day in days if study_year(day, days[0]) == study_year(days[0], days[0])]


def _with_savings(table: pd.DataFrame, before: pd.DataFrame) -> pd.DataFrame:
    """Add each day's saving, and the part of it that came with a settlement."""
    before = before.iloc[: len(table)].set_axis(table.index)
    return table.assign(
        saving=(before[CASH] - table[CASH]).sum(axis=1),
        settled_saving=before["settlement"] - table["settlement"],
    )


def _repeated(operator: Operator, days: Sequence[Day], length: int) -> pd.DataFrame:
    """With nothing to age, every round after the first costs the same."""
    rounds, rest = divmod(length, len(days))
    table = live(operator, days, min(rounds, 2) * len(days) + rest)[0]
    first, second, last = np.split(np.arange(len(table)), [len(days), 2 * len(days)])
    return table.iloc[np.concatenate([first, *[second] * max(rounds - 1, 1), last])]


def _before_and_after(tables: Mapping[str, pd.DataFrame], days: Sequence[Day]) -> dict[str, Any]:
    """Return a year's bill and each month's highest import, in the first round of the recorded days."""
    months = [f"{day[0].actual.index[0]:%Y-%m}" for day in days]
    first = {name: table.iloc[: len(days)].set_axis(months) for name, table in tables.items()}
    return {
        "bills": {name: (table[CASH].mean() * YEAR_DAYS).to_dict() for name, table in first.items()},
        "monthly_peaks_kw": {
            name: table["peak_kw"].groupby(level=0).max().to_dict() for name, table in first.items()
        },
    }


def _earliest(days: Sequence[float | None]) -> int | None:
    return min((round(day) for day in days if day is not None), default=None)


def _years(table: pd.DataFrame) -> list[dict[Any, Any]]:
    how = {"saving": "sum", "discharged_kwh": "sum", "full_cycles": "sum", "mean_soc": "mean", "soh": "last"}
    by_year = table.groupby((np.arange(len(table)) // YEAR_DAYS) + 1)
    return by_year.agg(how).assign(days=by_year.size()).reset_index(names="year").to_dict("records")


def _battery(bay: BatteryBay, days_per_planned_day: float) -> dict[str, Any]:
    histograms = {
        name: each | {"counts": [days_per_planned_day * count for count in each["counts"]]}
        for name, each in bay.stress.histograms().items()
    }
    return {
        "cell": bay.cell.name,
        "capacity_kwh": bay.battery.capacity_kwh,
        "replaced_on_days": bay.replaced_on,
        "warranty_limit_days": bay.warranty_days,
        "histograms": histograms,
        "untested_shares": bay.stress.untested_shares(),
        "warnings": list(bay.stress.warnings()),
    }
