"""A node's forecast and peak warning, as its `status` reply gives them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, cast, get_args

import numpy as np
import pandas as pd

from gridcast_mcu.model import Array

PeakWarning = Literal["off", "unknown", "none", "soon", "now"]


@dataclass(frozen=True)
class NodeStatus:
    """What a node expects, and what it goes by. A field is None while the node does not have it."""

    warning: PeakWarning
    """Whether the running billing interval (`now`) or a coming one (`soon`) is likely to pass the cap.
    It is `off` with no cap, and `unknown` with no recent reading."""
    demand_kw: float | None
    """The upper forecast of that interval's mean. With no warning, of the highest interval's."""
    starts_in_seconds: int | None
    cap_kw: float | None
    interval_minutes: int | None
    pulses_per_kwh: int
    ignored_readings: int
    """How many were implausible, such as a meter's "no value" code, and so counted as missing."""
    clock: pd.Timestamp | None
    newest: pd.Timestamp | None
    """The start of the newest reading's interval. The forecasts begin one step later."""
    source: str | None
    """Where that reading came from: `uart`, or `meter` for the node's own count of pulses."""
    median: Array | None
    upper: Array | None
    """The 90% quantile of each step ahead."""


def reply_fields(reply: str) -> dict[str, str]:
    return dict(field.partition("=")[::2] for field in reply.split()[1:])


def parse_status(reply: str) -> NodeStatus:
    """Read the reply to `status`. A garbled one raises KeyError or ValueError."""
    fields = reply_fields(reply)

    def optional(name: str, parse: Callable[[str], Any]) -> Any:
        return parse(fields[name]) if name in fields else None

    def time_of(text: str) -> pd.Timestamp:
        return pd.Timestamp(int(text), unit="s", tz="UTC")

    def steps_of(text: str) -> Array:
        return np.array(text.split(","), np.float32)

    if fields["warning"] not in get_args(PeakWarning):
        raise ValueError(fields["warning"])
    return NodeStatus(
        warning=cast(PeakWarning, fields["warning"]),
        demand_kw=optional("demand", float),
        starts_in_seconds=optional("starts_in", int),
        cap_kw=optional("cap", float),
        interval_minutes=optional("minutes", int),
        pulses_per_kwh=int(fields["pulses"]),
        ignored_readings=optional("ignored", int) or 0,
        clock=optional("clock", time_of),
        newest=optional("newest", time_of),
        source=fields.get("source"),
        median=optional("median", steps_of),
        upper=optional("upper", steps_of),
    )
