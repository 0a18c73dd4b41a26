"""Keeping a site's models fresh. Plans, replays and backtests all retrain by the rule in this file."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.forecast.features.samples import TooLittleHistory
from gridcast.forecast.features.spec import offered_columns
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.settings import ForecastSettings
from gridcast.forecast.storage import DamagedModel
from gridcast.inputs import Inputs, Known
from gridcast.runtime.models import SiteForecaster, fit_target, place_of, save_models, without_prices
from gridcast.runtime.site_forecast import SiteForecast
from gridcast.site import FLOWS
from gridcast_core.days import DAY
from gridcast_core.errors import UserError

UNLEARNT = {"folder", "stale_days", "device", "quantiles"}
"""Settings whose change is no reason to train again."""


@dataclass
class ModelStore:
    """Gives models that have seen nothing from an issue time on, and trains them where they are due."""

    inputs: Inputs
    folder: Path | None = None
    """Where models are sought and saved. Without one they are only kept in memory."""
    stale_days: float | None = None
    """A model is due once it lacks this many days of readings. By default `forecast.stale_days`."""
    growth: float = 0.25
    """It is due, too, once its history has grown by this share, since the first weeks teach it most."""
    _models: dict[str, Forecaster] = field(default_factory=dict)

    def predict(self, known: Known) -> SiteForecast:
        return self.forecaster(known).predict(known)

    def forecaster(self, known: Known) -> SiteForecaster:
        """Return the models of all the site's flows."""
        site, past, models, notes = self.inputs.site, known.past, {}, []
        if "load_kw" not in past:
            raise UserError(
                f"The history has no load_kw, only: {', '.join(past.columns)}. Name the load's header under "
                '[data], as in history = { path = "meter.csv", load = "HEADER" }.'
            )
        for target in (name for name in FLOWS if name in past):
            if site.forecast.for_target(target).trend_target:
                raise UserError(
                    f"forecast.trend_target is set for {target}, but a plan needs its readings. Remove it."
                )
            try:
                models[target] = self.model(target, known)
            except TooLittleHistory as error:
                if target == "pv_kw" and site.pv.size_kwp:
                    continue
                if target == "load_kw" or past[target].loc[known.issued_at - 28 * DAY :].abs().max() > 0:
                    advice = " Or give the array's size as pv.size_kwp." if target == "pv_kw" else ""
                    raise UserError(f"{error}{advice}") from None
                notes.append(f"{target} has no recent output and too little history, so it is taken as zero.")
        return SiteForecaster(site, models, notes, bool(site.pv.size_kwp) and "pv_kw" not in models)

    def model(self, target: str, known: Known, settings: ForecastSettings | None = None) -> Forecaster:
        model, site = self._models.get(target), self.inputs.site
        if model is None or self._is_due(model, target, known):
            past = self.inputs.before(known.issued_at)
            if (model := self.saved(target, known, past)) is None:
                model = fit_target(site, self.inputs, past, target, settings)
                if self.folder:
                    save_models({target: model}, self.folder)
            self._models[target] = model
        return model

    def saved(self, target: str, known: Known, past: pd.DataFrame) -> Forecaster | None:
        """Return the saved model, if it is not due and fits this `past` and the site."""
        if self.folder is None or target not in past:
            return None
        try:
            model = Forecaster.load(self.folder / target)
        except DamagedModel:
            return None
        inputs, site, spec = self.inputs, self.inputs.site, model.spec
        fits = (
            not self._is_due(model, target, known)
            and spec.settings.model_dump(exclude=UNLEARNT)
            == site.forecast.for_target(target).model_dump(exclude=UNLEARNT)
            and (spec.place, spec.step, str(model.trained_until.tz))
            == (place_of(site), inputs.step, site.timezone)
            and spec.offered
            == offered_columns(without_prices(site, past, target), target, inputs.known_ahead)
            and not model.readings_were_corrected(past)
        )
        return model if fits else None

    def _is_due(self, model: Forecaster, target: str, known: Known) -> bool:
        if model.trained_until > known.issued_at:
            return True
        readings = known.past.index[np.flatnonzero(~np.isnan(known.past[target].to_numpy(float)))[-1:]]
        lacking_days = (readings[-1] + self.inputs.step - model.trained_until) / DAY if len(readings) else 0
        stale_days = self.stale_days or self.inputs.site.forecast.for_target(target).stale_days
        return lacking_days >= min(stale_days, self.growth * model.trained_days)
