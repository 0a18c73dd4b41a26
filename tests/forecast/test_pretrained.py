"""The pretrained network behind `fit` and `predict`, on a building whose rules are known."""

import subprocess
import sys

import numpy as np
import pytest
import torch

from gridcast.forecast.explanation import attribute
from gridcast.forecast.features.task import Task
from gridcast.forecast.fitting import fit
from gridcast.forecast.models.catalogue import member_settings
from gridcast.forecast.pretraining.weights import SHIPPED, load_network
from gridcast.forecast.settings import ForecastSettings
from gridcast_core.errors import UserError
from tests.forecast.helpers import BERLIN, WEATHER, assert_sound, building, error_kw, split


def pretrained(past, known_ahead=WEATHER, model="rbagcn_pretrained", **settings):
    return fit(past, "load_kw", {"model": model, **settings}, BERLIN, known_ahead)


@pytest.fixture(scope="module")
def model(office):
    return pretrained(split(office, "2023-08-14")[0])


def test_the_shipped_weights_are_under_five_megabytes():
    assert SHIPPED.stat().st_size < 5e6


@pytest.mark.parametrize(("minutes", "time"), [(1, "13:07"), (15, "09:45"), (45, "00:00"), (60, "17:00")])
def test_any_step_and_issue_time(minutes, time):
    table = building(30, minutes)
    past, ahead = split(table, f"2023-07-03 {time}", 1440 // minutes)
    forecast = pretrained(past).predict(past, ahead)
    assert_sound(forecast, ahead)
    assert error_kw(forecast, table) < 6  # the mean load is 88 kW, and the noise alone leaves 1.6


def test_a_switch_within_the_hour_is_forecast_at_its_own_step():
    table = building(30, 15)
    table["load_kw"] += 30 * ((table.index.hour == 5) & (table.index.minute == 30))
    past, ahead = split(table, "2023-07-03", 96)
    median = pretrained(past).predict(past, ahead)["q50"]
    assert median["2023-07-03 05:30"] - median["2023-07-03 05:15"] == pytest.approx(30, abs=4)


@pytest.mark.parametrize(
    ("start", "day", "hours"), [("2023-09-25", "2023-10-29", 25), ("2023-02-20", "2023-03-26", 23)]
)
def test_habits_keep_their_clock_time_when_the_clock_changes(start, day, hours):
    table = building(40, start=start)
    past, ahead = split(table, day, hours + 24)
    forecast = pretrained(past).predict(past, ahead)
    assert (forecast["q50"] - table["load_kw"]).abs().max() < 25  # an hour's slip would miss by 60


def test_three_days_of_history_are_enough_for_the_default(office):
    past, ahead = split(office, "2023-06-08")
    assert error_kw(pretrained(past, model="blend").predict(past, ahead), office) < 15
    with pytest.raises(UserError, match="needs 3"):
        pretrained(past.iloc[:-12], model="blend")


def test_three_days_are_enough_when_one_of_them_has_23_hours():
    past, ahead = split(building(5, start="2023-03-24"), "2023-03-27")
    assert len(past) == 71
    assert_sound(pretrained(past, model="blend").predict(past, ahead), ahead)


def test_a_week_ahead_knows_its_weekend(model, office):
    past, ahead = split(office, "2023-08-16", 7 * 24)
    assert error_kw(model.predict(past, ahead), office) < 7


def test_gaps_and_late_readings_are_bridged(model, office):
    past, ahead = split(office, "2023-08-24")
    holes = np.random.default_rng(0).random(len(past)) < 0.2
    holes[-400:-250] = holes[-30:] = True
    assert error_kw(model.predict(past.assign(load_kw=past["load_kw"].mask(holes)), ahead), office) < 7


def test_a_meter_silent_for_months_gets_its_typical_day(model, office):
    past, ahead = split(office, "2023-08-24")
    forecast = model.predict(past.assign(load_kw=np.nan), ahead)
    assert_sound(forecast, ahead)
    assert forecast["q50"].mean() == pytest.approx(office["load_kw"].mean(), rel=0.15)


@pytest.mark.parametrize("factor", [1e-3, 1e4])
def test_the_size_of_a_building_does_not_matter(model, office, factor):
    past, ahead = split(office, "2023-08-14")
    scaled = past.assign(load_kw=past["load_kw"] * factor)
    np.testing.assert_allclose(
        pretrained(scaled).predict(scaled, ahead) / factor, model.predict(past, ahead), rtol=1e-3
    )


@pytest.mark.parametrize("kw", [0.0, 5.0])
def test_a_constant_load_is_forecast_as_it_is(office, kw):
    past, ahead = split(office.assign(load_kw=kw), "2023-08-14")
    np.testing.assert_allclose(pretrained(past, model="blend").predict(past, ahead), kw, atol=0.15)


def test_last_year_is_remembered_when_only_recent_readings_are_given():
    past, ahead = split(building(400), "2024-07-04")
    forecaster = pretrained(past)
    remembered, _ = forecaster.timeline(past[-140 * 24 :], ahead)
    np.testing.assert_allclose(
        remembered.measured[remembered.row(past.index[0]) :][: 60 * 24], past["load_kw"][: 60 * 24], rtol=1e-6
    )


def test_the_last_weeks_are_remembered_when_only_a_sunday_is_given():
    past, monday = split(building(35)[["load_kw"]], "2023-07-03")
    forecaster = pretrained(past, known_ahead=[])
    expected = forecaster.predict(past, monday)
    np.testing.assert_allclose(forecaster.predict(past[-24:], monday), expected, rtol=1e-4)


def test_days_that_share_a_pass_see_nothing_of_later_days(model, office):
    def earlier_day(table):
        line, origin = model.timeline(*split(table, "2023-08-24"))
        return model.blend.predict([Task(line, origin - 72, 24), Task(line, origin, 24)], [0.1, 0.5])[0]

    tampered = office.copy()
    tampered.loc["2023-08-21":, "load_kw"] *= 3
    np.testing.assert_allclose(earlier_day(tampered), earlier_day(office), rtol=1e-5)


def test_the_default_learns_a_known_ahead_column_and_ignores_noise():
    table, random = building(50), np.random.default_rng(1)
    table["orders"] = random.integers(0, 10, 50).repeat(24)
    table["noise"] = random.normal(size=len(table))
    table["load_kw"] += 4 * table["orders"]
    past, ahead = table.iloc[:-24], table.iloc[-24:].drop(columns="load_kw")
    forecaster = pretrained(past, ["temp_c", "orders", "noise"], "blend")
    idle, busy = (forecaster.predict(past, ahead.assign(orders=count))["q50"] for count in (1, 8))
    assert (busy - idle).mean() == pytest.approx(4 * 7, rel=0.1)
    assert list(forecaster.blend.members[0].effects.slopes) == ["orders"]


def test_adapting_lowers_the_error_and_leaves_the_shipped_network_alone(model, office):
    before = {name: tensor.clone() for name, tensor in load_network().state_dict().items()}
    adapted = pretrained(split(office, "2023-08-14")[0], model="blend")
    days = [split(office, f"2023-08-{day}") for day in range(14, 32, 2)]
    own, shipped = (sum(error_kw(each.predict(*day), office) for day in days) for each in (adapted, model))
    assert own < shipped
    assert all(torch.equal(tensor, before[name]) for name, tensor in load_network().state_dict().items())


def test_a_hot_day_is_put_down_to_the_temperature(office):
    past, ahead = split(office.drop(columns="ghi_wm2"), "2023-06-14")
    ahead = ahead.assign(temp_c=past["temp_c"].mean() + 8)
    parts = attribute(pretrained(past, ["temp_c"]), past, ahead).day.drop(columns="usual").mean()
    assert parts.idxmax() == "temp_c"


@pytest.mark.parametrize(
    ("target", "settings", "members"),
    [
        ("load_kw", {}, {"rbagcn_adapted"}),
        ("pv_kw", {}, {"ann", "lightgbm"}),
        ("load_kw", {"networks": {"rbagcn": {"epochs": 3}}}, {"rbagcn_adapted", "rbagcn"}),
        ("load_kw", {"frif": True}, {"rbagcn", "ann", "lightgbm"}),
        ("load_kw", {"horizon_hours": 1}, {"rbagcn", "ann", "lightgbm"}),
    ],
)
def test_no_setting_is_lost_on_a_blend_that_does_not_read_it(target, settings, members):
    chosen = member_settings(ForecastSettings.parse(settings, "the test"), target)
    assert {each.model for each in chosen} == members


def test_a_default_load_forecast_imports_no_slow_library(tmp_path):
    building(60).to_parquet(tmp_path / "site.parquet")
    program = (
        "import sys, pandas, gridcast; past = pandas.read_parquet(sys.argv[1]);"
        "gridcast.fit(past, 'load_kw').predict(past, 24);"
        "print(*{'lightgbm', 'torch_geometric', 'pvlib', 'torch._dynamo'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path / "site.parquet"], text=True)
    assert printed.split() == []


def test_a_pass_is_used_again_only_while_its_readings_are_the_same(office):
    past, ahead = split(office, "2023-08-28 09:00")
    corrected = past.copy()
    corrected.loc["2023-08-20":"2023-08-22", "load_kw"] *= 1.5
    one, other = (pretrained(split(office, "2023-08-14")[0], model="rbagcn_adapted") for _ in range(2))
    before = one.predict(past, ahead)
    assert one.predict(past, ahead).equals(before)
    assert not one.predict(corrected, ahead).equals(before)
    assert one.predict(corrected, ahead).equals(other.predict(corrected, ahead))
