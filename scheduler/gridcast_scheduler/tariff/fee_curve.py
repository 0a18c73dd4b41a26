"""What a billed demand costs: a price for each kW, which tiers bend and steps lift."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Floats

STEP_MARGIN = 0.001
"""A step's fee is due from its edge on, so plans stay this share below it."""


class Kink(NamedTuple):
    """From this demand on, the price of a kW changes by `per_kw`, and `jump` is due once."""

    from_kw: float
    per_kw: float
    jump: float

    @property
    def below_kw(self) -> float:
        """The highest demand that is safely short of it."""
        return self.from_kw * (1 - STEP_MARGIN) if self.jump else self.from_kw


@dataclass(frozen=True)
class FeeCurve:
    """A piecewise linear cost that never falls as demand rises."""

    per_kw: float
    base: float = 0.0
    kinks: tuple[Kink, ...] = ()

    @classmethod
    def weighted_sum(cls, curves: Iterable[tuple[Self, float]]) -> Self:
        per_kw, base, kinks = 0.0, 0.0, list[Kink]()
        for curve, weight in curves:
            per_kw += weight * curve.per_kw
            base += weight * curve.base
            kinks += [Kink(kink.from_kw, weight * kink.per_kw, weight * kink.jump) for kink in curve.kinks]
        return cls(per_kw, base, tuple(sorted(kinks)))

    def __call__(self, demand_kw: ArrayLike) -> Floats:
        demand_kw = np.asarray(demand_kw, dtype=float)
        cost = self.per_kw * demand_kw + self.base
        for from_kw, per_kw, jump in self.kinks:
            cost = cost + (demand_kw >= from_kw) * (jump + per_kw * (demand_kw - from_kw))
        return np.asarray(cost)

    @property
    def is_charged(self) -> bool:
        return bool(self.per_kw or self.base or self.kinks)

    def slope(self, demand_kw: float) -> float:
        """Return the price of one more kW."""
        return self.per_kw + sum(kink.per_kw for kink in self.kinks if kink.from_kw <= demand_kw)

    @property
    def steepest(self) -> float:
        """The most that a kW can cost, with each jump spread over a hundredth of the demand at its edge."""
        return self.per_kw + sum(max(kink.per_kw, 0) + 100 * kink.jump / kink.from_kw for kink in self.kinks)

    def flat_until(self, demand_kw: float) -> float:
        """Return the highest demand, up to the next kink, that costs no more than this one."""
        ahead = [kink.below_kw for kink in self.kinks if kink.from_kw > demand_kw]
        return max(demand_kw, ahead[0]) if ahead and self.slope(demand_kw) <= 0 else demand_kw
