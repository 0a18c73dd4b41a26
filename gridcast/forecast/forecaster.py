"""A trained model of one target."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from torch import Tensor

from gridcast.forecast.arguments import (
    Horizon,
    as_ahead,
    as_numbers,
    as_table,
    require_columns,
    require_known_categories,
)
from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.batch import NAIVE, PERSISTENCE, SampleBatch, encode
from gridcast.forecast.features.profiles import filled
from gridcast.forecast.features.spec import LOOK_BACK, FeatureSpec
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.models.chronos import chronos_quantiles
from gridcast.forecast.postprocess.blend import Blend
from gridcast.forecast.postprocess.calibration import (
    ConformalCorrection,
    rolling_horizon,
    rolling_origins,
    rolling_residuals,
)
from gridcast.forecast.settings import NAIVE_MODELS
from gridcast_core.days import DAY, HOUR
from gridcast_core.errors import UserError
from gridcast_datasets.sun import is_night

QUANTILES = ["q10", "q50", "q90"]
FURTHEST = 8 * DAY
ONE_STEP_BATCH = 1024
COLD_START_DAYS = 42
PRETRAINED_SHARE = 0.4
WEATHER = ("temp_c", "ghi_wm2", "wind_speed_ms")


@dataclass(frozen=True)
class Prediction:
    quantiles: pd.DataFrame
    errors: pd.Series
    """The model's recent day-ahead errors, with -1 and 1 at the band's edges."""
    naive: pd.DataFrame
    """The `seasonal_naive` and `persistence` forecasts of the same steps."""
    notes: list[str]


@dataclass(frozen=True)
class Forecaster:
    """`fit` makes one. It keeps no state between forecasts, so a reloaded copy gives the same numbers."""

    spec: FeatureSpec
    nodes: tuple[str, ...]
    blend: Blend
    trained_until: pd.Timestamp
    """It has seen nothing from this time on."""
    trained_days: float
    validation_start: pd.Timestamp
    errors: pd.DataFrame
    """The `rolling_residuals` of its last weeks, from before it learnt the validation period."""
    weather_spreads: dict[str, float]
    """How far the forecast moves, in spreads, for want of each known-ahead column."""
    last_readings: pd.Series
    """The readings that it learnt from, by which to tell that a history is still the same."""
    input_means: pd.DataFrame
    """The daily means of its other inputs, for the same purpose."""
    selection: pd.DataFrame | None = None
    """Why each node was kept or dropped, where features have just been selected."""

    def predict(self, past: pd.DataFrame | pd.Series, ahead: Horizon) -> pd.DataFrame:
        """Return q10, q50 and q90 for the steps of `ahead`, which holds the known-ahead columns.

        Rows of `past` from the first of those steps on are ignored, as are all other columns of `ahead`.
        Without known-ahead columns, `ahead` may be a number of steps after `past`, or a span such as "24h".
        """
        return self.forecast(past, ahead).quantiles

    def forecast(self, past: pd.DataFrame | pd.Series, ahead: Horizon) -> Prediction:
        """Like `predict`, with the recent errors and any notes for the reader."""
        past, ahead = self._tables(past, ahead)
        spec = self.spec
        line, origin = self._timeline(past, ahead)
        rows = line.row(ahead.index[0]) + np.arange(len(ahead))
        own = rows - origin // spec.patch * spec.patch
        latest, errors = self._sample_and_errors(line, origin, own[-1] // spec.patch + 1)
        raw = _by_step(latest, self.blend.outputs(latest))[own]
        held_out = errors.loc[self.validation_start :]
        correction = ConformalCorrection.from_errors(held_out, spec, self.trained_until, line.index[origin])
        median, band = correction.apply(raw, line.index[rows])

        silence = self._silence(line, rows[0])
        band *= 1 + np.clip((silence / DAY - 1) / 14, 0, 1)
        spread = latest.spread.flatten().numpy()[own // spec.patch]
        for name, size in self.weather_spreads.items():
            band = np.sign(band) * np.hypot(band, (np.isnan(line.fine[name][rows]) * size * spread)[:, None])
        quantiles = median + band
        if share := self.pretrained_share:
            foreign = chronos_quantiles(line, origin, rows[-1] + 1 - origin)[-len(ahead) :]
            quantiles = np.where(np.isfinite(foreign), (1 - share) * quantiles + share * foreign, quantiles)
        return Prediction(
            pd.DataFrame(self._possible(quantiles, line, rows, rows[:1]), ahead.index, QUANTILES),
            errors["error"],
            pd.DataFrame(_naive(latest)[own], ahead.index, list(NAIVE_MODELS)),
            self._notes(silence),
        )

    def one_step(self, history: pd.DataFrame, start: pd.Timestamp) -> pd.DataFrame:
        """Forecast each row from `start` on from the rows before it, all at once, as the papers score.

        Return the quantiles before calibration, and the `seasonal_naive` and `persistence` forecasts.
        """
        history, _ = self._tables(history, history.loc[start:].iloc[:1])
        tested = history.loc[start:]
        if self.pretrained_share:
            raise UserError("Chronos-2 forecasts one issue time at a time. Use `backtest` for it.")
        tables = []
        for first in range(0, len(tested), ONE_STEP_BATCH):
            times = tested.index[first : first + ONE_STEP_BATCH]
            line = SeriesTimeline(self.spec, history.loc[times[0] - LOOK_BACK : times[-1]], times[-1] + DAY)
            rows = line.row(times[0]) + np.arange(len(times))
            batch = self.encode(line, rows, 1)
            own = np.arange(len(rows)) * self.spec.patch + rows % self.spec.patch
            quantiles = self._possible(_by_step(batch, self.blend.outputs(batch))[own], line, rows, rows)
            tables.append(np.hstack([quantiles, _naive(batch)[own]]))
        return pd.DataFrame(np.vstack(tables), tested.index, [*QUANTILES, *NAIVE_MODELS])

    @property
    def pretrained_share(self) -> float:
        """Chronos-2's weight: more where the site's own models had little to learn from."""
        model = self.spec.settings.model
        if model == "blend_chronos2":
            if self.spec.solar and "ghi_wm2" in self.spec.drivers:
                return 0.0  # the array's own yield from irradiance is far more accurate
            return 0.6 if self.trained_days < COLD_START_DAYS else PRETRAINED_SHARE
        return float(model == "chronos2")

    def shares(self) -> dict[str, float]:
        """Return the weight of each kind of model in the forecast."""
        own = {name: share * (1 - self.pretrained_share) for name, share in self.blend.shares().items()}
        return {name: share for name, share in {**own, "chronos2": self.pretrained_share}.items() if share}

    def timeline(self, past: pd.DataFrame, ahead: pd.DataFrame) -> tuple[SeriesTimeline, int]:
        """Join what was known, and return it with the row from which to forecast."""
        return self._timeline(*self._tables(past, ahead))

    def readings_were_corrected(self, history: pd.DataFrame) -> bool:
        """Whether `history` disagrees with what the model learnt from.

        Only times that both have are compared, so filled gaps and dropped rows are no correction. Nor is a
        change in the very last reading, whose interval may have been unfinished, or a weather service's
        revision: another input counts once a day's mean has moved by half its standard deviation.
        """
        spec, then = self.spec, self.last_readings.iloc[:-1]
        history = as_numbers(history, spec.categories, ())
        now = history.reindex(index=then.index, columns=[spec.target])[spec.target]
        moved = (daily_means(history, spec) - self.input_means).abs()
        deviations = pd.Series({name: sd for name, (_, sd) in (spec.drivers | spec.sensors).items()})
        return not np.allclose(then, now.fillna(then), rtol=1e-4, atol=1e-6) or bool(
            (moved / deviations.astype(float) > 0.5).any(axis=None)
        )

    def _timeline(self, past: pd.DataFrame, ahead: pd.DataFrame) -> tuple[SeriesTimeline, int]:
        spec, step = self.spec, self.spec.step
        past, ahead = (table.tz_convert(self.trained_until.tz) for table in (past, ahead))
        issued_at = ahead.index[0]
        start = issued_at - LOOK_BACK // step * step
        index = pd.date_range(start, ahead.index[-1], freq=step)
        known = pd.concat([past.loc[start : issued_at - step], ahead.filter(items=list(spec.drivers))])
        known = known.reindex(index=index, columns=[spec.target, *spec.drivers, *spec.sensors])
        line = SeriesTimeline(spec, known, max(index[-1] + step, issued_at + DAY))
        # A late meter is the same as an earlier issue time, which training has seen.
        late = min(self._silence(line, line.row(issued_at)), spec.settings.horizon_hours / 2 * HOUR)
        return line, line.row(issued_at) - late // step

    def encode(self, line: SeriesTimeline, origins: Rows, horizon: int) -> SampleBatch:
        """Return this model's nodes for the issue times at the rows `origins`."""
        return encode(line, origins, horizon, only=self.nodes)[0]

    def save(self, folder: Path | str) -> None:
        """Write `model.json` and `weights.safetensors`."""
        from gridcast.forecast.storage import save  # it imports this module

        save(self, Path(folder))

    @staticmethod
    def load(folder: Path | str) -> "Forecaster":
        """Read what `save` wrote."""
        from gridcast.forecast.storage import load

        return load(Path(folder))

    def _tables(self, past: pd.DataFrame | pd.Series, ahead: Horizon) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Check a caller's arguments, and return them as tables of numbers."""
        spec = self.spec
        past = as_table(past, "past", spec.target, spec.step)
        require_columns(past, [spec.target], ", which this model forecasts")
        ahead = as_ahead(ahead, past, spec.step, FURTHEST)
        declared = sorted({column for name, column in spec.declared.items() if name in spec.drivers})
        for argument, table in (("past", past), ("ahead", ahead)):
            for name in (name for name in declared if name not in table):
                lack = f"`{argument}` lacks '{name}', which this model was told is known ahead."
                if name not in WEATHER:
                    raise UserError(f"{lack} Add it, with NaN where it is unknown.")
                warnings.warn(f"{lack} The usual weather is assumed.", stacklevel=4)
        require_known_categories(ahead, spec.categories)
        hours, asked = spec.settings.horizon_hours, len(ahead) * spec.step
        if asked > (FURTHEST if hours >= 24 else spec.horizon * spec.patch * spec.step):
            advice = (
                "Choose a nearer day." if hours >= 24 else f"Raise forecast.horizon_hours from {hours:g}."
            )
            raise UserError(f"{asked / HOUR:g} hours ahead is beyond this model's reach. {advice}")
        return (
            as_numbers(past, spec.categories, [spec.target, *declared]),
            as_numbers(ahead.filter(items=declared), spec.categories, declared),
        )

    def _silence(self, line: SeriesTimeline, row: int) -> pd.Timedelta:
        """Return how long before this row the readings stop."""
        seen = np.flatnonzero(np.isfinite(line.measured[:row]))
        return self.spec.step * int(row - 1 - seen[-1] if len(seen) else row)

    def _sample_and_errors(
        self, line: SeriesTimeline, origin: int, horizon: int
    ) -> tuple[SampleBatch, pd.DataFrame]:
        """Return the sample issued at `origin`, and the stored errors followed by those made since."""
        spec, length = self.spec, rolling_horizon(self.spec)
        # A trend has no readings to be judged by until weeks later.
        since = origin if spec.settings.trend_target else line.row(self.trained_until)
        earlier = rolling_origins(line, since, origin)
        batch = self.encode(line, np.append(earlier, origin), max(horizon, length))
        errors = pd.concat(
            [self.errors, rolling_residuals(self.blend, line, earlier, batch[:-1].shortened(length))]
        )
        return batch[-1:].shortened(horizon), errors.loc[: line.index[origin] - spec.step]

    def _possible(self, quantiles: Array, line: SeriesTimeline, rows: Rows, cuts: Rows) -> Array:
        """Apply the floor, and zero a solar target's nights: by the sun, or else by the last two weeks."""
        spec, place, table = self.spec, self.spec.place, line.fine_table
        quantiles = quantiles.clip(spec.lowest)
        if not spec.solar or spec.settings.trend_target:
            return quantiles
        if place.latitude is not None and place.longitude is not None:
            dark = is_night(line.index[rows], spec.step, place.latitude, place.longitude)
        else:
            brightest = table.quantile(line.measured, 1.0, 14).at(table.view(rows, cuts))
            typical = np.array(spec.typical_day)[table.hour[rows].astype(int)]
            dark = filled(brightest, typical) <= 0.01 * spec.level
        return np.where(dark[:, None], 0.0, quantiles)

    def _notes(self, silence: pd.Timedelta) -> list[str]:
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
            span = f"{silence.days} days{' or more' * (silence >= LOOK_BACK)}"
            notes.append(
                f"{target} has had no usable reading for {span}, "
                "so its forecast follows the earlier pattern, with a wider band."
            )
        return notes


def daily_means(readings: pd.DataFrame, spec: FeatureSpec) -> pd.DataFrame:
    """Return the mean of each input but the target on each UTC day, or NaN where the day has a gap."""
    inputs = readings.filter(items=[*spec.drivers, *spec.sensors]).tz_convert("UTC").resample("D")
    return inputs.mean().where(inputs.count() >= DAY // spec.step)


def _by_step(batch: SampleBatch, outputs: Tensor) -> Array:
    """Return the outputs in the target's unit, with a row for each step of each sample."""
    return batch.physical(outputs).flatten(0, 2).double().numpy()


def _naive(batch: SampleBatch) -> Array:
    return _by_step(batch, batch.detail[..., [NAIVE, PERSISTENCE]])
