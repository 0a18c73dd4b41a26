import json
from datetime import date

import numpy as np
import pandas as pd
import pytest

import gridcast
from gridcast_datasets.steps import to_step
from tests.jobs.office import DAY, at, history, office, run, settings, write_site

KNOWN_AHEAD = ["temp_c", "ghi_wm2", "price_per_kwh"]


@pytest.mark.parametrize("issued_at", ["2025-06-18T00:00", "2025-06-17T12:00", "2025-06-18T09:30"])
def test_nothing_measured_from_the_issue_time_on_reaches_the_forecast_or_the_plan(tmp_path, issued_at):
    true = history().assign(soc=0.4, grid_kw=lambda f: f.load_kw - f.pv_kw, chiller_kw=lambda f: f.temp_c * 2)
    later = true.index + pd.Timedelta(hours=1) > at(issued_at)
    measured = true.columns.difference(KNOWN_AHEAD)
    changed, absent = true.copy(), true.copy()
    changed.loc[later, measured] *= np.random.default_rng(0).uniform(0, 100, (later.sum(), len(measured)))
    absent.loc[later, measured] = np.nan
    changed.loc["2025-06-19":, KNOWN_AHEAD] *= 3  # a later day's prices are not yet published

    first, *others = (
        gridcast.plan(office(tmp_path / name), DAY, issued_at=issued_at, history=frame)
        for name, frame in {"true": true, "changed": changed, "absent": absent}.items()
    )
    for other in others:
        pd.testing.assert_frame_equal(other.forecast, first.forecast, check_exact=True)
        pd.testing.assert_frame_equal(other.table, first.table, check_exact=True)
    assert first.table.index[0] == at(issued_at).floor("h")


def test_a_flow_cannot_be_declared_known_ahead(tmp_path):
    with pytest.raises(gridcast.UserError, match="load_kw, which is measured and never known ahead"):
        office(tmp_path, data={"known_ahead": ["Load kW"]})


def test_a_load_in_the_future_file_is_not_used(tmp_path):
    site, future = office(tmp_path), history().loc[DAY:]
    plain = gridcast.plan(site, DAY, soc=0.5, history=history(), future=future[KNOWN_AHEAD])
    told = gridcast.plan(site, DAY, soc=0.5, history=history(), future=future.assign(load_kw=999.0))
    pd.testing.assert_frame_equal(told.table, plain.table)


def test_a_model_is_reused_but_never_for_a_day_that_it_has_seen(tmp_path):
    site = office(tmp_path)

    def trained_until(day):
        gridcast.plan(site, day, soc=0.5, history=history())
        return gridcast.Forecaster.load(site.forecast.folder / "load_kw").trained_until

    assert trained_until("2025-06-18") == at("2025-06-18")
    assert trained_until("2025-06-19") == at("2025-06-18")
    assert trained_until("2025-06-02") == at("2025-06-02")
    assert trained_until("2025-06-20") == at("2025-06-20")  # stale by now


@pytest.mark.parametrize(
    ("day", "minutes", "steps"), [(date(2025, 3, 9), 60, 23), (date(2025, 11, 2), 15, 100)]
)
def test_a_clock_change_day_is_planned_whole_and_balances(tmp_path, day, minutes, steps):
    frame = to_step(history(day - pd.Timedelta(days=40), day), pd.Timedelta(minutes=minutes))
    table = gridcast.plan(office(tmp_path), day, soc=0.5, history=frame).table
    assert len(table) == steps
    np.testing.assert_allclose(
        table.grid_kw, table.load_kw - table.pv_kw + table.curtailed_kw - table.battery_kw, atol=1e-5
    )


def test_quarter_hour_prices_beside_an_hourly_meter_are_not_averaged(tmp_path):
    future = to_step(history().loc[DAY:, KNOWN_AHEAD], pd.Timedelta(minutes=15))
    future["price_per_kwh"] = np.where(future.index.minute == 45, 0.5, 0.1)
    table = gridcast.plan(office(tmp_path), DAY, soc=0.5, peak_kw=999, history=history(), future=future).table
    assert table.import_price.iloc[:4].tolist() == [0.1, 0.1, 0.1, 0.5]
    assert (table.battery_kw[table.index.minute == 45] > 0).mean() > 0.7


def test_observed_weather_is_owned_up_to_and_a_weather_forecast_is_not(tmp_path):
    site = office(tmp_path)
    observed = gridcast.plan(site, DAY, soc=0.5, history=history())
    foretold = gridcast.plan(site, DAY, soc=0.5, history=history(), future=history()[KNOWN_AHEAD])
    assert "flatters" in " ".join(observed.notes)
    assert "flatters" not in " ".join(foretold.notes)


def test_a_site_with_no_source_of_weather_is_told_so_and_gets_a_wider_band(tmp_path):
    site, past, ahead = office(tmp_path), history().loc[:"2025-06-17"], history().loc[DAY:]
    with_weather, without = (
        gridcast.plan(site, DAY, soc=0.5, history=past, future=ahead[columns])
        for columns in (KNOWN_AHEAD, ["price_per_kwh"])
    )
    assert "no ghi_wm2 for the days ahead" in " ".join(without.warnings)
    widths = [(day.forecast.pv_kw_q90 - day.forecast.pv_kw_q10).sum() for day in (with_weather, without)]
    assert widths[1] > widths[0]


def hole(column):
    frame = history()
    frame.loc[at(f"{DAY} 13:00"), column] = np.nan
    return {"frame": frame}


BATTERY = settings()["battery"][0]
MISTAKES = {
    "too little history": ({"frame": history().loc["2025-06-15":]}, ["load_kw", "days"]),
    "a missing price": (hole("price_per_kwh"), ["2025-06-18 13:00", "price_per_kwh", "future"]),
    "missing weather": (hole("temp_c"), ["meter.csv", "2025-06-18 13:00", "temp_c", "future"]),
    "a misspelt key": ({"grid": {"import_limt_kw": 5}}, ["site.toml", "Did you mean 'import_limit_kw'"]),
    "a contradiction": ({"battery": [BATTERY | {"soc_min": 0.9, "soc_max": 0.2}]}, ["battery[1]", "soc_min"]),
    "no such file": ({"data": {"history": "gone.csv"}}, ["gone.csv"]),
    "an impossible day": ({"grid": {"import_limit_kw": 1}}, ["import_limit_kw"]),
}


@pytest.mark.parametrize(("changes", "words"), MISTAKES.values(), ids=MISTAKES)
def test_a_mistake_is_explained_and_leaves_earlier_outputs_whole(tmp_path, capsys, changes, words):
    out = tmp_path / "out"
    out.mkdir()
    (out / "plan.csv").write_text("yesterday")
    assert run("plan", write_site(tmp_path, **changes), "--day", DAY, "--soc", 0.5, "--out", out) == 2
    message = capsys.readouterr().err
    assert all(word in message for word in words), message
    assert {path.name: path.read_text() for path in out.iterdir()} == {"plan.csv": "yesterday"}


def test_each_day_starts_where_the_last_one_was_to_end(tmp_path):
    site, out = write_site(tmp_path), tmp_path / "out"
    assert run("plan", site, "--day", DAY, "--soc", 0.5, "--out", out) == 0
    files = {"forecast.csv", "plan.csv", "plan.json", "report.html", "state.json"}
    assert {path.name for path in out.iterdir()} == files
    cost = json.loads((out / "plan.json").read_text())["cost"]
    assert cost["total"] == pytest.approx(cost["energy"] + cost["demand"] + cost["wear"])
    soc = pd.read_csv(out / "plan.csv").soc

    site, state = gridcast.load_site(site), out / "state.json"
    at_noon = gridcast.plan(site, DAY, issued_at=f"{DAY}T12:00", state=state)
    next_day = gridcast.plan(site, "2025-06-19", state=state)
    assert at_noon.plan.state.battery("store").soc == pytest.approx(soc[11], abs=1e-6)
    assert next_day.plan.state.battery("store").soc == pytest.approx(soc[23], abs=1e-6)


def test_one_failing_site_does_not_stop_the_others(tmp_path, capsys):
    good, bad = write_site(tmp_path / "north"), write_site(tmp_path / "south", data={"history": "gone.csv"})
    assert run("plan", bad, good, "--day", DAY, "--soc", 0.5, "--workers", 1, "--out", tmp_path / "out") == 2
    assert len(pd.read_csv(tmp_path / "out/north/plan.csv")) == 24
    assert "1 of 2 sites have no new plan: south" in capsys.readouterr().err


def test_the_demo_never_replaces_a_users_site(tmp_path, capsys):
    site = write_site(tmp_path)
    before = site.read_text()
    assert run("demo", "--out", tmp_path) == 2
    assert "would replace" in capsys.readouterr().err
    assert site.read_text() == before


REAL_DAYS = [
    ("honda_offenbach", "Europe/Berlin", {"2023-03-26": 23, "2023-08-14": 24, "2023-10-29": 25}),
    ("aew_aargau_b", "Europe/Zurich", {"2019-03-31": 92, "2019-08-12": 96, "2019-10-27": 100}),
    ("rye_microgrid", "Europe/Oslo", {"2020-03-29": 23, "2020-09-07": 24, "2020-10-25": 25}),
]


@pytest.mark.real_data
@pytest.mark.parametrize(("name", "timezone", "days"), REAL_DAYS, ids=[row[0] for row in REAL_DAYS])
def test_real_sites_are_planned_on_ordinary_and_clock_change_days(
    tmp_path, data_folder, name, timezone, days
):
    content = {key: settings()[key] for key in ("tariff", "battery", "forecast")}
    content |= {"timezone": timezone, "data": {"history": data_folder / f"sites/{name}.csv.gz"}}
    content["forecast"]["history_days"] = 60
    if name == "aew_aargau_b":
        content["tariff"]["import_price"] = 0.2
    site = gridcast.Site.parse(content, tmp_path / "site.toml")
    for day, steps in days.items():
        planned = gridcast.plan(site, day, soc=0.5)
        assert len(planned.table) == len(planned.forecast) == steps
        assert planned.forecast.notna().all(axis=None)
        assert ("wind_kw" in planned.table) == (name == "rye_microgrid")
