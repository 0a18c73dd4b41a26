"""What every cell model provides."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gridcast_scheduler.arrays import Floats

ZERO_CELSIUS = 273.15


@dataclass(frozen=True)
class Cell:
    """Capacity fade as two power laws: health = 1 - calendar damage^a - cycle damage^b.

    Damage adds up, so the model stays exact when the stress changes. Under constant stress the losses are
    `calendar_rate * days^a` and `cycle_rate * full cycles^b`.
    """

    name: str
    calendar_rate: Callable[[Floats, Floats], Floats]
    """Takes arrays of state of charge and kelvin."""
    calendar_exponent: float
    cycle_rate: Callable[[float, float, float, float], float]
    """Takes a cycle's depth, mean state of charge, C-rate and kelvin."""
    cycle_exponent: float
    counts_nameplate_cycles: bool = True
    """Whether a faded cell's cycle counts for less, since it moves less charge."""
    tested_temp_c: tuple[float, float] = (-np.inf, np.inf)
    tested_depth: tuple[float, float] = (0.0, 1.0)
    tested_c_rate: float = np.inf

    def calendar_damage(self, soc: Floats, temp_c: Floats, days: float) -> Floats:
        """Return the damage of resting for some days."""
        return days * self.calendar_rate(soc, temp_c + ZERO_CELSIUS) ** (1 / self.calendar_exponent)

    def cycle_damage(self, depth: float, mean: float, c_rate: float, temp_c: float, health: float) -> float:
        """Return the damage of one whole cycle, down and up again."""
        rate = self.cycle_rate(depth, mean, c_rate, temp_c + ZERO_CELSIUS)
        cycles = depth * health if self.counts_nameplate_cycles else depth
        return float(cycles * rate ** (1 / self.cycle_exponent))

    def health(self, calendar_damage: float, cycle_damage: float) -> float:
        """Return the capacity as a share of the new cell's."""
        return max(
            0.0, float(1 - calendar_damage**self.calendar_exponent - cycle_damage**self.cycle_exponent)
        )
