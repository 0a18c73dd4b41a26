"""The operator's daily routine, with its mishaps."""

import json
import shutil
from dataclasses import replace
from datetime import date

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast_core.days import HOUR
from gridcast_scheduler.simulation.execution import execute
from tests.jobs.office import DAY, at, history, office, run, settings, write_site

NAIVE = {"forecast": {"model": "seasonal_naive"}}


def test_five_weeks_of_late_readings_missed_runs_and_a_trip_keep_the_meters_peak(tmp_path):
    site, random = office(tmp_path, **NAIVE), np.random.default_rng(7)
    true = history(date(2025, 4, 10), date(2025, 6, 18))
    true["load_kw"] *= random.choice([1, 1.6], len(true), p=[0.99, 0.01])
    meter = true[["pv_kw"]].assign(grid_kw=true.load_kw - true.pv_kw, soc=0.5)
    future, trip = true[["price_per_kwh"]], slice(at("2025-05-28 09:00"), at("2025-06-02 09:00"))
    runs = [time for time in pd.date_range(at("2025-05-12 14:00"), periods=35) if random.random() > 0.2]
    soc, read_until, asked, warnings = 0.5, runs[0] - 48 * HOUR, 0, {}
    for time, until in zip(runs, [*runs[1:], runs[-1] + HOUR], strict=True):
        read_until = max(read_until, time - int(random.integers(49)) * HOUR)
        export = meter.loc[read_until - 28 * 24 * HOUR : read_until - HOUR]  # a portal's rolling four weeks
        given = {"issued_at": time, "state": tmp_path, "history": export, "future": future}
        try:
            day = gridcast.plan(site, **given)
        except gridcast.UserError as error:
            assert "--soc" in str(error)
            day, asked = gridcast.plan(site, soc=soc, **given), asked + 1
        (tmp_path / "state.json").write_text(day.next_state.text())
        warnings[time] = day.warnings

        billed = meter.grid_kw.loc[at("2025-05-01") : read_until - HOUR]
        for month, peak_kw in billed.groupby(billed.index.strftime("%Y-%m")).max().items():
            assert day.next_state.peaks["all_hours"][month] == approx(peak_kw)
            assert day.plan.state.peaks["all_hours"][month] == approx(peak_kw)

        # The battery follows the plan from its true charge, and rests where it has tripped or has no orders.
        actual = true.reindex(day.table.index).loc[: until - HOUR]
        ran = execute(site, replace(day.plan, state=day.plan.state.with_soc(site, soc)), actual).table
        battery_kw = ran.battery_kw.reindex(pd.date_range(time, until - HOUR, freq="h"), fill_value=0.0)
        battery_kw.loc[trip] = 0.0
        path = (soc - np.cumsum(np.where(battery_kw > 0, battery_kw / 0.95, battery_kw * 0.95)) / 200).clip(
            0, 1
        )
        meter.loc[battery_kw.index, "grid_kw"] -= battery_kw
        meter.loc[battery_kw.index, "soc"], soc = path, path[-1]

    assert 0 < asked < len(runs) / 2
    stopped = [time for time, said in warnings.items() if said]
    assert stopped and all(trip.start < time < trip.stop + 3 * 24 * HOUR for time in stopped)
    assert day.plan.state.battery("store").ageing.hours == approx((runs[-1] - runs[0]) / HOUR, abs=48)


def plan(site, day, out, *options):
    return run("plan", site, "--day", day, "--out", out, *options)


def age_hours(out):
    return json.loads((out / "state.json").read_text())["batteries"]["store"]["ageing"]["hours"]


def test_a_folders_state_is_carried_on_until_a_fresh_one_is_asked_for(tmp_path):
    site, out = write_site(tmp_path, **NAIVE), tmp_path / "out"
    assert plan(site, DAY, out, "--soc", 0.5, "--state", out / "state.json") == 0  # a timer's first run
    assert plan(site, "2025-06-17", out, "--soc", 0.5) == 0  # one plan is no past to lose
    assert plan(site, DAY, out, "--soc", 0.5) == 0
    assert age_hours(out) == 48
    assert plan(site, "2025-06-10", out, "--soc", 0.5) == 2
    with pytest.raises(gridcast.UserError, match="does not carry on"):
        gridcast.plan(gridcast.load_site(site), "2025-06-19", soc=0.5).save(out)
    assert age_hours(out) == 48
    assert plan(site, "2025-06-19", out, "--soc", 0.5, "--fresh") == 0
    assert age_hours(out) == 24


def test_a_trial_of_a_day_long_past_does_not_age_the_battery_of_the_first_real_plan(tmp_path):
    site, out = write_site(tmp_path, history(date(2025, 4, 10), date(2025, 6, 20)), **NAIVE), tmp_path / "out"
    assert plan(site, "2025-05-05", out, "--soc", 0.5) == 0
    assert plan(site, DAY, out, "--soc", 0.5) == 0
    assert age_hours(out) == 24


def test_a_state_belongs_to_its_site_wherever_that_moves(tmp_path, capsys):
    north = write_site(tmp_path / "north", **NAIVE)
    twin = write_site(tmp_path / "twin", history().assign(load_kw=lambda f: 6 * f.load_kw), **NAIVE)
    out = tmp_path / "north/out"
    assert plan(north, DAY, out, "--soc", 0.5) == 0
    assert plan(twin, "2025-06-19", tmp_path / "other", "--state", out / "state.json") == 2
    assert plan(twin, "2025-06-19", out, "--soc", 0.5) == 2
    assert capsys.readouterr().err.count("belongs to another site") == 2

    write_site(tmp_path / "north", **NAIVE, tariff=settings()["tariff"] | {"demand_charge_per_kw": 12})
    assert plan(north, "2025-06-19", out) == 0
    moved = shutil.move(tmp_path / "north", tmp_path / "moved")
    assert plan(moved / "site.toml", "2025-06-20", moved / "out") == 0
    assert age_hours(moved / "out") == 72


def test_a_portals_lag_is_no_warning_a_week_is_and_years_are_refused(tmp_path):
    site, frame = office(tmp_path, **NAIVE), history()

    def warnings(until, day=DAY):
        past, future = frame.loc[:until], frame[["temp_c", "ghi_wm2", "price_per_kwh"]]
        return gridcast.plan(site, day, soc=0.5, history=past, future=future).warnings

    assert warnings("2025-06-15") == ()
    assert "Export the newest readings" in " ".join(warnings("2025-06-10"))
    for job in (lambda: warnings(DAY, "2026-06-18"), lambda: gridcast.forecast_day(site, history=frame)):
        with pytest.raises(gridcast.UserError, match="the load ends on 2025-06"):
            job()


def test_a_day_in_the_far_future_is_refused_at_once(tmp_path):
    with pytest.raises(gridcast.UserError, match="more than 35 days after"):
        gridcast.plan(office(tmp_path), "2199-01-01", soc=0.5, history=history())


def test_each_of_two_batteries_is_given_its_charge_by_name(tmp_path, capsys):
    pair = [settings()["battery"][0] | {"name": name} for name in ("hall", "yard")]
    site, out = write_site(tmp_path, battery=pair, **NAIVE), tmp_path / "out"
    assert plan(site, DAY, out, "--soc", 0.5) == 2
    assert "--soc hall=0.5 --soc yard=0.4" in capsys.readouterr().err
    assert plan(site, DAY, out, "--soc", "hall=0.3", "--soc", "yard=0.7") == 0
    before = gridcast.State.read(out / "state.json").plan.before
    assert (before.battery("hall").soc, before.battery("yard").soc) == (0.3, 0.7)
