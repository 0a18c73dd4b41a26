"""The duty cycles behind reference.csv, whose capacities were simulated by SimSES and BLAST-Lite."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast_scheduler.ageing import CELLS, Ageing

REFERENCE = pd.read_csv(Path(__file__).with_name("reference.csv"))
# Hours, the charge at those hours, and the temperature in the first and in later years.
PROFILES = {
    "store_50_25C": ([0, 24], [0.5, 0.5], 25, 25),
    "store_100_25C": ([0, 24], [1, 1], 25, 25),
    "store_50_40C": ([0, 24], [0.5, 0.5], 40, 40),
    "store_100_40C": ([0, 24], [1, 1], 40, 40),
    "hot_year_then_cool": ([0, 24], [0.5, 0.5], 40, 25),
    "daily_10_90": ([0, 4, 12, 16, 24], [0.1, 0.9, 0.9, 0.1, 0.1], 25, 25),
    "twice_0_100": ([0, 2, 6, 8, 12], [0, 1, 1, 0, 0], 25, 25),
    "shallow_40_60": ([0, 1, 3, 4, 6], [0.4, 0.6, 0.6, 0.4, 0.4], 25, 25),
}


def path_of(profile, days, hours=0.25):
    times, charges, *_ = PROFILES[profile]
    return np.interp(np.arange(round(days * 24 / hours) + 1) * hours % times[-1], times, charges)


@cache
def aged(cell, profile, years):
    before = aged(cell, profile, years - 1) if years > 1 else Ageing()
    return before.after(CELLS[cell], path_of(profile, 365), 0.25, PROFILES[profile][2 if years == 1 else 3])


def calendar_errors(data_folder):
    """Return lfp_naumann's error against the measured storage tests up to 40 C, in shares of capacity."""
    measured = pd.read_csv(data_folder / "ageing/measured_lfp_calendar_naumann.csv").query(
        "temperature_c <= 40"
    )
    cell = CELLS["lfp_naumann"]
    return np.array(
        [
            Ageing().after(cell, [row.soc] * 2, max(row.days, 1e-9) * 24, row.temperature_c).health(cell)
            - row.capacity_rel
            for row in measured.itertuples()
        ]
    )
