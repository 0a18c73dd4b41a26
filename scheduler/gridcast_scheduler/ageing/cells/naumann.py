"""The Sony/Murata US26650FTC1 LFP cell.

Naumann et al. 2018, J. Energy Storage 17:153 (calendar), and 2020, J. Power Sources 451:227666 (cycles).
"""

import numpy as np

from gridcast_scheduler.ageing.cells.cell import Cell
from gridcast_scheduler.arrays import Floats


def _calendar_rate(soc: Floats, kelvin: Floats) -> Floats:
    per_root_second = 1.2571e-5 * np.exp(-17126 / 8.31446 * (1 / kelvin - 1 / 298.15))
    return np.asarray(per_root_second * 86_400**0.5 * (2.8575 * (soc - 0.5) ** 3 + 0.60225))


def _cycle_rate(depth: float, mean: float, c_rate: float, kelvin: float) -> float:
    return 0.01 * (0.063 * c_rate + 0.0971) * (4.0253 * (depth - 0.6) ** 3 + 1.0923)


LFP_NAUMANN = Cell(
    "lfp_naumann",
    _calendar_rate,
    0.5,
    _cycle_rate,
    0.5,
    counts_nameplate_cycles=False,
    tested_temp_c=(0, 40),
    tested_c_rate=1.0,
)
