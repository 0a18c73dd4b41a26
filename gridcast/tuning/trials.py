"""One trial: running it on a worker, stopping it early, and what is kept of it."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from statistics import median
from typing import Any, Literal, NoReturn

State = Literal["complete", "stopped", "failed"]

CHECKPOINTS = (0.5, 0.75)
"""The shares of its training at which a trial is compared. Earlier losses say little about the last."""

FEWEST_PEERS = 3


@dataclass(frozen=True)
class Trial:
    number: int
    settings: dict[str, Any]
    after: int
    """How many trials its optimizer had been told of when it proposed this one."""
    progress: float
    """The share of the budget spent by then. Replaying a search needs both."""
    state: State = "failed"
    value: float = math.inf
    curve: list[float] = field(default_factory=list)
    """The lowest loss so far at each checkpoint that it reached."""
    cpu_seconds: float = 0.0
    study_seconds: float = 0.0
    """The study's running time, over all its runs, when this trial ended."""
    error: str = ""
    legacy: str = ""
    """What the objective left for later trials to build on."""


class _Stopped(Exception):
    pass


class _OutOfTime(Exception):
    pass


class Watch:
    """What an objective reports its losses to. A call ends the trial if it is poor or time is up."""

    def __init__(
        self, limits: Iterable[float] = (), deadline: float = math.inf, incumbent: Trial | None = None
    ) -> None:
        self.limits, self.deadline = list(limits), deadline
        self.incumbent = incumbent
        """The best trial of the earlier batches."""
        self.legacy = ""
        """Set this to have it stored with the trial."""
        self.curve: list[float] = []
        self.lowest = math.inf

    def __call__(self, share: float, loss: float) -> None:
        """Report the validation loss after that share, from 0 to 1, of the trial's work."""
        if not math.isfinite(loss):
            raise FloatingPointError(f"the loss diverged to {loss}")
        self.lowest = min(self.lowest, float(loss))
        if share < 1:
            self.check_time()
            reached = len(self.curve)
            self.curve += [self.lowest for checkpoint in CHECKPOINTS[reached:] if share >= checkpoint]
            if any(self.lowest > limit for limit in self.limits[reached : len(self.curve)]):
                self.stop()

    def stop(self) -> NoReturn:
        """End the trial as a poor one."""
        raise _Stopped

    def check_time(self) -> None:
        if time.time() > self.deadline:
            raise _OutOfTime


WatchedObjective = Callable[[Mapping[str, Any], Watch], float]


def stopping_limits(trials: Iterable[Trial]) -> list[float]:
    """Return the median loss of the complete trials at each checkpoint, once there are enough of them."""
    curves = [trial.curve for trial in trials if trial.state == "complete" and trial.curve]
    columns = [[curve[at] for curve in curves if at < len(curve)] for at in range(len(CHECKPOINTS))]
    return [median(losses) for losses in columns if len(losses) >= FEWEST_PEERS]


def recall(earlier: Trial, trial: Trial, limits: Iterable[float]) -> Trial:
    """Return the trial as it would end under these limits, from an unstopped run of its settings."""
    trial = replace(earlier, number=trial.number, after=trial.after, progress=trial.progress, cpu_seconds=0.0)
    for reached, (loss, limit) in enumerate(zip(earlier.curve, limits, strict=False), start=1):
        if loss > limit:
            return replace(trial, state="stopped", value=loss, curve=earlier.curve[:reached], error="")
    return trial


def run_trial(objective: WatchedObjective, trial: Trial, watch: Watch) -> Trial | None:
    """Return the trial with its outcome, whatever the objective raises, or None if time ran out first."""
    started = time.process_time()
    try:
        watch.check_time()
        value = float(objective(dict(trial.settings), watch))
        if not math.isfinite(value):
            raise FloatingPointError(f"the result was {value}")
        trial = replace(trial, state="complete", value=value, legacy=watch.legacy)
    except _OutOfTime:
        return None
    except _Stopped:
        trial = replace(trial, state="stopped", value=watch.lowest)
    except Exception as error:
        trial = replace(trial, state="failed", error=f"{type(error).__name__}: {error}")
    return replace(trial, curve=watch.curve, cpu_seconds=time.process_time() - started)
