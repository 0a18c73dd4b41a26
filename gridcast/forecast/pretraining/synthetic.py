"""Simulated loads, for what measured corpora lack: shifts, routines, appliances, bursts and cooling."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

from gridcast.forecast.pretraining.days import HOURS, Calendar, Values

Array = NDArray[np.float64]


def simulated_load(calendar: Values, random: Generator) -> Values:
    """Return an hourly load for a calendar [day, hour, Calendar] whose rows start at midnight."""
    hours, parts = len(calendar) * HOURS, [_shifts, _routine, _occupancy, _appliances, _bursts]
    load = random.uniform(0.03, 1) * np.exp(drift(hours, 24 * random.uniform(2, 40), random) * 0.1)
    for kind in random.choice(len(parts), random.integers(1, 5), p=[0.35, 0.17, 0.23, 0.13, 0.12]):
        load += random.uniform(0.1, 1) * parts[kind](calendar[:, 0], random).ravel()
    noise = random.uniform(0.1, 0.35) ** 2 * drift(hours, random.uniform(0.3, 5), random)
    return (load * np.exp(noise)).astype(np.float32).reshape(-1, HOURS)


def daily_curve(random: Generator) -> Array:
    """Return a smooth random course over a day's hours, of about unit size."""
    harmonics = np.arange(1, 7)[:, None]
    waves = np.sin(2 * np.pi * (harmonics * np.arange(HOURS) / HOURS + random.random(harmonics.shape)))
    return np.asarray(
        (waves * random.normal(size=harmonics.shape) / harmonics ** random.uniform(0.7, 2)).sum(0)
    )


def _by_day(days: Values, random: Generator) -> Array:
    """Return a trait of each day, of about unit size: a mix of habit, drift, sudden change and chance."""
    count, cycle = len(days), random.choice([7, 2, 3, 14], p=[0.85, 0.07, 0.03, 0.05])
    habit = random.normal(size=cycle) * (random.random(cycle) < random.uniform(0.2, 1))
    regimes = random.normal(size=count + 1)[(random.random(count) < 0.025).cumsum()]
    causes = [
        2 * habit[np.arange(count) % cycle],
        days[:, Calendar.OFF] * random.normal(0, 2),
        drift(count, random.lognormal(2, 1), random),
        regimes,
        0.6 * random.standard_t(4, count),
    ]
    return np.asarray(np.sqrt(random.dirichlet([0.7] * len(causes))) @ causes)


def drift(length: int, memory: float, random: Generator) -> Array:
    """Return first-order autoregressive noise of unit variance, which forgets over `memory` steps."""
    kept = np.exp(-1 / memory)
    return np.asarray(lfilter([np.sqrt(1 - kept**2)], [1, -kept], random.standard_normal(length)))


def _working_days(days: Values, random: Generator) -> Array:
    weekday = days[:, Calendar.WEEKDAY].astype(int)
    patterns = [[1, 1, 1, 1, 1, 0, 0], [1, 1, 1, 1, 1, 0.6, 0], [1] * 7, random.random(7) < 0.6]
    working = np.array(patterns[random.choice(4, p=[0.5, 0.2, 0.15, 0.15])], float)[weekday]
    return np.asarray(working * (1 - days[:, Calendar.HOLIDAY] * (random.random() < 0.85)))


def _shifts(days: Values, random: Generator) -> Array:
    """One line or crew: its hours vary by weekday and by chance, and it stands idle for stretches."""
    jitter, ramps = random.uniform(0, 1.4) ** 2, 1 + random.exponential(0.8, 2)
    start = random.choice([6, 7, 8, 14, random.uniform(4, 10), random.uniform(2, 22)])
    length = random.choice([8, 9, 16, 24, *random.uniform(3, 14, 2)]) + jitter * _by_day(days, random)
    busy = drift(len(days), random.uniform(0.5, 10), random) > random.uniform(-4, -0.7)
    output = np.exp(random.uniform(0.02, 0.25) * _by_day(days, random))
    since_start = np.arange(2 * HOURS) - (start + 0.4 * jitter * _by_day(days, random))[:, None]
    running = ((since_start + 1) / ramps[0]).clip(0, 1) * ((length[:, None] - since_start) / ramps[1]).clip(
        0, 1
    )
    running *= (_working_days(days, random) * busy * output)[:, None]
    load = running[:, :HOURS] + np.roll(running[:, HOURS:], 1, axis=0)  # night shifts end the next day
    habit = 1 + random.uniform(0, 0.15) * random.normal(size=HOURS)
    unrest = random.uniform(0, 0.25) * drift(load.size, random.uniform(0.5, 6), random)
    return np.asarray(load * habit * np.exp(unrest).reshape(load.shape))


def _routine(days: Values, random: Generator) -> Array:
    """Milking, baking or meals: peaks at about the same times every day."""
    load = np.zeros((len(days), HOURS))
    later = random.uniform(0, 0.8) * _by_day(days, random)
    for time in random.uniform(3, 22, random.integers(1, 4)):
        off_peak = (
            np.arange(HOURS) - (time + later + random.normal(0, random.uniform(0, 0.5), len(days)))[:, None]
        )
        size = random.uniform(0.4, 1.5) * np.exp(random.uniform(0.03, 0.3) * _by_day(days, random))
        load += size[:, None] * np.exp(-((off_peak / random.uniform(0.6, 2.5)) ** 2))
    return load


def _occupancy(days: Values, random: Generator) -> Array:
    """A smooth daily course, whose level and shape vary from day to day."""
    course = np.tile(random.uniform(0.2, 0.8) * daily_curve(random), (len(days), 1))
    for shape in (1.5, daily_curve(random), daily_curve(random)):
        course += random.uniform(0, 0.2) * _by_day(days, random)[:, None] * shape
    course *= 1 - random.random() * (1 - _working_days(days, random))[:, None]
    midnights = np.append(0, course[1:, 0] - course[:-1, -1] - np.mean(course[1:, 0] - course[:-1, -1]))
    return np.asarray(np.exp(course - midnights[:, None] * np.exp(-np.arange(HOURS) / 3)) / 2)


def _appliances(days: Values, random: Generator) -> Array:
    """A home or a workshop: things are switched on at random, more often at some hours, and not when away."""
    present = drift(len(days), 4, random) > random.uniform(-3, -1.2)
    rate = random.lognormal(-0.3, 0.8) * _occupancy(days, random).clip(0, 5) ** 2 * 4 * present[:, None]
    energy = random.gamma(random.poisson(rate).ravel(), 1) / (2 * rate.mean() + 1)
    return np.asarray(lfilter([1], [1, -random.uniform(0, 0.5)], energy))


def _bursts(days: Values, random: Generator) -> Array:
    """A kiln or a charger: a few hours at full power, near a favourite time, on some days."""
    count = len(days)
    happens = random.random(count) < random.uniform(0.1, 0.9) * _working_days(days, random)
    starts = HOURS * np.arange(count) + random.normal(random.uniform(0, 24), random.uniform(0.2, 5), count)
    ends = starts + random.uniform(1, 6) * random.lognormal(0, 0.3, count)
    edges = np.arange(count * HOURS + 1)
    switches = np.histogram(starts[happens], edges)[0] - np.histogram(ends[happens].clip(0), edges)[0]
    return np.asarray(switches.cumsum().clip(0, 1), float)


def thermal_load(temperature: Values, activity: Values, random: Generator) -> Values:
    """Return the power [day, hour] of cooling or heating, with a mean size near one while it runs."""
    hourly = np.nan_to_num(temperature, nan=float(np.nanmean(temperature))).ravel()
    kept = np.exp(-1 / random.uniform(0.5, 10))
    felt = lfilter([1 - kept], [1, -kept], hourly - hourly[0]) + hourly[0]
    felt += random.uniform(0.3, 2) * drift(len(felt), 12, random)  # sun, wind and humidity
    if random.random() < 0.65:
        demand = (felt - random.uniform(8, 22)).clip(0) / 8
    else:
        demand = (random.uniform(8, 17) - felt).clip(0) / 12
    power = demand.reshape(temperature.shape).clip(0, random.uniform(1, 4)) ** random.uniform(0.7, 1.4)
    plant = np.exp(random.uniform(0, 0.25) * drift(len(felt), random.lognormal(2.5, 1.5), random))
    return np.asarray(power * plant.reshape(power.shape) * activity ** random.uniform(0, 2), np.float32)
