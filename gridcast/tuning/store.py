"""A study on disk: an Optuna database in which each finished trial is one transaction."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from sqlalchemy import URL, NullPool
from sqlalchemy.exc import SQLAlchemyError

from gridcast.tuning.space import Choice, Dimension, Integer, Space, decode, encode
from gridcast.tuning.trials import Trial
from gridcast_core.errors import UserError
from gridcast_core.files import json_text, write_files

FORMAT_VERSION = 1
STATES = {"complete": TrialState.COMPLETE, "stopped": TrialState.PRUNED, "failed": TrialState.FAIL}
UNREADABLE = (SQLAlchemyError, optuna.exceptions.OptunaError, RuntimeError)


class Store:
    """One study in a file that may hold several.

    `identity` is everything that a trial's result depends on. A study resumes only under the same identity;
    any other starts a new study beside it, so results that are not comparable never mix and none is lost.
    """

    def __init__(self, path: Path, space: Space, identity: Mapping[str, Any]) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self.path, self.space = path, space
        ranges = [[name, type(dimension).__name__, asdict(dimension)] for name, dimension in space.items()]
        described = json.loads(json_text({**identity, "space": ranges}))
        if not path.exists():
            _create(path)
        try:
            self.study = self._find_or_start(_open(path), described)
        except UNREADABLE as error:
            raise UserError(
                f"{path} cannot be opened as a study ({error}). Move it away, or choose another folder."
            ) from error

    def _find_or_start(self, storage: optuna.storages.RDBStorage, identity: dict[str, Any]) -> optuna.Study:
        studies = storage.get_all_studies()
        for study in studies:
            if study.user_attrs.get("gridcast", {}).get("format_version", 0) > FORMAT_VERSION:
                raise UserError(f"{self.path} is from a newer gridcast. Upgrade, or choose another folder.")
        label = {"format_version": FORMAT_VERSION, "identity": identity}
        for study in studies:
            if study.user_attrs.get("gridcast") == label:
                return optuna.load_study(study_name=study.study_name, storage=storage)
        taken = {study.study_name for study in studies}
        free = next(name for number in count(1) if (name := f"study {number}") not in taken)
        started = optuna.create_study(storage=storage, study_name=free)
        started.set_user_attr("gridcast", label)
        return started

    def load(self) -> list[Trial]:
        return [Trial(**json.loads(stored.user_attrs["trial"])) for stored in self.study.trials]

    def add(self, trial: Trial) -> None:
        # Optuna's own fields serve its plots and dashboard. They cannot hold a value outside its range.
        inside = decode(self.space, encode(self.space, trial.settings))
        stored = optuna.create_trial(
            state=STATES[trial.state],
            value=None if trial.state == "failed" else trial.value,
            params={name: _param(self.space[name], value) for name, value in inside.items()},
            distributions={name: _distribution(dimension) for name, dimension in self.space.items()},
            user_attrs={"trial": json.dumps(asdict(trial), default=lambda number: number.item())},
        )
        try:
            self.study.add_trial(stored)
        except UNREADABLE as error:
            raise UserError(f"Cannot write {self.path} ({error}). Mend that, and run again.") from error


def _open(path: Path) -> optuna.storages.RDBStorage:
    url = URL.create("sqlite", database=str(path)).render_as_string()
    return optuna.storages.RDBStorage(url, engine_kwargs={"poolclass": NullPool})


def _create(path: Path) -> None:
    """Build the tables elsewhere first: Optuna cannot open a file whose creation was interrupted."""
    with TemporaryDirectory() as folder:
        empty = Path(folder, "study.db")
        _open(empty)
        write_files(path.parent, {path.name: empty.read_bytes()})


def _param(dimension: Dimension, value: Any) -> Any:
    return str(value) if isinstance(dimension, Choice) else value


def _distribution(dimension: Dimension) -> BaseDistribution:
    if isinstance(dimension, Choice):
        return CategoricalDistribution([str(option) for option in dimension.options])
    if isinstance(dimension, Integer):
        return IntDistribution(int(dimension.low), int(dimension.high), log=dimension.log)
    return FloatDistribution(dimension.low, dimension.high, log=dimension.log)
