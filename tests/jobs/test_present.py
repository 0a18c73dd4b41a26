import numpy as np
import pandas as pd
import pytest

from gridcast import State, UserError
from gridcast.inputs import load_inputs
from gridcast.runtime.present import present_state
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


def present(tmp_path, frame, time=NOON, **given):
    site = office(tmp_path)
    return present_state(site, time, load_inputs(site, frame), **given)


def june_peak(tmp_path, frame, **given):
    return present(tmp_path, frame, soc=0.5, **given)[0].peaks["all_hours"]["2025-06"]


def test_the_peak_so_far_is_this_months_import_before_the_issue_time(tmp_path):
    assert june_peak(tmp_path, meter()) == 80


def test_a_metered_exchange_counts_before_a_derived_one(tmp_path):
    assert june_peak(tmp_path, meter().assign(grid_kw=lambda frame: frame.load_kw - 25)) == 65


def test_a_loggers_glitch_is_no_peak(tmp_path):
    frame = meter()
    frame.loc[at("2025-06-12 03:00"), "load_kw"] = 65_535
    assert june_peak(tmp_path, frame) == 80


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
    assert "taken as 0 kW" in present(tmp_path, may, at("2025-06-01 12:00"), soc=0.5)[1][0]
    assert present(tmp_path, may, at("2025-06-01"), soc=0.5)[1] == []
    assert "up to 2025-06-11" in present(tmp_path, meter("2025-06-11"), soc=0.5)[1][0]


def test_the_charge_comes_from_the_option_or_a_fresh_reading_or_is_asked_for(tmp_path):
    frame = meter().assign(soc=0.3)
    frame.loc[NOON:, "soc"] = 0.8
    assert present(tmp_path, frame)[0].battery("store").soc == 0.3
    assert present(tmp_path, frame, soc=0.6)[0].battery("store").soc == 0.6
    with pytest.raises(UserError, match="--soc"):
        present(tmp_path, frame.loc[:"2025-06-17"])
