"""Wishes about the import itself: a band to stay in, demand-response windows, and a price on carbon."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, model_validator

from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import TINY_KW, Floats, runs
from gridcast_scheduler.assets.outage import Event
from gridcast_scheduler.findings import Shortfall, amount
from gridcast_scheduler.model.piece import Block, Limit, Piece, Solved
from gridcast_scheduler.outlook import series
from gridcast_scheduler.tariff.settings import NumberOrColumn

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon

BAND_PRICES = 5
"""By default a kWh outside the band weighs this many times the mean import price."""


class ImportBand(Settings):
    """Flattens the load: import above the band is shaved, and valleys below it are filled."""

    min_kw: float | None = None
    """The bottom of the band."""
    max_kw: float | None = Field(default=None, ge=0)
    """Its top."""
    cost_per_kwh: float | None = Field(default=None, ge=0)
    """What the plan may spend to keep a kWh inside. By default five times the mean import price."""

    @model_validator(mode="after")
    def _is_a_band(self) -> Self:
        if self.min_kw is None and self.max_kw is None:
            raise ValueError("it has neither min_kw nor max_kw. Add one or both.")
        if self.min_kw is not None and self.max_kw is not None and self.min_kw > self.max_kw:
            raise ValueError(f"min_kw is {self.min_kw:g}, above max_kw ({self.max_kw:g}). Lower it.")
        return self


class DemandResponse(Event):
    cap_kw: float | None = Field(default=None, ge=0)
    """The most to import during the window."""
    penalty_per_kwh: float | None = Field(default=None, ge=0)
    """What a kWh above the cap costs. By default the cap is passed only where the limits force it."""
    reward_per_kwh: float | None = Field(default=None, ge=0)
    """What each kWh of import below the baseline earns."""
    baseline_kw: NumberOrColumn | None = None
    """The agreed baseline: a number or a column. By default the load less the site's own generation."""

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if self.cap_kw is None and self.reward_per_kwh is None:
            raise ValueError("it has neither cap_kw nor reward_per_kwh. Add one or both.")
        if self.cap_kw is None and self.penalty_per_kwh is not None:
            raise ValueError("penalty_per_kwh needs cap_kw. Add it.")
        if self.reward_per_kwh is None and self.baseline_kw is not None:
            raise ValueError("baseline_kw needs reward_per_kwh. Add it.")
        return self

    def baseline(self, horizon: Horizon) -> Floats:
        if self.baseline_kw is None:
            return np.maximum(horizon.net_kw, 0)
        return np.maximum(series(horizon.frame, self.baseline_kw, "demand_response.baseline_kw"), 0)

    def cost(self, horizon: Horizon, grid_kw: Floats) -> float:
        """Return the penalty less the reward, for the horizon's first steps."""
        steps, import_kw = len(grid_kw), np.maximum(grid_kw, 0)
        hours = (self.share(horizon.timeline) * ~horizon.outage)[:steps] * horizon.hours
        penalty = (self.penalty_per_kwh or 0) * np.maximum(import_kw - (self.cap_kw or 0), 0)
        reward = (self.reward_per_kwh or 0) * np.maximum(self.baseline(horizon)[:steps] - import_kw, 0)
        return float(hours @ (penalty - reward))


class Carbon(Settings):
    price_per_kg: float = Field(ge=0)
    """What a kg of CO2 is worth to you, in the tariff's currency."""
    grid_kg_per_kwh: NumberOrColumn
    """The emissions of imported energy: a number or a column. Export earns no credit."""


class Bound(Piece):
    """Import beyond a level, in some steps, at a price."""

    def __init__(
        self, horizon: Horizon, words: str, level_kw: float, price: float, share: Floats, above: bool = True
    ) -> None:
        self.horizon, self.words, self.level_kw, self.price, self.above = (
            horizon,
            words,
            level_kw,
            price,
            above,
        )
        self.share = share * ~horizon.outage
        self.steps = tuple(np.flatnonzero(self.share).tolist())

    @property
    def shape(self) -> Hashable:
        return self.steps, self.above

    def numbers(self) -> Mapping[str, ArrayLike]:
        return {"level_kw": self.level_kw, "step_price": self.price * self.share * self.horizon.hours}

    def build(self, block: Block) -> None:
        from pyomo.core import Constraint, Var

        grid = block.model().grid

        def bound(b: Block, t: int) -> object:
            if self.above:
                return grid.buy[t] - b.beyond[t] <= b.level_kw
            # Throwing generation away fills no valley.
            return grid.buy[t] - grid.sell[t] - grid.curtailed[t] + b.beyond[t] >= b.level_kw

        block.beyond = Var(self.steps, bounds=(0, None))
        block.bound = Constraint(self.steps, rule=bound)
        block.costs += [block.step_price[t] * block.beyond[t] for t in self.steps]

    def limits(self) -> Iterator[Limit]:
        yield Limit(
            f"{self.words} of {amount(self.level_kw)} kW", "kW", {"level_kw": 1 if self.above else -1}
        )

    def shortfalls(self, solved: Solved) -> Iterator[Shortfall]:
        horizon, beyond = self.horizon, np.zeros(self.horizon.steps)
        beyond[list(self.steps)] = solved["beyond"]
        beyond = beyond[: horizon.plan_steps]
        if stretches := runs(beyond > 10 * TINY_KW):
            energy_kwh = beyond.sum() * horizon.hours
            when = horizon.timeline.words(slice(stretches[0].start, stretches[-1].stop))
            yield Shortfall(
                "grid",
                energy_kwh,
                "kWh",
                f"Import is {'above' if self.above else 'below'} {self.words} of {amount(self.level_kw)} kW "
                f"by up to {amount(beyond.max())} kW, and {amount(energy_kwh)} kWh in all, within {when}.",
            )


class Reward(Piece):
    """Import below a baseline earns a reward, and import above it costs nothing extra."""

    def __init__(self, horizon: Horizon, window: DemandResponse) -> None:
        self.horizon, self.window = horizon, window
        self.share = window.share(horizon.timeline) * ~horizon.outage
        self.steps = tuple(np.flatnonzero(self.share).tolist())

    @property
    def shape(self) -> Hashable:
        return self.steps

    def numbers(self) -> Mapping[str, ArrayLike]:
        step_price = (self.window.reward_per_kwh or 0) * self.share * self.horizon.hours
        return {"baseline_kw": self.window.baseline(self.horizon), "step_price": step_price}

    def build(self, block: Block) -> None:
        from pyomo.core import Binary, Constraint, Var

        grid, steps = block.model().grid, self.steps
        block.cut = Var(steps, bounds=(0, None))
        block.responding = Var(steps, domain=Binary)
        block.only_then = Constraint(steps, rule=lambda b, t: b.cut[t] <= b.baseline_kw[t] * b.responding[t])
        block.measured = Constraint(
            steps,
            rule=lambda b, t: (
                b.cut[t] + grid.buy[t]
                <= b.baseline_kw[t] * b.responding[t] + grid.buy_kw[t] * (1 - b.responding[t])
            ),
        )
        block.costs += [-block.step_price[t] * block.cut[t] for t in steps]


def import_wishes(horizon: Horizon) -> Iterator[Bound | Reward]:
    """Yield a piece for each wish that applies within the horizon."""
    if band := horizon.microgrid.import_band:
        price = BAND_PRICES * horizon.price_scale if band.cost_per_kwh is None else band.cost_per_kwh
        always = np.ones(horizon.steps)
        if band.max_kw is not None:
            yield Bound(horizon, "the band's max_kw", band.max_kw, price, always)
        if band.min_kw is not None:
            yield Bound(horizon, "the band's min_kw", band.min_kw, price, always, above=False)
    for window in horizon.microgrid.demand_response:
        share = window.share(horizon.timeline)
        if window.cap_kw is not None and share.any():
            price = 2 * horizon.wish_price if window.penalty_per_kwh is None else window.penalty_per_kwh
            yield Bound(horizon, "the demand-response cap", window.cap_kw, price, share)
        if window.reward_per_kwh and share.any():
            yield Reward(horizon, window)
