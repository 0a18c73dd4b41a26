"""Tiered energy: other prices for what a billing month uses beyond some amount."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.hours import Hours, Slots

TierUnit = Literal["from_kwh", "from_kwh_per_day", "from_kwh_per_kw"]
LIMITS: tuple[TierUnit, ...] = ("from_kwh", "from_kwh_per_day", "from_kwh_per_kw")


class EnergyTier(Hours):
    """The price of energy once a billing month's import, over all its hours, has passed an amount."""

    from_kwh: float | None = Field(default=None, gt=0)
    """The amount at which the tier begins."""
    from_kwh_per_day: float | None = Field(default=None, gt=0)
    """Or that amount for each day of the month."""
    from_kwh_per_kw: float | None = Field(default=None, gt=0)
    """Or that amount for each kW of the month's billed demand."""
    import_price: float
    """Replaces the import price in these hours, up to the next tier."""

    @model_validator(mode="after")
    def _has_one_limit(self) -> Self:
        given = [key for key in LIMITS if getattr(self, key)]
        if len(given) > 1:
            raise ValueError(f"{given[0]} and {given[1]} both say where it begins. Keep one.")
        if not given:
            raise ValueError(f"it does not say where it begins. Add one of {', '.join(LIMITS)}.")
        return self

    @property
    def limit(self) -> tuple[TierUnit, float]:
        return next((key, getattr(self, key)) for key in LIMITS if getattr(self, key))


@dataclass(frozen=True)
class TierRates:
    """Tiers laid on steps, each as what it adds to the price of the one below."""

    unit: TierUnit
    limits: Floats
    extra_price: Floats
    """As [tier, step]."""

    @classmethod
    def of(cls, tiers: Sequence[EnergyTier], slots: Slots, import_price: Floats, factor: float) -> Self:
        """`import_price` is the first tier's as [step, slot], before adders and the `factor`."""
        limits = sorted({tier.limit[1] for tier in tiers})
        prices, price = [import_price.mean(axis=1)], import_price
        for limit in limits:
            for tier in (tier for tier in tiers if tier.limit[1] == limit):
                price = np.where(tier.holds(slots), tier.import_price, price)
            prices.append(price.mean(axis=1))
        return cls(tiers[0].limit[0], np.array(limits), factor * np.diff(prices, axis=0))

    def limits_kwh(self, days: int, billed_kw: float) -> Floats:
        """Return where the tiers begin in a whole month."""
        per_unit = {"from_kwh": 1, "from_kwh_per_day": days, "from_kwh_per_kw": billed_kw}
        return self.limits * per_unit[self.unit]

    def cost_in_turn(self, steps: slice, grid_kwh: Floats, limits_kwh: Floats) -> Floats:
        """Return what the tiers add to each of a month's steps, as its import passes their limits."""
        beyond_kwh = np.maximum(grid_kwh.clip(0).cumsum() - limits_kwh[:, None], 0)
        return np.asarray((self.extra_price[:, steps] * np.diff(beyond_kwh, prepend=0)).sum(axis=0))

    def cost_netted(self, steps: slice, grid_kwh: Floats, limits_kwh: Floats, price: Floats) -> Floats:
        """Return the same under net metering, as SAM bills it.

        Each time-of-use period is netted over the month. Those in deficit share the tiers in proportion to
        their energy, and so do those in surplus.
        """
        extra_price = self.extra_price[:, steps]
        _, period = np.unique(np.vstack([price, extra_price]).round(9), axis=1, return_inverse=True)
        net_kwh = np.bincount(period, grid_kwh)
        pooled_kwh = np.where(net_kwh > 0, net_kwh.clip(0).sum(), -net_kwh.clip(max=0).sum())
        share_beyond = np.maximum(1 - limits_kwh[:, None] / np.maximum(pooled_kwh, 1e-9), 0)
        return np.asarray(grid_kwh * (extra_price * share_beyond[:, period]).sum(axis=0))
