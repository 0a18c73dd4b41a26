"""A battery's age as saved state, stepped through the charge that it really held."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from gridcast_core.settings import Settings
from gridcast_scheduler.ageing.cells import Cell
from gridcast_scheduler.ageing.rainflow import Cycle, Reversal, follow, points_of, unclosed


class Damage(NamedTuple):
    calendar: float
    cycle: float


class Ageing(Settings):
    """All that a cell model needs to carry on. Stepping it in one call or in many gives the same result."""

    hours: float = Field(default=0, ge=0)
    """The time that has been stepped through."""
    full_cycles: float = Field(default=0, ge=0)
    """Equivalent full cycles of the capacity at the time."""
    c_rate_cycles: float = Field(default=0, ge=0)
    """Those cycles, each times its C-rate."""
    calendar_damage: float = Field(default=0, ge=0)
    """The damage done by time."""
    cycle_damage: float = Field(default=0, ge=0)
    """The damage done by the cycles that have closed."""
    reversals: tuple[Reversal, ...] = ()
    """The turning points of the cycles that are still open. The depth stores are replayed from them."""

    @classmethod
    def at_health(cls, cell: Cell, health: float) -> Self:
        """Return the state of a used battery whose past is unknown: time and cycles share the loss."""
        loss = (1 - health) / 2
        return cls(
            calendar_damage=loss ** (1 / cell.calendar_exponent),
            cycle_damage=loss ** (1 / cell.cycle_exponent),
        )

    def damage(self, cell: Cell) -> Damage:
        """Return both damages, with the open cycles counted as halves."""
        cycle = _add_cycles(cell, self.calendar_damage, self.cycle_damage, unclosed(list(self.reversals)))
        return Damage(self.calendar_damage, cycle)

    def losses(self, cell: Cell) -> tuple[float, float]:
        """Return the shares of the new capacity that time and cycles have taken."""
        calendar, cycle = self.damage(cell)
        return calendar**cell.calendar_exponent, cycle**cell.cycle_exponent

    def health(self, cell: Cell) -> float:
        return cell.health(*self.damage(cell))

    def translated(self, cell: Cell, other: Cell) -> Self:
        """Return the state in which another cell has lost as much to time and to cycles."""
        calendar, cycle = self.losses(cell)
        closed = cycle ** (1 / other.cycle_exponent)
        still_open = _add_cycles(other, 0.0, 0.0, unclosed(list(self.reversals))) * (1 - calendar - cycle)
        damages = {
            "calendar_damage": calendar ** (1 / other.calendar_exponent),
            "cycle_damage": max(closed - still_open, 0.0),
        }
        return self.model_copy(update=damages)

    def extrapolated(self, cell: Cell, usual: "Ageing", hours: float) -> Self:
        """Return the state after some unrecorded hours, worked as the hours behind `usual` were."""
        calendar, cycle = usual.damage(cell)
        gains = usual.model_dump(exclude={"reversals"}) | {"calendar_damage": calendar, "cycle_damage": cycle}
        scale = hours / usual.hours
        return self.model_copy(update={key: getattr(self, key) + scale * gain for key, gain in gains.items()})

    def usual_c_rate(self, prior: float) -> float:
        """Return the C-rate so far, weighted by throughput. `prior` counts as one cycle."""
        return (self.c_rate_cycles + prior) / (self.full_cycles + 1)

    def after(self, cell: Cell, soc: ArrayLike, hours: ArrayLike, temp_c: ArrayLike) -> Self:
        """Return the state after some steps.

        `soc` holds the charge before the first step and after each one, as a share of the present capacity.
        `hours` and `temp_c` are one number, or one for each step.
        """
        path = np.clip(np.asarray(soc, dtype=float), 0, 1)
        moved = np.abs(np.diff(path))
        spans, temps = (np.broadcast_to(np.asarray(x, dtype=float), moved.shape) for x in (hours, temp_c))
        if not moved.size:
            return self
        resting = (cell.calendar_damage(path[:-1], temps, 1) + cell.calendar_damage(path[1:], temps, 1)) / 2
        calendar = _running(self.calendar_damage, resting * spans / 24)
        reversals = list(self.reversals) or [Reversal(float(path[0]), 0.0, float(temps[0]))]
        cycle = self.cycle_damage
        for point, calendar_now in zip(points_of(path, spans, temps), calendar, strict=True):
            if closed := follow(reversals, point):
                cycle = _add_cycles(cell, calendar_now, cycle, closed)
        return self.model_copy(
            update={
                "hours": _running(self.hours, spans)[-1],
                "full_cycles": _running(self.full_cycles, moved / 2)[-1],
                "c_rate_cycles": _running(self.c_rate_cycles, moved / 2 * moved / spans)[-1],
                "calendar_damage": calendar[-1],
                "cycle_damage": cycle,
                "reversals": tuple(reversals),
            }
        )


def _running(start: float, increments: ArrayLike) -> list[float]:
    """Add in order, so that rounding does not depend on where a history is cut."""
    totals: list[float] = np.cumsum(np.append(start, increments))[1:].tolist()
    return totals


def _add_cycles(cell: Cell, calendar_damage: float, cycle_damage: float, cycles: Iterable[Cycle]) -> float:
    for depth, mean, c_rate, temp_c, share in cycles:
        health = cell.health(calendar_damage, cycle_damage)
        cycle_damage += share * cell.cycle_damage(depth, mean, c_rate, temp_c, health)
    return cycle_damage
