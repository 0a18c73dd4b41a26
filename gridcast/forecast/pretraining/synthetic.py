"""Simulated loads, for what measured corpora lack: shift work, batch processes and charging cars."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

from gridcast.forecast.pretraining.days import HOURS, Calendar, Values

Array = NDArray[np.float64]


def simulated_load(calendar: Values, random: Generator) -> Values:
    """Return an hourly load for a calendar [day, hour, Calendar] whose rows start at midnight."""
    days = len(calendar)
    load = random.uniform(0.03, 1) * np.exp(drift(days * HOURS, 24 * random.uniform(2, 40), random) * 0.1)
    for _ in range(random.integers(1, 4)):
        load += random.uniform(0.1, 1) * _shifts(calendar[:, 0], random).ravel()
    for _ in range(random.poisson(0.7)):
        load += random.uniform(0.1, 1) * _bursts(calendar[:, 0], random)
    noise = random.uniform(0.1, 0.4) ** 2 * drift(len(load), random.uniform(0.3, 5), random)
    return (load * np.exp(noise)).astype(np.float32).reshape(days, HOURS)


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
    count, weekday = len(days), days[:, Calendar.WEEKDAY].astype(int)
    jitter = random.uniform(0, 1.2) ** 2
    start = random.choice([6, 7, 8, 14, 22, random.uniform(0, 24)]) + 0.4 * jitter * random.normal(size=count)
    length = random.choice([8, 9, 16, 24, random.uniform(3, 14)]) + jitter * random.normal(size=count)
    length = length - (random.uniform(0, 4, 7) * (random.random(7) < 0.2))[weekday]
    busy = drift(count, random.uniform(0.5, 10), random) > random.uniform(-3.5, -0.5)
    output = np.exp(random.uniform(0.02, 0.25) * drift(count, random.uniform(0.5, 10), random))
    since_start = np.arange(2 * HOURS) - start[:, None]
    running = (since_start + 1).clip(0, 1) * (length[:, None] - since_start).clip(0, 1)
    running *= (_working_days(days, random) * busy * output)[:, None]
    load = running[:, :HOURS] + np.roll(running[:, HOURS:], 1, axis=0)  # night shifts end the next day
    habit = 1 + random.uniform(0, 0.15) * random.normal(size=HOURS)
    unrest = random.uniform(0, 0.25) * drift(load.size, random.uniform(0.5, 6), random)
    return np.asarray(load * habit * np.exp(unrest).reshape(load.shape))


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
    return np.asarray(power * activity ** random.uniform(0, 2), np.float32)
