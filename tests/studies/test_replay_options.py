from datetime import date, time

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast.inputs import load_inputs
from gridcast.studies.issue_times import IssueTimes
from gridcast.studies.operators import Rule
from gridcast.studies.recorded_days import recorded_days
from gridcast.studies.replay import run
from gridcast_core.errors import UserError
from gridcast_scheduler.policy.peak_shaver import peak_shaver_orders
from gridcast_scheduler.state import State
from tests.studies.helpers import IDEAL, ZONE, day_of, microgrid, office

FIRST = date(2025, 3, 29)


def site_of(**tariff):
    tables = {"forecast": {"model": "seasonal_naive"}, "planning": {"scenarios": 5}}
    battery = IDEAL | {"wear_cost_per_kwh": 0.01}
    tariff = {"import_price": 0.2} | tariff
    return gridcast.Site.parse({"timezone": ZONE, "tariff": tariff, "battery": [battery], **tables}, "site")


def stretches(history, site=None, **issues):
    recorded = recorded_days(load_inputs(site or site_of(), history), FIRST, 3, 91, IssueTimes(**issues))
    return [stretch for day in recorded.days for stretch in day]


def test_the_peak_shaver_holds_the_cap_that_the_last_weeks_allow_and_refills():
    """Four hours at 20 kW can be cut by 10 kWh / 4 h. Today's five hours empty it, and the last is lost."""
    index = pd.date_range("2025-05-04", periods=29 * 24, freq="h", tz=ZONE)
    history = pd.DataFrame({"load_kw": np.resize([5.0] * 10 + [20.0] * 4 + [5.0] * 10, len(index))}, index)
    history.iloc[-10] = 20
    site = microgrid({"import_price": 0.1, "demand_charge_per_kw": 10}, wear_cost_per_kwh=0)
    day = day_of(history.iloc[-24:], past=history.iloc[:-24])
    steps = run(Rule(site, peak_shaver_orders), day, State().with_soc(site, 0)).steps
    assert steps["grid_kw"].tolist() == approx(
        [10, 10] + [5] * 8 + [17.5] * 4 + [20, 10, 10] + [5] * 7, abs=0.03
    )


def test_a_daily_plan_is_made_on_the_local_clock_and_lasts_until_the_next():
    made = stretches(office(), issue_time=time(14))
    assert [f"{stretch.actual.index[0]:%d %H}" for stretch in made] == ["29 00", "29 14", "30 14", "31 14"]
    assert [len(stretch.actual) for stretch in made] == [14, 23, 24, 10]
    assert f"{made[2].outlook.frame.index[-1]:%d %H}" == "31 23"


def test_a_late_meter_hides_its_newest_readings_from_the_forecast():
    history, changed = office(), office()
    changed.loc["2025-03-28 04:00":, "load_kw"] *= 1.5
    late, other = (stretches(table, meter_delay_hours=20)[0].outlook for table in (history, changed))
    pd.testing.assert_frame_equal(late.frame, other.frame)
    assert late.scenarios["load_kw"] == approx(other.scenarios["load_kw"])
    assert late.past["load_kw"].last_valid_index() == pd.Timestamp("2025-03-28 03:00", tz=ZONE)


@pytest.mark.parametrize(("hour", "expected"), [(12, 0.30), (13, 0.31)])
def test_tomorrows_prices_are_known_only_once_published_and_always_billed(hour, expected):
    history = office()
    history["price_per_kwh"] = history.index.day / 100
    made = stretches(history, site_of(import_price="price_per_kwh"), issue_time=time(hour))[2]
    assert made.outlook.frame["price_per_kwh"]["2025-03-31"].tolist() == approx([expected] * 24)
    assert made.actual["price_per_kwh"]["2025-03-31"].tolist() == approx([0.31] * hour)


def test_true_forecasts_of_ones_own_do_as_well_as_foresight(tmp_path):
    history, dear = office(), [{"start": "16:00", "end": "20:00", "import_price": 0.5}]
    history.to_csv(tmp_path / "forecasts.csv")
    replay = gridcast.simulate(
        site_of(period=dear),
        FIRST,
        3,
        history=history,
        forecasts=tmp_path / "forecasts.csv",
        strategies=["Perfect-Foresight"],
    )
    assert list(replay.strategies.index) == ["no_battery", "wear_aware", "perfect_foresight"]
    assert replay.share == approx(1, abs=0.02)


def test_the_real_battery_is_billed_as_it_ran(tmp_path):
    history = office().assign(load_kw=lambda table: table["load_kw"] + 5).drop(columns="pv_kw")
    history["battery_kw"] = np.select([history.index.hour == 4, history.index.hour == 17], [-2.0, 2.0])
    site = site_of(period=[{"start": "16:00", "end": "20:00", "import_price": 0.5}])
    site = site.model_copy(update={"data": site.data.model_copy(update={"load_includes_battery": False})})
    replay = gridcast.simulate(site, FIRST, 3, history=history, strategies=["as_metered"])
    assert replay.strategies["saving"]["as_metered"] == approx(3 * 2 * (0.5 - 0.2 - 0.01))
    replay.save(tmp_path)
    assert "The battery as it ran" in (tmp_path / "report.html").read_text()


def test_the_highest_import_is_the_billed_one_where_the_readings_are_finer():
    index = pd.date_range("2025-03-01", "2025-03-30", freq="15min", tz=ZONE, inclusive="left")
    history = pd.DataFrame({"load_kw": np.where(index.minute == 0, 30.0, 10.0)}, index)
    site = site_of(demand_charge_per_kw=10, demand_interval_minutes=30)
    row = gridcast.simulate(site, FIRST, 1, history=history, strategies=[]).strategies.loc["no_battery"]
    assert (row["peak_kw"], row["demand"]) == approx((20, 200))


def test_a_time_with_a_dot_and_a_lone_strategy_are_read_as_meant():
    replay = gridcast.simulate(
        site_of(), FIRST, 1, history=office(), issue_time="14.30", strategies="peak_shaver"
    )
    assert replay.parameters["issue_time"] == "14:30"
    assert list(replay.runs) == ["no_battery", "peak_shaver", "wear_aware"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"issue_time": "2pm"}, "not a time of day"),
        ({"meter_delay_hours": -1}, "meter's delay"),
        ({"strategies": ["shaver"]}, "not a strategy"),
        ({"forecasts": office()[["load_kw"]]}, "has pv_kw, but the forecasts do not"),
        ({"forecasts": office().loc[:"2025-03-29"]}, "no value for 2025-03-30 00:00"),
    ],
)
def test_faulty_options_are_refused(options, words):
    with pytest.raises(UserError, match=words):
        gridcast.simulate(site_of(), FIRST, 2, history=office(), **options)


def test_a_replay_plots_and_shows_its_saving():
    site, history = site_of(period=[{"start": "16:00", "end": "20:00", "import_price": 0.5}]), office()
    replay = gridcast.simulate(site, FIRST, 2, history=history, forecasts=history, strategies=[])
    assert replay.saving > 1
    assert replay.plot().data[0].y[-1] == approx(replay.saving, abs=0.01)
    assert f"{replay.saving:,.3f}" in replay._repr_html_()


def test_forecasts_in_watts_are_refused():
    with pytest.raises(UserError, match="Give them in kW"):
        gridcast.simulate(site_of(), FIRST, 2, history=office(), forecasts=1000 * office(), strategies=[])
