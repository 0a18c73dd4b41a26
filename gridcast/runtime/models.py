"""A site's models, and their joint forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.forecast.fitting import fit
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.place import Place
from gridcast.forecast.postprocess.residuals import Residuals
from gridcast.forecast.postprocess.scenarios import Prediction, joint_scenarios
from gridcast.forecast.quantiles import from_scores, quantile_table, typical_scores, with_band
from gridcast.forecast.settings import ForecastSettings
from gridcast.forecast.storage import model_files
from gridcast.inputs import Inputs, Known
from gridcast.runtime.site_forecast import SiteForecast
from gridcast.site import Site
from gridcast_core.days import DAY
from gridcast_core.files import write_files
from gridcast_core.names import column_name

POLICY_LEVELS = (0.01, 0.25, 0.75, 0.95, 0.99)
"""Beside the band. Peaks are set in the upper tail of the load, and in the lower one of generation."""


@dataclass(frozen=True)
class SiteForecaster:
    site: Site
    models: dict[str, Forecaster]
    notes: list[str] = field(default_factory=list)
    modelled_pv: bool = False
    """The array has too little history, so its output is worked out from its size and the weather."""

    @property
    def trained(self) -> tuple[str, ...]:
        """The targets that it has models of."""
        return tuple(self.models)

    def predict(self, known: Known) -> SiteForecast:
        given = known.past, known.ahead, self._levels, known.weather
        predictions = {name: model.forecast(*given) for name, model in self.models.items()}
        if self.modelled_pv:
            predictions["pv_kw"] = self._pv_from_size(known)
        shown = with_band(self.site.forecast.quantiles)
        return SiteForecast(
            {name: prediction.table_of(shown) for name, prediction in predictions.items()},
            joint_scenarios(predictions, max(1, self.site.planning.scenarios)),
            [*self.notes, *(note for prediction in predictions.values() for note in prediction.notes)],
            {name: prediction.quantiles for name, prediction in predictions.items()},
        )

    @property
    def _levels(self) -> tuple[float, ...]:
        return with_band([*self.site.forecast.quantiles, *POLICY_LEVELS])

    def save(self, folder: Path | str) -> None:
        """Write each model to a sub-folder named after its target."""
        save_models(self.models, Path(folder))

    def _pv_from_size(self, known: Known) -> Prediction:
        from gridcast_datasets.solar import pv_from_weather  # pvlib is slow to import

        site, array = self.site, self.site.pv
        assert site.latitude is not None and site.longitude is not None and array.size_kwp
        facing = array.azimuth_deg if array.azimuth_deg is not None else 180 * (site.latitude >= 0)
        band = pv_from_weather(
            known.ahead, site.latitude, site.longitude, array.size_kwp, array.tilt_deg, facing
        )
        levels = self._levels
        values = from_scores(band.to_numpy(), typical_scores(levels)).clip(0, array.size_kwp)
        quantiles = quantile_table(values, band.index, levels)
        # With no errors of its own to borrow, each earlier day stands for one place in the band.
        step = self.models["load_kw"].spec.step
        times = pd.date_range(end=known.ahead.index[-1], freq=step, periods=170 * DAY // step)
        places = 2.5 * ((times.day_of_year.to_numpy() * 0.618) % 1 - 0.5)
        note = f"PV has too little history to learn from, so it is modelled from its {array.size_kwp:g} kWp."
        errors = Residuals.at(times, places, np.ones(len(times)))
        return Prediction(quantiles, errors, [note], highest=array.size_kwp)


def place_of(site: Site) -> Place:
    return Place(site.country, site.latitude, site.longitude)


def fit_target(
    site: Site, inputs: Inputs, past: pd.DataFrame, target: str, settings: ForecastSettings | None = None
) -> Forecaster:
    """Train one model on `past`, without saving it."""
    past = without_prices(site, past, target)
    return fit(
        past,
        target,
        settings or site.forecast,
        place_of(site),
        [name for name in inputs.known_ahead if name in past],
    )


def without_prices(site: Site, past: pd.DataFrame, target: str) -> pd.DataFrame:
    """Drop the tariff's columns, whatever their names. Prices tell little and drift a lot."""
    prices = {column_name(name) for name in site.tariff.columns} if site.tariff else set()
    return past.drop(columns=list(prices - {target}), errors="ignore")


def save_models(models: Mapping[str, Forecaster], folder: Path) -> None:
    files = {
        f"{target}/{name}": content
        for target in models
        for name, content in model_files(models[target]).items()
    }
    write_files(folder, files)
