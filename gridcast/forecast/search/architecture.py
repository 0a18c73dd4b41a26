"""TL-DSS: architecture search with transfer learning and a dynamic search space.

After "Enhancing Neural Architecture Search Using Transfer Learning and Dynamic Search Spaces for Global
Horizontal Irradiance Prediction". It gives the stages; the rules and thresholds here are reconstructed.
"""

import math
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch

from gridcast.forecast.networks import build_network
from gridcast.forecast.search.objective import ONE_AT_A_TIME, PERCENT, ValidationLoss
from gridcast.forecast.search.spaces import RECURRENT, as_trial, layer_of, without_unused_layers
from gridcast.forecast.search.transfer import inherit
from gridcast.forecast.settings import ModelSettings
from gridcast.forecast.training.loop import TrainingRun, train_network
from gridcast.tuning.search import AllFailed, Search
from gridcast.tuning.space import Choice, Integer, Space
from gridcast.tuning.study import minimize
from gridcast.tuning.trials import Trial, Watch
from gridcast_core.errors import UserError
from gridcast_core.files import json_text

FIRST_CYCLES, LATER_CYCLES = 5, 3
"""The shares of the trials that the first stage and each later one get."""
NARROWEST = 0.1
LEAST_STAGE_GAIN = 0.01
STALLED_EPOCHS, LEAST_EPOCH_GAIN = 5, 0.001


def search_architecture(
    loss: ValidationLoss, space: Space, trials: int | None, minutes: float | None, **options: Any
) -> Search:
    """Search in stages that each allow one more layer, and give `minimize` the `options`.

    A site file holds settings and not weights, so the winner is trained once more from scratch, in a run that
    retraces its ancestors'. That last trial and the first, which is the present settings, decide the result.
    The table's `stage` is 0 for those two.
    """
    if loss.settings.model not in RECURRENT or "layers" not in space:
        raise UserError("TL-DSS needs --model lstm, gru or rnn, and a space with layers, as nas or tinyml.")
    depth = space["layers"].decode(1)
    if trials is not None and trials < 2 + 2 * depth:
        raise UserError(f"TL-DSS over {depth} layers needs at least {2 + 2 * depth} trials, not {trials}.")
    search: Callable[..., Search] = partial(
        minimize, tidy=without_unused_layers, effort=loss.effort, **options
    )

    def from_scratch(settings: Mapping[str, Any]) -> Search:
        whole = dict.fromkeys(space) | dict(settings)
        fixed = {name: Choice([value]) for name, value in whole.items()}
        try:
            return search(loss, fixed, trials=1, first=whole, identity={"data": loss.digest, "stage": 0})
        except AllFailed as failure:
            return Search(failure.records, failure.records[0])

    present = from_scratch(as_trial(loss.settings, space))
    records, resumed, incumbent = _labelled(present.records, 0), present.resumed, None
    ends = np.cumsum([0, FIRST_CYCLES] + [LATER_CYCLES] * (depth - 1))
    for stage, (start, end) in enumerate(zip(ends[:-1] / ends[-1], ends[1:] / ends[-1], strict=True), 1):
        narrowed = stage_space(space, stage, incumbent.settings if incumbent else {})
        carried: dict[str, Trial] = {}
        if incumbent:
            incumbent = replace(incumbent, settings=dict.fromkeys(narrowed) | incumbent.settings)
            carried[json_text(incumbent.settings)] = incumbent
        count = trials and round((trials - 2) * end) - round((trials - 2) * start) + len(carried)
        found = search(
            _TransferTrial(loss, incumbent),
            narrowed,
            trials=count,
            minutes=minutes and minutes * (end - start),
            first=incumbent and incumbent.settings,
            memory=dict(carried),
            identity={"data": loss.digest, "stage": stage, "after": incumbent and incumbent.value},
        )
        records += _labelled(found.records[len(carried) :], stage)
        resumed += max(found.resumed - len(carried), 0)
        gain = 1 - found.value / incumbent.value if incumbent else math.inf
        incumbent = found.winner
        if gain < LEAST_STAGE_GAIN:
            break
    assert incumbent is not None
    checked = from_scratch(incumbent.settings | _retraced(loss.settings_of(incumbent.settings), incumbent))
    records += _labelled(checked.records, 0)
    if math.isinf(min(present.value, checked.value)):
        raise AllFailed(present.records + checked.records)
    numbered = tuple(replace(trial, number=number) for number, trial in enumerate(records))
    winner = numbered[-1] if checked.value < present.value else numbered[0]
    settings = {name: value for name, value in winner.settings.items() if name != "stage"}
    return Search(numbered, replace(winner, settings=settings), resumed + checked.resumed)


def stage_space(space: Space, stage: int, best: Mapping[str, Any]) -> Space:
    """Allow `stage` layers, and halve each range around the best so far. Layers that it lacks keep theirs."""
    share = max(0.5 ** (stage - 1), NARROWEST)
    narrowed = {
        name: dimension if best.get(name) is None else dimension.around(best[name], share)
        for name, dimension in space.items()
        if layer_of(name) <= stage
    }
    return narrowed | {"layers": Integer(1, stage)}


def has_stalled(losses: Sequence[float]) -> bool:
    earlier, latest = losses[:-STALLED_EPOCHS], losses[-STALLED_EPOCHS:]
    return bool(earlier) and min(latest) > (1 - LEAST_EPOCH_GAIN) * min(earlier)


def extrapolate(losses: Sequence[float], epochs: int) -> float:
    """Fit c + p epoch^-q to the lowest loss so far at each epoch, and return its value at the last."""
    lowest, so_far = np.minimum.accumulate(losses), np.arange(1, len(losses) + 1)
    fits = []
    for q in np.geomspace(0.05, 4, 100):
        p, c = np.polyfit(so_far**-q, lowest, 1)
        fits.append((np.square(c + p * so_far**-q - lowest).sum(), c + p * epochs**-q))
    return float(min(fits)[1])


@dataclass(frozen=True)
class _TransferTrial:
    """A trial that starts from the weights of the best network at its generation's start."""

    loss: ValidationLoss
    earlier_stage: Trial | None

    def __call__(self, trial: Mapping[str, Any], watch: Watch) -> float:
        incumbent = watch.incumbent or self.earlier_stage
        to_beat = incumbent.value if incumbent else math.inf
        settings = self.loss.settings_of(trial)

        def curve_stop(run: TrainingRun) -> bool:
            watch(0, PERCENT * run.validation_loss)
            judged = STALLED_EPOCHS <= run.epoch < run.epochs
            if judged and PERCENT * extrapolate(run.losses, run.epochs) > to_beat:
                watch.stop()
            return has_stalled(run.losses)

        with ONE_AT_A_TIME:
            samples = self.loss.data(settings).samples
            network = build_network(samples, settings)
            age, rate = 0, settings.learning_rate
            if incumbent:
                legacy = _legacy(incumbent)
                age, rate = int(legacy["epochs"]), max(rate, float(legacy["rate"]))
                inherit(network, legacy)
            run = train_network(network, samples, settings, curve_stop)
        if PERCENT * run.best_loss < to_beat:
            lineage = {"epochs": age + run.losses.index(run.best_loss) + 1, "rate": rate}
            state = network.state_dict() | {name: torch.tensor(value) for name, value in lineage.items()}
            watch.legacy = b64encode(safetensors.torch.save(state)).decode()
        return PERCENT * run.best_loss


def _legacy(trial: Trial) -> dict[str, torch.Tensor]:
    """Return a trial's weights, with the `epochs` that they have had in all and the highest `rate`."""
    return safetensors.torch.load(b64decode(trial.legacy))


def _retraced(settings: ModelSettings, winner: Trial) -> dict[str, Any]:
    """Return one run as long as the lineage's, falling from its highest rate: heirs favour low ones."""
    legacy = _legacy(winner)
    epochs = max(settings.epochs, int(legacy["epochs"]))
    return {
        "epochs": epochs,
        "patience": math.ceil(settings.patience * epochs / settings.epochs),
        "learning_rate": float(f"{float(legacy['rate']):.6g}"),
        "schedule": "one_cycle",
    }


def _labelled(trials: Sequence[Trial], stage: int) -> list[Trial]:
    return [replace(trial, settings={"stage": stage} | trial.settings, legacy="") for trial in trials]
