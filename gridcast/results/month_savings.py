"""What `savings` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from gridcast.results.versions import versions
from gridcast.site import Site
from gridcast.studies.lifetime import CASH
from gridcast.studies.metered import peaks_of
from gridcast.studies.replay import Run
from gridcast_core.files import json_text
from gridcast_core.outputs import write_outputs

FORMAT_VERSION = 1


@dataclass(frozen=True)
class MonthSavings:
    """A billing month as it was metered, and as it would have been without the batteries."""

    site: Site
    month: str
    days: tuple[date, date]
    """The first and last of the days that are billed."""
    with_battery: Run
    without_battery: Run
    replayed: Mapping[str, Mapping[str, float]]
    """What `wear_aware` and `perfect_foresight` save in each part of the bill, and their `wear`."""
    notes: list[str]
    forecast_scores: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """From an archive: for each flow, the errors of the forecasts as they were issued."""
    lapses: Sequence[Mapping[str, Any]] | None = None
    """From an archive: the `start`, `end` and `text` of each time that a device did not follow."""

    @property
    def bill(self) -> float:
        return sum(self.with_battery.totals[part] for part in CASH)

    @property
    def bill_without_battery(self) -> float:
        return sum(self.without_battery.totals[part] for part in CASH)

    @property
    def saving(self) -> float:
        """What came off the bill. Wear is no part of it."""
        return self.bill_without_battery - self.bill

    def summary(self) -> dict[str, Any]:
        """Return the contents of summary.json."""
        tariff, wear = self.site.required_tariff(), self.with_battery.totals["wear"]
        runs = {"with_battery": self.with_battery, "without_battery": self.without_battery}
        bills = {name: {part: run.totals[part] for part in CASH} for name, run in runs.items()}
        peaks = {name: peaks_of(tariff, run.steps["grid_kw"]) for name, run in runs.items()}
        metered = {part: bills["without_battery"][part] - bills["with_battery"][part] for part in CASH}
        strategies = {"as_metered": metered | {"wear": wear}, **self.replayed}
        return {
            "format_version": FORMAT_VERSION,
            "site": self.site.name,
            "currency": tariff.currency,
            "month": self.month,
            "days": self.days,
            "bill": self.bill,
            "bill_without_battery": self.bill_without_battery,
            "saving": self.saving,
            "wear": wear,
            "saving_after_wear": self.saving - wear,
            "bills": bills,
            "peak_day": max(peaks["with_battery"].values(), key=lambda peak: peak["kw"])["at"].date(),
            "peaks": peaks,
            "strategies": {
                name: {**parts, "saving": sum(parts[part] for part in CASH)}
                for name, parts in strategies.items()
            },
            "forecast_scores": self.forecast_scores,
            "lapses": self.lapses,
            "notes": self.notes,
            "versions": versions(),
        }

    def save(self, folder: Path | str) -> None:
        """Write `summary.json` and `report.html`."""
        from gridcast.pages.savings import savings_page

        summary = self.summary()
        page = savings_page(
            summary, self.with_battery.steps["grid_kw"], self.without_battery.steps["grid_kw"]
        )
        write_outputs(
            folder, {"summary.json": json_text(summary), "report.html": page}, self.site.input_files
        )
