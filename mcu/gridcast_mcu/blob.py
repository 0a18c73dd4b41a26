"""The model file that a node reads in place. docs/nodes.md gives its layout."""

import struct
import zlib
from dataclasses import replace
from pathlib import Path

import numpy as np

from gridcast_core.errors import UserError
from gridcast_mcu.model import (
    CELLS,
    KERNELS,
    LARGEST,
    MAX_LAYERS,
    USUAL_DAYS,
    USUAL_SLOTS,
    Affine,
    Kernel,
    NodeModel,
    SeriesSpec,
    Shape,
)

MODEL_FILE, FLOAT_MODEL_FILE = "model.gcm", "model_float.gcm"
MAGIC = b"GCNM"
FORMAT_VERSION = 2
"""Version 1 has fixed scaling, and version 2 recent scaling."""
HEADER = struct.Struct("<4sHBBI4B4sII4f64s")
RECENT = struct.Struct(f"<2fI{USUAL_DAYS * USUAL_SLOTS}f")
WORD = struct.Struct("<I")
WEIGHT_TYPES = {"integer": "<i2", "float": "<f4"}
BIAS_TYPES = {"integer": "<i4", "float": "<f4"}


def blob_bytes(shape: Shape, kernel: Kernel = "integer") -> int:
    """Return the size of the blob of any model of this shape."""
    weights = sum(_map_bytes(rows, columns, kernel) for rows, columns in shape.maps)
    return HEADER.size + RECENT.size * shape.recent + weights + WORD.size


def format_version(shape: Shape) -> int:
    return 2 if shape.recent else 1


def checksum(blob: bytes) -> str:
    """Return the checksum by which a node names its model."""
    return f"{WORD.unpack(blob[-WORD.size :])[0]:08x}"


def pack(model: NodeModel) -> bytes:
    """Return a model's blob."""
    shape, signal, kernel = model.shape, model.signal, model.kernel
    body = HEADER.pack(
        *(MAGIC, format_version(shape), KERNELS.index(kernel), CELLS.index(shape.cell)),
        blob_bytes(shape, kernel),
        *(len(shape.units), shape.lags, shape.horizon, shape.time_of_day, bytes(shape.units)),
        *(signal.step_seconds, signal.max_gap),
        *(signal.centre, signal.half_range, signal.lowest, signal.highest),
        signal.target.encode(),
    )
    if shape.recent:
        usual = np.full(USUAL_DAYS * USUAL_SLOTS, np.nan) if model.usual_days is None else model.usual_days
        days_off = sum(1 << weekday for weekday in signal.days_off)
        body += RECENT.pack(signal.least_scale, signal.usual_rate, days_off, *usual.flat)
    for weights, bias, shift in model.maps:
        body += WORD.pack(shift) + bias.astype(BIAS_TYPES[kernel]).tobytes()
        body += weights.astype(WEIGHT_TYPES[kernel]).tobytes(order="F")
        body += bytes(-len(body) % WORD.size)
    return body + WORD.pack(zlib.crc32(body))


def unpack(blob: bytes, source: Path | str = "The blob") -> NodeModel:
    """Return the model in a blob, after checking its format, checksum and sizes."""
    if len(blob) < HEADER.size or not blob.startswith(MAGIC):
        raise UserError(f"{source} is not a node model. Name a .gcm file from `gridcast node export`.")
    fields = HEADER.unpack_from(blob)
    version, kernel_code, cell_code, size, layers, lags, horizon, time_of_day, units = fields[1:10]
    if version > FORMAT_VERSION:
        raise UserError(f"{source} has format {version}, newer than this gridcast reads. Upgrade gridcast.")
    damaged = UserError(f"{source} is damaged or cut short. Copy or export it again.")
    if size != len(blob) or WORD.pack(zlib.crc32(blob[: -WORD.size])) != blob[-WORD.size :]:
        raise damaged
    if kernel_code >= len(KERNELS) or cell_code >= len(CELLS) or not 1 <= layers <= MAX_LAYERS:
        raise damaged
    kernel = KERNELS[kernel_code]
    shape = Shape(
        CELLS[cell_code],
        tuple(units[:layers]),
        lags,
        horizon,
        bool(time_of_day),
        "recent" if version > 1 else "fixed",
    )
    if size != blob_bytes(shape, kernel) or 0 in (*shape.units, lags, horizon):
        raise damaged

    signal = SeriesSpec(fields[-1].rstrip(b"\0").decode(errors="replace"), *fields[10:-1])
    usual_days = None
    if shape.recent:
        least_scale, usual_rate, bits, *usual = RECENT.unpack_from(blob, HEADER.size)
        days_off = tuple(weekday for weekday in range(7) if bits >> weekday & 1)
        signal = replace(signal, least_scale=least_scale, usual_rate=usual_rate, days_off=days_off)
        usual_days = np.array(usual, np.float32).reshape(USUAL_DAYS, USUAL_SLOTS)

    maps, offset = [], HEADER.size + RECENT.size * shape.recent
    for rows, columns in shape.maps:
        bias = np.frombuffer(blob, BIAS_TYPES[kernel], rows, offset + WORD.size)
        weights = np.frombuffer(blob, WEIGHT_TYPES[kernel], rows * columns, offset + WORD.size + bias.nbytes)
        maps.append(Affine(weights.reshape(columns, rows).T, bias, *WORD.unpack_from(blob, offset)))
        offset += _map_bytes(rows, columns, kernel)
    return NodeModel(shape, signal, tuple(maps), kernel, usual_days)


def read_blob(path: Path) -> bytes:
    """Return the content of a model file, or of an export folder's integer one, once it passes `unpack`."""
    path = path / MODEL_FILE if path.is_dir() else path
    try:
        with path.open("rb") as stream:
            blob = stream.read(blob_bytes(LARGEST, "float") + 1)
    except OSError as error:
        raise UserError(
            f"Cannot read {path}: {error.strerror}. Name a model that `gridcast node export` wrote."
        ) from error
    unpack(blob, path)
    return blob


def _map_bytes(rows: int, columns: int, kernel: Kernel) -> int:
    weight_bytes = rows * columns * np.dtype(WEIGHT_TYPES[kernel]).itemsize
    return WORD.size * (1 + rows) + weight_bytes + -weight_bytes % WORD.size
