"""What a search found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from gridcast.tuning.trials import Trial
from gridcast_core.errors import UserError

OUTCOME_COLUMNS = ("trial", "value", "state", "cpu_seconds", "error")


class AllFailed(UserError):
    """A search has no best trial."""

    def __init__(self, records: Sequence[Trial]) -> None:
        super().__init__(records)
        self.records = tuple(records)

    def __str__(self) -> str:
        return f"All {len(self.records)} trials failed. The first ended with {self.records[0].error}"


@dataclass(frozen=True)
class Search:
    """The outcome of `minimize`."""

    records: tuple[Trial, ...] = field(repr=False)
    winner: Trial
    resumed: int = 0
    """How many of the trials were found in the store."""

    @property
    def best(self) -> dict[str, Any]:
        return self.winner.settings

    @property
    def value(self) -> float:
        return self.winner.value

    @cached_property
    def trials(self) -> pd.DataFrame:
        """trial, value, a column for each setting, state (complete, stopped, failed), cpu_seconds, error."""
        names = dict.fromkeys(name for trial in self.records for name in trial.settings)
        return pd.DataFrame(
            {"trial": trial.number, "value": math.nan if trial.state == "failed" else trial.value}
            | (names | trial.settings)
            | {"state": trial.state, "cpu_seconds": trial.cpu_seconds, "error": trial.error}
            for trial in self.records
        )

    @property
    def convergence(self) -> "pd.Series[float]":
        """The best complete value after each number of trials, from 1."""
        values = self.trials["value"].where(self.trials["state"] == "complete").cummin().ffill()
        return values.set_axis(pd.RangeIndex(1, len(values) + 1, name="trials"))

    @classmethod
    def of(cls, trials: Sequence[Trial], resumed: int = 0) -> "Search":
        ordered = sorted(trials, key=lambda trial: trial.number)
        complete = [trial for trial in ordered if trial.state == "complete"]
        if not complete:
            raise AllFailed(ordered)
        return cls(tuple(ordered), min(complete, key=lambda trial: trial.value), resumed)
