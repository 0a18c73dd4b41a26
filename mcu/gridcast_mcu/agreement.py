"""A node's answers beside the host's."""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from gridcast_mcu.client import Node
from gridcast_mcu.inputs import TimeKnown
from gridcast_mcu.model import HEADROOM, NodeModel
from gridcast_mcu.reference import answers, believed

FLOAT_TOLERANCE = 1e-5
"""How far two float implementations may differ, as a share of the training range."""


@dataclass(frozen=True)
class Agreement:
    table: pd.DataFrame
    """For each reading, `node_1` and `host_1` forecast the next step, and so on, each with an `_upper`."""
    forecasts: int
    """How many readings the host had a forecast for."""
    mismatches: int
    largest_difference: float
    """In physical units."""

    @property
    def agrees(self) -> bool:
        return self.forecasts > 0 and self.mismatches == 0


def compare(node: Node, model: NodeModel, readings: pd.Series) -> Agreement:
    """Stream readings through a node that runs `model`. Integer answers must be identical."""
    theirs = node.stream_quantiles(readings, upper=model.shape.recent)
    ours = answers(model, readings, TimeKnown.DATE, theirs[..., 1] if model.kernel == "float" else None)
    node.clear()  # or these old readings would enter its next live forecast
    same = np.isclose(theirs, ours, rtol=0, atol=tolerance(model, readings), equal_nan=True)
    columns = {"reading": readings.to_numpy()}
    suffixes = ("", "_upper") if model.shape.recent else ("",)
    for step, (quantile, suffix) in product(range(model.shape.horizon), enumerate(suffixes)):
        for side, forecasts in ("node", theirs), ("host", ours):
            columns[f"{side}_{step + 1}{suffix}"] = forecasts[:, step, quantile]
    return Agreement(
        table=pd.DataFrame(columns, readings.index),
        forecasts=int(np.isfinite(ours[:, 0, 0]).sum()),
        mismatches=int((~same.all(axis=(1, 2))).sum()),
        largest_difference=float(np.nan_to_num(np.abs(theirs - ours)).max(initial=0)),
    )


def tolerance(model: NodeModel, readings: pd.Series) -> float:
    """Return how far two implementations of a model may differ on these readings, in physical units."""
    if model.kernel == "integer":
        return 0.0
    signal, readings = model.signal, believed(model, readings)
    # Recent scaling follows readings beyond the training range, and its rounding grows with them.
    span = np.fmax(signal.range, readings.max() - readings.min()) if model.shape.recent else signal.range
    # A narrow range far from zero, such as mains frequency, is coarser than that as a 32-bit float.
    last_bit = np.spacing(np.float32(abs(signal.centre) + HEADROOM * span / 2))
    return float(max(FLOAT_TOLERANCE * span, last_bit))
