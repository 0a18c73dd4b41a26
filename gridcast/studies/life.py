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
    bare = without_battery(site, case)
    before = usual = _repeated(bare, days, planned)
    table, state = live(operator, days, planned, bays)
    bills = _before_and_after({"without_battery": before, "with_battery": table}, _first_year(days[:planned]))
    table = _with_savings(table, before)
    if planned < settings.days:
        if planned < (settled := len(days) * (2 if _has_ratchet(site) else 1)):
            usual = _repeated(bare, days, settled)
        table = pd.concat([table, _later_days(operator, days, table, usual.iloc[-len(days) :], bays, state)])
    finance = Finance(settings, [bay.holding for bay in bays], table["saving"].to_numpy())
    investment = finance.investment()
    table["saving"] = investment.savings
    daily = table[[*DAILY, *table.filter(regex="_(soh|gain)$")]].assign(
        replacements=[sum(day in bay.replaced_on for bay in bays) for day in table.index],
        cash=investment.cash,
    )
    replayed = planned + (len(days) if planned < settings.days else 0)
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
        "bill_without_battery_per_year": usual[CASH].sum(axis=1).mean() * YEAR_DAYS,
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
        "batteries": {bay.battery.name: _battery(bay, len(table) / replayed) for bay in bays},
    }
    return Life(daily, figures)


def planned_days(site: Microgrid, days: Sequence[Day], settings: LifeSettings) -> int:
    """Return how many of the first days are planned: the first recorded year, or a year of whole rounds.

    A ratchet has nothing to look back to in the first year, so it takes two, and ends with a round.
    """
    year = _first_year(days)
    planned = ceil(YEAR_DAYS / len(year)) * len(year)
    if _has_ratchet(site):
        planned = len(days) if len(year) < len(days) else 2 * planned
    saves_time = planned + len(days) < settings.days
    return planned if saves_time and not settings.plan_every_day else settings.days


def _has_ratchet(site: Microgrid) -> bool:
    tariff = site.required_tariff()
    return bool(tariff.demand_ratchet or any(charge.ratchet for charge in tariff.demand))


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
    """Plan one round in the middle of the battery's life, and repeat it, scaled to each day's health.

    That round stands for most of the life with little scaling. How much to scale is found from the days that
    were also planned while the battery was young.
    """
    later = range(len(table) + 1, bays[0].settings.days + 1)
    young, aged = table.iloc[-len(_first_year(days)) :], deepcopy(bays)
    health = projected(young, later, deepcopy(bays), {})["soh"].to_numpy()
    middle = int(np.abs(health - health.mean()).argmin())
    projected(young, later[:middle], aged, {})
    again = _with_savings(live(operator, days, len(days), aged, state)[0], before)
    for bay, older in zip(bays, aged, strict=True):
        bay.stress = older.stress
    pair = [again.iloc[(young.index - 1) % len(days)], young]
    if len(young) < len(days):  # one year's settlement cannot be set beside that of several
        pair = [each.assign(saving=each["saving"] - each["settled_saving"]) for each in pair]
    # A round's settlement is spread over its days, since the study may end within one.
    spread = again.assign(saving=again["saving"] - again["settled_saving"] + again["settled_saving"].mean())
    return projected(spread, later, bays, elasticities(*pair))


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
    """Return a year's bill and each month's highest import, in these first days."""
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
