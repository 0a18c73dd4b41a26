"""Choosing a battery: a linear program proposes sizes, and replays on forecasts judge them."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast.life_settings import YEAR_DAYS, LifeSettings, Quote
from gridcast.studies.cases import Case
from gridcast.studies.finance import Finance, Holding
from gridcast.studies.life import MOST_FAILED_SHARE, Life
from gridcast.studies.lifetime import BatteryBay
from gridcast.studies.operators import Day, with_batteries
from gridcast.studies.projection import projected
from gridcast.studies.sweep import run_cases
from gridcast_core.days import step_of
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.sizing import Size, SizingModel
from gridcast_scheduler.outlook import MOST_STEPS, Outlook
from gridcast_scheduler.state import State

STEPS = {"Smaller": (0.6, 0.6), "Longer": (1.5, 1.0)}
"""Factors on capacity and power. Forecast error makes a battery worth less, and spare energy worth more."""
MOST_PROPOSED = 4
FADING = {"saving": 1.0}
"""Until its life is run, a battery's saving is taken to shrink in proportion to its capacity."""
BEAR_ON_A_LIFE = {"years", "replace_at_health", "service_life_years", "plan_every_day", "cell_cost_per_kwh"}
"""Replays get only the settings that bear on them, so that other finance finds them in the store."""
DISCOUNTS = (1.0, 0.5, 0.25, 0.1)
"""Where no battery pays, the first of these shares of its price at which one would is tried."""


@dataclass(frozen=True)
class Candidate:
    """One battery, replayed and priced."""

    quote: Quote
    battery: Battery
    saving_bound: float
    """A year's saving on the bill under perfect foresight, with no wear or fade."""
    replay: Life
    """Its first year."""
    finance: Finance
    is_lived: bool = False
    """Whether the finance rests on a life study, and not on `FADING`."""

    @property
    def name(self) -> str:
        return self.quote.name

    @property
    def size(self) -> Size:
        return _size(self.battery)

    @cached_property
    def figures(self) -> dict[str, Any]:
        """Plain data, as in summary.json."""
        money, replaced_on = self.finance.figures(), self.finance.holdings[0].replaced_on
        return {
            "name": self.name,
            "capacity_kwh": self.battery.capacity_kwh,
            "power_kw": self.battery.power_kw,
            "cell": self.battery.cell_model.name,
            "cost": money.pop("purchase"),
            "saving_bound": self.saving_bound,
            "saving": self.replay.figures["saving_per_year"],
            "years_to_replacement": replaced_on[0] / YEAR_DAYS if replaced_on else None,
            "fade_measured": self.is_lived,
            **money,
            **{key: self.replay.figures[key] for key in ("failed_plans", "bills", "monthly_peaks_kw")},
        }

    @property
    def is_sound(self) -> bool:
        """Whether its figures rest on plans, and not on the rule that stands in for failed ones."""
        return bool(self.replay.figures["failed_plans"] <= MOST_FAILED_SHARE * len(self.replay.daily))


class Sizing:
    """The search for one site. Its only battery says what kind is sought, and at what prices."""

    def __init__(self, microgrid: Microgrid, days: Sequence[Day], settings: LifeSettings) -> None:
        self.microgrid, self.days, self.settings = microgrid, days, settings
        self.battery, self.rounds_per_year = microgrid.battery[0], YEAR_DAYS / len(days)
        outlook = _whole(days)
        self.is_coarse = step_of(outlook.frame.index) > step_of(days[0][0].actual.index)
        self.model = SizingModel(Horizon(with_batteries(microgrid, ()), outlook, State()), self.battery)
        self.optimum = self._best_at(1.0)
        self.untried: Quote | None = None
        """A size that still promised more when the search ended."""

    def bound(self, size: Size) -> float:
        return self.model.saving(size) * self.rounds_per_year

    def candidates(self, quotes: Sequence[Quote], executor: Executor, store: Path | None) -> list[Candidate]:
        """Replay a year of each size. Then run the best one's life, until the best is one that was lived."""
        found = self._searched(quotes, executor, store)
        whole = LifeSettings(**self.settings.model_dump(include=BEAR_ON_A_LIFE))
        while (best := best_of(found)) and not best.is_lived:
            (life,) = self._lives([best.quote], whole, executor, store)
            lived = replace(best, finance=self._finance(best.quote, life, {}), is_lived=True)
            found = [lived if each is best else each for each in found]
        return found

    def _searched(self, quotes: Sequence[Quote], executor: Executor, store: Path | None) -> list[Candidate]:
        """Replay the program's size, a smaller one and the quotes. Then climb from the better of the two."""
        sizes = (self._best_at(discount) for discount in DISCOUNTS)
        if (centre := next((size for size in sizes if size.capacity_kwh), None)) is None:
            return self._replayed(quotes, executor, store)
        name = "Best with foresight" if self.optimum.capacity_kwh else "Best at a lower price"
        first = [_scaled(name, centre, (1, 1)), _scaled("Smaller", centre, STEPS["Smaller"])]
        found = self._replayed([*first, *quotes], executor, store)
        proposed, quoted = found[: len(first)], found[len(first) :]
        while (further := self._most_promising(proposed)) and len(proposed) < MOST_PROPOSED:
            proposed += self._replayed([further], executor, store)
        self.untried = further
        return [*proposed, *quoted]

    def _most_promising(self, tried: Sequence[Candidate]) -> Quote | None:
        """Return a step from the best size so far that is likely to be worth more, if there is one."""
        best, names = max(tried, key=lambda each: each.figures["npv"]), [each.name for each in tried]
        steps = [
            _scaled(f"{name} still" if name in names else name, best.size, factors)
            for name, factors in STEPS.items()
            if not (name == "Smaller" and best is tried[0])
        ]
        steps = [step for step in steps if not any(np.allclose(_size(step), each.size) for each in tried)]
        hoped = [self._hoped_npv(_size(step), best) for step in steps]
        return steps[int(np.argmax(hoped))] if steps and max(hoped) > best.figures["npv"] else None

    def _hoped_npv(self, size: Size, like: Candidate) -> float:
        """Suppose that a size ages as another did, and falls short of its bound by half that one's share."""
        saving, (holding,) = like.figures["saving"], like.finance.holdings
        if min(saving, like.saving_bound) <= 0:
            return -np.inf
        gain = self.bound(size) * (1 + saving / like.saving_bound) / 2 / saving
        resized = replace(holding, battery=like.battery.resized(*np.divide(size, like.size)))
        return Finance(self.settings, [resized], gain * like.finance.savings).npv()

    def _best_at(self, price_factor: float) -> Size:
        """Price a kWh and a kW by what each costs over the study, in years of the first one's saving."""
        settings, battery = (
            self.settings.model_copy(update={"installation_cost": 0, "grant": 0}),
            self.battery,
        )
        replaced_on = range(settings.service_days, settings.days, settings.service_days)
        one_a_year = np.full(settings.days, 1 / YEAR_DAYS)
        prices = []
        for unit in (battery.resized(1 / battery.capacity_kwh, 0), battery.resized(0, 1 / battery.power_kw)):
            money = Finance(settings, [Holding(unit, replaced_on)], one_a_year).investment(price_factor)
            rate = settings.discount_rate
            prices.append(
                money.present_cost(rate) / money.present(money.savings, rate) / self.rounds_per_year
            )
        return self.model.best(*prices)

    def _replayed(self, quotes: Sequence[Quote], executor: Executor, store: Path | None) -> list[Candidate]:
        once = LifeSettings(
            years=len(self.days) / YEAR_DAYS,
            replace_at_health=0.5,
            cell_cost_per_kwh=self.settings.cell_cost_per_kwh,
        )
        return [
            Candidate(q, self._battery(q), self.bound(_size(q)), life, self._finance(q, life, FADING))
            for q, life in zip(quotes, self._lives(quotes, once, executor, store), strict=True)
        ]

    def _lives(
        self, quotes: Sequence[Quote], settings: LifeSettings, executor: Executor, store: Path | None
    ) -> Iterator[Life]:
        cases = [self._case(quote) for quote in quotes]
        lives = run_cases(self.microgrid, self.days, list(dict.fromkeys(cases)), settings, executor, store)
        for case in cases:
            if isinstance(life := lives[case], Exception):
                raise life
            yield life

    def _case(self, quote: Quote) -> Case:
        size, power = np.divide(_size(quote), _size(self.battery)).tolist()
        return Case(size=size, power=power, cell=quote.cell)

    def _battery(self, quote: Quote) -> Battery:
        (battery,) = self._case(quote).site(self.microgrid, self.settings).battery
        return battery.model_copy(update={"capacity_kwh": quote.capacity_kwh})

    def _finance(self, quote: Quote, life: Life, elasticity: Mapping[str, float]) -> Finance:
        bay = BatteryBay(self._battery(quote), self.settings)
        table = projected(life.daily, range(1, self.settings.days + 1), [bay], elasticity)
        finance = Finance(self.settings, [bay.holding], table["saving"].to_numpy())
        return finance if quote.cost is None else _as_quoted(finance, quote.cost)


def best_of(candidates: Sequence[Candidate]) -> Candidate | None:
    """Return the one with the highest NPV, of those that could be planned."""
    sound = [candidate for candidate in candidates if candidate.is_sound]
    return max(sound, key=lambda candidate: candidate.figures["npv"], default=None)


def _as_quoted(finance: Finance, cost: float) -> Finance:
    """What a quote asks above the equipment's price is installation. Below it, the equipment is cheaper."""
    (holding,), battery = finance.holdings, finance.holdings[0].battery
    usual = holding.cells_price + holding.inverter_price
    factor = min(cost / usual, 1.0) if usual else 1.0
    prices = {key: factor * getattr(battery, key) for key in ("replacement_cost_per_kwh", "cost_per_kw")}
    return Finance(
        finance.settings.model_copy(update={"installation_cost": cost - factor * usual}),
        [replace(holding, battery=battery.model_copy(update=prices))],
        finance.savings,
    )


def _size(battery: Battery | Quote) -> Size:
    return Size(battery.capacity_kwh, battery.power_kw)


def _scaled(name: str, size: Size, factors: Sequence[float]) -> Quote:
    """Return a size near another, in two significant figures."""
    capacity_kwh, power_kw = (float(f"{each:.2g}") for each in np.multiply(size, factors))
    return Quote(name=name, capacity_kwh=capacity_kwh, power_kw=power_kw)


def _whole(days: Sequence[Day]) -> Outlook:
    """Return what really came as one outlook, on steps that are long enough for one model."""
    actual, first = pd.concat([stretch.actual for day in days for stretch in day]), days[0][0]
    step = step_of(first.actual.index)
    joined = ceil(len(actual) / MOST_STEPS)
    while pd.Timedelta(hours=1) % (joined * step) and joined * step < pd.Timedelta(hours=1):
        joined += 1
    frame = actual.groupby(np.arange(len(actual)) // joined).mean()
    frame.index = pd.date_range(actual.index[0], periods=len(frame), freq=joined * step)
    return Outlook(frame, data_step=first.outlook.data_step if joined == 1 else None)
