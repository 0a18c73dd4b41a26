"""The price that a plan puts on a new peak."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from gridcast_scheduler.tariff import DemandCharge

if TYPE_CHECKING:
    from gridcast_scheduler.horizon import Horizon


class PeakPrice(NamedTuple):
    free_kw: float
    """Import up to this level costs the plan nothing."""
    per_kw: float


def peak_price(charge: DemandCharge, horizon: Horizon) -> PeakPrice:
    return PeakPrice(charge.floor_kw(horizon.state.peaks), charge.price_per_kw)
