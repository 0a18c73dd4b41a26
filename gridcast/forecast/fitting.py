"""From a history to a forecaster: train, weigh, calibrate, then learn the validation period too."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gridcast.forecast.arguments import as_place, as_settings, as_table, require_columns
from gridcast.forecast.features.batch import SampleBatch, encode
from gridcast.forecast.features.samples import SplitSamples, prepare
from gridcast.forecast.forecaster import Forecaster, daily_means
from gridcast.forecast.models.base import Member, Naive, NetworkMember
from gridcast.forecast.models.chronos import pipeline
from gridcast.forecast.models.trees import Trees
from gridcast.forecast.networks import build_network
from gridcast.forecast.place import Place
from gridcast.forecast.postprocess.blend import Blend
from gridcast.forecast.postprocess.calibration import rolling_horizon, rolling_origins, rolling_residuals
from gridcast.forecast.settings import NETWORKS, ForecastSettings, ModelSettings
from gridcast.forecast.training.loop import one_thread
from gridcast.forecast.training.searches import select_nodes, train_as_set
from gridcast_core.days import DAY
from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION

ERROR_DAYS = 42
MEMBERS = ("rbagcn", "ann", "lightgbm")


def fit(
    past: pd.DataFrame | pd.Series,
    target: str | None = None,
    settings: ForecastSettings | Mapping[str, object] | str | None = None,
    place: Place | str | None = None,
    known_ahead: Sequence[str] = (),
) -> Forecaster:
    """Train a model of the column `target` of `past`, a table or Series with a zone-aware index.

    `settings` may be just a model's name, and `place` just a country. `known_ahead` names the columns of
    numbers, flags or categories whose future values `predict` will be given. The target never is one.
    """
    if isinstance(past, pd.Series) and isinstance(target, str):
        past = past.rename(target)
    past = as_table(past, "past", "load_kw")
    target = past.columns[0] if target is None and past.shape[1] == 1 else target
    if not isinstance(target, str):
        raise UserError(f"`target` must name the column to forecast. Choose from: {', '.join(past)}.")
    known_ahead = [known_ahead] if isinstance(known_ahead, str) else list(known_ahead or ())
    require_columns(past, known_ahead, ", which `known_ahead` names")
    settings = as_settings(settings).for_target(target)
    if "chronos2" in settings.model:
        pipeline()
    with one_thread():
        samples = prepare(past, target, settings, as_place(place), known_ahead)
        selection = select_nodes(samples, settings) if settings.select else None
        if selection:
            samples = samples.only(selection.features)
        forecaster = assemble(
            samples, [train_member(samples, own) for own in member_settings(settings, target)]
        )
    return replace(forecaster, selection=selection.table) if selection else forecaster


def member_settings(settings: ModelSettings, target: str) -> list[ModelSettings]:
    """Return the settings of each member of `settings.model`, each with a seed of its own."""
    if settings.model == "chronos2":
        return [settings.for_member("seasonal_naive", settings.seed)]  # its errors shape the scenarios
    # A site may have three kinds of generation, and second seeds would double the time to its first plan.
    usual = MEMBERS if target in GENERATION else (*MEMBERS, "rbagcn", "ann")
    names = (settings.members or usual) if settings.model.startswith("blend") else (settings.model,)
    return [settings.for_member(name, settings.seed + number) for number, name in enumerate(names)]


def train_member(samples: SplitSamples, settings: ModelSettings) -> Member:
    """Train one model on the training part."""
    if settings.model == "lightgbm":
        return Trees.grow(samples, settings)
    if settings.model not in NETWORKS:
        return Naive(settings)
    network = build_network(samples, settings)
    run = train_as_set(network, samples, settings)
    if not math.isfinite(run.best_loss):
        raise UserError(
            f"Training {settings.model} on {samples.spec.target} diverged. "
            f"Lower forecast.learning_rate from {settings.learning_rate:g}."
        )
    return NetworkMember(settings, network)


def assemble(samples: SplitSamples, members: Sequence[Member]) -> Forecaster:
    """Finish members that have seen only the training part. They are changed in place."""
    spec, line = samples.spec, samples.line
    blend = Blend.weigh(members, samples.validation.shortened(rolling_horizon(spec)))
    readings = samples.readings[spec.target].dropna()
    origins = rolling_origins(
        line, line.row(readings.index[0] + DAY), line.row(samples.trained_until), ERROR_DAYS
    )

    def tiles(*masked: str) -> SampleBatch:
        return encode(line, origins, rolling_horizon(spec), samples.labels, frozenset(masked), samples.nodes)[
            0
        ]

    def medians(batch: SampleBatch) -> np.ndarray:
        return batch.physical(blend.outputs(batch))[..., 1].numpy()

    seeing = tiles()
    errors = rolling_residuals(blend, line, origins, seeing)
    weather_spreads = {}
    for name in spec.drivers:
        moved = np.abs(medians(tiles(name)) - medians(seeing)) / seeing.spread.numpy()
        weights = seeing.weight.numpy() + 1e-12
        weather_spreads[name] = float(np.quantile(moved, 0.8, weights=weights, method="inverted_cdf"))
    for member in blend.members:
        member.fine_tune(samples)
    return Forecaster(
        spec=spec,
        nodes=samples.nodes,
        blend=blend,
        trained_until=samples.trained_until,
        trained_days=len(readings) * (spec.step / DAY),
        validation_start=samples.validation_start,
        errors=errors,
        weather_spreads=weather_spreads,
        last_readings=readings.astype(np.float32),
        input_means=daily_means(samples.readings, spec),
    )
