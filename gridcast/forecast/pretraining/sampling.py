"""Training windows: drawn from many buildings, and varied so that the network meets more than they show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from gridcast.forecast.pretraining.days import (
    HOURS,
    WINDOW_DAYS,
    Building,
    Calendar,
    Values,
    Window,
)
from gridcast.forecast.pretraining.hiding import with_less_known
from gridcast.forecast.pretraining.synthetic import simulated_load, thermal_load


@dataclass(frozen=True)
class Corpus:
    """Buildings whose hours start at a midnight, and how often each is drawn.

    Those that share a calendar array are neighbours, with readings of the same hours.
    """

    buildings: Sequence[Building]
    shares: Sequence[float]


class Sampler:
    def __init__(self, corpus: Corpus, simulated: float, varied: float) -> None:
        """`simulated` is the share of made-up loads, and `varied` that of measured ones which are altered."""
        self.corpus, self.simulated, self.varied = corpus, simulated, varied
        self.chances = np.cumsum(corpus.shares) / np.sum(corpus.shares)
        self.last_days = [building.last_days() for building in corpus.buildings]
        by_calendar: dict[int, list[int]] = {}
        for number, building in enumerate(corpus.buildings):
            by_calendar.setdefault(id(building.calendar), []).append(number)
        self.neighbours = [np.array(by_calendar[id(building.calendar)]) for building in corpus.buildings]

    def draw(self, random: Generator) -> Window:
        number = int(self.chances.searchsorted(random.random()))
        end = HOURS * (int(random.choice(self.last_days[number])) + 1)
        window = self.corpus.buildings[number].window(end)
        if random.random() < self.simulated:
            window = _with_load(window, simulated_load(window.calendar, random), np.nan * window.load)
            window = _varied(window, random)
        elif random.random() < self.varied:
            if random.random() < 0.6:
                neighbour = self.corpus.buildings[random.choice(self.neighbours[number])]
                window = _summed(window, neighbour.window(end), random)
            window = _varied(window, random)
        # Exact temperatures would tell the network which day it is, and let it learn that day by heart.
        window = replace(
            window, temperature=window.temperature * random.uniform(0.85, 1.15) + random.normal(0, 1.5)
        )
        if random.random() < 0.15:
            window = replace(window, calendar=_other_calendar(window.calendar, random))
        if random.random() < 0.5:
            window = _issued_earlier(window, int(random.integers(1, HOURS)))
        return with_less_known(window, random)


def _summed(window: Window, other: Window, random: Generator) -> Window:
    """Put a neighbour, scaled to a similar size, behind the same meter."""
    both = np.isfinite(window.load + other.load)
    if both.sum() < 0.8 * np.isfinite(window.load).sum():
        return window
    share = float(random.lognormal(-0.3, 0.7) * window.load[both].std() / (other.load[both].std() + 1e-9))
    return _with_load(
        window, window.load + share * other.load, window.year_before + share * other.year_before
    )


def _varied(window: Window, random: Generator) -> Window:
    """Add heating or cooling, another climate, a step in the level, a shutdown or a wrong clock."""
    load, level = window.load.copy(), np.nanmean(np.abs(window.load)) + 1e-9
    change = random.integers(WINDOW_DAYS // 3, WINDOW_DAYS) * HOURS + random.integers(HOURS)
    hourly = load.reshape(-1)
    if np.isfinite(window.temperature).any() and random.random() < 0.5:
        temperature = window.temperature * np.float32(random.uniform(0.9, 1.4)) + random.uniform(-4, 8)
        activity = (np.abs(load) / level).clip(0.1, 3)
        load += level * random.uniform(0.2, 0.9) ** 2 * thermal_load(temperature, activity, random)
        window = replace(window, temperature=temperature)
    if random.random() < 0.2:
        hourly[change:] *= random.lognormal(0, 0.25)
    elif random.random() < 0.2:
        shut = slice(change, change + HOURS * random.integers(2, 25))
        hourly[shut] = np.minimum(hourly[shut], np.nanquantile(load, 0.05)) * random.uniform(0.2, 1)
    if random.random() < 0.1:
        hourly[change:] = np.roll(hourly, random.choice([-1, 1]))[change:]  # a clock that missed summer time
    if random.random() < 0.15:
        load -= np.nanquantile(load, 0.02) * random.uniform(0.5, 1.1)  # a meter with next to no base load
    return _with_load(window, load, window.year_before)


def _other_calendar(calendar: Values, random: Generator) -> Values:
    """Move the weekend to other weekdays, forget the holidays, or forget all days off."""
    calendar, choice = calendar.copy(), random.random()
    if choice < 0.35:
        calendar[..., Calendar.WEEKDAY] = (calendar[..., Calendar.WEEKDAY] + random.integers(1, 7)) % 7
        return calendar
    off = (calendar[..., Calendar.OFF] - calendar[..., Calendar.HOLIDAY]) * (choice < 0.8)
    calendar[..., [Calendar.HOLIDAY, Calendar.BRIDGE]] = 0
    for channel, days in ((Calendar.OFF, 0), (Calendar.AFTER_OFF, 1), (Calendar.BEFORE_OFF, -1)):
        calendar[..., channel] = np.roll(off, days, axis=0)
    return calendar


def _with_load(window: Window, load: np.ndarray, year_before: np.ndarray) -> Window:
    return replace(window, load=load, actual=load, year_before=year_before)


def _issued_earlier(window: Window, hours: int) -> Window:
    """Let the rows start this many hours before midnight. The first row's extra hours are gaps."""

    def shifted(rows: np.ndarray, fill: float = np.nan) -> np.ndarray:
        hourly = np.roll(rows.reshape(-1, *rows.shape[2:]), hours, axis=0)
        hourly[:hours] = fill
        return hourly.reshape(rows.shape)

    series = (window.load, window.actual, window.temperature, window.year_before)
    load, actual, temperature, year_before = (shifted(rows) for rows in series)
    return Window(load, actual, temperature, year_before, shifted(window.calendar, 0.0))
