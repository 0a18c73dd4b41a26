"""A model's folder: `model.json` describes it and `weights.safetensors` holds its numbers."""

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Self, TypeVar

import numpy as np
import pandas as pd
import safetensors.torch
import torch
from pydantic import AwareDatetime, BaseModel, Field, FiniteFloat, TypeAdapter, model_validator
from torch import Tensor

from gridcast.forecast.features.spec import OWN_NODES, FeatureSpec, Positive, node_name
from gridcast.forecast.models.base import Member, under
from gridcast.forecast.models.catalogue import fixed_shares, member_class
from gridcast.forecast.postprocess.blend import Blend
from gridcast.forecast.postprocess.residuals import Residuals
from gridcast.forecast.settings import MemberName
from gridcast_core.days import steps_between
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, json_text

FORMAT_VERSION = 2
DESCRIPTION, WEIGHTS = "model.json", "weights.safetensors"
_SPEC = TypeAdapter(FeatureSpec)


class DamagedModel(UserError):
    """A model's files are missing, cut short or from two different trainings."""


@dataclass(frozen=True)
class FittedModel:
    """Everything that a fit leaves behind."""

    spec: FeatureSpec
    nodes: tuple[str, ...]
    blend: Blend
    """The members that were weighed on the validation period, and that calibration replays."""
    fixed: Blend
    """The members that join after calibration, each with a fixed share."""
    trained_until: pd.Timestamp
    """It has seen nothing from this time on."""
    trained_days: float
    validation_start: pd.Timestamp
    errors: Residuals
    """The `rolling_residuals` of its last weeks, from before it learnt the validation period."""
    weather_spreads: dict[str, float]
    """How far the forecast moves, in spreads, for want of each known-ahead column."""
    weather_error_shares: dict[str, float]
    """A weather forecast's typical error, as a share of the error of having none. Version 1 assumed none."""
    last_readings: pd.Series
    """The readings that it learnt from, by which to tell that a history is still the same."""
    input_means: pd.DataFrame
    """The daily means of its other inputs, for the same purpose."""
    selection: pd.DataFrame | None = None
    """Why each node was kept or dropped, where features have just been selected."""

    @property
    def look_back(self) -> pd.Timedelta:
        return max(member.look_back for member in (*self.blend.members, *self.fixed.members))

    @cached_property
    def learnt_from(self) -> pd.DataFrame:
        """`last_readings` at even steps, with NaN in the gaps."""
        times, step = self.last_readings.index, self.spec.step
        return self.last_readings.reindex(steps_between(times[0], times[-1] + step, step)).to_frame(
            self.spec.target
        )


Fitted = TypeVar("Fitted", bound=FittedModel)


class _MemberEntry(BaseModel):
    model: MemberName
    seed: int
    weight: Positive


class _Description(BaseModel):
    """The content of `model.json`. Whatever a forecast reads from it is checked on loading."""

    timezone: str
    trained_until: AwareDatetime
    trained_days: Positive
    validation_start: AwareDatetime
    nodes: tuple[str, ...]
    members: list[_MemberEntry]
    weather_spreads: dict[str, Annotated[FiniteFloat, Field(ge=0)]]
    weather_error_shares: dict[str, Annotated[float, Field(ge=0, le=1)]] = {}
    weights_sha256: str
    spec: FeatureSpec = Field(alias="design")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        inputs = [*self.spec.drivers, *self.spec.sensors]
        if (
            self.validation_start >= self.trained_until
            or abs(sum(member.weight for member in self.members) - 1) > 1e-6
            or not set(self.nodes) <= {*OWN_NODES, *map(node_name, inputs)}
            or not self.weather_error_shares.keys() <= self.spec.drivers.keys()
            or self.weather_spreads.keys() != self.spec.drivers.keys()
        ):
            raise ValueError("its parts contradict one another")
        return self


def model_files(forecaster: FittedModel) -> dict[str, str | bytes]:
    blend = forecaster.blend
    errors = vars(forecaster.errors)
    tensors = {f"errors/{name}": torch.tensor(errors[name]) for name in ("epoch_s", "error", "width")}
    tensors |= _table_tensors("last_readings", forecaster.last_readings.to_frame("value"))
    tensors |= _table_tensors("input_means", forecaster.input_means)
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
        "weather_error_shares": forecaster.weather_error_shares,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "design": _SPEC.dump_python(forecaster.spec, mode="json", exclude={"settings": {"folder"}}),
    }
    report = {} if forecaster.selection is None else {"selection.csv": csv_text(forecaster.selection)}
    return {WEIGHTS: weights, DESCRIPTION: json_text(description), **report}


def load_model(folder: Path, kind: type[Fitted]) -> Fitted:
    try:
        content = json.loads((folder / DESCRIPTION).read_bytes())
        if int(content["format_version"]) <= FORMAT_VERSION:
            description, weights = _Description.model_validate(content), (folder / WEIGHTS).read_bytes()
            if hashlib.sha256(weights).hexdigest() != description.weights_sha256:
                raise ValueError(f"{WEIGHTS} does not belong to {DESCRIPTION}")
            return _restore(kind, description, safetensors.torch.load(weights))
    except Exception as error:  # each library that reads a part has errors of its own
        cause = " ".join(str(error).splitlines()[:2])
        raise DamagedModel(f"Cannot read the model in {folder} ({cause}). Run `gridcast train`.") from error
    raise UserError(
        f"{folder / DESCRIPTION} was saved by a newer gridcast. "
        "Upgrade gridcast, or run `gridcast train` to replace it."
    )


def _restore(kind: type[Fitted], description: _Description, tensors: dict[str, Tensor]) -> Fitted:
    spec, nodes, zone = description.spec, description.nodes, description.timezone

    def table(name: str) -> pd.DataFrame:
        columns = {column: tensor.numpy() for column, tensor in sorted(under(tensors, name).items())}
        times = pd.to_datetime(columns.pop("epoch_s", []), unit="s", utc=True).tz_convert(zone).as_unit("us")
        return pd.DataFrame(columns, times.rename("timestamp"))

    def member(name: str, seed: int, state: dict[str, Tensor]) -> Member:
        return member_class(name).restore(spec, nodes, spec.settings.for_member(name, seed), state)

    members = [
        member(entry.model, entry.seed, under(tensors, str(at)))
        for at, entry in enumerate(description.members)
    ]
    fixed, errors = fixed_shares(spec, description.trained_days), table("errors")
    return kind(
        spec=spec,
        nodes=nodes,
        blend=Blend(members, [entry.weight for entry in description.members]),
        fixed=Blend([member(name, 0, {}) for name in fixed], list(fixed.values())),
        trained_until=pd.Timestamp(description.trained_until).tz_convert(zone),
        trained_days=description.trained_days,
        validation_start=pd.Timestamp(description.validation_start).tz_convert(zone),
        errors=Residuals.at(errors.index, errors["error"].to_numpy(), errors["width"].to_numpy()),
        weather_spreads=description.weather_spreads,
        weather_error_shares=description.weather_error_shares,
        last_readings=table("last_readings")["value"],
        input_means=table("input_means").tz_convert("UTC"),
    )


def _table_tensors(name: str, table: pd.DataFrame) -> dict[str, Tensor]:
    seconds = pd.DatetimeIndex(table.index).tz_convert(None).to_numpy("datetime64[s]").astype(np.int64)
    columns = {"epoch_s": seconds, **{column: table[column].to_numpy() for column in table}}
    return {f"{name}/{column}": torch.tensor(values) for column, values in columns.items()}
