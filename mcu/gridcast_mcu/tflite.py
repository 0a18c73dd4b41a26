"""A model for TensorFlow Lite Micro.

The graph is one step, `(inputs, state) -> (outputs, next state)`, and the device loops over it. A whole
window would convert to a WHILE graph, which TFLite Micro runs wrongly without any error, or to an unrolled
one, which aborts it at 16x8.
"""

import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import chain, pairwise
from typing import Any, Literal

import numpy as np

from gridcast_core.errors import UserError, import_extra
from gridcast_mcu.inputs import ScaledWindows
from gridcast_mcu.model import HEADROOM, Affine, Array, NodeModel
from gridcast_mcu.project import c_initialiser
from gridcast_mcu.reference import FloatArithmetic, State, step, zero_states

Precision = Literal["float32", "16x8"]
LITE_STEMS: dict[Precision, str] = {"float32": "model", "16x8": "model_16x8"}
CALIBRATION_WINDOWS = 64
CALIBRATION_MARGIN = 1.5
ARENA_BYTES = 1 << 18
RECIPES = {
    "fixed": f"""\
For each of the LAGS readings, oldest first: set inputs[0] to (reading - CENTRE) / HALF_RANGE, limited to
 * +-{HEADROOM}, and any others to the runtime's gc_clock over 8192; copy the state in; invoke; copy the next
 * state out. After the last, each forecast is CENTRE + HALF_RANGE * output, limited to [LOWEST, HIGHEST].""",
    "recent": """\
The runtime's model.c and forecast.c do the scaling, from model.gcm: call gc_scaler_start. Then for each of
 * the POSITIONS: set the inputs to gc_inputs over 8192; copy the state in; invoke; copy the next state out.
 * Each position from LAGS on is a step ahead: gc_output makes its outputs the median and 90% quantile.""",
}


def can_convert() -> bool:
    return find_spec("tensorflow") is not None


def has_micro_interpreter() -> bool:
    return find_spec("tflite_micro") is not None


@dataclass(frozen=True)
class LiteModel:
    """A converted model. The converter orders tensors as it likes, so their positions are recorded."""

    source: NodeModel
    precision: Precision
    content: bytes
    operators: tuple[str, ...]
    positions: dict[str, int]
    """Of the input tensors `inputs` and `state`, and of the output tensors `outputs` and `next_state`."""

    def predict(self, windows: ScaledWindows) -> Array:
        """Return [window, step, quantile]: from TFLite Micro if installed, else from desktop TFLite."""
        interpreter = (_micro if has_micro_interpreter() else _Desktop)(self.content)
        at, shape = self.positions, self.source.shape
        outputs = np.empty((len(windows.inputs), shape.positions, shape.outputs), np.float32)
        for row, window in enumerate(windows.inputs):
            state = np.zeros((1, shape.state_size), np.float32)
            for position, inputs in enumerate(window[:, None]):
                interpreter.set_input(inputs, at["inputs"])
                interpreter.set_input(state, at["state"])
                interpreter.invoke()
                state = interpreter.get_output(at["next_state"])
                outputs[row, position] = interpreter.get_output(at["outputs"])[0]
        return windows.physical(outputs[:, -shape.answering :])

    def c_files(self, name: str) -> dict[str, str]:
        """Return the model as a C array, and a header with its operators and all that a caller needs."""
        shape, signal, prefix = self.source.shape, self.source.signal, name.upper()
        constants: dict[str, object] = {
            "LAGS": shape.lags,
            "POSITIONS": shape.positions,
            "HORIZON": shape.horizon,
            "INPUTS": shape.inputs,
            "STATE_SIZE": shape.state_size,
            "STEP_SECONDS": signal.step_seconds,
            **{f"{tensor.upper()}_TENSOR": position for tensor, position in self.positions.items()},
            **{
                field.upper(): f"({getattr(signal, field):.8e}f)"
                for field in (() if shape.recent else ("centre", "half_range", "lowest", "highest"))
            },
            "OPERATOR_COUNT": len(self.operators),
            "ADD_OPERATORS(resolver)": "do { "
            + " ".join(f"\\\n    (resolver).Add{op.title().replace('_', '')}();" for op in self.operators)
            + " \\\n} while (0)",
        }
        defines = "\n".join(f"#define {prefix}_{key} {value}" for key, value in constants.items())
        header = f"""\
/* One step of a {shape} for TFLite Micro ({self.precision} inside; every input and output is a float).
 *
 * Keep the state in an array of your own, since tensors share memory, and start it at zeros.
 * {RECIPES[shape.scaling]}
 */
#ifndef {prefix}_H
#define {prefix}_H

{defines}

#ifdef __cplusplus
extern "C"
#else
extern
#endif
const unsigned char {name}[{len(self.content)}];

#endif
"""
        array = f"const unsigned char {name}[] __attribute__((aligned(16))) = "
        source = f'#include "{name}.h"\n\n{array}{c_initialiser(self.content, word_bytes=1)};\n'
        return {f"{name}.h": header, f"{name}.c": source}


def convert(
    model: NodeModel, precision: Precision = "float32", calibration: Array | None = None
) -> LiteModel:
    """Convert a float model. 16x8 needs training windows, [window, position, input], to find its ranges."""
    with _quiet():
        tf = import_extra("tensorflow", "tflite")
        owner = tf.Module()  # without one, the converter drops the tensors' names
        owner.step = _one_step(tf, model)
        graph = owner.step.get_concrete_function()
        converter = tf.lite.TFLiteConverter.from_concrete_functions([graph], owner)
        if precision == "16x8":
            if calibration is None:
                raise ValueError("16x8 needs calibration windows.")
            converter.optimizations = [tf.lite.Optimize.DEFAULT]
            converter.representative_dataset = lambda: _calibration_steps(model, calibration)
            converter.target_spec.supported_ops = [
                tf.lite.OpsSet.EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8
            ]
        content = converter.convert()
    return LiteModel(model, precision, content, *_describe(content))


class _TensorFlowArithmetic(FloatArithmetic):
    def __init__(self, tf: Any) -> None:
        self._tf = tf

    def affine(self, map_: Affine, x: Any) -> Any:
        return self._tf.nn.bias_add(self._tf.matmul(x, map_.weights, transpose_b=True), map_.bias)

    def split(self, x: Any, parts: int) -> Any:
        return self._tf.split(x, parts, axis=1)

    def tanh(self, x: Any) -> Any:
        return self._tf.tanh(x)

    def sigmoid(self, x: Any) -> Any:
        return self._tf.sigmoid(x)


def _one_step(tf: Any, model: NodeModel) -> Any:
    # Training leaves the head's two biases equal. The converter would share one tensor between them, at a
    # 16x8 scale that is wrong for one, so they are added up first.
    *layers, skip, head = model.maps
    ends = skip._replace(bias=np.zeros_like(skip.bias)), head._replace(bias=skip.bias + head.bias)
    model = replace(model, maps=(*layers, *ends))

    def one_step(inputs: Any, state: Any) -> dict[str, Any]:
        layout = zero_states(model, 1, np.float32)
        edges = np.cumsum([0, *(part.shape[1] for part in chain(*layout))])
        parts = (state[:, start:end] for start, end in pairwise(edges))
        states = [[next(parts) for _ in layer] for layer in layout]
        outputs, after = step(model, _TensorFlowArithmetic(tf), inputs, states)
        return {"outputs": outputs, "next_state": tf.concat(list(chain(*after)), axis=1)}

    sizes = {"inputs": model.shape.inputs, "state": model.shape.state_size}
    signature = [tf.TensorSpec([1, size], tf.float32, name) for name, size in sizes.items()]
    return tf.function(one_step, input_signature=signature, autograph=False)


def _calibration_steps(model: NodeModel, windows: Array) -> Iterator[dict[str, Array]]:
    """Yield real inputs and states, from the quietest window to the busiest, and again with a margin."""
    order = np.argsort(windows[..., 0].sum(axis=1))
    windows = windows[order[np.linspace(0, len(order) - 1, CALIBRATION_WINDOWS).astype(int)]]
    windows = np.concatenate([windows, windows * np.float32(CALIBRATION_MARGIN)])
    states: list[State] = zero_states(model, len(windows), np.float32)
    for inputs in windows.swapaxes(0, 1):
        for x, state in zip(inputs, np.hstack(list(chain(*states)), dtype=np.float32), strict=True):
            yield {"inputs": x[None], "state": state[None]}
        states = step(model, FloatArithmetic(), inputs, states)[1]


def _describe(content: bytes) -> tuple[tuple[str, ...], dict[str, int]]:
    schema = import_extra("tensorflow.lite.python.schema_py_generated", "tflite")
    lite = schema.ModelT.InitFromPackedBuf(content, 0)
    names = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
    graph, signature = lite.subgraphs[0], lite.signatureDefs[0]
    positions = {
        tensor.name.decode(): list(order).index(tensor.tensorIndex)
        for tensors, order in ((signature.inputs, graph.inputs), (signature.outputs, graph.outputs))
        for tensor in tensors
    }
    return tuple(sorted({names[code.builtinCode] for code in lite.operatorCodes})), positions


def _micro(content: bytes) -> Any:
    runtime = import_extra("tflite_micro.python.tflite_micro.runtime", "tflite")
    try:
        return runtime.Interpreter.from_bytes(content, arena_size=ARENA_BYTES)
    except RuntimeError as error:
        raise UserError(
            f"TFLite Micro does not load the converted model ({error}). "
            "Try another seed, or export with --no-tflite."
        ) from error


class _Desktop:
    """TensorFlow's own interpreter behind TFLite Micro's calls, for machines that lack the latter."""

    def __init__(self, content: bytes) -> None:
        with _quiet():
            self._lite = import_extra("tensorflow", "tflite").lite.Interpreter(model_content=content)
            self._lite.allocate_tensors()
        self._inputs, self._outputs = self._lite.get_input_details(), self._lite.get_output_details()
        self.invoke = self._lite.invoke

    def set_input(self, value: Array, position: int) -> None:
        self._lite.set_tensor(self._inputs[position]["index"], value)

    def get_output(self, position: int) -> Any:
        return self._lite.get_tensor(self._outputs[position]["index"])


@contextmanager
def _quiet() -> Iterator[None]:
    """Hide TensorFlow's log. Its C++ side writes to the descriptor, whatever Python's logging says."""
    kept, level = os.dup(2), logging.root.manager.disable
    with open(os.devnull, "w") as nowhere, warnings.catch_warnings(action="ignore"):  # noqa: PTH123
        os.dup2(nowhere.fileno(), 2)
        logging.disable(logging.WARNING)
        try:
            with redirect_stdout(io.StringIO()):
                yield
        finally:
            logging.disable(level)
            os.dup2(kept, 2)
            os.close(kept)
