"""The state through a site's life: batteries are renamed, added and tripped, and the tariff is edited."""

import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast import UserError
from gridcast.inputs import load_inputs
from gridcast.runtime.present import present_state
from gridcast.runtime.state_file import state_source
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from tests.jobs.office import at, office
from tests.jobs.test_metering import LOSSLESS
from tests.jobs.test_present import meter

START, HOUR = at("2025-06-18"), pd.Timedelta(hours=1)
TARIFF = {"import_price": "price_per_kwh"}
HALL, YARD = LOSSLESS | {"name": "hall"}, LOSSLESS | {"name": "yard", "capacity_kwh": 80}
HALF_FULL = meter().assign(hall_soc=0.5, yard_soc=0.5)[: START - HOUR]


def planned(site, hours, frame, source=None, **given):
    """Return the present so many hours after the start, and the state that a plan from it leaves."""
    index = pd.date_range(START + hours * HOUR, periods=48, freq="h")
    present = present_state(site, index[0], load_inputs(site, frame), source, **given)
    outlook = pd.DataFrame({"load_kw": 50.0, "price_per_kwh": np.where(index.hour < 4, 0.1, 0.5)}, index)
    return present, Scheduler(site).plan(Outlook(outlook), present.state, explain=False).next_state


def with_batteries(tmp_path, *batteries):
    return office(tmp_path, tariff=TARIFF, battery=list(batteries))


def ages(present):
    return {name: b.ageing.hours if b.ageing else 0 for name, b in present.state.batteries.items()}


def test_a_renamed_battery_keeps_its_age_and_one_of_another_size_is_new(tmp_path):
    _, state = planned(with_batteries(tmp_path, HALL), 0, meter(), soc=0.5)
    renamed = with_batteries(tmp_path, HALL | {"name": "cellar"})
    present, after = planned(renamed, 24, meter(), state)
    assert (ages(present), present.warnings) == ({"cellar": 24}, [])
    assert ages(planned(renamed, 30, meter(), after)[0]) == {"cellar": 30}
    assert ages(planned(with_batteries(tmp_path, YARD), 24, meter(), state, soc=0.5)[0]) == {"yard": 0}


def test_a_removed_battery_is_mentioned_once_and_keeps_its_age_for_its_return(tmp_path):
    both, one = with_batteries(tmp_path, HALL, YARD), with_batteries(tmp_path, HALL)
    _, state = planned(both, 0, HALF_FULL)
    present, state = planned(one, 10, HALF_FULL, state)
    assert present.warnings == ["The state names 'yard', which the site no longer has."]
    present, state = planned(one, 20, HALF_FULL, state)
    assert present.warnings == state.unknown_assets(one) == []
    back = meter().assign(yard_soc=pd.Series(0.4, [START + 29 * HOUR]))
    assert ages(planned(both, 30, back, state)[0]) == {"hall": 30, "yard": 30}


def test_charges_that_the_user_writes_do_not_cost_the_batteries_their_age(tmp_path):
    site, out, typed = with_batteries(tmp_path, HALL, YARD), tmp_path / "out", tmp_path / "now.json"
    out.mkdir()
    for hours, soc in ((0, 0.5), (24, 0.3), (30, 0.7), (30, 0.6)):
        typed.write_text(json.dumps({"batteries": {"hall": {"soc": soc}, "yard": {"soc": 0.2}}}))
        present, state = planned(site, hours, meter(), state_source(out, typed, fresh=False))
        (out / "state.json").write_text(state.text())
        assert ages(present) == {"hall": hours, "yard": hours}
        assert present.state.battery("hall").soc == soc
    assert ages(planned(site, 40, meter(), state_source(out, typed, fresh=True))[0]) == {"hall": 0, "yard": 0}


def test_the_measured_power_moves_the_charge_where_that_is_not_logged(tmp_path):
    site, frame = with_batteries(tmp_path, HALL), meter().assign(battery_kw=0.0)
    _, state = planned(site, 0, frame, soc=0.5)
    frame.loc[START : START + 2 * HOUR, "battery_kw"] = 10.0
    present, _ = planned(site, 4, frame, state)
    assert present.state.battery("hall").soc == approx(0.5 - 30 / 200)


def test_a_battery_whose_power_stays_nil_is_reported_and_not_cycled(tmp_path):
    site, frame = with_batteries(tmp_path, HALL), meter().assign(battery_kw=0.0)
    _, state = planned(site, 0, frame, soc=0.3)
    present, _ = planned(site, 28, frame, state)
    assert "hall has stood at 30%" in present.warnings[0]
    assert present.state.battery("hall").ageing.full_cycles == approx(0)


def test_a_grid_meter_alone_is_asked_about_once_the_given_charges_show_a_battery_at_work(tmp_path):
    site, grid = with_batteries(tmp_path, HALL), meter()[["load_kw"]].rename(columns={"load_kw": "grid_kw"})
    _, state = planned(site, 24, grid, planned(site, 0, grid, soc=0.5)[1], soc=0.45)
    planned(site, 48, grid, state, soc=0.5)
    planned(site, 48, meter(), state, soc=0.9)
    with pytest.raises(UserError, match="battery_kw"):
        planned(site, 48, grid, state, soc=0.9)


@pytest.mark.parametrize(
    "edit",
    [{"billing_day": 25}, {"demand": [{"name": "day", "charge_per_kw": 9, "days": "sun"}]}],
)
def test_a_peak_is_forgotten_once_an_edit_of_the_tariff_leaves_its_time_out(tmp_path, edit):
    """The 80 kW came on Tuesday the 10th."""
    tariff = TARIFF | {"demand": [{"name": "day", "charge_per_kw": 9}]}
    present, state = planned(office(tmp_path, tariff=tariff), 0, meter(), soc=0.5)
    assert present.state.peaks["day"]["2025-06"] == 80
    present, _ = planned(office(tmp_path, tariff=tariff | edit), 1, meter()["2025-06-12":], state, soc=0.5)
    assert present.state.measured.metered_peaks["day"].get("2025-06", 0) < 42
