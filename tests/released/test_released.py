"""Each file that 0.1.0 stored opens whole. README.md says what they are."""

import json
import shutil
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast_scheduler.tariff import bill
from tests.node.helpers import require_port

STORED = Path(__file__).parent / "0.1.0"
ZONE = "America/New_York"
BOWL_SPACE = {"x": gridcast.Float(-5, 5), "n": gridcast.Integer(0, 9), "kind": gridcast.Choice(("a", "b"))}


def bowl(settings, watch=None):
    return (settings["x"] - 1) ** 2 + settings["n"] + (settings["kind"] == "b")


def table(name):
    frame = pd.read_csv(STORED / name, index_col="timestamp")
    return frame.set_index(pd.to_datetime(frame.index, utc=True).tz_convert(ZONE))


def content(path):
    return json.loads(path.read_text())


def missing_keys(old, new):
    if not isinstance(old, dict):
        return []
    below = [f"{key}.{lost}" for key in old if key in new for lost in missing_keys(old[key], new[key])]
    return [key for key in old if key not in new] + below


@pytest.fixture
def folder(tmp_path):
    """A copy, since opening a file may migrate it."""
    return Path(shutil.copytree(STORED, tmp_path / "site"))


@pytest.fixture
def site(folder):
    return gridcast.load_site(folder / "site.toml")


@pytest.fixture(scope="module")
def history():
    return gridcast.read(STORED / "history.csv", ZONE).frame


@pytest.mark.parametrize("name", sorted(path.name for path in (STORED / "models").iterdir()))
def test_a_model_gives_the_same_forecast(history, name):
    past, ahead = history.loc[:"2025-06-15"], history.loc["2025-06-16":"2025-06-16", ["temp_c", "ghi_wm2"]]
    forecast = gridcast.Forecaster.load(STORED / "models" / name).predict(past, ahead)
    expected = table(f"expected/{name}.csv")
    assert forecast[expected.columns].to_numpy() == approx(expected.to_numpy(), abs=0.01)


def test_the_site_file_keeps_its_tariff(site):
    hour = pd.DataFrame({"grid_kw": 100.0}, pd.date_range("2025-06-16 17:00", periods=1, freq="h", tz=ZONE))
    paid = bill(site.tariff.rates(hour), hour["grid_kw"])
    assert (paid.energy, paid.demand, paid.fixed) == approx((29, 100 * (14 + 5), 30 / 720 + 0.5 / 24))


def test_the_state_carries_its_charge_age_peaks_and_devices_into_the_next_day(folder, site, history):
    before, expected = content(STORED / "state.json"), table("expected/next_day.csv")
    outlook = history.loc["2025-06-17":"2025-06-17", ["load_kw", "pv_kw"]]
    day = gridcast.schedule(site, outlook, state=folder / "state.json")
    day.save(folder / "out")

    for device in ("van_kw", "pump_kw"):
        assert day.table[device].sum() == approx(expected[device].sum(), abs=0.01)
    first, battery = day.table.iloc[0], before["batteries"]["store"]
    moved = abs(first["battery_kw"]) / 0.94 / (0.95 * 200)
    assert first["soc"] == approx(battery["soc"], abs=moved + 1e-3)
    ageing = gridcast.State.read(folder / "out/state.json").batteries["store"].ageing
    assert ageing.full_cycles > battery["ageing"]["full_cycles"] > 0
    assert gridcast.State.read(folder / "state.json").peaks == before["peaks"]


def test_the_plan_in_force_gives_the_state_within_its_day(folder, site, history):
    outlook = history.loc["2025-06-16 19:00":"2025-06-16 23:00", ["load_kw", "pv_kw"]]
    evening = gridcast.schedule(site, outlook, state=folder / "state.json").table.iloc[0]
    moved = abs(evening["battery_kw"]) / 0.94 / (0.95 * 200)
    assert evening["soc"] == approx(table("plan.csv").loc["2025-06-16 18:00", "soc"], abs=moved + 1e-3)


def test_an_ageing_state_carries_on():
    expected = content(STORED / "expected/ageing.json")
    hours = pd.date_range("2025-06-16 23:00", periods=len(expected["soc"]), freq="h", tz=ZONE)
    aged = gridcast.age_log(pd.Series(expected["soc"], hours), state=content(STORED / "ageing.json"))
    assert aged.soh == approx(expected["soh"], abs=1e-6)


def test_a_study_resumes(folder):
    same = gridcast.minimize(bowl, BOWL_SPACE, trials=8, store=folder / "study.db")
    assert (same.resumed, same.best) == (8, approx(content(STORED / "expected/study.json")["best"], abs=1e-5))
    longer = gridcast.minimize(bowl, BOWL_SPACE, trials=10, store=folder / "study.db")
    assert (longer.resumed, len(longer.trials)) == (8, 10)


def test_tuning_again_loses_no_trial(folder, site):
    def values():
        study = optuna.load_study(study_name="study 2", storage=f"sqlite:///{folder / 'study.db'}")
        return [trial.value for trial in study.trials]

    before = values()
    gridcast.tune(site, model="ann", trials=2, test_days=0, workers=1, store=folder / "study.db")
    assert len(before) == 2
    assert values()[:2] == before


def test_each_blob_runs_on_todays_firmware(history):
    require_port("host")
    expected = table("expected/node.csv")
    with gridcast.emulate((STORED / "node/rnn_integer.gcm").read_bytes(), "host", 8192) as node:
        for name in expected:
            node.push((STORED / f"node/{name}.gcm").read_bytes())
            node.clear()
            answers = node.stream(history["load_kw"].tail(24))[:, 0]
            np.testing.assert_allclose(answers, expected[name], atol=0.01)
            if "integer" in name:
                np.testing.assert_array_equal(answers, expected[name].astype(np.float32))


def test_the_outputs_keep_their_keys_and_columns(folder, site):
    out = folder / "out"
    site = site.model_copy(update={"forecast": gridcast.ForecastSettings(model="seasonal_naive", folder=out)})
    gridcast.plan(site, "2025-06-16", soc=0.5).save(out)
    gridcast.backtest(site, "load_kw", "2025-06-16", days=2, models=["seasonal_naive"]).save(out / "test")
    gridcast.simulate(site, "2025-06-16", days=2).save(out / "replay")

    assert set(table("plan.csv")) <= set(pd.read_csv(out / "plan.csv"))
    written = {
        "plan.json": "plan.json",
        "metrics.json": "test/metrics.json",
        "simulate.json": "replay/summary.json",
    }
    for old, new in written.items():
        assert missing_keys(content(STORED / old), content(out / new)) == []
