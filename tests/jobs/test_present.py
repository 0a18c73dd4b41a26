import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast import State, UserError
from gridcast.inputs import load_inputs
from gridcast.runtime.present import present_state
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from tests.jobs.office import at, office

NOON = at("2025-06-18 12:00")


def meter(end="2025-06-25"):
    """A load near 50 kW under 10 kW of CHP. It reaches 90 kW in June, and more before and after."""
    index = pd.date_range(at("2025-05-01"), at(end), freq="h", name="timestamp")
    frame = pd.DataFrame({"load_kw": 50 + np.sin(np.arange(len(index))), "other_generation_kw": 10.0}, index)
    for time, load_kw in {"2025-05-20 10:00": 95, "2025-06-10 10:00": 90, "2025-06-18 12:00": 99}.items():
        if at(time) in index:
            frame.loc[at(time), "load_kw"] = load_kw
    return frame


def present(tmp_path, frame, time=NOON, saved=None, site=None, **given):
    site = site or office(tmp_path)
    return present_state(site, time, load_inputs(site, frame), saved, **given)


def june_peak(tmp_path, frame, **given):
    return present(tmp_path, frame, soc=0.5, **given).state.peaks["all_hours"]["2025-06"]


def test_the_peak_so_far_is_this_months_import_before_the_issue_time(tmp_path):
    assert june_peak(tmp_path, meter()) == 80


def test_a_metered_exchange_counts_before_a_derived_one(tmp_path):
    assert june_peak(tmp_path, meter().assign(grid_kw=lambda frame: frame.load_kw - 25)) == 65


def test_a_loggers_glitch_is_no_peak(tmp_path):
    frame = meter()
    frame.loc[at("2025-06-12 03:00"), "load_kw"] = 65_535
    assert june_peak(tmp_path, frame) == 80
    assert "65,525 kW this month was taken for a glitch" in present(tmp_path, frame, soc=0.5).warnings[0]


def test_a_given_peak_wins_over_the_history(tmp_path):
    saved = State(peaks={"all_hours": {"2025-06": 70}})
    assert june_peak(tmp_path, meter(), saved=saved) == 70
    assert june_peak(tmp_path, meter(), saved=saved, peak_kw=60) == 60


def test_readings_since_a_state_raise_its_peak(tmp_path):
    assert (
        june_peak(tmp_path, meter(), saved=State(at=at("2025-06-05"), peaks={"all_hours": {"2025-06": 70}}))
        == 80
    )


def test_the_peak_is_never_silently_zero(tmp_path):
    may = meter("2025-05-31 23:00")
    with pytest.raises(UserError, match="--peak-kw"):
        present(tmp_path, may, soc=0.5)
    assert "taken as 0 kW" in present(tmp_path, may, at("2025-06-01 12:00"), soc=0.5).notes[0]
    assert present(tmp_path, may, at("2025-06-01"), soc=0.5).warnings == []
    assert "up to 2025-06-11" in present(tmp_path, meter("2025-06-11"), soc=0.5).warnings[0]


def test_the_charge_comes_from_the_option_or_a_fresh_reading_or_is_asked_for(tmp_path):
    frame = meter().assign(soc=0.3)
    frame.loc[NOON:, "soc"] = 0.8
    assert present(tmp_path, frame).state.battery("store").soc == 0.3
    assert present(tmp_path, frame, soc=0.6).state.battery("store").soc == 0.6
    with pytest.raises(UserError, match="--soc"):
        present(tmp_path, frame.loc[:"2025-06-17"])


def planned(site, frame, start="2025-06-18", hours=48, load_kw=40.0, price=0.1, **given):
    """Return the state that a plan writes, as read back from its file."""
    index = pd.date_range(at(start), periods=hours, freq="h")
    outlook = pd.DataFrame({"load_kw": load_kw, "price_per_kwh": price, "temp_c": 10.0}, index)
    state = present(None, frame, index[0], site=site, **given).state
    written = Scheduler(site).plan(Outlook(outlook), state).next_state
    return State.model_validate_json(written.text())


def test_a_peak_that_arrives_after_the_plan_that_covered_it_counts(tmp_path):
    site, frame = office(tmp_path), meter().loc[:"2025-06-18 13:00"]
    frame.loc[at("2025-06-18 11:00"), "load_kw"] = 160
    state = planned(site, frame.loc[:"2025-06-18 09:00"], "2025-06-18 12:00", soc=0.5)
    assert state.peaks["all_hours"]["2025-06"] == 80
    assert june_peak(tmp_path, frame, time=at("2025-06-18 16:00"), saved=state) == 150


def test_a_peak_that_was_only_expected_is_never_the_cap(tmp_path):
    site, frame = office(tmp_path), meter().loc[:"2025-06-16"]
    state = planned(site, frame, load_kw=400.0, soc=0.5)
    assert max(state.plan.columns["grid_kw"]) > 300
    assert june_peak(tmp_path, frame, time=at("2025-06-19"), saved=state) == 80


def test_a_peak_outlives_its_row_in_a_rolling_export_but_not_its_correction(tmp_path):
    site, frame = office(tmp_path), meter().loc[:"2025-06-17"]
    state = planned(site, frame, soc=0.5)
    assert june_peak(tmp_path, frame.loc["2025-06-12":], saved=state) == 80
    frame.loc[at("2025-06-10 10:00"), "load_kw"] = 70
    assert june_peak(tmp_path, frame, saved=state) == 60


def test_a_given_peak_is_kept_until_a_reading_that_it_had_not_seen_passes_it(tmp_path):
    site, frame = office(tmp_path), meter()
    state = planned(site, frame.loc[:"2025-06-16"], soc=0.5, peak_kw=60)
    assert june_peak(tmp_path, frame, saved=state) == 60
    frame.loc[at("2025-06-17 10:00"), "load_kw"] = 75
    assert june_peak(tmp_path, frame, saved=state) == 65


def test_a_peak_that_is_corrected_in_the_state_file_counts(tmp_path):
    state = planned(office(tmp_path), meter(), soc=0.5)
    edited = state.model_copy(update={"peaks": {"all_hours": {"2025-06": 85}}})
    assert june_peak(tmp_path, meter(), saved=edited) == 85


FLAT = {"import_price": "price_per_kwh"}
LOSSLESS = {"name": "store", "capacity_kwh": 200, "charge_kw": 20, "discharge_kw": 20, "charge_efficiency": 1}
DEAR_AFTERNOON = np.resize(np.repeat([0.1, 0.5], 12), 48)
"""The lossless battery then charges at 20 kW, a tenth an hour, from 04:00 until noon."""


def with_charge(until, soc):
    frame = meter().loc[: at(until) - pd.Timedelta(hours=1)]
    return frame.assign(soc=pd.Series(soc, frame.index[-np.size(soc) :]))


def test_an_old_reading_is_moved_on_by_the_plan_and_outranks_what_the_plan_expected(tmp_path):
    site = office(tmp_path, tariff=FLAT, battery=[LOSSLESS | {"wear_cost_per_kwh": 0.01}])
    state = planned(site, meter(), price=DEAR_AFTERNOON, soc=0.1)
    assert state.plan.columns["store_soc"][11] == approx(0.9)
    found = present(tmp_path, with_charge("2025-06-18 10:00", [0.12]), saved=state, site=site)
    assert (found.state.battery("store").soc, found.warnings) == (approx(0.12 + 2 * 0.1), [])


def test_a_reading_from_before_the_last_plan_is_moved_on_through_both_plans(tmp_path):
    site = office(tmp_path, tariff=FLAT, battery=[LOSSLESS | {"wear_cost_per_kwh": 0.01}])
    first = planned(site, meter(), price=DEAR_AFTERNOON, soc=0.1)
    second = planned(site, meter(), "2025-06-18 10:00", 38, price=DEAR_AFTERNOON[10:], saved=first)
    found = present(tmp_path, with_charge("2025-06-18 08:00", [0.2]), saved=second, site=site)
    assert found.state.battery("store").soc == approx(0.2 + 4 * 0.1)


def test_the_charge_is_asked_for_after_weeks_without_a_plan_and_the_battery_has_aged(tmp_path):
    site, later = office(tmp_path, tariff=FLAT), at("2025-07-17")
    state = planned(site, meter(), soc=0.5)
    with pytest.raises(UserError, match="648 hours with neither a reading nor a plan"):
        present(tmp_path, meter(), later, state, site)
    assert (
        present(tmp_path, meter(), later, state, site, soc=0.5).state.battery("store").ageing.hours == 29 * 24
    )


def test_a_battery_that_stands_still_is_reported_and_ages_as_it_ran(tmp_path):
    site = office(tmp_path, tariff=FLAT, battery=[LOSSLESS])
    state = planned(site, meter(), price=DEAR_AFTERNOON, soc=0.1)
    tripped = with_charge("2025-06-19", [0.1] * 24)
    found = present(tmp_path, tripped, at("2025-06-19"), state, site)
    assert "store has stood at 10%" in found.warnings[0]
    assert found.state.battery("store").ageing.full_cycles == approx(0, abs=1e-6)
    with pytest.raises(UserError, match="Whether it has run since 2025-06-19 00:00 is not known"):
        present(tmp_path, tripped, at("2025-06-19 12:00"), state, site)


def test_a_measured_room_temperature_outranks_the_planned_one(tmp_path):
    room = {"name": "room", "kind": "heating", "power_kw": 20, "capacity_kwh_per_c": 10, "loss_kw_per_c": 1}
    site = office(tmp_path, tariff=FLAT, battery=[], thermal=[room | {"min_c": 20, "max_c": 20}])
    state = planned(site, meter())
    cold = meter().loc[:"2025-06-18 09:00"].assign(room_c=15.0)
    two_hours_on = present(tmp_path, cold, saved=state, site=site).state.temperatures_c["room"]
    assert two_hours_on == approx(20 - 5 * np.exp(-2 / 10))
    assert present(tmp_path, cold, site=site).state.temperatures_c["room"] == 15
