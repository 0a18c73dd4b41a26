"""Causal averages of a window's load: each day's is made of earlier days alone."""

from functools import cache

import torch
from torch import Tensor

from gridcast.forecast.pretraining.days import HOURS, WINDOW_DAYS

BASE_HALF_LIFE = 7
"""In days, as are the other half-lives."""
TINY = 1e-12


class LoadAverages:
    """The base, its errors and other guesses at the load, each as [sample, day, hour]."""

    def __init__(self, load: Tensor, off: Tensor) -> None:
        self.seen, self.load, self.off = load.isfinite().float(), load.nan_to_num(), off
        days = torch.arange(WINDOW_DAYS)[:, None]
        self._latest_day = _latest_before(self.seen, days)
        self._latest_alike = torch.where(
            off > 0, _latest_before(self.seen * off, days), _latest_before(self.seen * (1 - off), days)
        )
        hours = torch.arange(WINDOW_DAYS * HOURS).view(WINDOW_DAYS, HOURS)
        self._latest_hour = _latest_before(self.seen, hours).amax(-1, keepdim=True)
        self.silent_hours = hours[:, :1] - 1 - self._latest_hour

        self.size = self.daily_mean(self.load.abs(), 14) + 1e-4
        self.any_day = self.mean(self.load, BASE_HALF_LIFE, prior=self.daily_mean(self.load, 14))
        self.base = self.mean_alike(self.load, BASE_HALF_LIFE, prior=self.any_day)
        self.has_past = (self._latest_day >= 0).float()
        self.followed = self.seen * self.has_past
        self.residual = (self.load - self.base) * self.followed
        self.closing = self.last_hours(self.load, 3)
        error = self.residual.abs()
        self.scale = self.daily_mean(error, 10, prior=0.15 * self.size, trust=0.3) + 0.003 * self.size
        self.usual_error = self.mean_alike(error, 14, prior=self.scale, trust=0.7) / self.scale + 0.02

    def mean(self, values: Tensor, half_life: float, prior: Tensor | float = 0.0, every: int = 1) -> Tensor:
        """Average each hour over earlier days, or over every seventh of them."""
        decay = decay_weights(half_life, every)
        return (decay @ (values * self.seen) + TINY * prior) / (decay @ self.seen + TINY)

    def mean_alike(
        self,
        values: Tensor,
        half_life: float,
        prior: Tensor | float = 0.0,
        trust: float = TINY,
        weights: Tensor | None = None,
        off: Tensor | None = None,
    ) -> Tensor:
        """Average each hour over earlier days of the same kind. The prior counts as `trust` days."""
        weights, off = self.seen if weights is None else weights, self.off if off is None else off
        resting = weights * self.off
        working = weights - resting
        sums = decay_weights(half_life) @ torch.cat(
            [working * values, working, resting * values, resting], dim=-1
        )
        on_working, on_resting = torch.unflatten(sums, -1, (2, 2, HOURS)).unbind(2)
        total, weight = torch.lerp(on_working, on_resting, off[:, :, None]).unbind(2)
        return (total + trust * prior) / (weight + trust)

    def daily_mean(
        self, values: Tensor, half_life: float, prior: Tensor | float = 0.0, trust: float = TINY
    ) -> Tensor:
        """Average all hours of earlier days, to [sample, day, 1]."""
        decay = decay_weights(half_life)
        total, weight = (decay @ each.mean(-1, keepdim=True) for each in (values * self.seen, self.seen))
        prior_weight = trust * weight.clamp(TINY, 1)  # so that a long gap does not bring the prior back
        return (total + prior_weight * prior) / (weight + prior_weight)

    def latest(self, values: Tensor) -> Tensor:
        """Return each hour's value on the latest earlier day that has a reading then."""
        return values.gather(1, self._latest_day.clamp(0)) * self.has_past

    def last_hours(self, values: Tensor, count: int) -> Tensor:
        """Average the hours that end with the latest reading, to [sample, day, 1]."""
        hours = (self._latest_hour - torch.arange(count)).clamp(0).flatten(1)
        total, weight = (
            each.flatten(1).gather(1, hours).view(-1, WINDOW_DAYS, count).sum(-1, keepdim=True)
            for each in (values * self.seen, self.seen)
        )
        return total / weight.clamp(1) * (self._latest_hour >= 0)

    def other_profiles(self) -> list[Tensor]:
        """Return other guesses at the day's load than the base."""
        load, base = self.load, self.base
        usual_hours = self.seen / (0.5 + self.residual.abs() / (self.scale * self.usual_error))
        centre = self.mean_alike(load, 10, base, weights=usual_hours)
        near_centre = self.seen / (0.2 + (load - centre).abs() / (self.scale * self.usual_error))
        last_alike = load.gather(1, self._latest_alike.clamp(0))
        return [
            self.latest(load),
            torch.where(self._latest_alike >= 0, last_alike, base),
            self.mean_alike(load, 2, base),
            self.mean_alike(load, 28, base),
            self.mean_alike(load, 10, base, weights=near_centre),
            self.mean_alike(load, BASE_HALF_LIFE, base, off=1 - self.off),
            self.mean(load, 2, base, every=7),
            self.mean(load, 21, base, every=7),
            self.last_hours(load, 1),
            base.roll(1, -1),
            base.roll(-1, -1),
        ]

    def recent_gaps(self) -> list[Tensor]:
        """Return how the latest readings differ from those that led up to the days behind the base."""
        readings = [self.last_hours(self.load, 1), self.closing, self.last_hours(self.load, HOURS)]
        return [
            (each - self.mean_alike(each, BASE_HALF_LIFE, each, weights=self.followed)) / self.scale
            for each in readings
        ]

    def recent_residuals(self) -> list[Tensor]:
        """Return the base's latest errors, in units of today's scale."""
        residual = self.residual
        errors = [
            self.latest(residual),
            self.last_hours(residual, 2),
            self.mean(residual, 28, every=7),
            self.last_hours(residual, HOURS),
            self.latest(self.latest(residual)),
            self.mean(residual, 2, every=7),
            self.mean_alike(residual, 2),
        ]
        return [error / self.scale for error in errors]

    def descriptions(self) -> list[Tensor]:
        """Return the base's shape, how far it can be trusted, and how old the readings are."""
        base, scale, error = self.base, self.scale, self.residual.abs()
        lowest, highest = base.amin(-1, keepdim=True), base.amax(-1, keepdim=True)
        days_seen = decay_weights(28) @ self.seen
        latest_load = self.latest(self.load)
        return [
            2 * (base - lowest) / (highest - lowest + scale) - 1,
            (base - lowest) / scale / 3,
            base / self.size - 1,
            (latest_load.amin(-1, keepdim=True) - lowest) / scale,
            (latest_load.amax(-1, keepdim=True) - highest) / scale,
            torch.log(scale / self.size) + 2,
            torch.log(self.usual_error),
            torch.log(self.daily_mean(error, 1.5) / scale + 0.1),
            torch.log(self.mean(error, 21, scale, every=7) / scale + 0.1),
            torch.log(
                self.daily_mean(self.residual.diff(prepend=self.residual[..., :1]).abs(), 7) / scale + 0.1
            ),
            torch.log1p(days_seen) - 3,
            torch.log1p(self.silent_hours / 6),
            self.latest(self.off) - self.off,
            (self._latest_alike < 0).float(),
        ]


def _latest_before(seen: Tensor, positions: Tensor) -> Tensor:
    """Return the highest position with a reading on any earlier day, or -1."""
    latest = torch.where(seen > 0, positions, -1).cummax(1).values
    return torch.nn.functional.pad(latest[:, :-1], (0, 0, 1, 0), value=-1)


@cache
@torch.inference_mode(False)  # training shares the cached tensors
def decay_weights(half_life: float, every: int = 1) -> Tensor:
    """Return [day, earlier day]: weights that halve with age, and are zero from the day itself on."""
    ages = torch.arange(WINDOW_DAYS)[:, None] - torch.arange(WINDOW_DAYS)
    weights = (0.5 ** ((ages - every) / half_life)).clamp(1e-9, 1)
    return torch.where((ages > 0) & (ages % every == 0), weights, 0.0)
