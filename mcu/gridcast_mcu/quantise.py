"""Post-training quantisation. No calibration data is needed, since every input is bounded."""

from dataclasses import replace

import numpy as np

from gridcast_core.errors import UserError
from gridcast_mcu.model import HEADROOM, Affine, NodeModel

# The limits that model.c enforces, within which no 32-bit sum can overflow.
MAX_WEIGHT = 32_767
MAX_ROW_SUM = 65_535
MAX_BIAS = 1 << 28
SHIFTS = range(30, 2, -1)


def quantise(model: NodeModel) -> NodeModel:
    """Give each map 16-bit weights, at the finest power-of-two scale that cannot overflow."""
    # The maps that read the inputs get them in Q13, which is Q15 of a quarter of their value.
    reads_inputs = (0, len(model.maps) - 2)
    maps = (_quantise(map_, HEADROOM if i in reads_inputs else 1) for i, map_ in enumerate(model.maps))
    return replace(model, maps=tuple(maps), kernel="integer")


def _quantise(map_: Affine, gain: int) -> Affine:
    bias = np.rint(map_.bias.astype(float) * 2**16)
    for shift in SHIFTS:
        # Q15 inputs times Q(shift + 1) weights, shifted, are Q16.
        weights = np.rint(map_.weights.astype(float) * gain * 2 ** (shift + 1))
        sizes = np.abs(weights)
        if sizes.max() <= MAX_WEIGHT and sizes.sum(1).max() <= MAX_ROW_SUM and np.abs(bias).max() <= MAX_BIAS:
            return Affine(weights.astype(np.int16), bias.astype(np.int32), shift)
    raise UserError("The network's weights are too large for a node. Train it with a lower learning rate.")
