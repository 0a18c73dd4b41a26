"""A node's answers beside the host's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridcast_mcu.client import Node
from gridcast_mcu.model import NodeModel
from gridcast_mcu.reference import answers

FLOAT_TOLERANCE = 1e-5
"""How far two float implementations may differ, as a share of the training range."""


@dataclass(frozen=True)
class Agreement:
    table: pd.DataFrame
    """For each reading, `node_1` and `host_1` forecast the next step, and so on."""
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
    theirs, ours = node.stream(readings), answers(model, readings)
    node.clear()  # or these old readings would enter its next live forecast
    same = np.isclose(theirs, ours, rtol=0, atol=tolerance(model), equal_nan=True)
    columns = {"reading": readings.to_numpy()}
    for step in range(model.shape.horizon):
        columns |= {f"node_{step + 1}": theirs[:, step], f"host_{step + 1}": ours[:, step]}
    return Agreement(
        table=pd.DataFrame(columns, readings.index),
        forecasts=int(np.isfinite(ours[:, 0]).sum()),
        mismatches=int((~same.all(axis=1)).sum()),
        largest_difference=float(np.nan_to_num(np.abs(theirs - ours)).max(initial=0)),
    )


def tolerance(model: NodeModel) -> float:
    """Return how far two implementations of a model may differ, in physical units."""
    if model.kernel == "integer":
        return 0.0
    # A narrow range far from zero, such as mains frequency, is coarser than that as a 32-bit float.
    last_bit = np.spacing(np.float32(max(abs(model.signal.lowest), abs(model.signal.highest))))
    return max(FLOAT_TOLERANCE * model.signal.range, float(last_bit))
