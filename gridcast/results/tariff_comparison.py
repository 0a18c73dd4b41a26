"""What `compare_tariffs` returns."""

from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.results.versions import versions
from gridcast.site import Site
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs

FORMAT_VERSION = 1
OWN = "Present tariff"


@dataclass(frozen=True)
class TariffComparison:
    """What the same days cost under each tariff."""

    site: Site
    tariffs: pd.DataFrame
    """The contents of tariffs.csv: a row a tariff, with the lowest `total` of bill and wear first."""
    currency: str
    days: tuple[date, date]
    """The first and last of the days that were replayed."""
    notes: list[str]
    input_files: tuple[Path, ...] = ()

    @property
    def best(self) -> str:
        return str(self.tariffs.index[0])

    @property
    def best_without_battery(self) -> str:
        return str(self.tariffs["bill_without_battery"].idxmin())

    @property
    def recommendation(self) -> str:
        totals = self.tariffs["total"]
        words = f"The cheapest is {_in_words(self.best)}"
        if len(totals) > 1:
            rival = OWN if OWN in totals.index[1:] else totals.index[1]
            lead = f"{totals[rival] - totals.iloc[0]:,.0f} {self.currency}".strip()
            words += f", at {lead} less than {_in_words(rival)}"
        if not self.site.battery:
            return f"{words}."
        words += ", counting the battery and its wear."
        if self.best_without_battery == self.best:
            return f"{words} It is also the cheapest without the battery."
        return f"{words} Without the battery, the cheapest is {_in_words(self.best_without_battery)}."

    def summary(self) -> dict[str, Any]:
        """Return the contents of summary.json."""
        return {
            "format_version": FORMAT_VERSION,
            "site": self.site.name,
            "currency": self.currency,
            "days": self.days,
            "recommendation": self.recommendation,
            "best": self.best,
            "best_without_battery": self.best_without_battery,
            "tariffs": self.tariffs.to_dict("index"),
            "notes": self.notes,
            "versions": versions(),
        }

    def save(self, folder: Path | str) -> None:
        """Write `tariffs.csv`, `summary.json` and `report.html`."""
        from gridcast.pages.tariffs import tariffs_page

        page = tariffs_page(self.summary(), bool(self.site.battery))
        files = {"tariffs.csv": csv_text(self.tariffs), "summary.json": json_text(self.summary())}
        write_outputs(folder, {**files, "report.html": page}, (*self.site.input_files, *self.input_files))


def _in_words(name: str) -> str:
    return "the present tariff" if name == OWN else name
