"""The network's inputs. A day's row holds its own calendar and temperature, and loads of earlier days only.

So one pass forecasts every day of a window. Loads enter as departures from a base, the usual day of the
same kind, in units of that base's recent error: the network never sees a building's size.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gridcast.forecast.pretraining.averages import BASE_HALF_LIFE, TINY, LoadAverages, decay_weights
from gridcast.forecast.pretraining.days import GRAPH_DAYS, HOURS, WINDOW_DAYS, Batch, Calendar

INPUTS, CANDIDATES = 67, 24
COOLING_FROM_C, HEATING_BELOW_C = (8.0, 18.0), 12.0
RIDGE = 60.0
"""The penalty of the running regression, in hours of evidence for no effect."""


@dataclass(frozen=True)
class Features:
    """For the graph's days, as [sample, day, hour] unless stated, with loads in units of `level`."""

    inputs: Tensor
    """[channel, sample, day, hour]"""
    candidates: Tensor
    """[candidate, sample, day, hour]: simple forecasts less the base, in units of `scale`."""
    base: Tensor
    scale: Tensor
    """[sample, day, 1]: the base's recent mean error."""
    usual_error: Tensor
    """Its recent mean error at each hour, in units of `scale`."""
    level: Tensor
    """[sample, 1, 1]: the size of the window's first readings. It only keeps the numbers near one."""
    seen: Tensor
    """1 where the day's own load is known, which only later days may use."""
    load: Tensor
    residual: Tensor
    closing: Tensor
    """[sample, day, 1]: the mean of the last three hours that were read before the day."""
    warmth: Tensor
    """The temperature in tens of degrees, or 0."""
    off: Tensor

    def loads(self, outputs: Tensor) -> Tensor:
        """Map the network's outputs for the last days to the load's own unit."""
        last = outputs.shape[-2]
        return (self.base[:, -last:] + self.scale[:, -last:] * outputs) * self.level


def encode(batch: Batch) -> Features:
    """Return the features of the latest `GRAPH_DAYS` of each window."""
    level = _first_level(batch.load)
    past = LoadAverages(batch.load / level, batch.calendar[..., Calendar.OFF].contiguous())
    weather = _Weather(batch.temperature, past)
    last_year, has_last_year = _departure_a_year_before(batch.year_before / level, past)
    residuals = [*past.recent_gaps(), *past.recent_residuals()]
    last_year_terms = [last_year, past.latest(last_year)]
    regressed, weather_effect = _running_regression(past, [*residuals[:6], *last_year_terms], weather.terms)

    departures = [(profile - past.base) / past.scale for profile in past.other_profiles()]
    candidates = _stack([*departures, *residuals, last_year, regressed, weather_effect]).clamp(-100, 100)
    others = [*past.descriptions(), *weather.descriptions(), last_year_terms[1], has_last_year]
    others.append(past.latest(weather_effect))
    calendar = _calendar_inputs(batch.calendar[:, -GRAPH_DAYS:])
    return Features(
        inputs=torch.cat([compressed(candidates), compressed(_stack(others).clamp(-100, 100)), calendar]),
        candidates=candidates,
        level=level,
        base=past.base[:, -GRAPH_DAYS:],
        scale=past.scale[:, -GRAPH_DAYS:],
        usual_error=past.usual_error[:, -GRAPH_DAYS:],
        seen=past.seen[:, -GRAPH_DAYS:],
        load=past.load[:, -GRAPH_DAYS:],
        residual=past.residual[:, -GRAPH_DAYS:],
        closing=past.closing[:, -GRAPH_DAYS:],
        warmth=weather.warmth[:, -GRAPH_DAYS:],
        off=past.off[:, -GRAPH_DAYS:],
    )


def compressed(values: Tensor) -> Tensor:
    """Leave small values as they are, and let large ones grow as their square root."""
    return values * torch.rsqrt(1 + 0.5 * values.abs())


class _Weather:
    """The temperature, and how it departs from that of the days behind the base."""

    def __init__(self, temperature: Tensor, past: LoadAverages) -> None:
        self.past, self.known = past, temperature.isfinite().float()
        now = temperature.nan_to_num()
        lagged = _lagged(now) / _lagged(self.known).clamp(1e-3)
        self.warmth, self.lagged_warmth = now / 10, lagged / 10 * self.known
        cooling = [(now - start).relu() / 10 for start in COOLING_FROM_C]
        heating = (HEATING_BELOW_C - now).relu() / 10
        drivers = [self.warmth, self.lagged_warmth, *cooling, heating, (lagged - 14).relu() / 10]
        self.departures = [self._departure(driver) for driver in drivers]
        busy = past.base / past.size - 1
        self.terms = [
            3 * term for term in (*self.departures, *(busy * each for each in self.departures[2:5]))
        ]
        self.terms += [3 * past.latest(each) * self.known for each in self.departures[1:4]]

    def descriptions(self) -> list[Tensor]:
        now, lagged = self.departures[:2]
        return [
            self.known,
            self.warmth - self.known,
            self.lagged_warmth - self.known,
            *(3 * each for each in (now, lagged, self.departures[2], self.departures[3])),
            3 * self.past.latest(now),
            3 * self.past.last_hours(now, 4),
        ]

    def _departure(self, driver: Tensor) -> Tensor:
        weights = self.past.seen * self.known
        return (driver - self.past.mean_alike(driver, BASE_HALF_LIFE, driver, weights=weights)) * self.known


def _departure_a_year_before(load: Tensor, past: LoadAverages) -> tuple[Tensor, Tensor]:
    """Return how last year's day departed from the days before it, as terms and holidays recur."""
    seen, load = load.isfinite().float(), load.nan_to_num()
    decay = decay_weights(BASE_HALF_LIFE)
    usual = past.mean_alike(load, BASE_HALF_LIFE, load, weights=seen)
    known = seen * (decay @ seen > 2)
    departure = (load - usual) * known
    daily = departure.abs().mean(-1, keepdim=True), known.mean(-1, keepdim=True)
    scale = decay_weights(10) @ daily[0] / (decay_weights(10) @ daily[1] + TINY)
    return (departure / (0.5 * (scale + past.scale))).clamp(-30, 30), known


def _running_regression(
    past: LoadAverages, own: list[Tensor], weather: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """Fit the residual by ridge regression on earlier days, for each day anew.

    Return what it expects, and the part of that which the day's own weather causes.
    """
    terms = torch.stack([each.expand_as(past.load) for each in (*own, *weather)], dim=2).clamp(-20, 20)
    outcome = (past.residual / past.scale).clamp(-20, 20)
    weights = past.followed / (1 + outcome.abs())  # as in a fit of least absolute errors
    products = (terms * weights[:, :, None]) @ torch.cat([terms, outcome[:, :, None]], dim=2).mT
    sums = torch.unflatten(decay_weights(35)[-GRAPH_DAYS:] @ products.flatten(2), 2, products.shape[2:])
    penalty = RIDGE / 3 * torch.eye(terms.shape[2])
    slopes = torch.linalg.solve(sums[..., :-1] + penalty, sums[..., -1])
    effects = terms[:, -GRAPH_DAYS:] * slopes[..., None]
    earlier = (0, 0, WINDOW_DAYS - GRAPH_DAYS, 0)
    total, todays_weather = effects.sum(2), effects[:, :, len(own) : -3].sum(2)
    return torch.nn.functional.pad(total, earlier), torch.nn.functional.pad(todays_weather, earlier)


def _calendar_inputs(calendar: Tensor) -> Tensor:
    channels = calendar.permute(3, 0, 1, 2).contiguous()
    turn = channels[Calendar.CLOCK_HOUR] * torch.tensor([1, 2]).view(2, 1, 1, 1) * (2 * math.pi / HOURS)
    weekday = (1 - (channels[Calendar.WEEKDAY] - torch.arange(7.0).view(7, 1, 1, 1)).abs()).relu()
    return torch.cat([channels[: Calendar.WEEKDAY], weekday, turn.sin(), turn.cos()])


def _first_level(load: Tensor) -> Tensor:
    daily = load.abs().nan_to_num().amax(-1)
    first = daily.gather(1, (daily > 0).byte().argmax(1, keepdim=True))
    return torch.where(first > 0, first, 1.0)[..., None]


def _lagged(hourly: Tensor) -> Tensor:
    """Smooth over the last day's hours, as a building's mass does."""
    both_days = torch.cat([torch.nn.functional.pad(hourly[:, :-1], (0, 0, 1, 0)), hourly], dim=-1)
    ages = HOURS + torch.arange(HOURS) - torch.arange(2 * HOURS)[:, None]
    return both_days @ torch.where((ages >= 0) & (ages < HOURS), 0.5 ** (ages / 8), 0.0)


def _stack(channels: list[Tensor]) -> Tensor:
    """Return [channel, sample, day, hour] for the graph's days."""
    return torch.stack([each[:, -GRAPH_DAYS:].expand(-1, -1, HOURS) for each in channels])
