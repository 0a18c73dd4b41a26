"""One case of a life study, from its days to its figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridcast.life_settings import YEAR_DAYS, LifeSettings
from gridcast.studies.cases import Case
from gridcast.studies.finance import Finance
from gridcast.studies.lifetime import MILESTONES, Service, live
from gridcast.studies.operators import Day, Operator, Rule, with_batteries
from gridcast_scheduler.ageing.stress import Stress
from gridcast_scheduler.microgrid import Microgrid

CASH = ["energy", "demand", "other"]
DAILY = ["soh", "calendar_loss", "cycle_loss", "saving", "discharged_kwh", "full_cycles", "mean_soc"]
COUNTS = ["failed_plans", "timed_out_plans", "shortfalls", "hours_over_limit"]
MOST_FAILED_SHARE = 0.02
"""A week a year. On these days a case ran the self-consumption rule, and not its own strategy."""


@dataclass(frozen=True)
class Life:
    daily: pd.DataFrame
    """By day: health and its two losses before any replacement, the saving, the use, and `cash` so far."""
    figures: dict[str, Any]
    """Plain data, as in summary.json."""


def run_case(microgrid: Microgrid, days: Sequence[Day], case: Case, settings: LifeSettings) -> Life:
    """Live one case. Its savings are against the same site, run in the same way, with no battery."""
    site, days, length = case.site(microgrid, settings), case.days(days), settings.days
    services = [Service(battery, settings, Stress(battery.cell_model)) for battery in site.battery]
    table, state = live(case.operator(site), days, length, services)
    before = _repeated(without_battery(site, case), days, length)
    baseline_bills = before[CASH].sum(axis=1).to_numpy()
    savings = baseline_bills - table[CASH].sum(axis=1).to_numpy()
    finance = Finance(settings, [service.holding(state) for service in services], savings)
    investment = finance.investment()
    table["saving"] = investment.savings
    daily = table[[*DAILY, *table.filter(regex="_soh$")]].assign(
        replacements=[sum(day in service.replaced_on for service in services) for day in table.index],
        cash=investment.cash,
    )
    figures = {
        "strategy": case.strategy,
        "changes": case.changes,
        **{
            f"days_to_{100 * level:.0f}": _earliest([s.days_to.get(level) for s in services])
            for level in MILESTONES
        },
        **{
            f"projected_days_to_{100 * level:.0f}": _earliest(
                [s.projected_days_to.get(level) for s in services]
            )
            for level in MILESTONES
        },
        "replacements": sum(len(service.replaced_on) for service in services),
        "bill_without_battery_per_year": baseline_bills.mean() * YEAR_DAYS,
        **_before_and_after({"without_battery": before, "with_battery": table}, days[:length]),
        **finance.figures(),
        "cost_per_discharged_kwh": investment.cost_per_kwh(
            table["discharged_kwh"].to_numpy(), settings.discount_rate
        ),
        "planned_wear": table["planned_wear"].sum(),
        "wear": table["wear"].sum(),
        **{name: table[name].sum() for name in COUNTS},
        "balance_error_kw": table["balance_error_kw"].max(),
        "years": _years(table),
        "batteries": {service.battery.name: _service(service) for service in services},
    }
    return Life(daily, figures)


def without_battery(site: Microgrid, case: Case | None = None) -> Operator:
    """Return what a battery's saving is measured against: any devices are still run in the case's way."""
    bare = with_batteries(site, ())
    return (case or Case()).operator(bare) if bare.devices else Rule(bare)


def _repeated(operator: Operator, days: Sequence[Day], length: int) -> pd.DataFrame:
    """With nothing to age, every round after the first costs the same."""
    rounds, rest = divmod(length, len(days))
    table = live(operator, days, min(rounds, 2) * len(days) + rest, ())[0]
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


def _service(service: Service) -> dict[str, Any]:
    return {
        "cell": service.battery.cell_model.name,
        "capacity_kwh": service.battery.capacity_kwh,
        "replaced_on_days": service.replaced_on,
        "warranty_limit_days": service.warranty_days,
        "histograms": service.stress.histograms(),
        "untested_shares": service.stress.untested_shares(),
        "warnings": list(service.stress.warnings()),
    }
