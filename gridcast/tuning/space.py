"""Search spaces: each setting is one coordinate in [-1, 1], which is all that an optimizer sees."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from gridcast_core.errors import UserError


@dataclass(frozen=True)
class _Range:
    low: float
    high: float
    log: bool = False
    """Search the logarithm, as suits a learning rate."""
    mutation: float | None = None
    """The largest change that `building_ga` makes at once. By default, a quarter of the range."""

    def __post_init__(self) -> None:
        if not -math.inf < self.low <= self.high < math.inf:
            raise UserError(f"The range {self.low} to {self.high} must be finite, with the lower end first.")
        if self.log and self.low <= 0:
            raise UserError(f"The logarithmic range {self.low} to {self.high} must start above zero.")

    @property
    def reach(self) -> float:
        if self.mutation is None or self.low == self.high:
            return 0.5
        return 2 * self.mutation / (self.high - self.low)

    def encode(self, value: float | None) -> float:
        if value is None:
            return 0.0
        low, high = map(self._scaled, self._ends())
        inside = self._scaled(min(max(value, self.low), self.high))
        return 2 * (inside - low) / (high - low) - 1 if high > low else 0.0

    def decode(self, coordinate: float) -> Any:
        low, high = map(self._scaled, self._ends())
        value = low + (high - low) * (float(coordinate) + 1) / 2
        return self._rounded(min(max(math.exp(value) if self.log else value, self.low), self.high))

    def around(self, value: float, share: float) -> Self:
        """Return that share of this range, as nearly centred on `value` as its ends allow."""
        centre = min(max(self.encode(value), share - 1), 1 - share)
        return replace(self, low=self.decode(centre - share), high=self.decode(centre + share))

    def _scaled(self, value: float) -> float:
        return math.log(value) if self.log else value

    def _ends(self) -> tuple[float, float]:
        return self.low, self.high

    def _rounded(self, value: float) -> float:
        return float(value)


@dataclass(frozen=True)
class Float(_Range):
    """Any number from `low` to `high`."""

    digits: int | None = None
    """Keep this many significant digits, so that results read well and near-repeats cost nothing."""

    def _rounded(self, value: float) -> float:
        rounded = value if self.digits is None else float(f"{value:.{self.digits}g}")
        return float(min(max(rounded, self.low), self.high))


@dataclass(frozen=True)
class Integer(_Range):
    """A whole number from `low` to `high`, both included."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.low % 1 or self.high % 1:
            raise UserError(f"The integer range {self.low} to {self.high} needs whole numbers at its ends.")

    def _ends(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5

    def _rounded(self, value: float) -> int:
        return round(value)


@dataclass(frozen=True)
class Choice:
    """One of several options: numbers, words, booleans, or lists of those."""

    options: Sequence[Any]
    reach = math.inf

    def __post_init__(self) -> None:
        if isinstance(self.options, str) or not len(self.options):
            raise UserError(f"A choice needs a list of options, not {self.options!r}.")

    def encode(self, value: Any) -> float:
        if value not in self.options:
            return 0.0
        return (2 * list(self.options).index(value) + 1) / len(self.options) - 1

    def decode(self, coordinate: float) -> Any:
        return self.options[min(int((coordinate + 1) / 2 * len(self.options)), len(self.options) - 1)]

    def around(self, value: Any, share: float) -> Self:
        """Options have no order, so all of them stay."""
        return self


Dimension = Float | Integer | Choice
Space = Mapping[str, Dimension]


def decode(space: Space, point: Iterable[float]) -> dict[str, Any]:
    """Return the settings at a point."""
    return {name: space[name].decode(x) for name, x in zip(space, point, strict=True)}


def encode(space: Space, settings: Mapping[str, Any]) -> list[float]:
    """Return the point nearest to the settings."""
    return [dimension.encode(settings[name]) for name, dimension in space.items()]
