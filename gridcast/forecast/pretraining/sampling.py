"""Training windows, drawn from many buildings and mixed, so that the network cannot learn one by heart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from gridcast.forecast.pretraining.days import HOURS, WINDOW_DAYS, Building, Calendar, DayWindow
from gridcast.forecast.pretraining.hiding import with_less_known
from gridcast.forecast.pretraining.synthetic import simulated_load
from gridcast.forecast.pretraining.variations import altered, other_year, retimed, summed

PLAIN_DAYS, MOST_PLAIN = 616_000, 0.55
"""A building is shown unaltered with the chance of its days over its share of so many, up to this chance."""


@dataclass(frozen=True)
class Corpus:
    """Buildings whose hours start at a midnight, and how often each is drawn.

    Those that share a calendar array are neighbours, with readings of the same hours.
    """

    buildings: Sequence[Building]
    shares: Sequence[float]


class Sampler:
    def __init__(self, corpus: Corpus, simulated: float) -> None:
        """`simulated` is the share of made-up loads."""
        self.buildings, self.simulated = corpus.buildings, simulated
        shares = np.divide(corpus.shares, np.sum(corpus.shares))
        self.chances = shares.cumsum()
        self.last_days = [building.last_days() for building in self.buildings]
        self.plain = np.minimum([len(days) for days in self.last_days] / (shares * PLAIN_DAYS), MOST_PLAIN)
        by_calendar: dict[int, list[int]] = {}
        for number, building in enumerate(self.buildings):
            by_calendar.setdefault(id(building.calendar), []).append(number)
        self.neighbours = [np.array(by_calendar[id(building.calendar)]) for building in self.buildings]

    def draw(self, random: Generator) -> DayWindow:
        number = int(self.chances.searchsorted(random.random()))
        end = HOURS * (int(random.choice(self.last_days[number])) + 1)
        window = self.buildings[number].window(end)
        if random.random() < self.simulated:
            window = altered(replace(_simulated(window, random), year_before=np.nan * window.load), random)
        elif random.random() > self.plain[number]:
            if random.random() < 0.45:
                window = summed(
                    window, self.buildings[random.choice(self.neighbours[number])].window(end), random
                )
            if random.random() < 0.35:
                window = summed(window, self._stranger(window, random), random)
            if random.random() < 0.25:
                window = summed(window, _simulated(window, random), random)
            window = altered(window, random)
        return with_less_known(retimed(window, random), random)

    def _stranger(self, host: DayWindow, random: Generator) -> DayWindow:
        """Return any building's window of any season, with the host's weekdays and days off."""
        number = int(self.chances.searchsorted(random.random()))
        building, day = self.buildings[number], int(random.choice(self.last_days[number]))
        weekdays = building.calendar[HOURS * day, Calendar.WEEKDAY], host.calendar[-1, 0, Calendar.WEEKDAY]
        window = building.window(HOURS * (day + 1 - int(weekdays[0] - weekdays[1]) % 7))
        off, wanted = (each.calendar[:, 0, Calendar.OFF] > 0 for each in (window, host))
        latest_off, latest_working = np.maximum.accumulate(np.arange(WINDOW_DAYS) * [off, ~off], axis=1)
        load = window.load[np.where(wanted, latest_off, latest_working)]
        return replace(window, load=load, year_before=other_year(load, random))


def _simulated(host: DayWindow, random: Generator) -> DayWindow:
    load = simulated_load(host.calendar, random)
    return replace(host, load=load, actual=load, year_before=other_year(load, random))
