"""The part of a battery's settings that says how it ages and what its wear costs."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from gridcast_core.errors import UserError
from gridcast_core.settings import Settings
from gridcast_scheduler.ageing.cells import Cell, CellSetting, cell_model
from gridcast_scheduler.ageing.damage import Ageing
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.settings import NumberOrColumn, column_named

DEFAULT_CELL = "lfp_naumann"
COLDEST_C, HOTTEST_C = -40, 80


def require_plausible(temp_c: ArrayLike) -> None:
    """Refuse cell temperatures that can only be in another unit, or faulty."""
    for extreme in (np.min(temp_c), np.max(temp_c)):
        if not COLDEST_C <= extreme <= HOTTEST_C:
            raise ValueError(
                f"a cell temperature of {extreme:g} is outside {COLDEST_C} to {HOTTEST_C}. "
                "Give it in degrees Celsius."
            )


class WearSettings(Settings):
    cell: CellSetting | None = None
    """lfp_naumann (the default), lfp_250ah, nmc_50ah or nmc_schmalstieg, or a table of datasheet figures."""
    replacement_cost_per_kwh: float = Field(default=300, ge=0)
    """What a new battery costs for each kWh of capacity, in the tariff's currency."""
    wear_price_per_kwh: float | None = Field(default=None, ge=0)
    """What plans charge for a whole life, for each kWh of capacity. By default the replacement cost."""
    wear_cost_per_kwh: float | None = Field(default=None, ge=0)
    """A flat price on each kWh delivered, instead of a cell model's prices. The capacity then fades only
    if `cell` is given too."""
    cell_temp_c: NumberOrColumn = 25.0
    """The cells' temperature: a number, or the name of a column."""
    initial_health: float = Field(default=1, gt=0, le=1)
    """The share of `capacity_kwh` that a used battery still has, where no state file says so."""

    @field_validator("cell_temp_c")
    @classmethod
    def _is_celsius(cls, temp_c: float | str) -> float | str:
        if not isinstance(temp_c, str):
            require_plausible(temp_c)
        return temp_c

    @property
    def cell_model(self) -> Cell:
        return cell_model(self.cell or DEFAULT_CELL)

    @property
    def fades(self) -> bool:
        return self.cell is not None or self.wear_cost_per_kwh is None

    @property
    def life_price_per_kwh(self) -> float:
        return self.replacement_cost_per_kwh if self.wear_price_per_kwh is None else self.wear_price_per_kwh

    def new_ageing(self) -> Ageing:
        return Ageing.at_health(self.cell_model, self.initial_health)

    def health(self, ageing: Ageing) -> float:
        """Return the present capacity as a share of the nameplate's."""
        return ageing.health(self.cell_model)

    def aged(self, ageing: Ageing, soc: ArrayLike, hours: ArrayLike, temp_c: ArrayLike) -> Ageing:
        """Return the state after a path of charge, which begins with the charge before the first step."""
        return ageing.after(self.cell_model, soc, hours, temp_c) if self.fades else ageing

    def cell_temperature(self, frame: pd.DataFrame) -> Floats:
        """Return the cells' temperature in each step. Gaps in a column are bridged."""
        if not isinstance(self.cell_temp_c, str):
            return np.full(len(frame), float(self.cell_temp_c))
        column = column_named(frame, self.cell_temp_c)
        if column is None or not np.isfinite(column).any():
            raise UserError(
                f"cell_temp_c names the column '{self.cell_temp_c}', which has no value for "
                f"{frame.index[0]:%Y-%m-%d}. Supply it for that day, or set cell_temp_c to a number."
            )
        known = np.flatnonzero(np.isfinite(column))
        try:
            require_plausible(column[known])
        except ValueError as error:
            raise UserError(f"Column '{self.cell_temp_c}' on {frame.index[0]:%Y-%m-%d}: {error}") from None
        return np.interp(np.arange(len(column)), known, column[known])
