"""Feature selection: a Pearson filter, a binary search, variance inflation and an add-back check."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gridcast.tuning.optimizers import OPTIMIZERS, optimizer_name
from gridcast.tuning.optimizers.base import Array
from gridcast_core.errors import UserError

LEAST_CORRELATION = 0.1
COLLINEAR_VIF = 10
RESTORING_GAIN = 0.015
"""The paper saw no dropped feature gain more. It gives the stages, and the other numbers are chosen here."""
POPULATION, ITERATIONS = 20, 30
FOLDS = 3
RIDGE = 1e-3
FEWEST_ROWS = 40


@dataclass(frozen=True)
class Selection:
    features: tuple[str, ...]
    table: pd.DataFrame
    """For each candidate: correlation, outcome (filtered, dropped, selected or restored), vif, collinear,
    and for those left out, the share of error saved by adding it alone (gain) and with those that gain more
    (cumulative_gain)."""
    error: float
    """Ridge regression's validation RMSE with the selection, over the target's standard deviation."""


def select_features(
    features: Mapping[str, ArrayLike] | pd.DataFrame,
    target: ArrayLike,
    *,
    optimizer: str = "pdo",
    seed: int = 0,
    exempt: Collection[str] = (),
    gap: int = 0,
) -> Selection:
    """Choose among features, each one column or several (its lags, say), with rows in time order.

    Pass training rows only. `exempt` features skip the Pearson filter, which cannot see what a sine and
    cosine do together. `gap` rows are left out before each validation fold, where samples overlap.
    """
    method = OPTIMIZERS[optimizer_name(optimizer)]
    ridge = _Ridge({str(name): values for name, values in features.items()}, target, gap)
    table = pd.DataFrame({"correlation": ridge.correlations, "outcome": "filtered"}).rename_axis("feature")
    passed = table.index[(table["correlation"] >= LEAST_CORRELATION) | table.index.isin(exempt)]
    candidates = np.array(passed if len(passed) else [table["correlation"].idxmax()])

    def chosen(point: Array) -> list[str]:
        return list(candidates[point >= 0] if point.max() >= 0 else [candidates[point.argmax()]])

    def cost(point: Array) -> float:
        return 0.99 * ridge.error(chosen(point)) + 0.01 * len(chosen(point)) / len(table)

    selected = chosen(method(len(candidates), POPULATION, seed).run(cost, POPULATION * (ITERATIONS + 1)))
    table.loc[candidates, "outcome"] = "dropped"
    table.loc[selected, "outcome"] = "selected"
    gains, restored = _add_back(ridge, selected)
    table.loc[restored, "outcome"] = "restored"
    kept = tuple(name for name in table.index if name in selected + restored)
    table["vif"] = variance_inflation(pd.DataFrame({name: ridge.strongest[name] for name in kept}))
    table["collinear"] = table["vif"] > COLLINEAR_VIF
    return Selection(kept, table.join(gains), ridge.error(kept))


def variance_inflation(columns: pd.DataFrame) -> "pd.Series[float]":
    """Return 1 / (1 - R²) of each column regressed on the others. Exact collinearity gives infinity."""
    centred = (columns - columns.mean()).to_numpy(dtype=float)
    factors = []
    for at, column in enumerate(centred.T):
        others = np.delete(centred, at, axis=1)
        unexplained = np.square(column - others @ np.linalg.lstsq(others, column)[0]).sum()
        total = np.square(column).sum()
        factors.append(total / unexplained if unexplained > 1e-12 * total else np.inf)
    return pd.Series(factors, columns.columns, dtype=float)


class _Ridge:
    """Ridge regression on expanding-window folds. Moments are summed once, so a subset costs one solve."""

    def __init__(self, features: Mapping[str, ArrayLike], target: ArrayLike, gap: int) -> None:
        y = np.asarray(target, dtype=float)
        blocks = {name: np.asarray(values, dtype=float) for name, values in features.items()}
        if not blocks or any(len(block) != len(y) for block in blocks.values()):
            raise UserError(f"Feature selection needs features, each with the target's {len(y)} rows.")
        data = np.column_stack([*blocks.values(), y])
        data = data[np.isfinite(data).all(axis=1)]
        if len(data) < FEWEST_ROWS or not np.ptp(data[:, -1]):
            raise UserError(f"Feature selection needs {FEWEST_ROWS} complete rows and a target that varies.")
        ends = np.cumsum([block[0].size for block in blocks.values()])
        self.columns = dict(zip(blocks, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
        data = (data - data.mean(axis=0)) / np.where(np.ptp(data, axis=0) > 0, data.std(axis=0), np.inf)
        pearson = np.abs(data[:, -1] @ data) / len(data)
        self.correlations = pd.Series({name: pearson[at].max() for name, at in self.columns.items()})
        self.strongest = {name: data[:, at[pearson[at].argmax()]] for name, at in self.columns.items()}
        size = len(data) // (FOLDS + 1)
        self.folds = [
            _moments(data[: fold * size - min(gap, size // 2)], data[fold * size : (fold + 1) * size])
            for fold in range(1, FOLDS + 1)
        ]
        self.errors: dict[frozenset[str], float] = {}

    def error(self, names: Iterable[str]) -> float:
        subset = frozenset(names)
        if subset not in self.errors:
            at = np.concatenate([columns for name, columns in self.columns.items() if name in subset])
            squares = []
            for train, check in self.folds:
                weights = np.linalg.solve(train[np.ix_(at, at)] + RIDGE * np.eye(len(at)), train[at, -1])
                explained = weights @ (2 * check[at, -1] - check[np.ix_(at, at)] @ weights)
                squares.append(check[-1, -1] - explained)
            self.errors[subset] = float(np.sqrt(max(np.mean(squares), 1e-24)))
        return self.errors[subset]


def _moments(train: Array, check: Array) -> tuple[Array, Array]:
    """Return both parts' second moments about the training mean, which stands in for an intercept."""
    train, check = train - train.mean(axis=0), check - train.mean(axis=0)
    return train.T @ train / len(train), check.T @ check / len(check)


def _add_back(ridge: _Ridge, selected: list[str]) -> tuple[pd.DataFrame, list[str]]:
    """Return what each left-out feature gains, and those to restore for their gain alone or together."""

    def gain(added: list[str], to: list[str]) -> float:
        return 1 - ridge.error(to + added) / ridge.error(to)

    alone = {name: gain([name], selected) for name in ridge.columns if name not in selected}
    order = sorted(alone, key=lambda name: -alone[name])
    together = {name: gain(order[: at + 1], selected) for at, name in enumerate(order)}
    count = sum(value > RESTORING_GAIN for value in alone.values())
    for more in range(count + 1, len(order) + 1):
        if gain(order[count:more], selected + order[:count]) > RESTORING_GAIN:
            count = more
    return pd.DataFrame({"gain": alone, "cumulative_gain": together}, dtype=float), order[:count]
