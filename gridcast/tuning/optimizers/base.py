"""The ask/tell interface that every optimizer shares."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gridcast_core.errors import UserError

Array = NDArray[np.float64]
Iteration = Generator[Array, Array, None]
"""Yields batches of points, [member, dimension], and is sent their costs."""

EPSILON = 1e-12
SMALLEST_POPULATION = 4


class Optimizer(ABC):
    """Minimises over [-1, 1]^dimensions. Ask for a batch of points, then tell their costs.

    The same seed, progress and costs give the same points, so a search resumes by being told its past again.
    For one seed, every optimizer starts from the same population, whose leading rows are `first`.
    `reach` is each coordinate's largest mutation, infinite for a category, for methods that use one.

    A subclass writes `iterate` in its paper's notation: the population `x` and its `cost`, the best point so
    far `best`, the iteration `t` from 1, and `s`, which is the papers' t/T.
    """

    title: ClassVar[str]

    def __init__(
        self,
        dimensions: int,
        population: int = 20,
        seed: int | Sequence[int] = 0,
        first: ArrayLike | None = None,
        reach: ArrayLike = 0.5,
    ) -> None:
        if population < SMALLEST_POPULATION:
            raise UserError(f"population is {population}. Use at least {SMALLEST_POPULATION}.")
        self.size, self.dimensions = population, dimensions
        self.reach: Array = np.broadcast_to(np.asarray(reach, dtype=float), dimensions)
        self.rng = np.random.default_rng(seed)
        self.x: Array = self.anywhere(population)
        if first is not None:
            given = np.atleast_2d(np.asarray(first, dtype=float))
            self.x[: len(given)] = given
        self.cost: Array = np.full(population, np.inf)
        self.best: Array = self.x[0].clip(-1, 1)
        self.best_cost = np.inf
        self.t, self.s = 0, 0.0
        self._progress = 0.0
        self._search = self._iterations()
        self._asked: Array | None = None
        self._told: Array | None = None

    def ask(self, progress: float) -> Array:
        """Return the next points to score. `progress` runs from 0 to 1 as the budget is spent."""
        if self._asked is None:
            self._progress = min(progress, 1.0)
            self._asked = next(self._search) if self._told is None else self._search.send(self._told)
        return self._asked.copy()

    def tell(self, costs: ArrayLike) -> None:
        """Give the cost of each point just asked for. Anything not finite is a failure."""
        told = np.asarray(costs, dtype=float)
        if self._asked is None or told.shape != (len(self._asked),):
            raise ValueError("tell() takes one cost for each point of the latest ask().")
        told = np.where(np.isfinite(told), told, np.inf)
        if told.min() < self.best_cost:
            self.best, self.best_cost = self._asked[told.argmin()].copy(), float(told.min())
        self._asked, self._told = None, told

    def run(self, cost_of: Callable[[Array], float], evaluations: int) -> Array:
        """Score exactly that many points in this process, and return the best."""
        spent = 0
        while spent < evaluations:
            points = self.ask(progress_of(spent, evaluations, self.size))
            costs = [cost_of(point) for point in points[: evaluations - spent]]
            self.tell(costs + [np.inf] * (len(points) - len(costs)))
            spent += len(costs)
        return self.best

    def start(self) -> None:  # noqa: B027
        """Set up any state of the method's own, once the first population is scored."""

    @abstractmethod
    def iterate(self) -> Iteration:
        """Run one iteration."""

    def _iterations(self) -> Iteration:
        yield from self.move(self.x)
        self.start()
        while True:
            self.t, self.s = self.t + 1, self._progress
            yield from self.iterate()

    def score(self, points: Array) -> Generator[Array, Array, tuple[Array, Array]]:
        """Clip points to the bounds, and return them with their costs."""
        points = np.nan_to_num(points).clip(-1, 1)
        return points, (yield points)

    def move(self, points: Array, members: ArrayLike | None = None) -> Iteration:
        """Replace the members, by default all, whatever the new points cost."""
        rows = self._rows(members)
        self.x[rows], self.cost[rows] = yield from self.score(points)

    def improve(
        self, points: Array, members: ArrayLike | None = None
    ) -> Generator[Array, Array, NDArray[np.bool_]]:
        """Move each member only if its point is better, and return which points were taken."""
        points, costs = yield from self.score(points)
        taken = np.zeros(len(points), dtype=bool)
        for index, member in enumerate(self._rows(members)):
            if costs[index] < self.cost[member]:
                self.x[member], self.cost[member], taken[index] = points[index], costs[index], True
        return taken

    def _rows(self, members: ArrayLike | None) -> NDArray[np.intp]:
        return np.arange(self.size) if members is None else np.asarray(members, dtype=np.intp)

    def r(self) -> Array:
        """Draw U(0, 1) for each coordinate of each member."""
        return self.rng.random((self.size, self.dimensions))

    def scalars(self, low: float = 0.0, high: float = 1.0) -> Array:
        """Draw one uniform number for each member, as a column."""
        return self.rng.uniform(low, high, (self.size, 1))

    def normal(self) -> Array:
        return self.rng.standard_normal((self.size, self.dimensions))

    def levy(self) -> Array:
        """Draw Lévy steps of index 1.5 by Mantegna's method."""
        return np.asarray(0.6966 * self.normal() / np.abs(self.normal()) ** (2 / 3))

    def anywhere(self, count: int) -> Array:
        return self.rng.uniform(-1, 1, (count, self.dimensions))

    def others(self, count: int) -> Array:
        """Draw for each member that many distinct other members: [count, member, dimension]."""
        order = self.rng.random((self.size, self.size)) + np.eye(self.size)
        return self.x[order.argsort(axis=1)[:, :count].T]

    def borrowed(self, weights: Array | None = None) -> Array:
        """Take each coordinate from a member drawn anew for it, in proportion to `weights`."""
        shares = None if weights is None else weights / weights.sum()
        donors = self.rng.choice(self.size, self.x.shape, p=shares)
        return self.x[donors, np.arange(self.dimensions)]

    def order(self) -> NDArray[np.intp]:
        """Return the members from fittest to worst."""
        return self.cost.argsort(kind="stable")

    def ranks(self) -> Array:
        """Return each member's rank, 1 for the fittest."""
        return np.asarray(self.order().argsort() + 1, dtype=float)

    def finite_costs(self) -> Array:
        """Return the costs with failures counted as the worst success, for use in a formula."""
        finite = np.isfinite(self.cost)
        return np.where(finite, self.cost, self.cost[finite].max() if finite.any() else 0.0)

    def encircle(self, leader: Array, stride: Array | None = None) -> Array:
        """Return leader - A |2 r leader - x|, where the stride A is by default U(-a, a), a = 2 - 2s."""
        if stride is None:
            stride = (2 - 2 * self.s) * (2 * self.r() - 1)
        return leader - stride * np.abs(2 * self.r() * leader - self.x)


def progress_of(spent: int, evaluations: int, population: int) -> float:
    """Return t/T for the next iteration. The first population comes before the T iterations."""
    return min(spent / max(evaluations - population, 1), 1.0)
