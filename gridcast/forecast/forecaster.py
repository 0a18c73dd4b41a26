"""A trained model of one target: its members' forecast, calibrated and kept within limits."""

from collections.abc import Sequence
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from gridcast.forecast.arguments import Horizon, as_levels, as_numbers, as_table
from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.batch import SampleBatch, encode, naive_forecasts
from gridcast.forecast.features.spec import WEATHER
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.features.unusual import corrected
from gridcast.forecast.models.catalogue import COLD_START_DAYS
from gridcast.forecast.postprocess.calibration import ConformalCorrection, rolling_residuals, rolling_tasks
from gridcast.forecast.postprocess.idle import IdleRegime
from gridcast.forecast.postprocess.limits import ceiling, within_limits
from gridcast.forecast.postprocess.residuals import Residuals
from gridcast.forecast.postprocess.scenarios import Prediction
from gridcast.forecast.postprocess.weather import WeatherSource, error_shares, widened, with_weather_paths
from gridcast.forecast.quantiles import BAND, band_of, column_names, from_scores, quantile_table, with_band
from gridcast.forecast.request import Request
from gridcast.forecast.settings import NAIVE_MODELS
from gridcast.forecast.storage import FittedModel, load_model, model_files
from gridcast_core.days import DAY
from gridcast_core.files import write_files

QUANTILES = column_names(BAND)
ONE_STEP_BATCH = 1024
SILENT_DAYS = 14
"""The band doubles over this many days without a reading, after the first."""


class Forecaster(FittedModel):
    """`fit` makes one. It keeps no state between forecasts, so a reloaded copy gives the same numbers."""

    def predict(
        self,
        past: pd.DataFrame | pd.Series,
        ahead: Horizon,
        quantiles: Sequence[float] | None = None,
        weather: WeatherSource = "forecast",
    ) -> pd.DataFrame:
        """Return q10, q50 and q90, or other `quantiles`, for the steps of `ahead`.

        `ahead` holds the known-ahead columns. Without any, it may be a number of steps after `past`, or a
        span such as "24h". Its other columns are ignored, as are rows of `past` from its first step on.

        The band holds a typical error of the weather forecast in `ahead`. For `weather`, give a table of
        earlier day-ahead forecasts to use their error instead, or "observed" if there is no error.
        """
        return self.forecast(past, ahead, quantiles, weather).table_of(
            as_levels(quantiles, self.spec.settings)
        )

    def forecast(
        self,
        past: pd.DataFrame | pd.Series,
        ahead: Horizon,
        quantiles: Sequence[float] | None = None,
        weather: WeatherSource = "forecast",
    ) -> Prediction:
        """Like `predict`, with the recent errors and any notes for the reader."""
        return self.answer(Request.of(self, past, ahead), as_levels(quantiles, self.spec.settings), weather)

    def answer(self, request: Request, levels: Sequence[float], weather: WeatherSource) -> Prediction:
        (task, idle), levels = request.without_idle_days(), with_band(levels)
        line, rows = task.timeline, request.rows
        raw, errors = self._forecast_and_errors(task, levels)
        held_out, issued_at = errors.since(self.validation_start), line.index[task.origin]
        prior = min(member.band_prior for member in self.blend.members)
        correction = ConformalCorrection.from_errors(
            held_out, self.spec, prior, self.trained_until, issued_at
        )
        band, scores = correction.apply(raw, levels, line.hour(task.rows))
        doubt = 1 + np.clip((request.silence / DAY - 1) / SILENT_DAYS, 0, 1)
        band = from_scores(band, doubt * np.array([-1, 0, 1]))
        wide = widened(
            band, task, self.weather_spreads, error_shares(task, self.weather_error_shares, weather)
        )
        values = self._with_fixed_shares([task], [from_scores(wide, scores)], levels)[0][-len(rows) :]
        if idle:
            mixed = idle.mixed(band_of(values, levels), levels)
            values = np.where(idle.chance[:, None] > 0, mixed, values)
        highest = ceiling(line, self.last_readings, self.trained_days, band_of(values, levels)[:, 1])
        values = within_limits(np.minimum(values, highest[:, None]), line, rows, rows[:1])
        return Prediction(
            quantile_table(values, request.index, levels),
            with_weather_paths(errors, task, band, wide),
            self._notes(request.silence, idle),
            self.spec.lowest,
            highest,
        )

    def naive(self, past: pd.DataFrame | pd.Series, ahead: Horizon) -> pd.DataFrame:
        """Return the `seasonal_naive` and `persistence` forecasts of the same steps, to compare with."""
        return Request.of(self, past, ahead).naive()

    def one_step(self, history: pd.DataFrame, start: pd.Timestamp) -> pd.DataFrame:
        """Forecast each row from `start` on from the rows before it, all at once, as the papers score.

        Return the quantiles before calibration, and the `seasonal_naive` and `persistence` forecasts.
        """
        spec, tables = self.spec, []
        history = as_numbers(
            as_table(history, "history", spec.target, spec.step), spec.categories, [spec.target]
        )
        tested = history.loc[start:].index
        for first in range(0, len(tested), ONE_STEP_BATCH):
            times = tested[first : first + ONE_STEP_BATCH]
            known = history.loc[times[0] - self.look_back : times[-1]]
            line = SeriesTimeline(spec, [known], known.index[0], times[-1] + DAY)
            rows = line.row(times[0]) + np.arange(len(times))
            tasks = [Task(line, row, 1) for row in rows.tolist()]
            quantiles = np.concatenate(self._with_fixed_shares(tasks, self.blend.predict(tasks, BAND), BAND))
            naive = naive_forecasts(line, rows, rows)
            tables.append(np.column_stack([within_limits(quantiles, line, rows, rows), *naive]))
        return pd.DataFrame(np.vstack(tables), tested, [*QUANTILES, *NAIVE_MODELS])

    @property
    def pretrained_share(self) -> float:
        """The weight of the models that join as they are, such as Chronos-2."""
        return sum(self.fixed.weights)

    def shares(self) -> dict[str, float]:
        """Return the weight of each kind of model in the forecast."""
        own = {name: share * (1 - self.pretrained_share) for name, share in self.blend.shares().items()}
        return {name: share for name, share in (own | self.fixed.shares()).items() if share}

    def timeline(self, past: pd.DataFrame, ahead: pd.DataFrame) -> tuple[SeriesTimeline, int]:
        """Join what was known, and return it with the row from which to forecast."""
        task, _ = Request.of(self, past, ahead).without_idle_days()
        return task.timeline, task.origin

    def encode(self, line: SeriesTimeline, origins: Rows, horizon: int) -> SampleBatch:
        """Return this model's nodes for the issue times at the rows `origins`."""
        return encode(line, origins, horizon, only=self.nodes)[0]

    def readings_were_corrected(self, history: pd.DataFrame) -> bool:
        """Whether `history` disagrees with what the model learnt from.

        Only times that both have are compared, so filled gaps and dropped rows are no correction. Nor is a
        change in the very last reading, whose interval may have been unfinished, or a weather service's
        revision: another input counts once a day's mean has moved by half its standard deviation.
        """
        spec, then = self.spec, self.last_readings.iloc[:-1]
        history = as_numbers(history, spec.categories, ())
        history = corrected(history, spec.target)
        now = history.reindex(index=then.index, columns=[spec.target])[spec.target]
        moved = (spec.daily_means(history) - self.input_means).abs()
        deviations = pd.Series({name: sd for name, (_, sd) in (spec.drivers | spec.sensors).items()})
        return not np.allclose(then, now.fillna(then), rtol=1e-4, atol=1e-6) or bool(
            (moved / deviations.astype(float) > 0.5).any(axis=None)
        )

    def save(self, folder: Path | str) -> None:
        """Write `model.json` and `weights.safetensors`."""
        write_files(Path(folder), model_files(self))

    @classmethod
    def load(cls, folder: Path | str) -> Self:
        """Read what `save` wrote."""
        return load_model(Path(folder), cls)

    def _forecast_and_errors(self, task: Task, levels: Sequence[float]) -> tuple[Array, Residuals]:
        """Return the blend's own forecast, and the stored errors followed by those made since."""
        line = task.timeline
        # A trend has no readings to be judged by until weeks later.
        since = task.origin if self.spec.settings.trend_target else line.row(self.trained_until)
        earlier = rolling_tasks(line, since, task.origin)
        *replayed, latest = self.blend.predict([*earlier, task], levels)
        errors = self.errors
        if earlier:
            bands = [band_of(each, levels) for each in replayed]
            errors = errors.followed_by(rolling_residuals(earlier, bands, line.measured))
        return latest, errors.before(line.index[task.origin])

    def _with_fixed_shares(
        self, tasks: list[Task], forecasts: list[Array], levels: Sequence[float]
    ) -> list[Array]:
        if not (share := self.pretrained_share):
            return forecasts
        return [
            np.where(np.isfinite(other), (1 - share) * own + share * other, own)
            for own, other in zip(forecasts, self.fixed.predict(tasks, levels), strict=True)
        ]

    def _notes(self, silence: pd.Timedelta, idle: IdleRegime | None) -> list[str]:
        target, notes = self.spec.target, []
        if self.trained_days < COLD_START_DAYS:
            notes.append(
                f"Cold start: the forecast of {target} rests on {self.trained_days:.0f} days of history. "
                "It knows nothing of other seasons, and its band is less reliable."
            )
        declared = self.spec.declared
        used = {column for name, column in declared.items() if name in self.spec.drivers}
        for column in sorted(set(declared.values()) - used - set(WEATHER)):
            notes.append(f"{column} is known ahead, but has varied too little for {target} to learn from.")
        if silence >= 2 * DAY:
            span = f"{silence.days} days{' or more' * (silence >= self.look_back)}"
            notes.append(
                f"{target} has had no usable reading for {span}, "
                "so its forecast follows the earlier pattern, with a wider band."
            )
        if idle and 0 < idle.chance[0] < 1:
            cause = "as under snow" if self.spec.solar else "as in an absence or a shutdown"
            notes.append(
                f"{target} has been idle, {cause}. The forecast gives that a "
                f"{idle.chance[0]:.0%} chance of going on, and does not learn from it."
            )
        return notes
