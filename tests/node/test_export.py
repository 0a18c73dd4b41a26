import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder
from typer.testing import CliRunner

from gridcast.cli.app import app
from gridcast.jobs.node import export_node, train_node
from gridcast.jobs.node_link import check_node, push_node, site_readings
from gridcast.node import forms
from gridcast.site import Site, load_site
from gridcast_core.errors import UserError
from gridcast_mcu import agreement, tflite
from gridcast_mcu.blob import checksum, unpack
from gridcast_mcu.emulator import powered
from gridcast_mcu.model import Shape
from gridcast_mcu.project import firmware_files
from tests.node.helpers import BUILT_IN, SIGNAL, integer_blob, require_port, simulated_load, write_site

QUICK = {"units": 12, "epochs": 2, "with_tflite": False}


def gridcast(*words):
    return CliRunner().invoke(app, ["node", *map(str, words)], catch_exceptions=False)


@pytest.fixture(scope="module")
def site_file(tmp_path_factory):
    return write_site(tmp_path_factory.mktemp("site"), simulated_load(600))


@pytest.fixture(scope="module")
def exported(site_file):
    require_port("host")
    out = site_file.parent / "out"
    options = ["--target", "Load_kW", "--units", "14,12", "--epochs", 3, "--trials", 2, "--workers", 1]
    result = gridcast("export", site_file, *options, "--no-tflite", "--out", out)
    assert "persistence" in result.output
    return out


@pytest.fixture
def port(exported):
    (exported / "firmware/bin/host.flash").unlink(missing_ok=True)
    with powered(exported / "firmware", "host") as device:
        yield device


@pytest.fixture
def no_toolchain(monkeypatch):
    monkeypatch.setattr(forms, "missing_tools", lambda port: ["make"])


def test_the_manifest_describes_the_files(exported):
    manifest = json.loads((exported / "manifest.json").read_text())
    assert list(manifest["forms"]) == ["persistence", "torch", "c_integer", "c_float"]
    for name in "c_integer", "c_float":
        form = manifest["forms"][name]
        blob = (exported / form["file"]).read_bytes()
        assert (form["bytes"], form["checksum"]) == (len(blob), checksum(blob))
        assert form["rmse"] == pytest.approx(manifest["forms"]["torch"]["rmse"], rel=0.01)
    test = manifest["periods"]["test"]
    changes = simulated_load(600).diff().iloc[-test["windows"] - 3 : -3]
    assert [lead["lead_minutes"] for lead in manifest["leads"]] == [15, 30, 45, 60]
    assert manifest["leads"][0]["persistence_rmse"] == pytest.approx(np.sqrt((changes**2).mean()))
    assert pd.Timestamp(test["first"]) == changes.index[0]
    assert manifest["firmware_checks"]["host"]["forecasts"] > 50
    assert manifest["validation_rmse"] == pytest.approx(pd.read_csv(exported / "trials.csv")["value"].min())


def test_check_passes_before_and_after_a_push(site_file, exported, port, tmp_path):
    check = ["check", site_file, "--port", port, "--model", exported, "--readings", 50, "--out", tmp_path]
    assert "bit for bit, on all 39 forecasts" in gridcast(*check).output
    assert "float), from slot 0" in gridcast("push", exported / "model_float.gcm", "--port", port).output
    assert gridcast(*check).exit_code == 0
    assert list(pd.read_csv(tmp_path / "check.csv"))[:5] == [
        "timestamp",
        "reading",
        "node_1",
        "host_1",
        "node_1_upper",
    ]
    assert "integer), from slot 1" in gridcast("push", exported, "--port", port).output


def test_check_fails_on_a_difference_of_one_bit(site_file, exported, port, tmp_path, monkeypatch):
    answers = agreement.answers
    monkeypatch.setattr(agreement, "answers", lambda *given: np.nextafter(answers(*given), np.float32(1e9)))
    result = gridcast("check", site_file, "--port", port, "--model", exported, "--out", tmp_path)
    assert (result.exit_code, "DIFFERS on 189 of 200" in result.output) == (1, True)


def test_check_refuses_what_it_cannot_compare(site_file, exported, port, tmp_path):
    site = load_site(site_file)
    (tmp_path / "other.gcm").write_bytes(BUILT_IN)
    with pytest.raises(UserError, match=f"holds {checksum(BUILT_IN)}"):
        check_node(site, tmp_path / "other.gcm", port)
    with pytest.raises(UserError, match="Raise --readings"):
        check_node(site, exported, port, readings=11)
    with pytest.raises(UserError, match="every 3600 s"):
        check_node(site, exported, port, history=simulated_load(99, freq="1h").to_frame())


@pytest.mark.parametrize(
    "blob",
    [integer_blob(Shape(), signal=replace(SIGNAL, target="pv_kw")), integer_blob(Shape(time_of_day=True))],
    ids=["another column", "needs the time"],
)
def test_a_model_that_needs_other_readings_takes_force(port, tmp_path, blob):
    (tmp_path / "model.gcm").write_bytes(blob)
    with pytest.raises(UserError, match="--force"):
        push_node(tmp_path, port)
    assert push_node(tmp_path, port, force=True)["checksum"] == checksum(blob)


def test_a_bare_machine_exports_and_says_what_it_left_out(site_file, tmp_path, no_toolchain, monkeypatch):
    monkeypatch.setattr(tflite, "can_convert", lambda: False)
    for name in "model.tflite", "mine.txt":
        (tmp_path / name).write_text("earlier")
    export = export_node(load_site(site_file), units=12, epochs=2)
    export.save(tmp_path)
    assert "'tflite' extra" in " ".join(export.notes)
    assert "qemu port was not run" in " ".join(export.notes)
    assert not (tmp_path / "model.tflite").exists()
    assert (tmp_path / "mine.txt").exists()


def test_the_days_off_are_the_sites(no_toolchain):
    site = Site.parse({"timezone": "Asia/Riyadh", "country": "SA"}, "test")
    export = export_node(site, history=simulated_load(300).to_frame(), **QUICK)
    assert unpack(export.blob).signal.days_off == (4, 5)


def test_training_alone_gives_the_exported_network(site_file, no_toolchain):
    fit, export = (
        train_node(simulated_load(600), units=12, epochs=2),
        export_node(load_site(site_file), **QUICK),
    )
    assert list(fit.forecasts) == ["actual", "persistence", "torch"]
    np.testing.assert_allclose(fit.forecasts, export.forecasts[list(fit.forecasts)], rtol=1e-6)
    with pytest.raises(UserError, match="evenly spaced"):
        train_node(simulated_load(600).drop(simulated_load(600).index[5]))


def test_a_form_that_differs_from_torch_stops_the_export(site_file, no_toolchain, monkeypatch):
    predict = forms.reference.predict
    monkeypatch.setattr(forms.reference, "predict", lambda *given: predict(*given) + 0.01)
    with pytest.raises(UserError, match="c_float form differs"):
        export_node(load_site(site_file), **QUICK)


def test_firmware_that_differs_stops_the_export(site_file, monkeypatch):
    require_port("host")
    answers = agreement.answers
    monkeypatch.setattr(agreement, "answers", lambda *given: answers(*given) + 0.01)
    with pytest.raises(UserError, match="host port does not answer as"):
        export_node(load_site(site_file), **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "pv_kw"}, "Choose from: load_kw"),
        ({"flash_kb": 1}, "over the budget"),
        ({"optimizer": "dovns"}, "doavns"),
        ({"lag": 3}, "Did you mean 'lags'"),
    ],
)
def test_a_mistake_is_explained(site_file, options, message):
    with pytest.raises(UserError, match=message):
        export_node(load_site(site_file), **QUICK | options)


def test_the_grid_is_the_load_less_the_generation_where_it_was_not_metered():
    load_kw = simulated_load(600)
    history = pd.DataFrame({"load_kw": load_kw, "pv_kw": load_kw / 4})
    readings = site_readings(Site(timezone=str(history.index.tz)), "grid_kw", history)
    assert readings.to_numpy() == pytest.approx(0.75 * load_kw.to_numpy())


def test_the_wheel_holds_every_firmware_file():
    wheel = WheelBuilder(str(Path(__file__).parents[2]))
    shipped = {Path(file.distribution_path).as_posix() for file in wheel.recurse_included_files()}
    needed = {f"gridcast_mcu/firmware/{name}" for name in firmware_files(BUILT_IN) if name != "src/builtin.c"}
    assert "gridcast_mcu/firmware/Makefile" in needed
    assert needed <= shipped
