"""Hiding parts of a training window, so that the network learns to do without them."""

import numpy as np
from numpy.random import Generator

from gridcast.forecast.pretraining.days import GRAPH_DAYS, HOURS, WINDOW_DAYS, DayWindow

USUAL_LEAD_DAYS, LONGEST_LEAD_DAYS = 8, 36


def with_less_known(window: DayWindow, random: Generator) -> DayWindow:
    """Hide what a forecast may lack: the last days before a long lead, late readings, history or weather."""
    load, temperature, year_before = window.load.copy(), window.temperature.copy(), window.year_before
    actual, hourly = window.actual, load.reshape(-1)
    if random.random() < 0.5:
        longest = USUAL_LEAD_DAYS if random.random() < 0.92 else LONGEST_LEAD_DAYS
        load[-random.integers(2, longest + 1) :] = np.nan
    for _ in range(random.poisson(0.7)):
        end = HOURS * random.integers(WINDOW_DAYS - GRAPH_DAYS, WINDOW_DAYS)
        hourly[end - int(random.lognormal(2.3, 1.2) % 500) : end] = np.nan
    if random.random() < 0.22:
        start = WINDOW_DAYS - random.integers(GRAPH_DAYS * 3 // 4, GRAPH_DAYS + 1)
        actual, year_before = actual.copy(), np.nan * year_before
        load[:start] = actual[:start] = temperature[:start] = np.nan
    if random.random() < 0.15:
        year_before = np.nan * year_before
    if random.random() < 0.15:
        temperature[-random.choice([WINDOW_DAYS, WINDOW_DAYS, 2, 6]) :] = np.nan
    return DayWindow(load, actual, temperature, year_before, window.calendar)
