"""Two large-format cells: Gasper et al. 2023, doi:10.1016/j.est.2023.109042."""

from math import exp

import numpy as np

from gridcast_scheduler.ageing.cells.cell import Cell
from gridcast_scheduler.arrays import Floats


def _anode_volts(soc: Floats) -> Floats:
    """Return the graphite anode's potential against lithium."""
    x = 0.0085 + 0.7715 * soc
    return np.asarray(
        0.6379
        + 0.5416 * np.exp(-305.5309 * x)
        - 0.044 * np.tanh((x - 0.1958) / 0.1088)
        - 0.1978 * np.tanh((x - 1.0571) / 0.0854)
        - 0.6875 * np.tanh((x + 0.0117) / 0.0529)
        - 0.0175 * np.tanh((x - 0.5692) / 0.0875)
    )


def _lfp_calendar_rate(soc: Floats, kelvin: Floats) -> Floats:
    return 8.37e4 * np.exp(-(5210 + 3560 * _anode_volts(soc)) / kelvin)


def _lfp_cycle_rate(depth: float, mean: float, c_rate: float, kelvin: float) -> float:
    return (4.38e-8 + 1.55e-8 * depth + 1.68e-7 * c_rate) * exp(2190 / kelvin)


def _nmc_calendar_rate(soc: Floats, kelvin: Floats) -> Floats:
    rate = 36.2 * np.exp(-4.4 * np.cbrt(_anode_volts(soc) / 0.123) / (kelvin / 308.15) ** 3)
    return np.asarray(rate / 1e4**0.708)  # the fit counts time in 10,000 days


def _nmc_cycle_rate(depth: float, mean: float, c_rate: float, kelvin: float) -> float:
    rate = 0.844 * (depth**2 * (kelvin / 308.15) ** 3 * c_rate**0.5) ** 0.458
    return float(rate / 1e5**0.467)  # and cycles in 100,000s


LFP_250AH = Cell(
    "lfp_250ah",
    _lfp_calendar_rate,
    0.526,
    _lfp_cycle_rate,
    0.828,
    tested_temp_c=(10, 45),
    tested_depth=(0.8, 1),
    tested_c_rate=0.65,
)
NMC_50AH = Cell(
    "nmc_50ah",
    _nmc_calendar_rate,
    0.708,
    _nmc_cycle_rate,
    0.467,
    tested_temp_c=(10, 45),
    tested_depth=(0.8, 1),
    tested_c_rate=1.75,
)
