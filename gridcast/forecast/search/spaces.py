"""What is searched for each network, and how a trial's settings map to the site file's.

A space names forecast settings, except that `units` is spread over `units_1`, `units_2`, ... and `layers`.
"""

import re
from collections.abc import Mapping
from typing import Any

from gridcast.forecast.networks.base import units_of
from gridcast.forecast.settings import ModelSettings
from gridcast.tuning.space import Choice, Dimension, Float, Integer, Space
from gridcast_core.errors import UserError

RECURRENT = ("rnn", "lstm", "gru")
NETWORK_SETTINGS = ("units", "activation", "dropout", "input_dropout", "kernel", "blocks", "edge_threshold")
TRAINING_SETTINGS = ("loss", "optimizer", "learning_rate", "schedule", "weight_decay", "batch_size")
LENGTH_SETTINGS = ("epochs", "epoch_batches", "patience")
INPUT_SETTINGS = ("inputs", "window_hours", "frif", "impute", "max_sensors")
"""These change the samples, but not which readings validation scores, so trials stay comparable."""


def _widths(count: int, dimension: Dimension) -> dict[str, Dimension]:
    return {f"units_{layer}": dimension for layer in range(1, count + 1)}


_RATE = Float(1e-4, 1e-2, log=True, digits=3)
PAPER_SPACES: dict[str, Space] = {
    "building": {
        **_widths(3, Integer(20, 50, mutation=10)),
        "activation": Choice(("tanh", "leaky_relu", "elu")),
        "optimizer": Choice(("sgd", "adam", "adamax")),
        "dropout": Float(0.01, 0.2, mutation=0.1, digits=2),
        "batch_size": Integer(20, 50, mutation=10),
        "learning_rate": Float(0.001, 0.015, mutation=0.002, digits=3),
    },
    # This paper gives no ranges.
    "green": {
        **_widths(1, Integer(16, 128)),
        "kernel": Integer(2, 5),
        "blocks": Integer(2, 6),
        "dropout": Float(0, 0.3, digits=2),
        "learning_rate": _RATE,
        "batch_size": Integer(16, 128),
    },
    "nas": {
        "layers": Integer(1, 3),
        **_widths(3, Integer(64, 128)),
        "learning_rate": _RATE,
        "dropout": Float(0, 0.5, digits=2),
    },
    "tinyml": {
        "layers": Integer(1, 4),
        **_widths(4, Integer(12, 36)),
        "learning_rate": _RATE,
        "dropout": Float(0.05, 0.2, digits=2),
        "epochs": Integer(300, 600),
    },
}


def space_for(settings: ModelSettings, given: str | Space | None = None) -> Space:
    """Return a paper's space by name, the caller's own once checked, or by default one around `settings`."""
    if given is None:
        return _default_space(settings)
    if isinstance(given, str):
        name = given.strip().lower()
        if name not in PAPER_SPACES:
            raise UserError(f"There is no search space '{given}'. Choose from: {', '.join(PAPER_SPACES)}.")
        # The building paper varies the activation of its plain RNN only.
        fixed = "activation" if name == "building" and settings.model != "rnn" else None
        return {key: dimension for key, dimension in PAPER_SPACES[name].items() if key != fixed}
    tunable = (*NETWORK_SETTINGS, *TRAINING_SETTINGS, *LENGTH_SETTINGS, *INPUT_SETTINGS)
    for name in given:
        if name not in tunable and name != "layers" and not layer_of(name):
            raise UserError(f"'{name}' cannot be tuned. Choose from: layers, units_1, {', '.join(tunable)}.")
    layers = sorted(filter(None, map(layer_of, given)))
    depth = given["layers"].decode(1) if "layers" in given else len(layers)
    if layers != list(range(1, depth + 1)) or (layers and "units" in given):
        raise UserError(f"Give one range for each layer, from units_1 to units_{depth}, and none for units.")
    return given


def _default_space(settings: ModelSettings) -> Space:
    def either_side(value: int, factor: float, most: int) -> Integer:
        return Integer(max(1, round(value / factor)), min(most, round(value * factor)), log=True)

    rate = settings.learning_rate
    space: dict[str, Dimension] = {
        "learning_rate": Float(rate / 5, min(rate * 5, 1), log=True, digits=2),
        "weight_decay": Float(0.003, 3, log=True, digits=2),
        "dropout": Float(0, 0.5, digits=2),
        "input_dropout": Float(0, 0.5, digits=2),
        "batch_size": either_side(settings.batch_size, 2, 4096),
        "epochs": either_side(settings.epochs, 1.5, 10_000),
    }
    for layer, width in enumerate(units_of(settings), start=1):
        space[f"units_{layer}"] = either_side(width, 2, 1024)
    if settings.model == "rbagcn":
        space["edge_threshold"] = Float(0.1, 0.9, digits=1)
    if settings.model == "dtcn":
        space["kernel"] = Integer(2, 5)
    return space


def layer_of(name: str) -> int:
    """Return 2 for `units_2`, and 0 for any other kind of setting."""
    match = re.fullmatch(r"units_(\d+)", name)
    return int(match[1]) if match else 0


def without_unused_layers(trial: dict[str, Any]) -> dict[str, Any]:
    depth = trial.get("layers", len(trial))
    return {name: None if layer_of(name) > depth else value for name, value in trial.items()}


def as_trial(settings: ModelSettings, space: Space) -> dict[str, Any]:
    """Return the present settings under the space's names."""
    units = units_of(settings)
    present = dict(settings) | {f"units_{layer}": width for layer, width in enumerate(units, start=1)}
    return {name: len(units) if name == "layers" else present.get(name) for name in space}


def as_changes(trial: Mapping[str, Any], settings: ModelSettings) -> dict[str, Any]:
    """Return a trial's settings under the site file's names."""
    given = {name: value for name, value in trial.items() if value is not None}
    changes = {name: value for name, value in given.items() if name != "layers" and not layer_of(name)}
    if units := [given[name] for name in sorted(filter(layer_of, given), key=layer_of)]:
        # The present network may be deeper than the space can say.
        present = list(units_of(settings))
        unchanged = given.get("layers", len(present)) == len(present) and units == present[: len(units)]
        changes["units"] = present if unchanged else units
    return changes
