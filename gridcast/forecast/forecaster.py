"""A trained model of one target."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.forecast.blend import Blend
from gridcast.forecast.calendar import Array, Flags, Rows, is_night
from gridcast.forecast.calibration import band_factor, scaled_errors
from gridcast.forecast.design import LOOK_BACK, Design
from gridcast.forecast.features import NAIVE, PERSISTENCE, Part, encode, steps_ahead
from gridcast.forecast.pretrained import chronos_quantiles
from gridcast.forecast.timeline import Timeline
from gridcast_core.days import HOUR, step_of
from gridcast_core.errors import UserError

QUANTILES = ["q10", "q50", "q90"]
DAY = 24 * HOUR
FURTHEST = 8 * DAY
RECENT_DAYS = 28
"""Forecasts for this many earlier days are made again, to learn how wide the band should be."""
COLD_START_DAYS = 42
PRETRAINED_SHARE = 0.4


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

    design: Design
    nodes: tuple[str, ...]
    blend: Blend
    trained_until: pd.Timestamp
    """It has seen nothing from this time on."""
    trained_days: float
    validation_start: pd.Timestamp
    errors: pd.DataFrame
    """The `scaled_errors` of the last weeks of its history, from before it learnt the validation period."""
    weather_spreads: dict[str, float]
    """How far the forecast moves, in spreads, for want of each known-ahead column."""
    last_readings: pd.Series
    """A few of the readings that it learnt from, by which to tell that a history is still the same."""
    selection: pd.DataFrame | None = None
    """Why each node was kept or dropped, where features have just been selected."""

    def predict(self, past: pd.DataFrame, ahead: pd.DataFrame) -> pd.DataFrame:
        """Return q10, q50 and q90 for the steps of `ahead`, which holds the known-ahead columns.

        Rows of `past` from the first of those steps on are ignored, as are all other columns of `ahead`.
        """
        return self.forecast(past, ahead).quantiles

    def forecast(self, past: pd.DataFrame, ahead: pd.DataFrame) -> Prediction:
        """Like `predict`, with the recent errors and any notes for the reader."""
        design = self.design
        line, origin = self.timeline(past, ahead)
        first, length = line.row(ahead.index[0]), tile_length(design)
        wanted = slice(first, first + len(ahead))
        horizon = -(-wanted.stop // design.patch) - origin // design.patch
        # A trend has no readings to be judged by until weeks later.
        since = origin if design.settings.trend_target else line.row(self.trained_until)
        earlier = tile_origins(line, since, origin)
        part = self.encode(line, np.append(earlier, origin), max(horizon, length))
        fresh = tile_errors(self.blend, line, earlier, part[:-1].shortened(length))
        errors = pd.concat([self.errors, fresh]).loc[: line.index[origin] - design.step]

        latest, skipped = part[-1:].shortened(horizon), first - origin // design.patch * design.patch
        own = slice(skipped, skipped + len(ahead))
        quantiles = latest.physical(self.blend.outputs(latest)).reshape(-1, 3)[own].double().numpy()
        spread = latest.spread.expand_as(latest.base).flatten()[own].numpy()
        silence = self._silence(line, first)
        factor = band_factor(errors.loc[self.validation_start :], design.step, design.solar)
        band = (quantiles - quantiles[:, [1]]) * factor * (1 + min(1.0, max(0.0, silence / DAY - 1) / 14))
        unknown = sum(
            np.isnan(line.fine[name][wanted]) * size**2 for name, size in self.weather_spreads.items()
        )
        quantiles = quantiles[:, [1]] + np.sign(band) * np.sqrt(band**2 + (unknown * spread**2)[:, None])
        if share := self.pretrained_share:
            foreign = chronos_quantiles(line, origin, wanted.stop - origin)[-len(ahead) :]
            quantiles = np.where(np.isfinite(foreign), (1 - share) * quantiles + share * foreign, quantiles)
        quantiles = np.where(self._dark(line, wanted)[:, None], 0.0, quantiles.clip(design.lowest))
        naive = latest.physical(latest.detail[..., [NAIVE, PERSISTENCE]]).reshape(-1, 2)[own].double().numpy()
        return Prediction(
            pd.DataFrame(quantiles, ahead.index, QUANTILES),
            errors["error"],
            pd.DataFrame(naive, ahead.index, ["seasonal_naive", "persistence"]),
            self._notes(silence),
        )

    @property
    def pretrained_share(self) -> float:
        """Chronos-2's weight: more where the site's own models had little to learn from."""
        model = self.design.settings.model
        if model == "blend_chronos2":
            return 0.6 if self.trained_days < COLD_START_DAYS else PRETRAINED_SHARE
        return float(model == "chronos2")

    def shares(self) -> dict[str, float]:
        """Return the weight of each kind of model in the forecast."""
        own = {name: share * (1 - self.pretrained_share) for name, share in self.blend.shares().items()}
        return {name: share for name, share in {**own, "chronos2": self.pretrained_share}.items() if share}

    def timeline(self, past: pd.DataFrame, ahead: pd.DataFrame) -> tuple[Timeline, int]:
        """Join what was known, and return it with the row from which to forecast."""
        design, step = self.design, self.design.step
        self._check(past, ahead)
        past, ahead = (table.tz_convert(self.trained_until.tz) for table in (past, ahead))
        issued_at = ahead.index[0]
        start = issued_at - LOOK_BACK // step * step
        index = pd.date_range(start, ahead.index[-1], freq=step)
        known = pd.concat([past.loc[start : issued_at - step], ahead.filter(items=list(design.drivers))])
        known = known.reindex(index=index, columns=[design.target, *design.drivers, *design.sensors]).astype(
            float
        )
        line = Timeline(design, known.where(np.isfinite(known)), max(index[-1] + step, issued_at + DAY))
        # A late meter is the same as an earlier issue time, which training has seen.
        late = min(self._silence(line, line.row(issued_at)), design.settings.horizon_hours / 2 * HOUR)
        return line, line.row(issued_at) - late // step

    def encode(self, line: Timeline, origins: Rows, horizon: int) -> Part:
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

    def _check(self, past: pd.DataFrame, ahead: pd.DataFrame) -> None:
        design = self.design
        if design.target not in past:
            raise UserError(f"The past has no column '{design.target}', which this model forecasts. Add it.")
        if not len(ahead) or any(getattr(table.index, "tz", None) is None for table in (past, ahead)):
            raise UserError("Index both tables by zone-aware times, and give `ahead` a row for each step.")
        regular = all(step_of(table.index) == design.step for table in (past, ahead) if len(table) > 1)
        if not regular or (len(past) and (ahead.index[0] - past.index[-1]) % design.step):
            raise UserError(
                f"This model of {design.target} works in steps of {design.step_s / 60:g} minutes, on the "
                "history's own grid. Give both tables at those steps, or train it again."
            )
        hours, asked = design.settings.horizon_hours, len(ahead) * design.step
        if asked > (FURTHEST if hours >= 24 else design.horizon * design.patch * design.step):
            advice = (
                "Choose a nearer day." if hours >= 24 else f"Raise forecast.horizon_hours from {hours:g}."
            )
            raise UserError(f"{asked / HOUR:g} hours ahead is further than this model can forecast. {advice}")

    def _silence(self, line: Timeline, row: int) -> pd.Timedelta:
        """Return how long before this row the readings stop."""
        seen = np.flatnonzero(np.isfinite(line.measured[:row]))
        return self.design.step * int(row - 1 - seen[-1] if len(seen) else row)

    def _dark(self, line: Timeline, rows: slice) -> Flags:
        """Flag a solar target's nights: by the sun, or without coordinates by the last two weeks."""
        design, place, table = self.design, self.design.place, line.fine_table
        if not design.solar or design.settings.trend_target:
            return np.zeros(rows.stop - rows.start, bool)
        if place.latitude is not None and place.longitude is not None:
            return is_night(line.index[rows], design.step, place.latitude, place.longitude)
        view = table.view(np.arange(rows.start, rows.stop), np.array([rows.start]))
        typical: Array = np.array(design.typical_day)[view.now(table.hour).astype(int)]
        brightest = table.quantile(line.measured, 1.0, 14).at(view)
        return np.where(np.isnan(brightest), typical, brightest) <= 0.01 * design.level

    def _notes(self, silence: pd.Timedelta) -> list[str]:
        target, notes = self.design.target, []
        if self.trained_days < COLD_START_DAYS:
            notes.append(
                f"Cold start: the forecast of {target} rests on only {self.trained_days:.0f} days of history. "
                "It knows nothing of other seasons, and its band is less reliable."
            )
        if silence >= 2 * DAY:
            notes.append(
                f"{target} has had no usable reading for {silence.days} days{' or more' * (silence >= LOOK_BACK)}, "
                "so its forecast follows the earlier pattern, with a wider band."
            )
        return notes


def tile_length(design: Design) -> int:
    """The patches in each of the back-to-back forecasts whose errors calibrate the band."""
    return min(design.horizon, design.patches(24))


def tile_origins(line: Timeline, first: int, last: int, days: int = RECENT_DAYS) -> Rows:
    """Return the latest issue times in [first, last) of back-to-back forecasts. For a day's length: midnights."""
    length = tile_length(line.design)
    rows = np.flatnonzero(line.table.slot % length == 0) * line.design.patch
    return rows[(rows >= first) & (rows < last)][-(days * 24 // min(24, length)) :]


def tile_errors(blend: Blend, line: Timeline, origins: Rows, part: Part) -> pd.DataFrame:
    """Return the blend's `scaled_errors` on the samples issued at `origins`."""
    rows = steps_ahead(line, origins, part.target.shape[1]).ravel()
    actual = (part.base + part.spread * part.target).where(part.weight > 0, np.nan).flatten().numpy()
    quantiles = part.physical(blend.outputs(part)).reshape(-1, 3).numpy() if len(part) else np.zeros((0, 3))
    errors = scaled_errors(actual, quantiles, line.index[rows]).astype(np.float32)
    return errors[~errors.index.duplicated(keep="last")].sort_index()
