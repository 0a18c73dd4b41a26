"""The cases of a life study: how the battery is run, what is bought, and what the world is like."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from gridcast.life_settings import CellName, LifeSettings
from gridcast.report.labels import cell_label
from gridcast.studies.operators import (
    Day,
    Operator,
    Planner,
    Rule,
    Stretch,
    changed,
    wear_blind,
    with_batteries,
)
from gridcast.studies.replay import DEFAULT
from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION
from gridcast_core.settings import Settings, listed
from gridcast_scheduler.ageing import Ageing
from gridcast_scheduler.ageing.cells import CELLS
from gridcast_scheduler.ageing.settings import COLDEST_C, DEFAULT_CELL, HOTTEST_C
from gridcast_scheduler.ageing.wear import LIFE_LOSS, growth_until
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.policy.peak_shaver import peak_shaver_orders

STRATEGIES = (DEFAULT, "wear_blind", "flat_wear", "self_consumption", "peak_shaver")
MOST_CASES = 500
STRATEGY_LABELS = {
    DEFAULT: "gridcast's plans",
    "wear_blind": "Plans that ignore wear",
    "flat_wear": "Plans with a flat price on wear",
    "self_consumption": "A self-consumption rule",
    "peak_shaver": "A peak-shaving rule",
}
CHANGE_LABELS = {
    "wear_price": "wear priced at {:.0%}",
    "size": "{:.0%} of the size",
    "cell": "other cells ({})",
    "temp_c": "cells at {:g} °C",
    "planning_cell": "planned for the wrong cells ({})",
    "forecast_error": "forecast errors at {:.0%}",
    "year": "only the year from {}",
    "power": "{:.0%} of the power",
}

Several = BeforeValidator(
    lambda given: (
        [item.strip() for item in given.split(",") if item.strip()]
        if isinstance(given, str)
        else listed(given)
    )
)


class Sweep(Settings):
    """Further cases. Wear price, size and cell are choices, and every mix of them is run.

    The others are conditions, which are changed one at a time.
    """

    wear_price: Annotated[tuple[Annotated[float, Field(ge=0, le=20)], ...], Several] = ()
    """The price that plans put on a life, as multiples of the replacement cost."""
    size: Annotated[tuple[Annotated[float, Field(gt=0, le=20)], ...], Several] = ()
    """Capacity and power, as multiples of the site file's."""
    cell: Annotated[tuple[CellName, ...], Several] = ()
    """Other cells, at their `life.cell_cost_per_kwh`, or else at the battery's own price."""
    temp_c: Annotated[tuple[Annotated[float, Field(ge=COLDEST_C, le=HOTTEST_C)], ...], Several] = ()
    """Cell temperatures."""
    planning_cell: Annotated[tuple[CellName, ...], Several] = ()
    """Cells that the plans wrongly believe in."""
    forecast_error: Annotated[tuple[Annotated[float, Field(ge=0, le=5)], ...], Several] = ()
    """Multiples of the forecasts' errors. 0 is a true forecast of each day."""
    each_year: bool = False
    """Also repeat each recorded year alone, with its own prices and weather."""


FULL_SWEEP = Sweep.model_validate(
    {
        "wear_price": (0.25, 0.5, 1.5, 2),
        "temp_c": (15, 35),
        "forecast_error": (0, 2),
        "each_year": True,
    }
)


@dataclass(frozen=True)
class Case:
    """One whole life. What is None is as in the site file."""

    strategy: str = DEFAULT
    wear_price: float | None = None
    size: float | None = None
    cell: str | None = None
    temp_c: float | None = None
    planning_cell: str | None = None
    forecast_error: float | None = None
    year: int | None = None
    """Only the recorded year that begins in this calendar year is repeated."""
    power: float | None = None
    """The power as a multiple, where that is not `size`."""

    @property
    def changes(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)[1:]}
        return {key: value for key, value in values.items() if value is not None}

    @property
    def name(self) -> str:
        changes = (
            f"{key}={value if isinstance(value, str) else f'{value:g}'}"
            for key, value in self.changes.items()
        )
        return " ".join([self.strategy, *changes])

    @property
    def label(self) -> str:
        """Its name in a client's words."""
        changes = ", ".join(
            CHANGE_LABELS[key].format(cell_label(value) if isinstance(value, str) else value)
            for key, value in self.changes.items()
        )
        return changes[:1].upper() + changes[1:] or STRATEGY_LABELS[self.strategy]

    @property
    def is_choice(self) -> bool:
        """Whether the owner could decide on it, as opposed to a condition that the site may meet."""
        return self.changes.keys() <= {"wear_price", "size", "cell"}

    def site(self, microgrid: Microgrid, settings: LifeSettings) -> Microgrid:
        """Return the site as it really is. In a life study every battery ages, whatever its plans pay."""
        return with_batteries(microgrid, [self._battery(battery, settings) for battery in microgrid.battery])

    def operator(self, site: Microgrid) -> Operator:
        if self.strategy == "self_consumption":
            return Rule(site)
        if self.strategy == "peak_shaver":
            return Rule(site, peak_shaver_orders)
        if self.strategy == "wear_blind":
            return wear_blind(site)
        if self.strategy == "flat_wear":
            flat = [b.model_copy(update={"wear_cost_per_kwh": throughput_price(b)}) for b in site.battery]
            return Planner(site, with_batteries(site, flat))
        if self.planning_cell:
            return Planner(site, changed(site, cell=self.planning_cell, wear_cost_per_kwh=None))
        return Planner(site)

    def days(self, days: Sequence[Day]) -> Sequence[Day]:
        if self.year is not None:
            days = [day for day in days if study_year(day, days[0]) == self.year]
        if self.forecast_error is not None:
            days = [[_with_error(stretch, self.forecast_error) for stretch in day] for day in days]
        return days

    def _battery(self, battery: Battery, settings: LifeSettings) -> Battery:
        keys: dict[str, Any] = {"cell": self.cell or battery.cell or DEFAULT_CELL}
        price = settings.cell_cost_per_kwh.get(self.cell or "", battery.replacement_cost_per_kwh)
        keys["replacement_cost_per_kwh"] = price
        if self.size is not None:
            battery = battery.resized(self.size, self.power or self.size)
        if self.wear_price is not None:
            keys |= {
                "wear_price_per_kwh": self.wear_price * price,
                "wear_cost_per_kwh": None,
            }
        if self.temp_c is not None:
            keys["cell_temp_c"] = self.temp_c
        return battery.model_copy(update=keys)


def cases_of(
    microgrid: Microgrid, days: Sequence[Day], strategies: Sequence[str], sweep: Sweep, full: bool
) -> list[Case]:
    """Return the strategies and the sweep's cases, each once. `full` adds a usual range of everything."""
    own_cells = {battery.cell or DEFAULT_CELL for battery in microgrid.battery}
    at_cost = all(
        b.wear_cost_per_kwh is None and b.life_price_per_kwh == b.replacement_cost_per_kwh
        for b in microgrid.battery
    )
    cases = [Case(strategy) for strategy in strategies]
    others = [name for name in CELLS if name not in own_cells]
    usual = [FULL_SWEEP, Sweep(size=(0.5, 2)), Sweep(cell=tuple(others), planning_cell=tuple(others[:2]))]
    for each in (sweep, *(usual if full else ())):
        prices = [None, *(price for price in each.wear_price if not (at_cost and price == 1))]
        sizes = [None, *(size for size in each.size if size != 1)]
        cells = [None, *(cell for cell in each.cell if own_cells != {cell})]
        cases += [Case(DEFAULT, *choice) for choice in product(prices, sizes, cells)]
        cases += [Case(temp_c=temp_c) for temp_c in each.temp_c]
        cases += [Case(planning_cell=cell) for cell in each.planning_cell]
        cases += [Case(forecast_error=scale) for scale in each.forecast_error if scale != 1]
        years = dict.fromkeys(study_year(day, days[0]) for day in days)
        cases += [Case(year=year) for year in years if each.each_year and len(years) > 1]
    if len(cases := list(dict.fromkeys(cases))) > MOST_CASES:
        raise UserError(
            f"That sweep has {len(cases):,} cases, and a study takes {MOST_CASES}. Give fewer values."
        )
    return cases


def study_year(day: Day, first_day: Day) -> int:
    """Name a day's year by when it began, counting years from the first recorded day."""
    today, first = day[0].actual.index[0], first_day[0].actual.index[0]
    return int(today.year - ((today.month, today.day) < (first.month, first.day)))


def throughput_price(battery: Battery) -> float:
    """Return a flat wear price: the battery's cost over all that it delivers at one full cycle a day."""
    cell, low, high = battery.cell_model, battery.soc_min, battery.soc_max
    charge = np.interp(np.arange(24 * 10 + 1) % 24, [0, 4, 12, 16], [low, high, high, low])
    temp_c = 25.0 if isinstance(battery.cell_temp_c, str) else battery.cell_temp_c
    life_days = 10 * growth_until(cell, Ageing().after(cell, charge, 1, temp_c).damage(cell), LIFE_LOSS)
    mean_health = 1 - LIFE_LOSS / (1 + cell.calendar_exponent)
    return battery.replacement_cost_per_kwh / (
        life_days * (high - low) * mean_health * battery.discharge_efficiency
    )


def _with_error(stretch: Stretch, scale: float) -> Stretch:
    outlook, frame = stretch.outlook, stretch.outlook.frame.copy()
    scenarios = {}
    for name in frame.columns.intersection(["load_kw", *GENERATION]):
        forecast, actual = (
            frame[name].to_numpy(),
            stretch.actual[name].reindex(frame.index).fillna(frame[name]),
        )
        lowest = min(0.0, forecast.min(), actual.min())
        frame[name] = central = (actual + scale * (forecast - actual)).clip(lowest).to_numpy()
        if scale and name in outlook.scenarios:
            scenarios[name] = (central + scale * (outlook.scenarios[name] - forecast)).clip(lowest)
    quantiles = {
        name: {level: levels[0.5] + scale * (kw - levels[0.5]) for level, kw in levels.items()}
        for name, levels in outlook.quantiles.items()
    }
    return replace(stretch, outlook=replace(outlook, frame=frame, scenarios=scenarios, quantiles=quantiles))
