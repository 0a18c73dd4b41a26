"""Plausible changes to a training window, which make one measured building stand for many."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from gridcast.forecast.arrays import Flags
from gridcast.forecast.pretraining.days import GRAPH_DAYS, HOURS, WINDOW_DAYS, Calendar, DayWindow, Values
from gridcast.forecast.pretraining.synthetic import daily_curve, drift, thermal_load


def other_year(load: Values, random: Generator) -> Values:
    """Return a stand-in for the year before that foretells nothing: the same load some weeks earlier."""
    days, lag = np.arange(WINDOW_DAYS), 7 * random.integers(4, 8)
    return load[np.where(days < lag, days, days - lag)]  # the first rows lie before the graph's days


def summed(window: DayWindow, other: DayWindow, random: Generator) -> DayWindow:
    """Put another load, scaled to a similar size, behind the same meter."""
    both = np.isfinite(window.load + other.load)
    if both[-GRAPH_DAYS:].sum() <= 0.8 * np.isfinite(window.load[-GRAPH_DAYS:]).sum():
        return window
    share = float(random.lognormal(-0.6, 0.6) * window.load[both].std() / (other.load[both].std() + 1e-9))
    present = np.arange(WINDOW_DAYS)[:, None] >= random.integers(WINDOW_DAYS // 3, WINDOW_DAYS)
    tenancies: list[float | Flags] = [1.0, present, ~present]  # throughout, moving in, moving out
    shares = share * tenancies[random.choice(3, p=[0.88, 0.06, 0.06])]
    return _with_load(
        window, window.load + shares * other.load, window.year_before + share * other.year_before
    )


def altered(window: DayWindow, random: Generator) -> DayWindow:
    """Give the load another shape, another climate, a noisier course or an upset."""
    years = np.stack([window.load, window.year_before]) / (np.nanmean(np.abs(window.load)) + 1e-9)
    if np.isnan(years[1]).all() and random.random() < 0.2:
        years[1] = other_year(years[0], random)
    if random.random() < 0.5:
        years = np.sign(years) * np.abs(years).clip(0, 30) ** random.uniform(0.6, 1.4)
    if random.random() < 0.5:  # other opening hours, and other weights on the day's parts
        years = np.roll(years.reshape(2, -1), round(random.normal(0, 1.5)), axis=1).reshape(years.shape)
        years = years * np.exp(random.uniform(0, 0.25) * daily_curve(random))
    if random.random() < 0.3:
        floor = np.nanquantile(years[0], 0.02) * random.random()
        unrest = drift(years.size, random.lognormal(0, 1), random).reshape(years.shape)
        years = floor + (years - floor) * np.exp(random.uniform(0.03, 0.25) * unrest)
    if np.isfinite(window.temperature).any() and random.random() < 0.5:
        temperature = window.temperature * np.float32(random.uniform(0.9, 1.6)) + random.uniform(-5, 9)
        thermal = random.uniform(0.2, 1) ** 2 * thermal_load(
            temperature, np.abs(years[0]).clip(0.1, 3), random
        )
        years, window = (
            years + np.stack([thermal, other_year(thermal, random)]),
            replace(window, temperature=temperature),
        )
    if random.random() < 0.15:
        years -= np.nanquantile(years[0], 0.02) * random.uniform(
            0.5, 1.1
        )  # a meter with next to no base load
    window = _with_load(window, _upset(years[0], random), years[1])
    return _backwards(window) if np.isfinite(window.load).mean() > 0.9 and random.random() < 0.2 else window


def retimed(window: DayWindow, random: Generator) -> DayWindow:
    """Blur what would tell the date, and perhaps issue the forecasts at another hour than midnight."""
    window = replace(
        window, temperature=window.temperature * random.uniform(0.85, 1.15) + random.normal(0, 1.5)
    )
    if random.random() < 0.15:
        window = replace(window, calendar=_other_calendar(window.calendar, random))
    return _issued_earlier(window, int(random.integers(1, HOURS))) if random.random() < 0.4 else window


def _upset(load: Values, random: Generator) -> Values:
    """Perhaps add a step in the level, a shutdown, or a clock that missed summer time."""
    hourly, change = load.flatten(), random.integers(load.size // 3, load.size)
    if random.random() < 0.2:
        hourly[change:] *= random.lognormal(0, 0.25)
    elif random.random() < 0.2:
        shut = slice(change, change + HOURS * random.integers(2, 25))
        floor = np.minimum(hourly[shut], np.nanquantile(load, 0.05)) * random.uniform(0.2, 1.2)
        hourly[shut] = floor + random.uniform(0, 0.7) ** 2 * (hourly[shut] - floor)
    if random.random() < 0.15:
        hourly[change:] = np.roll(hourly, random.choice([-1, 1]))[change:]
    return hourly.reshape(load.shape)


def _backwards(window: DayWindow) -> DayWindow:
    """Let time run the other way. Fridays become Mondays, so that the weekend stays where it is."""
    calendar = window.calendar[::-1].copy()
    calendar[..., Calendar.WEEKDAY] = (4 - calendar[..., Calendar.WEEKDAY]) % 7
    sides = [Calendar.AFTER_OFF, Calendar.BEFORE_OFF]
    calendar[..., sides] = calendar[..., sides[::-1]]
    load, temperature = np.flip(window.load), np.flip(window.temperature)
    # A stand-in for the year before would now come from later weeks, and give them away.
    return DayWindow(load, load, temperature, np.nan * load, calendar)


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


def _with_load(window: DayWindow, load: np.ndarray, year_before: np.ndarray) -> DayWindow:
    load = load.astype(np.float32)
    return replace(window, load=load, actual=load, year_before=year_before.astype(np.float32))


def _issued_earlier(window: DayWindow, hours: int) -> DayWindow:
    """Let the rows start this many hours before midnight. The first row's extra hours are gaps."""

    def shifted(rows: np.ndarray, fill: float = np.nan) -> np.ndarray:
        hourly = np.roll(rows.reshape(-1, *rows.shape[2:]), hours, axis=0)
        hourly[:hours] = fill
        return hourly.reshape(rows.shape)

    series = (window.load, window.actual, window.temperature, window.year_before)
    load, actual, temperature, year_before = (shifted(rows) for rows in series)
    return DayWindow(load, actual, temperature, year_before, shifted(window.calendar, 0.0))
