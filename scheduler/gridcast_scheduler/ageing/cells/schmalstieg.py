"""The Sanyo UR18650E NMC cell: Schmalstieg et al. 2014, J. Power Sources 257:325.

A small consumer cell, which reaches 80% after about 565 daily cycles from 10% to 90%.
"""

import numpy as np

from gridcast_scheduler.ageing.cells.cell import Cell
from gridcast_scheduler.arrays import Floats

SOC = np.linspace(0, 1, 11)
VOLTS = np.array([3.331, 3.491, 3.581, 3.627, 3.655, 3.697, 3.775, 3.869, 3.965, 4.073, 4.162])
AMPERE_HOURS_A_CYCLE = 4.1


def _calendar_rate(soc: Floats, kelvin: Floats) -> Floats:
    return np.asarray((7.543 * np.interp(soc, SOC, VOLTS) - 23.75) * 1e6 * np.exp(-6976 / kelvin))


def _cycle_rate(depth: float, mean: float, c_rate: float, kelvin: float) -> float:
    per_root_ampere_hour = 7.348e-3 * (np.interp(mean, SOC, VOLTS) - 3.667) ** 2 + 7.6e-4 + 4.081e-3 * depth
    return float(per_root_ampere_hour * AMPERE_HOURS_A_CYCLE**0.5)


NMC_SCHMALSTIEG = Cell(
    "nmc_schmalstieg", _calendar_rate, 0.75, _cycle_rate, 0.5, tested_temp_c=(35, 50), tested_c_rate=1.0
)
