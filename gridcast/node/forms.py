"""The forms that a trained network is exported in, each run on the test period and held against torch."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from gridcast.node.training import Fit
from gridcast.node.windows import WindowSplit
from gridcast_core.errors import UserError
from gridcast_mcu import reference, tflite
from gridcast_mcu.agreement import compare, tolerance
from gridcast_mcu.blob import FLOAT_MODEL_FILE, MODEL_FILE, checksum, pack, unpack
from gridcast_mcu.emulator import TOOLS, Port, emulate, missing_tools
from gridcast_mcu.model import Array, NodeModel
from gridcast_mcu.quantise import quantise

FIRMWARE_READINGS = 96
"""How many test readings go through the compiled firmware, after those that fill its window."""


@dataclass(frozen=True)
class Form:
    forecasts: Array
    """[window, step, quantile] over the test period."""
    files: dict[str, str | bytes] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """What the manifest says of it."""


def c_form(model: NodeModel, split: WindowSplit) -> Form:
    """Return a model as a blob. The forecasts come from what the blob holds."""
    blob = pack(model)
    name = MODEL_FILE if model.kernel == "integer" else FLOAT_MODEL_FILE
    facts = {"file": name, "bytes": len(blob), "ram_bytes": model.shape.ram_bytes, "checksum": checksum(blob)}
    return Form(reference.predict(unpack(blob), split.test.scaled), {name: blob}, facts)


def lite_form(model: NodeModel, split: WindowSplit, precision: tflite.Precision) -> Form:
    """Return a model as a TensorFlow Lite file and its C array."""
    lite, stem = tflite.convert(model, precision, split.training.scaled.inputs), tflite.LITE_STEMS[precision]
    files: dict[str, str | bytes] = {f"{stem}.tflite": lite.content}
    files |= {f"tflite/{name}": text for name, text in lite.c_files(f"gridcast_{stem}").items()}
    facts = {
        "file": f"{stem}.tflite",
        "bytes": len(lite.content),
        "operators": lite.operators,
        "tensors": lite.positions,
        "interpreter": "TFLite Micro" if tflite.has_micro_interpreter() else "desktop TFLite",
    }
    return Form(lite.predict(split.test.scaled), files, facts)


def export_forms(fit: Fit, lite: list[tflite.Precision]) -> dict[str, Form]:
    """Return every form by name, with torch and persistence. A float form that is not torch's stops here."""
    model, split = fit.model, fit.split
    forms = {
        "persistence": Form(split.test.persistence[..., None]),
        "torch": Form(fit.network.predict(split.test.scaled)),
        "c_integer": c_form(quantise(model), split),
        "c_float": c_form(model, split),
        **{f"tflite_{precision}": lite_form(model, split, precision) for precision in lite},
    }
    for name in forms.keys() & {"c_float", "tflite_float32"}:
        difference = _from_torch(forms, name)
        if not difference <= tolerance(model, split.readings):
            raise UserError(
                f"The {name} form differs from the trained network by up to {difference:.3g}, so nothing was "
                "exported. Rounding can grow over a long window: try fewer lags, or another seed."
            )
    return forms


def _from_torch(forms: dict[str, Form], name: str) -> float:
    return float(np.abs(forms[name].forecasts - forms["torch"].forecasts).max())


def scores(forms: dict[str, Form], split: WindowSplit) -> pd.DataFrame:
    """Return each form's test errors, and its largest distance from torch as a share of the range."""
    actual, rows = split.test.actual, {}
    for name, form in forms.items():
        error = form.forecasts[..., 0] - actual
        rows[name] = {
            "rmse": np.sqrt(np.mean(error**2)),
            "mae": np.abs(error).mean(),
            "r2": 1 - np.mean(error**2) / actual.var() if actual.var() else np.nan,
            "from_torch": np.nan if name == "persistence" else _from_torch(forms, name) / split.signal.range,
        }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("form")


def check_firmware(model: NodeModel, split: WindowSplit, ram_bytes: int | None) -> dict[Port, dict[str, Any]]:
    """Run both kernels in the compiled firmware, on each port whose tools are installed.

    The readings are those around the test period's highest, so that a PV model is not judged by night.
    """
    peak = 1 + split.test.rows[split.test.actual[:, 0].argmax()]
    start = max(0, peak - FIRMWARE_READINGS // 2 - model.shape.lags)
    readings = split.readings.iloc[start : start + model.shape.lags + FIRMWARE_READINGS]
    return {port: _check_port(port, model, readings, ram_bytes) for port in TOOLS}


def _check_port(port: Port, model: NodeModel, readings: pd.Series, ram_bytes: int | None) -> dict[str, Any]:
    if missing := missing_tools(port):
        return {"ran": False, "reason": f"it needs {' and '.join(missing)}"}
    integer = quantise(model)
    try:
        with emulate(pack(integer), port, ram_bytes) as node:
            built_in = compare(node, integer, readings)
            node.push(pack(model))
            pushed = compare(node, model, readings)
    except UserError as error:  # a broken toolchain says nothing about the model
        return {"ran": False, "reason": str(error)}
    if not (built_in.agrees and pushed.agrees):
        raise UserError(
            f"The firmware's {port} port does not answer as the trained network does, so nothing was "
            "exported. Check CC and CFLAGS for options that change arithmetic, such as -ffast-math."
        )
    return {
        "ran": True,
        "forecasts": built_in.forecasts,
        "integer_difference": built_in.largest_difference,
        "float_difference": pushed.largest_difference,
    }
