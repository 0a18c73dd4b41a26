"""The cell models, and a user's own cell from its datasheet."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AfterValidator, Field, PlainSerializer, PlainValidator, model_validator

from gridcast_core.settings import Settings, word
from gridcast_scheduler.ageing.cells.cell import Cell
from gridcast_scheduler.ageing.cells.gasper import LFP_250AH, NMC_50AH
from gridcast_scheduler.ageing.cells.naumann import LFP_NAUMANN
from gridcast_scheduler.ageing.cells.schmalstieg import NMC_SCHMALSTIEG

__all__ = ["CELLS", "Cell", "CellSetting", "Datasheet", "cell_model", "known_name"]

CELLS = {cell.name: cell for cell in (LFP_NAUMANN, LFP_250AH, NMC_50AH, NMC_SCHMALSTIEG)}


def known_name(typed: str) -> str:
    name = str(word(typed))
    if name not in CELLS:
        raise ValueError(f"'{typed}' is not a known cell. Choose from {', '.join(CELLS)}.")
    return name


class Datasheet(Settings):
    """A built-in cell's response to stress, scaled to meet the lives that a datasheet states."""

    based_on: Annotated[str, AfterValidator(known_name)] = "lfp_naumann"
    """The built-in cell of the nearest chemistry."""
    calendar_life_years: float | None = Field(default=None, gt=0)
    """Years to `end_health` at rest, half charged."""
    cycle_life: float | None = Field(default=None, gt=0)
    """Cycles to `end_health`, run without rest. The time that this test takes ages the cell too."""
    cycle_depth: float = Field(default=0.8, gt=0, le=1)
    """The depth of those cycles."""
    c_rate: float = Field(default=0.5, gt=0)
    """Their rate."""
    temp_c: float = Field(default=25, ge=-40, le=80)
    """The temperature at which both lives are stated."""
    end_health: float = Field(default=0.8, gt=0, lt=1)
    """The share of capacity that is left when they end."""

    @model_validator(mode="after")
    def _can_be_met(self) -> Self:
        cell_model(self)
        return self


def _cell_setting(given: Any) -> str | Datasheet:
    return (
        Datasheet.model_validate(given) if isinstance(given, Mapping | Datasheet) else known_name(str(given))
    )


CellSetting = Annotated[
    str | Datasheet,
    PlainValidator(_cell_setting),
    PlainSerializer(lambda cell: cell if isinstance(cell, str) else cell.model_dump()),
]


@lru_cache(maxsize=64)
def cell_model(setting: str | Datasheet) -> Cell:
    """Return the model that a battery's `cell` setting names or describes."""
    if isinstance(setting, str):
        return CELLS[known_name(setting)]
    base = CELLS[setting.based_on]
    calendar = _calendar_scale(base, setting)
    cycle = _cycle_scale(base, setting, calendar)
    return replace(
        base,
        name=f"own cell, based on {base.name}",
        calendar_rate=lambda soc, kelvin: calendar * base.calendar_rate(soc, kelvin),
        cycle_rate=lambda depth, mean, c_rate, kelvin: cycle * base.cycle_rate(depth, mean, c_rate, kelvin),
    )


def _calendar_loss(base: Cell, sheet: Datasheet, depth: float, days: float) -> float:
    soc = 0.5 + depth * np.linspace(-0.5, 0.5, 101)
    damage = base.calendar_damage(soc, np.array(sheet.temp_c), days).mean()
    return float(damage**base.calendar_exponent)


def _calendar_scale(base: Cell, sheet: Datasheet) -> float:
    if sheet.calendar_life_years is None:
        return 1.0
    return (1 - sheet.end_health) / _calendar_loss(base, sheet, 0, 365 * sheet.calendar_life_years)


def _cycle_scale(base: Cell, sheet: Datasheet, calendar_scale: float) -> float:
    if sheet.cycle_life is None:
        return 1.0
    test_days = sheet.cycle_life * 2 * sheet.cycle_depth / sheet.c_rate / 24
    loss = 1 - sheet.end_health
    cycle_loss = loss - calendar_scale * _calendar_loss(base, sheet, sheet.cycle_depth, test_days)
    if cycle_loss <= 0:
        raise ValueError(
            f"{sheet.cycle_life:g} cycles at {sheet.c_rate:g}C take {test_days / 365:.1f} years, and age "
            "alone wears the cell out sooner. Raise calendar_life_years, or check cycle_life and c_rate."
        )
    mean_health = 1 - loss / (1 + base.cycle_exponent)
    damage = sheet.cycle_life * base.cycle_damage(
        sheet.cycle_depth, 0.5, sheet.c_rate, sheet.temp_c, mean_health
    )
    return float(cycle_loss / damage**base.cycle_exponent)
