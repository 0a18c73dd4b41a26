"""One block of the Pyomo model, together with the numbers that fill it for one plan."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from gridcast_scheduler.arrays import Floats, Indices
from gridcast_scheduler.findings import Shortfall

Block = Any
"""A Pyomo block, whose components are attributes that no type describes."""
Parameters = Mapping[str, ArrayLike]
"""Numbers and arrays for a block's mutable parameters, by name."""


class Limit(NamedTuple):
    """A limit that may bind, and how the block's data would change if it were one unit looser.

    A name with a dot is another block's. Where several blocks hold one limit, they use the same words.
    """

    words: str
    unit: str
    looser: Parameters


@dataclass(frozen=True)
class BlockSolution:
    """One block's share of a solution."""

    key: str
    values: Floats
    row_duals: Floats
    columns: Mapping[str, Indices]
    rows: Mapping[str, Indices]

    def __getitem__(self, variable: str) -> Floats:
        return self.values[self.columns[f"{self.key}.{variable}"]]

    def dual(self, constraint: str) -> Floats:
        return self.row_duals[self.rows[f"{self.key}.{constraint}"]]


class ModelBlock(ABC):
    """The model is built once for each shape and refilled for each plan.

    So `build` may depend on `shape` and on the sizes of the data, but never on the data's values.
    """

    @cached_property
    def data(self) -> Parameters:
        return self.numbers()

    @abstractmethod
    def numbers(self) -> Parameters:
        """Return the numbers and arrays that become the block's mutable parameters, under these names."""

    @property
    def shape(self) -> Hashable:
        return ()

    @abstractmethod
    def build(self, block: Block) -> None:
        """Add variables and constraints, and append the block's costs to `block.costs`.

        A binary that only forbids something which seldom pays, such as charging while discharging, is
        appended to `block.guards`. It must cost nothing and share no row with another guard. The solver
        leaves its rows out until a solution breaks them. One that says on which side of a kink a continuous
        curve lies goes into `block.regions` as well, and one that it pays to switch back and forth into
        `block.switches`.
        """

    def limits(self) -> Iterator[Limit]:
        yield from ()

    def shortfalls(self, solved: BlockSolution) -> Iterator[Shortfall]:
        yield from ()

    def notes(self) -> Iterator[str]:
        yield from ()
