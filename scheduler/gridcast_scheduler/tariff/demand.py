"""The site file's `[[tariff.demand]]` tables."""

from functools import cached_property
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gridcast_core.settings import AnyCase, OneOrMore, Settings
from gridcast_scheduler.tariff.fee_curve import FeeCurve, Kink
from gridcast_scheduler.tariff.hours import Hours, MonthNumbers

ALL_HOURS = "all_hours"
MOST_KINKS = 50
MOST_RATCHET_MONTHS = 60


class DemandStep(Settings):
    """One of the fixed fees of a charge that goes in steps."""

    from_kw: float = Field(ge=0)
    """The fee is due from this demand up to the next step's."""
    fee: float = Field(ge=0)
    """The whole fee for the period."""


class DemandTier(Settings):
    """Another price for the demand above some level."""

    from_kw: float = Field(gt=0)
    """Where the tier begins."""
    charge_per_kw: float = Field(ge=0)
    """The price of each kW from there up to the next tier."""


class Demand(Hours):
    """A charge on each billing month's or year's highest import within some hours."""

    name: Annotated[str, Field(min_length=1)] | None = None
    """Names the peak in the state file. Entries with one name share one peak, and so can add up hours."""
    period: Annotated[Literal["month", "year"], AnyCase] = "month"
    """Whether it is billed for each month, or once for each year."""
    year_begins: int = Field(default=1, ge=1, le=12)
    """The month in which that year begins: 10 for a contract that runs from October."""
    highest_days: int = Field(default=1, ge=1, le=28)
    """Billed demand is the mean of this many of the highest daily peaks."""
    minimum_kw: float = Field(default=0, ge=0)
    """At least this demand is billed."""
    charge_per_kw: float | None = Field(default=None, ge=0)
    """The price of each kW of billed demand, for the whole period. Needed unless there are `steps`."""
    tiers: Annotated[tuple[DemandTier, ...], OneOrMore] = Field(default=(), max_length=MOST_KINKS)
    """Other prices for the kW above some levels."""
    steps: Annotated[tuple[DemandStep, ...], OneOrMore] = Field(default=(), max_length=MOST_KINKS)
    """Fixed fees by billed demand, in place of a price for each kW."""
    ratchet: float = Field(default=0, ge=0, le=1)
    """Billed demand is at least this share of the highest peak of the months before."""
    ratchet_months: int = Field(default=11, ge=1, le=MOST_RATCHET_MONTHS)
    """How many months the ratchet looks back."""
    ratchet_set_in: MonthNumbers = tuple(range(1, 13))
    """The months whose peaks count for the ratchet."""

    @model_validator(mode="after")
    def _has_one_price(self) -> Self:
        if self.steps and (self.charge_per_kw or self.tiers):
            other = "tiers" if self.tiers else "charge_per_kw"
            raise ValueError(f"steps and {other} both price the same peak. Keep one, or write two entries.")
        if not self.steps and self.charge_per_kw is None:
            raise ValueError("charge_per_kw is missing. Add it, or give steps.")
        for key, levels in (("steps", self.steps), ("tiers", self.tiers)):
            if len({level.from_kw for level in levels}) < len(levels):
                raise ValueError(f"two of its {key} have the same from_kw. Keep one.")
        if any(kink.jump < 0 for kink in self.curve.kinks):
            raise ValueError("in its steps, a higher from_kw has a lower fee. Give each step's whole fee.")
        return self

    @model_validator(mode="after")
    def _ratchets_monthly_peaks(self) -> Self:
        if self.ratchet and (self.period == "year" or self.highest_days > 1):
            other = 'period = "year"' if self.period == "year" else "highest_days"
            raise ValueError(f"ratchet looks back to monthly peaks, so it cannot go with {other}. Keep one.")
        return self

    @model_validator(mode="after")
    def _only_a_year_begins(self) -> Self:
        if self.year_begins != 1 and self.period != "year":
            raise ValueError('year_begins needs period = "year". Add that, or remove year_begins.')
        return self

    @property
    def label(self) -> str:
        """The name, or else one made of the terms, so that reordering the site file moves no peak."""
        whole_day = self.start == "00:00" and self.end in ("00:00", "24:00")
        words = list(self.days) if len(self.days) < 7 else []
        words += [ALL_HOURS if whole_day else f"{self.start}-{self.end}"]
        words += ["yearly"] if self.period == "year" else []
        words += [f"highest_{self.highest_days}"] if self.highest_days > 1 else []
        return self.name or "_".join(words)

    @property
    def period_months(self) -> int:
        return 12 if self.period == "year" else 1

    @cached_property
    def curve(self) -> FeeCurve:
        fees = dict(sorted({0.0: 0.0, **{step.from_kw: step.fee for step in self.steps}}.items()))
        prices = {0.0: self.charge_per_kw or 0.0, **{tier.from_kw: tier.charge_per_kw for tier in self.tiers}}
        jumps = [Kink(edge, 0.0, fees[edge] - fees[below]) for below, edge in pairwise(fees)]
        bends = [Kink(edge, prices[edge] - prices[below], 0.0) for below, edge in pairwise(sorted(prices))]
        return FeeCurve(prices[0], fees[0], tuple(kink for kink in jumps + bends if kink.jump or kink.per_kw))

    def require_same_peak(self, other: "Demand") -> None:
        """Refuse an entry of the same label that could not be billed on one peak with this one."""
        for key in ("period", "year_begins", "highest_days"):
            if getattr(self, key) != getattr(other, key):
                raise ValueError(
                    f"two demand charges have the name '{self.label}' and differ in {key}. "
                    "Give each its own name."
                )
        overlap = self.period == "year" or set(self.months) & set(other.months)
        if overlap and not (self.name and (self.curve, self.minimum_kw) == (other.curve, other.minimum_kw)):
            raise ValueError(
                f"two demand charges are both '{self.label}' in the same {self.period}. "
                "Give each its own name, or the same name and charge_per_kw if they share one peak."
            )
