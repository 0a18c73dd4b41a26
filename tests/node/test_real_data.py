"""The whole chain, on a measured series."""

import numpy as np
import pandas as pd
import pytest

from gridcast.jobs.node import export_node
from gridcast.site import Site
from gridcast_mcu.emulator import emulate
from tests.node.helpers import require_port, require_tflite

pytestmark = pytest.mark.real_data


@pytest.fixture(scope="module", params=["load_kw", "pv_kw"])
def case(request, data_folder):
    require_tflite()
    require_port("host")
    require_port("qemu")
    table = pd.read_csv(data_folder / "sites/aew_aargau_b.csv.gz").iloc[12_000:16_000]
    times = pd.DatetimeIndex(pd.to_datetime(table.pop("timestamp"), utc=True)).tz_convert("Europe/Zurich")
    history = table.set_index(times)
    site = Site.parse({"timezone": "Europe/Zurich"}, "test")
    return export_node(site, request.param, history=history, epochs=8, tflite_16x8=True), history[
        request.param
    ]


def test_every_form_agrees_with_torch(case):
    export, readings = case
    forecasts, span = export.forecasts, 2 * export.manifest["half_range"]
    assert len(forecasts) > 700
    assert export.manifest["forms"]["tflite_float32"]["interpreter"] == "TFLite Micro"
    with emulate(export.files["model_float.gcm"], "host") as node:
        real = pd.Series(node.stream(readings.iloc[-900:])[:-1, 0], readings.index[-899:])[forecasts.index]
        node.push(export.blob)
        integer = pd.Series(node.stream(readings.iloc[-900:])[:-1, 0], readings.index[-899:])[forecasts.index]

    floats = np.array([forecasts["torch"], forecasts["tflite_float32"], real])
    assert np.ptp(floats, axis=0).max() < 1e-5 * span
    np.testing.assert_array_equal(integer, forecasts["c_integer"])
    rmse = export.scores["rmse"]
    assert np.sqrt(((integer - forecasts["actual"]) ** 2).mean()) == pytest.approx(rmse["torch"], rel=0.01)
    assert rmse["tflite_16x8"] == pytest.approx(rmse["torch"], rel=0.05)
    assert rmse["torch"] < rmse["persistence"]


def test_qemu_equals_the_host_bit_for_bit_before_and_after_an_update(case):
    export, readings = case
    answers = {}
    for port in "host", "qemu":
        with emulate(export.blob, port) as node:
            before = node.stream(readings.iloc[-110:])
            node.push(export.files["model_float.gcm"])
            answers[port] = np.array([before, node.stream(readings.iloc[-110:])])[:, 11:]
    assert np.isfinite(answers["host"]).all()
    assert answers["host"].tobytes() == answers["qemu"].tobytes()
    assert (answers["host"][0] != answers["host"][1]).any()
