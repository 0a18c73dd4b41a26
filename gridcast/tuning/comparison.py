"""Several optimizers on one problem, over seeds, at equal numbers of evaluations."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.tuning.optimizers import optimizer_name
from gridcast.tuning.search import Search
from gridcast.tuning.space import Space
from gridcast.tuning.statistics import FEWEST_SEEDS, Significance, significance
from gridcast.tuning.study import DEFAULT_TRIALS, minimize
from gridcast.tuning.trials import Trial
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text
from gridcast_core.outputs import write_outputs
from gridcast_core.progress import track


@dataclass(frozen=True)
class Comparison:
    searches: dict[tuple[str, int], Search]
    """By optimizer and seed."""
    scores: pd.DataFrame
    """Each search's best value: one row for each seed, one column for each optimizer."""
    tests: Significance
    subject: str = ""

    @classmethod
    def of(cls, searches: Mapping[tuple[str, int], Search], subject: str = "") -> "Comparison":
        values = pd.Series({run: search.value for run, search in searches.items()})
        scores = values.unstack(0, sort=False).rename_axis("seed")
        return cls(dict(searches), scores, significance(scores), subject)

    @property
    def curves(self) -> pd.DataFrame:
        """The best value after each number of trials, with a column for each optimizer and seed."""
        curves = {run: search.convergence for run, search in self.searches.items()}
        return pd.concat(curves, axis=1, names=["optimizer", "seed"]).ffill()

    def save(self, folder: Path | str) -> None:
        """Write trials.csv, scores.csv, summary.csv, pairs.csv and report.html."""
        from gridcast.tuning.pages import comparison_page

        trials = {run: search.trials for run, search in self.searches.items()}
        files = {
            "trials.csv": csv_text(pd.concat(trials, names=["optimizer", "seed", None]).droplevel(2)),
            "scores.csv": csv_text(self.scores),
            "summary.csv": csv_text(self.tests.summary),
            "pairs.csv": csv_text(self.tests.pairs),
            "report.html": comparison_page(self.subject, self.scores, self.curves, self.tests),
        }
        write_outputs(folder, files)


def compare(
    objective: Callable[..., float],
    space: Space,
    optimizers: Sequence[str],
    *,
    seeds: int = 10,
    trials: int = DEFAULT_TRIALS,
    subject: str = "",
    **options: Any,
) -> Comparison:
    """Run `minimize`, with its `options`, for each optimizer and each seed from 0, and test the differences.

    For one seed all optimizers start from the same population, which is evaluated once.
    """
    names = list(dict.fromkeys(map(optimizer_name, optimizers)))
    if seeds < FEWEST_SEEDS or len(names) < 2:
        raise UserError(f"A comparison needs at least two optimizers and {FEWEST_SEEDS} seeds.")
    memory: dict[str, Trial] = {}
    searches = {
        (name, seed): minimize(
            objective, space, optimizer=name, seed=seed, trials=trials, memory=memory, **options
        )
        for seed, name in track(list(product(range(seeds), names)), "Comparing")
    }
    return Comparison.of(searches, subject)
