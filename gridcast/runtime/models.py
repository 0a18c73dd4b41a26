"""A site's models: trained, saved, and kept fresh."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from gridcast.forecast.features.samples import TooLittleHistory
from gridcast.forecast.features.spec import offered_columns
from gridcast.forecast.fitting import fit
from gridcast.forecast.forecaster import Forecaster, Prediction
from gridcast.forecast.place import Place
from gridcast.forecast.postprocess.scenarios import joint_scenarios
from gridcast.forecast.settings import ForecastSettings
from gridcast.forecast.storage import DamagedModel, model_files
from gridcast.inputs import Inputs, Known
from gridcast.runtime.site_forecast import SiteForecast
from gridcast.site import FLOWS, Site
from gridcast_core.days import DAY
from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_core.names import column_name
from gridcast_datasets.solar import pv_from_weather

UNLEARNT = ("folder", "stale_days", "device")
"""Settings whose change is no reason to train again."""


@dataclass(frozen=True)
class SiteForecaster:
    site: Site
    models: dict[str, Forecaster]
    notes: list[str] = field(default_factory=list)
    modelled_pv: bool = False
    """The array has too little history, so its output is worked out from its size and the weather."""
    trained: tuple[str, ...] = ()
    """The models that were trained just now, and not loaded."""

    def predict(self, known: Known) -> SiteForecast:
        predictions = {name: model.forecast(known.past, known.ahead) for name, model in self.models.items()}
        if self.modelled_pv:
            predictions["pv_kw"] = self._pv_from_size(known)
        lowest = {"pv_kw": 0.0} | {name: model.spec.lowest for name, model in self.models.items()}
        return SiteForecast(
            {name: prediction.quantiles for name, prediction in predictions.items()},
            joint_scenarios(predictions, lowest, max(1, self.site.planning.scenarios)),
            [*self.notes, *(note for prediction in predictions.values() for note in prediction.notes)],
        )

    def save(self, folder: Path | str) -> None:
        """Write each model to a sub-folder named after its target."""
        _save_models(self.models, Path(folder))

    def _pv_from_size(self, known: Known) -> Prediction:
        site, array = self.site, self.site.pv
        assert site.latitude is not None and site.longitude is not None and array.size_kwp
        facing = array.azimuth_deg if array.azimuth_deg is not None else 180 * (site.latitude >= 0)
        quantiles = pv_from_weather(
            known.ahead, site.latitude, site.longitude, array.size_kwp, array.tilt_deg, facing
        )
        # With no errors of its own to borrow, each earlier day stands for one place in the band.
        step = self.models["load_kw"].spec.step
        times = pd.date_range(end=known.ahead.index[-1], freq=step, periods=170 * DAY // step)
        places = 2.5 * ((times.day_of_year.to_numpy() * 0.618) % 1 - 0.5)
        note = f"PV has too little history to learn from, so it is modelled from its {array.size_kwp:g} kWp."
        return Prediction(quantiles, pd.Series(places, times), pd.DataFrame(), [note])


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


def ready_forecaster(
    site: Site, inputs: Inputs, issued_at: pd.Timestamp, keep: bool = True, reuse: bool = True
) -> SiteForecaster:
    """Return models of every flow that have seen nothing from `issued_at` on.

    With `reuse`, a saved model is used where it still fits. The others are trained and, with `keep`, saved.
    """
    past = inputs.before(issued_at)
    if "load_kw" not in past:
        raise UserError(
            f"The history has no load_kw, only: {', '.join(past.columns)}. Name the load's header under "
            '[data], as in history = { path = "meter.csv", load = "HEADER" }.'
        )
    models, notes, trained = {}, [], {}
    for target in (name for name in FLOWS if name in past):
        if site.forecast.for_target(target).trend_target:
            raise UserError(
                f"forecast.trend_target is set for {target}, but a plan needs its readings. Remove it."
            )
        try:
            model = saved_model(site, inputs, past, target, issued_at) if reuse else None
            if model is None:
                model = trained[target] = fit_target(site, inputs, past, target)
            models[target] = model
        except TooLittleHistory as error:
            if target == "pv_kw" and site.pv.size_kwp:
                continue
            if target == "load_kw" or past[target].loc[issued_at - 28 * DAY :].abs().max() > 0:
                advice = " Or give the array's size as pv.size_kwp." if target == "pv_kw" else ""
                raise UserError(f"{error}{advice}") from None
            notes.append(f"{target} has no recent output and too little history, so it is taken as zero.")
    if keep and trained:
        _save_models(trained, site.forecast.folder)
    return SiteForecaster(
        site, models, notes, bool(site.pv.size_kwp) and "pv_kw" not in models, tuple(trained)
    )


def saved_model(
    site: Site, inputs: Inputs, past: pd.DataFrame, target: str, issued_at: pd.Timestamp
) -> Forecaster | None:
    """Return the saved model if it fits this data and these settings, is recent, and predates the issue."""
    if target not in past:
        return None
    try:
        model = Forecaster.load(site.forecast.folder / target)
    except DamagedModel:
        return None
    spec, settings = model.spec, site.forecast.for_target(target)
    last_reading = past[target].last_valid_index()
    if not isinstance(last_reading, pd.Timestamp) or model.trained_until > issued_at:
        return None
    age_days = (last_reading + inputs.step - model.trained_until) / DAY
    fits = (
        age_days < min(settings.stale_days, model.trained_days / 4)
        and spec.settings.model_dump(exclude=set(UNLEARNT)) == settings.model_dump(exclude=set(UNLEARNT))
        and (spec.place, spec.step, str(model.trained_until.tz))
        == (place_of(site), inputs.step, site.timezone)
        and spec.offered == offered_columns(without_prices(site, past, target), target, inputs.known_ahead)
        and not model.readings_were_corrected(past)
    )
    return model if fits else None


def without_prices(site: Site, past: pd.DataFrame, target: str) -> pd.DataFrame:
    """Drop the tariff's columns, whatever their names. Prices tell little and drift a lot."""
    prices = {column_name(name) for name in site.tariff.columns} if site.tariff else set()
    return past.drop(columns=list(prices - {target}), errors="ignore")


def _save_models(models: Mapping[str, Forecaster], folder: Path) -> None:
    files = {
        f"{target}/{name}": content
        for target in models
        for name, content in model_files(models[target]).items()
    }
    write_files(folder, files)
