"""What `life` returns."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.life_settings import LifeSettings
from gridcast.results.versions import versions
from gridcast.site import Site
from gridcast.studies.cases import Case
from gridcast.studies.life import MOST_FAILED_SHARE, Life
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs

FORMAT_VERSION = 1


@dataclass(frozen=True)
class LifeStudy:
    """How long the battery lasts and what it earns, for each case."""

    site: Site
    settings: LifeSettings
    lives: Mapping[Case, Life]
    failures: Mapping[str, str]
    """The cases that ended in an error, by name."""
    recorded: tuple[date, date]
    """The first and last of the days that are repeated."""
    notes: list[str]

    @property
    def daily(self) -> pd.DataFrame:
        """The contents of life.csv, indexed by `strategy` (the case's name) and `day`."""
        table = pd.concat({case.name: life.daily for case, life in self.lives.items()}, names=["strategy"])
        return table.drop(columns=table.filter(regex="_gain$").columns)

    @property
    def cases(self) -> pd.DataFrame:
        """A row a case: `days_to_80`, `saving_per_year`, `npv`, `irr`, `payback_years` and more."""
        table = pd.DataFrame(
            [life.figures for life in self.lives.values()], [case.name for case in self.lives]
        )
        numbers = [key for key, column in table.items() if not isinstance(column.iloc[0], str | list | dict)]
        return table[numbers].astype(float).rename_axis("strategy")

    @property
    def incomplete(self) -> str | None:
        """What failed, where that could change which case is best."""
        if self.failures:
            return f"These cases failed: {', '.join(self.failures)}. Run it again once their cause is mended."
        for case, life in self.lives.items():
            if (share := life.figures["failed_plans"] / len(life.daily)) > MOST_FAILED_SHARE:
                return f"In {case.name}, {share:.0%} of the days could not be planned. See the notes."
        return None

    @property
    def best(self) -> Case | None:
        """Of the cases that an owner can choose, the one with the highest net present value.

        A study that rests on a failure has none.
        """
        choices = [] if self.incomplete else [case for case in self.lives if case.is_choice]
        return max(choices, key=lambda case: self.lives[case].figures["npv"], default=None)

    @property
    def recommendation(self) -> str:
        if self.best is None:
            why = self.incomplete or "It has no case that an owner could choose."
            return f"This study makes no recommendation. {why}"
        npv = self.lives[self.best].figures["npv"]
        worth = f"{npv:,.0f} {self.site.required_tariff().currency}".strip()
        choice = f"on {self.best.label}." if self.best == Case() else f"with this choice: {self.best.label}."
        if npv > 0:
            return f"The battery pays. Its best net present value is {worth}, {choice}"
        return (
            f"No choice earns the discount rate of {self.settings.discount_rate:.1%}, so having no battery "
            f"is the best value. The best net present value of those tried is {worth}, {choice}"
        )

    def summary(self) -> dict[str, Any]:
        """Return the contents of summary.json."""
        return {
            "format_version": FORMAT_VERSION,
            "site": self.site.name,
            "currency": self.site.required_tariff().currency,
            "recommendation": self.recommendation,
            "best": self.best and self.best.name,
            "cases": {case.name: life.figures for case, life in self.lives.items()},
            "failures": self.failures,
            "notes": self.notes,
            "recorded_days": self.recorded,
            "parameters": {
                "life": self.settings.model_dump(),
                "battery": [battery.model_dump(mode="json") for battery in self.site.battery],
                "planning": self.site.planning.model_dump(),
                "forecast_model": self.site.forecast.model,
                "seed": self.site.forecast.seed,
            },
            "versions": versions(),
        }

    def save(self, folder: Path | str) -> None:
        """Write `life.csv`, `summary.json` and `report.html`."""
        from gridcast.pages.life import life_page

        page = life_page(self.site, self.settings, self.lives, self.recorded, self.summary())
        files = {"life.csv": csv_text(self.daily), "summary.json": json_text(self.summary())}
        write_outputs(folder, {**files, "report.html": page}, self.site.input_files)
