"""Searching for a compact network over the TinyML paper's ranges, within a flash and RAM budget."""

import hashlib
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.node.settings import MIN_UNITS, NodeSettings
from gridcast.node.training import train
from gridcast.node.windows import WindowSplit
from gridcast.tuning import Float, Integer, minimize
from gridcast.tuning.space import Space
from gridcast_mcu.blob import blob_bytes
from gridcast_mcu.model import MAX_LAYERS, MAX_UNITS

POPULATION = 5
TRIALS = 20
WIDTHS = [f"units_{layer}" for layer in range(1, MAX_LAYERS + 1)]


@dataclass(frozen=True)
class SearchWinner:
    """The winner of a search, and how it was reached."""

    settings: NodeSettings
    trials: pd.DataFrame
    """A row for each trial: `value` is the validation RMSE, and `units` are as trained."""


def search(
    split: WindowSplit,
    settings: NodeSettings,
    optimizer: str = "doavns",
    trials: int | None = None,
    executor: Executor | None = None,
    store: Path | str | None = None,
) -> SearchWinner:
    """Search depth, widths, learning rate, dropout and epochs. `settings` gives the rest, and is tried first.

    With a `store` file, a second call carries on where the first ended.
    """
    settings.require_fit(replace(settings.shape, units=(MIN_UNITS,)), "None is smaller, so raise the budget.")
    digest = hashlib.sha256(pd.util.hash_pandas_object(split.readings).to_numpy().tobytes()).hexdigest()
    outcome = minimize(
        partial(_validation_rmse, split, settings),
        _space(settings),
        optimizer=optimizer,
        trials=TRIALS if trials is None else trials,
        seed=settings.seed,
        population=POPULATION,
        first=_point(settings),
        executor=executor,
        store=store,
        identity={"readings": digest, "settings": settings.model_dump(mode="json")},
    )
    table = outcome.trials
    shapes = [_settings_at(settings, point).shape for point in table.to_dict("records")]
    table = table.drop(columns=WIDTHS).assign(
        layers=[len(shape.units) for shape in shapes],
        units=[" ".join(map(str, shape.units)) for shape in shapes],
        flash_bytes=[blob_bytes(shape) for shape in shapes],
        ram_bytes=[shape.ram_bytes for shape in shapes],
    )
    return SearchWinner(_settings_at(settings, outcome.best), table)


def _space(settings: NodeSettings) -> Space:
    """The paper's ranges, less the depths and widths that cannot fit. It has `epochs=600`."""
    deepest = max(layers for layers in range(1, MAX_LAYERS + 1) if _fits(settings, (MIN_UNITS,) * layers))
    widest = max(units for units in range(MIN_UNITS, MAX_UNITS + 1) if _fits(settings, (units,)))
    return {
        "layers": Integer(1, deepest),
        **dict.fromkeys(WIDTHS, Integer(MIN_UNITS, widest)),
        "learning_rate": Float(1e-4, 1e-2, log=True, digits=3),
        "dropout": Float(0.0, 0.2, digits=2),
        "epochs": Integer((settings.epochs + 1) // 2, settings.epochs),
    }


def _point(settings: NodeSettings) -> dict[str, Any]:
    widths = dict(zip(WIDTHS, settings.units + settings.units[-1:] * MAX_LAYERS, strict=False))
    rest = settings.model_dump(include={"learning_rate", "dropout", "epochs"})
    return {"layers": len(settings.units), **widths, **rest}


def _settings_at(base: NodeSettings, point: Mapping[Any, Any]) -> NodeSettings:
    """Shrink a proposal in proportion until it fits, so that a tight budget wastes no trials."""
    proposed = [int(point[width]) for width in WIDTHS[: point["layers"]]]
    span = MAX_UNITS - MIN_UNITS
    smaller = (
        tuple(MIN_UNITS + (units - MIN_UNITS) * share // span for units in proposed[:layers])
        for layers in range(len(proposed), 0, -1)
        for share in range(span, -1, -1)
    )
    units = next(units for units in smaller if _fits(base, units))
    return base.changed(units=units, **{key: point[key] for key in ("learning_rate", "dropout", "epochs")})


def _fits(settings: NodeSettings, units: tuple[int, ...]) -> bool:
    return settings.fits(replace(settings.shape, units=units))


def _validation_rmse(split: WindowSplit, base: NodeSettings, point: Mapping[str, Any]) -> float:
    return train(split, _settings_at(base, point)).validation_rmse
