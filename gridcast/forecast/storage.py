"""A model's folder: `model.json` describes it and `weights.safetensors` holds its numbers."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor

from gridcast.forecast.blend import Blend
from gridcast.forecast.design import Design
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.members import Member, Naive, NetworkMember
from gridcast.forecast.networks import blank_network
from gridcast.forecast.settings import NETWORKS, ModelSettings
from gridcast.forecast.trees import Trees
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, json_text, write_files

FORMAT_VERSION = 1
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_DESIGN = TypeAdapter(Design)


class DamagedModel(UserError):
    """A model's files are missing, cut short or from two different trainings."""


def model_files(forecaster: Forecaster) -> dict[str, str | bytes]:
    blend = forecaster.blend
    tensors = _table_tensors("errors", forecaster.errors)
    tensors |= _table_tensors("last_readings", forecaster.last_readings.to_frame("value"))
    for number, member in enumerate(blend.members):
        tensors |= {
            f"{number}/{name}": tensor.contiguous().clone() for name, tensor in member.state().items()
        }
    weights = safetensors.torch.save(tensors)
    description = {
        "format_version": FORMAT_VERSION,
        "timezone": str(forecaster.trained_until.tz),
        "trained_until": forecaster.trained_until,
        "trained_days": forecaster.trained_days,
        "validation_start": forecaster.validation_start,
        "nodes": forecaster.nodes,
        "members": [
            {"model": member.settings.model, "seed": member.settings.seed, "weight": weight}
            for member, weight in zip(blend.members, blend.weights, strict=True)
        ],
        "weather_spreads": forecaster.weather_spreads,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "design": _DESIGN.dump_python(forecaster.design, mode="json", exclude={"settings": {"folder"}}),
    }
    report = {} if forecaster.selection is None else {"selection.csv": csv_text(forecaster.selection)}
    return {WEIGHTS: weights, DESCRIPTION: json_text(description), **report}


def save(forecaster: Forecaster, folder: Path) -> None:
    write_files(folder, model_files(forecaster))


def load(folder: Path) -> Forecaster:
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format_version"] > FORMAT_VERSION:
            raise UserError(
                f"{folder / DESCRIPTION} was saved by a newer gridcast. "
                "Upgrade gridcast, or run `gridcast train` to replace it."
            )
        weights = (folder / WEIGHTS).read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
            raise ValueError(f"{WEIGHTS} does not belong to {DESCRIPTION}")
        return _restore(description, safetensors.torch.load(weights))
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise DamagedModel(f"Cannot read the model in {folder} ({error}). Run `gridcast train`.") from error


def _restore(description: dict[str, Any], tensors: dict[str, Tensor]) -> Forecaster:
    design, nodes = _DESIGN.validate_python(description["design"]), tuple(description["nodes"])
    zone = description["timezone"]

    def under(prefix: str | int) -> dict[str, Tensor]:
        return {
            name.split("/", 1)[1]: tensor for name, tensor in tensors.items() if name.startswith(f"{prefix}/")
        }

    def table(name: str) -> pd.DataFrame:
        columns = {column: tensor.numpy() for column, tensor in sorted(under(name).items())}
        times = pd.to_datetime(columns.pop("epoch_s"), unit="s", utc=True).tz_convert(zone).as_unit("us")
        return pd.DataFrame(columns, times.rename("timestamp"))

    members = []
    for number, entry in enumerate(description["members"]):
        own = design.settings.for_member(entry["model"], entry["seed"])
        members.append(_member(design, len(nodes), own, under(number)))
    return Forecaster(
        design=design,
        nodes=nodes,
        blend=Blend(members, [entry["weight"] for entry in description["members"]]),
        trained_until=pd.Timestamp(description["trained_until"]).tz_convert(zone),
        trained_days=description["trained_days"],
        validation_start=pd.Timestamp(description["validation_start"]).tz_convert(zone),
        errors=table("errors"),
        weather_spreads=description["weather_spreads"],
        last_readings=table("last_readings")["value"],
    )


def _member(design: Design, nodes: int, settings: ModelSettings, state: dict[str, Tensor]) -> Member:
    if settings.model == "lightgbm":
        return Trees.from_state(state, settings)
    if settings.model not in NETWORKS:
        return Naive(settings)
    network = blank_network(design, nodes, settings)
    network.load_state_dict(state)
    return NetworkMember(settings, network)


def _table_tensors(name: str, table: pd.DataFrame) -> dict[str, Tensor]:
    seconds = pd.DatetimeIndex(table.index).tz_convert(None).to_numpy("datetime64[s]").astype(np.int64)
    columns = {"epoch_s": seconds, **{column: table[column].to_numpy() for column in table}}
    return {f"{name}/{column}": torch.tensor(values) for column, values in columns.items()}
