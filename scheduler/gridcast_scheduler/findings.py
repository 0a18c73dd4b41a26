"""What a plan tells its operator besides set-points."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True)
class Reason:
    """Why one asset does one thing for a while."""

    asset: str
    action: str
    start: datetime
    end: datetime
    energy_kwh: float
    money: float
    """What the block saves. Charging a battery costs, and is negative."""
    sentence: str


@dataclass(frozen=True)
class LimitCost:
    """What one unit more of a binding limit would save, at most."""

    limit: str
    unit: str
    money: float
    sentence: str


@dataclass(frozen=True)
class Shortfall:
    """A soft constraint that the plan cannot meet in full."""

    asset: str
    amount: float
    unit: str
    sentence: str


def amount(value: float) -> str:
    """Write a power, an energy or a temperature with the digits that matter."""
    digits = 0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2 if abs(value) >= 0.1 else 4
    text = f"{value:,.{digits}f}"
    return text.rstrip("0").rstrip(".") if digits else text
