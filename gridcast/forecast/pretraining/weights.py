"""A weights file: safetensors, with the network's shape and the record of its training as metadata."""

import json
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from gridcast.forecast.pretraining.network import Architecture, DayGraphNetwork
from gridcast_core.errors import UserError

FORMAT_VERSION = 1
SHIPPED = Path(__file__).with_name("rbagcn_pretrained.safetensors")
_KEY = "gridcast"


def weights_bytes(tensors: Mapping[str, Tensor], architecture: Architecture, **record: Any) -> bytes:
    about = {"format_version": FORMAT_VERSION, "architecture": architecture.model_dump(), **record}
    return safetensors.torch.save(dict(tensors), {_KEY: json.dumps(about)})


def read_weights(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """Return a file's tensors and its record."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            about = json.loads(file.metadata()[_KEY])
        is_newer = about["format_version"] > FORMAT_VERSION
        tensors = safetensors.torch.load(path.read_bytes())
    except (OSError, safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise _unreadable(path, error) from None
    if is_newer:
        raise UserError(f"{path} was written by a newer gridcast. Upgrade gridcast.")
    return tensors, about


def load_network(path: Path | None = None) -> DayGraphNetwork:
    """Return the network in a weights file, by default the shipped one. Copy it before training it."""
    path = path or SHIPPED
    try:
        return _load_network(path, path.stat().st_mtime_ns)
    except (OSError, KeyError, RuntimeError, ValueError) as error:
        raise _unreadable(path, error) from None


def network_from(architecture: Architecture, state: Mapping[str, Tensor]) -> DayGraphNetwork:
    if not all(tensor.isfinite().all() for tensor in state.values()):
        raise ValueError("some weights are not numbers")
    with torch.random.fork_rng([]):  # so that loading leaves the caller's random numbers alone
        network = DayGraphNetwork(architecture)
    network.load_state_dict(state)
    return network


@lru_cache(maxsize=4)
def _load_network(path: Path, changed_at: int) -> DayGraphNetwork:
    tensors, about = read_weights(path)
    return network_from(Architecture.model_validate(about["architecture"]), tensors)


def _unreadable(path: Path, error: Exception) -> UserError:
    cause = str(error).partition("\n")[0]
    return UserError(
        f"Cannot read the weights in {path} ({cause}). Name a file that `gridcast pretrain` wrote."
    )
