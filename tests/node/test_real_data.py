"""The whole chain, on a measured series."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from gridcast.jobs.node import export_node
from gridcast.site import Site
from gridcast_mcu.blob import pack, unpack
from gridcast_mcu.client import connect
from gridcast_mcu.emulator import powered
from tests.node.helpers import require_port, require_tflite

pytestmark = pytest.mark.real_data


@pytest.fixture(scope="module")
def case(data_folder):
    require_tflite()
    require_port("host")
    require_port("qemu")
    table = pd.read_csv(data_folder / "sites/aew_aargau_b.csv.gz").iloc[12_000:15_000]
    times = pd.DatetimeIndex(pd.to_datetime(table.pop("timestamp"), utc=True)).tz_convert("Europe/Zurich")
    history = table.set_index(times)
    site = Site.parse({"timezone": "Europe/Zurich"}, "test")
    return export_node(site, "load_kw", history=history, epochs=3, tflite_16x8=True), history["load_kw"]


def test_every_form_agrees_with_torch(case, project):
    export, readings = case
    forecasts, span = export.forecasts, 2 * export.manifest["half_range"]
    assert len(forecasts) > 500
    assert export.manifest["forms"]["tflite_float32"]["interpreter"] == "TFLite Micro"
    assert np.abs(forecasts["torch"] - forecasts["tflite_float32"]).max() < 1e-5 * span
    # The test period was scored as a node would have met it, having learnt its usual days as it went.
    with powered(project, "host") as device, connect(device) as node:
        node.push(pack(replace(unpack(export.blob), usual_days=None)))
        integer = pd.Series(node.stream(readings)[:-1, 0], readings.index[1:])[forecasts.index]
    np.testing.assert_array_equal(integer, forecasts["c_integer"])
    rmse = export.scores["rmse"]
    assert np.sqrt(((integer - forecasts["actual"]) ** 2).mean()) == pytest.approx(export.leads["rmse"][15])
    assert rmse["c_integer"] == pytest.approx(rmse["torch"], rel=0.01)
    assert rmse["tflite_16x8"] == pytest.approx(rmse["torch"], rel=0.05)
    leads = export.leads
    assert (leads["rmse"] < leads[["persistence_rmse", "usual_day_rmse"]].min(axis="columns")).all()


def test_qemu_equals_the_host_bit_for_bit_before_and_after_an_update(case, project):
    export, readings = case
    answers = {}
    for port in "host", "qemu":
        with powered(project, port) as device, connect(device) as node:
            answers[port] = []
            for blob in export.blob, export.files["model_float.gcm"]:
                node.push(blob)
                answers[port].append(node.stream_quantiles(readings.iloc[-50:-26])[11:])
    assert np.isfinite(answers["host"]).all()
    assert np.array(answers["host"]).tobytes() == np.array(answers["qemu"]).tobytes()
    assert (answers["host"][0] != answers["host"][1]).any()
