"""What `size` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.life_settings import LifeSettings
from gridcast.results.versions import versions
from gridcast.site import Site
from gridcast.studies.sizing import Candidate, best_of
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs
from gridcast_scheduler.assets.battery import Battery

FORMAT_VERSION = 1
COLUMNS = [
    *("capacity_kwh", "power_kw", "cost", "saving_bound", "saving", "npv", "irr", "payback_years"),
    *("break_even_cost", "residual_value", "years_to_replacement", "fade_measured", "cell", "name"),
]


@dataclass(frozen=True)
class SizeStudy:
    """What each battery that was tried costs, saves and is worth."""

    site: Site
    settings: LifeSettings
    kind: Battery
    optimum: Mapping[str, float]
    """The best `capacity_kwh` and `power_kw` under perfect foresight, with its `saving_bound`."""
    candidates: Sequence[Candidate]
    recorded: tuple[date, date]
    """The first and last of the days that were replayed."""
    notes: list[str]

    @property
    def sizes(self) -> pd.DataFrame:
        """The contents of sizes.csv. Savings are a year's, on the bill, with the battery new."""
        return pd.DataFrame([candidate.figures for candidate in self.candidates], columns=COLUMNS)

    @property
    def best(self) -> dict[str, Any] | None:
        """The figures of the battery with the highest net present value, even if that is below zero."""
        best = best_of(self.candidates)
        return best.figures if best else None

    @property
    def recommended(self) -> dict[str, Any] | None:
        """Those figures, if that battery pays."""
        return self.best if self.best and self.best["npv"] > 0 else None

    @property
    def recommendation(self) -> str:
        if (best := self.best) is None:
            if self.candidates:
                return "This study makes no recommendation, since too many days could not be planned."
            return "No battery pays here, even with perfect foresight and at a tenth of its price."
        currency = self.site.required_tariff().currency
        cost, npv = (f"{best[key]:,.0f} {currency}".strip() for key in ("cost", "npv"))
        battery = f"{best['capacity_kwh']:,g} kWh and {best['power_kw']:,g} kW for {cost}"
        if self.recommended:
            return f"The best value is a battery of {battery}, with a net present value of {npv}."
        return (
            f"None of the batteries tried earns the discount rate of {self.settings.discount_rate:.1%}. "
            f"The nearest is {battery}, with a net present value of {npv}."
        )

    def summary(self) -> dict[str, Any]:
        """Return the contents of summary.json."""
        return {
            "format_version": FORMAT_VERSION,
            "site": self.site.name,
            "currency": self.site.required_tariff().currency,
            "recommendation": self.recommendation,
            "recommended": self.recommended,
            "perfect_foresight": self.optimum,
            "sizes": [candidate.figures for candidate in self.candidates],
            "notes": self.notes,
            "recorded_days": self.recorded,
            "parameters": {
                "life": self.settings.model_dump(),
                "battery": self.kind.model_dump(mode="json"),
                "forecast_model": self.site.forecast.model,
                "seed": self.site.forecast.seed,
            },
            "versions": versions(),
        }

    def save(self, folder: Path | str) -> None:
        """Write `sizes.csv`, `summary.json` and `report.html`."""
        from gridcast.pages.size import size_page

        page = size_page(self.summary(), self.settings, self.kind, self.best)
        files = {"sizes.csv": csv_text(self.sizes), "summary.json": json_text(self.summary())}
        write_outputs(folder, {**files, "report.html": page}, self.site.input_files)
