import subprocess

import numpy as np
import pytest

from gridcast_core.files import write_files
from gridcast_mcu import reference, tflite
from gridcast_mcu.model import Shape
from tests.node.helpers import (
    SIGNAL,
    full_windows,
    random_model,
    require_port,
    require_tflite,
    simulated_load,
)

SHAPES = [
    Shape(units=(32,), horizon=4, scaling="recent"),
    Shape("rnn", (14,), 4),
    Shape("lstm", (13, 17), 5, 4, time_of_day=True),
]


@pytest.fixture(autouse=True)
def _tools():
    require_tflite()


def windows(shape):
    return full_windows(simulated_load(120), shape)


@pytest.mark.parametrize(("precision", "share_of_range"), [("float32", 1e-6), ("16x8", 1e-2)])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_tflite_micro_answers_as_the_model_does(shape, precision, share_of_range):
    model, inputs = random_model(shape), windows(shape)
    model.maps[-1].bias[:] = model.maps[-2].bias  # as after training
    lite = tflite.convert(model, precision, inputs.inputs)
    expected = reference.predict(model, inputs)
    np.testing.assert_allclose(lite.predict(inputs), expected, rtol=0, atol=share_of_range * SIGNAL.range)
    assert {"FULLY_CONNECTED", "TANH"} <= set(lite.operators)
    assert "WHILE" not in lite.operators
    assert ("QUANTIZE" in lite.operators) == (precision == "16x8")


def test_desktop_tflite_stands_in_where_micro_is_absent(monkeypatch):
    model, inputs = random_model(SHAPES[2]), windows(SHAPES[2])
    monkeypatch.setattr(tflite, "has_micro_interpreter", lambda: False)
    np.testing.assert_allclose(
        tflite.convert(model).predict(inputs), reference.predict(model, inputs), atol=1e-4
    )


def test_the_c_array_is_the_model(tmp_path):
    require_port("host")
    lite = tflite.convert(random_model(SHAPES[1]))
    program = """#include <stdio.h>
        #include "net.h"
        int main(void) { fwrite(net, 1, sizeof net, stdout);
                         return NET_LAGS != 4 || NET_LOWEST != -150.0f; }"""
    write_files(tmp_path, lite.c_files("net") | {"main.c": program})
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "main.c", "net.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "a.out"]) == lite.content
    assert "(resolver).AddFullyConnected();" in (tmp_path / "net.h").read_text()
