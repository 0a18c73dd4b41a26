"""`minimize`: an optimizer, a budget, an executor and a store, brought together."""

import inspect
import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import BrokenExecutor, Executor, as_completed
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gridcast.tuning.optimizers import OPTIMIZERS, optimizer_name
from gridcast.tuning.optimizers.base import Optimizer, progress_of
from gridcast.tuning.search import OUTCOME_COLUMNS, Search
from gridcast.tuning.space import Dimension, Space, decode, encode
from gridcast.tuning.trials import Trial, Watch, WatchedObjective, recall, run_trial, stopping_limits
from gridcast_core.errors import UserError
from gridcast_core.files import json_text
from gridcast_core.progress import track

DEFAULT_TRIALS = 30
MOST_TRIALS = 1_000_000
RESTART_AFTER = 20
"""Batches in a row with nothing new, after which the population is scattered afresh."""
GIVE_UP_AFTER = 10 * RESTART_AFTER

Jobs = Sequence[tuple[Trial, Watch]]


def minimize(
    objective: Callable[..., float],
    space: Space,
    *,
    optimizer: str = "ggo",
    trials: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    population: int = 6,
    first: Mapping[str, Any] | None = None,
    tidy: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    executor: Executor | None = None,
    effort: Callable[[dict[str, Any]], float] = lambda settings: 0,
    store: Path | str | None = None,
    identity: Mapping[str, Any] | None = None,
    memory: dict[str, Trial] | None = None,
) -> Search:
    """Find the settings in `space` for which `objective(settings)` is lowest.

    The search ends after `trials` distinct settings or `minutes`, whichever comes first; by default after 30
    trials. It tries `first` first, and always to the end. A trial that raises, or whose value is not finite,
    is recorded as failed. An objective with a parameter named `watch` is handed a `Watch`: it reports its
    losses there, and is stopped early if they are poor. `tidy` can set to None the settings that others
    make irrelevant, so that proposals which differ only there count as one.

    Trials run on `executor`, or in this process; the result is the same. If `effort` guesses how long
    settings take, each batch starts with its longest, so that workers finish together.

    With a `store` file, a second call carries on where the first ended, and the budget covers both. Put in
    `identity` whatever else the value depends on, such as a digest of the data: a change starts a new study.
    Searches of one objective that are given the same dict as `memory` evaluate no settings twice.
    """
    name = optimizer_name(optimizer)
    trials = DEFAULT_TRIALS if trials is None and minutes is None else trials
    _check(space, trials, minutes, seed, first)
    make = partial(OPTIMIZERS[name], len(space), population, reach=[axis.reach for axis in space.values()])
    watched = partial(_call, objective, "watch" in inspect.signature(objective).parameters)
    evaluate = partial(_outcomes, watched, executor, effort)
    study = _Study(evaluate, space, first, tidy, trials, minutes, memory)
    if store is not None:
        from gridcast.tuning.store import Store

        function = getattr(objective, "__qualname__", type(objective).__qualname__)
        label = {"optimizer": name, "seed": seed, "population": population, "first": first}
        stored = Store(Path(store), space, {**label, "objective": identity or function})
        study.resume(stored.load(), stored.add)
    resumed = len(study.finished)
    for _ in track(study.run(make, seed), f"Searching with {name}", trials and max(trials - resumed, 0)):
        pass
    return Search.of(list(study.finished.values()), resumed)


class _Study:
    """Drives an optimizer. Resuming is the same loop, with stored trials answering in place of workers."""

    def __init__(
        self,
        evaluate: Callable[[Jobs], Iterator[Trial | None]],
        space: Space,
        first: Mapping[str, Any] | None,
        tidy: Callable[[dict[str, Any]], dict[str, Any]],
        trials: int | None,
        minutes: float | None,
        memory: dict[str, Trial] | None,
    ) -> None:
        self.evaluate, self.space, self.tidy = evaluate, space, tidy
        self.memory = {} if memory is None else memory
        self.first = None if first is None else {name: first[name] for name in space}
        self.first_point = None if first is None else encode(space, first)
        self.trials, self.seconds = trials or MOST_TRIALS, 60 * (minutes or math.inf)
        self.started = time.time()
        self.finished: dict[str, Trial] = {}
        self.told: dict[str, float] = {}
        self.progress: dict[int, float] = {}
        self.worst = -math.inf
        self.incumbent: Trial | None = None
        self.curved: list[Trial] = []
        self.save: Callable[[Trial], None] = lambda trial: None
        self.numbers: Iterator[int] = iter(range(MOST_TRIALS))

    def resume(self, trials: Sequence[Trial], save: Callable[[Trial], None]) -> None:
        self.finished, self.save = {json_text(trial.settings): trial for trial in trials}, save
        for trial in trials:
            self._remember(trial)
        self.progress = {trial.after: trial.progress for trial in trials}
        self.started -= max((trial.study_seconds for trial in trials), default=0.0)
        taken = {trial.number for trial in trials}
        self.numbers = (number for number in range(MOST_TRIALS) if number not in taken)

    def run(self, make: Callable[..., Optimizer], seed: int) -> Iterator[Trial]:
        """Yield each new trial as it ends."""
        optimizer, idle = make(seed, self.first_point), 0
        while idle < GIVE_UP_AFTER and not self._spent():
            after = len(self.told)
            by_time = (time.time() - self.started) / self.seconds
            by_count = progress_of(after, self.trials, optimizer.size)
            progress = self.progress.setdefault(after, max(by_time, by_count))
            proposed = [self._settings(point) for point in optimizer.ask(progress).tolist()]
            keys = [json_text(settings) for settings in proposed]
            new = {key: one for key, one in zip(keys, proposed, strict=True) if key not in self.finished}
            affordable = list(new.values())[: self.trials - len(self.finished)]
            yield from self._finish([Trial(next(self.numbers), one, after, progress) for one in affordable])
            if not all(key in self.finished for key in new):
                return
            optimizer.tell(self._costs(keys))
            idle = idle + 1 if len(self.told) == after else 0
            if idle and idle % RESTART_AFTER == 0:
                optimizer = make([seed, after, idle], optimizer.best)

    def _spent(self) -> bool:
        late = time.time() - self.started > self.seconds
        return len(self.finished) >= self.trials or (late and bool(self.finished))

    def _settings(self, point: list[float]) -> dict[str, Any]:
        if self.first and point == self.first_point:
            return self.first
        return self.tidy(decode(self.space, point))

    def _finish(self, batch: Sequence[Trial]) -> Iterator[Trial]:
        # The limits come from earlier batches alone, so the order in which workers finish changes nothing.
        limits, deadline = stopping_limits(self.curved), self.started + self.seconds
        recalled, jobs = [], []
        for trial in batch:
            if earlier := self.memory.get(json_text(trial.settings)):
                recalled.append(recall(earlier, trial, limits))
            else:
                jobs.append((trial, Watch(limits, deadline if trial.number else math.inf, self.incumbent)))
        for outcome in chain(recalled, self.evaluate(jobs)):
            if outcome is not None:
                trial = replace(outcome, study_seconds=time.time() - self.started)
                self.save(trial)
                self.finished[json_text(trial.settings)] = trial
                self._remember(trial)
                yield trial

    def _remember(self, trial: Trial) -> None:
        if trial.state != "stopped":
            self.memory.setdefault(json_text(trial.settings), trial)

    def _costs(self, keys: Sequence[str]) -> list[float]:
        """Return what the optimizer is told: values, with stopped trials ranked behind complete ones."""
        fresh = {key: self.finished[key] for key in keys if key not in self.told}
        complete = [trial for trial in fresh.values() if trial.state == "complete"]
        for trial in complete:
            self.worst = max(self.worst, trial.value)
            if self.incumbent is None or trial.value < self.incumbent.value:
                self.incumbent = trial
        self.curved += [trial for trial in complete if trial.curve]
        behind = float(np.nextafter(self.worst, math.inf))
        for key, trial in fresh.items():
            self.told[key] = max(trial.value, behind) if trial.state == "stopped" else trial.value
        return [self.told[key] for key in keys]


def _outcomes(
    objective: WatchedObjective,
    executor: Executor | None,
    effort: Callable[[dict[str, Any]], float],
    jobs: Jobs,
) -> Iterator[Trial | None]:
    if executor is None:
        yield from (run_trial(objective, *job) for job in jobs)
        return
    # Trial 0 goes first whatever it costs, as it is the one trial that a time budget waits for.
    jobs = sorted(jobs, key=lambda job: (job[0].number > 0, -effort(job[0].settings)))
    futures = [executor.submit(run_trial, objective, *job) for job in jobs]
    try:
        yield from (future.result() for future in as_completed(futures))
    except BrokenExecutor as error:
        raise UserError(
            "A worker process died, perhaps for lack of memory. Run again with fewer workers: "
            "a stored study keeps its finished trials."
        ) from error
    except Exception as error:  # The objective's own errors never get here.
        raise UserError(
            f"The workers could not run a trial ({error!r}). Check that they are alive and have the same "
            "packages, then run again: a stored study keeps its finished trials."
        ) from error
    finally:
        for future in futures:
            future.cancel()


def _call(objective: Callable[..., float], watched: bool, settings: Mapping[str, Any], watch: Watch) -> float:
    return objective(settings, watch=watch) if watched else objective(settings)


def _check(
    space: Space, trials: int | None, minutes: float | None, seed: int, first: Mapping[str, Any] | None
) -> None:
    if not space or not all(isinstance(dimension, Dimension) for dimension in space.values()):
        raise UserError("The space must map each setting's name to a Float, an Integer or a Choice.")
    if clash := sorted(set(space) & set(OUTCOME_COLUMNS)):
        raise UserError(f"The table of trials has its own column '{clash[0]}'. Rename that setting.")
    if trials is not None and not 1 <= trials <= MOST_TRIALS:
        raise UserError(f"trials is {trials}. It must be from 1 to {MOST_TRIALS:,}.")
    if minutes is not None and not 0 < minutes < math.inf:
        raise UserError(f"minutes is {minutes}. It must be a number above zero.")
    if seed < 0:
        raise UserError(f"seed is {seed}. It must be zero or more.")
    if first is not None and set(first) != set(space):
        raise UserError(f"first must give exactly the space's settings: {', '.join(space)}.")
