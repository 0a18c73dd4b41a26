"""`forecast_many` on long tables."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from gridcast import UserError, forecast_many
from tests.forecast.helpers import building

ZONE = "Europe/Berlin"


def long(**tables):
    rows = pd.concat(tables, names=["unique_id", "ds"]).reset_index()
    return rows.rename(columns={"load_kw": "y"}).drop(columns=["pv_kw", "ghi_wm2"])


METERS = long(office=building(31), annex=building(31, 15, seed=1).eval("load_kw = load_kw / 10"))
IS_PAST = METERS["ds"] < pd.Timestamp("2023-07-05", tz=ZONE)
HISTORY, TOMORROW = METERS[IS_PAST], METERS[~IS_PAST]


def test_each_series_is_forecast_at_its_own_step_and_size():
    forecast = forecast_many(HISTORY, ahead=TOMORROW)
    assert list(forecast) == ["unique_id", "ds", "q10", "q50", "q90"]
    both = forecast.merge(TOMORROW, validate="1:1")
    assert len(both) == len(forecast) == 24 + 96
    assert ((both["q50"] / both["y"] - 1).abs().groupby(both["unique_id"]).mean() < 0.08).all()


def test_a_series_is_forecast_alike_alone_and_in_any_order_of_rows():
    together = forecast_many(HISTORY.sample(frac=1, random_state=0), 48).query("unique_id == 'annex'")
    alone = forecast_many(HISTORY.query("unique_id == 'annex'"), 48)
    assert_frame_equal(together.reset_index(drop=True), alone, rtol=1e-4)


def test_times_without_a_zone_are_on_the_local_clock_through_its_changes():
    zoned = long(office=building(20, start="2023-10-16"))
    forecast = forecast_many(zoned.assign(ds=zoned["ds"].dt.tz_localize(None)), timezone=ZONE)
    expected = forecast_many(zoned.assign(ds=zoned["ds"].dt.tz_convert("UTC")), timezone=ZONE)
    assert_frame_equal(forecast, expected.assign(ds=expected["ds"].dt.tz_localize(None)))


@pytest.mark.parametrize("kind", ["str", "timestamp[us][pyarrow]"])
def test_times_without_a_zone_come_back_so_whatever_their_type(kind):
    forecast = forecast_many(HISTORY.assign(ds=HISTORY["ds"].dt.tz_localize(None).astype(kind)), 1, ZONE)
    assert forecast["ds"][0] == pd.Timestamp("2023-07-05")


@pytest.mark.parametrize(
    ("start", "day", "hours"), [("2023-03-16", "03-26", 23), ("2023-10-19", "10-29", 25)]
)
def test_the_rows_of_ahead_are_forecast_also_when_the_clocks_change(start, day, hours):
    table = long(office=building(12, start=start))
    days = table["ds"].dt.strftime("%m-%d")
    forecast = forecast_many(table[days < day], ahead=table[days == day])
    assert len(forecast) == hours
    assert list(forecast["ds"]) == list(table["ds"][days == day])


@pytest.mark.parametrize("code", [-9999, 99999])
def test_a_meters_error_code_counts_as_a_gap(code):
    is_faulty = HISTORY["ds"] == pd.Timestamp("2023-07-04 10:00", tz=ZONE)
    with_code, with_gap = (HISTORY.assign(y=HISTORY["y"].mask(is_faulty, kw)) for kw in (code, np.nan))
    assert_frame_equal(forecast_many(with_code), forecast_many(with_gap))


def test_any_quantiles_come_in_rising_order():
    forecast = forecast_many(HISTORY, quantiles=[0.995, 0.01, 0.5]).drop(columns=["unique_id", "ds"])
    assert list(forecast) == ["q1", "q50", "q99.5"]
    assert (np.diff(forecast) > 0).all()


def test_a_known_ahead_category_is_learnt():
    table = building(40).assign(shift=np.random.default_rng(0).choice(["single", "double"], 40).repeat(24))
    table["load_kw"] += 50 * (table["shift"] == "double")
    rows = long(plant=table)
    single, double = (
        forecast_many(rows[:-24], ahead=rows[-24:].assign(shift=shift))["q50"]
        for shift in ("single", "double")
    )
    assert (double - single).mean() == pytest.approx(50, rel=0.1)


def test_a_late_meter_is_forecast_for_the_times_in_ahead():
    late = HISTORY[HISTORY["ds"] < pd.Timestamp("2023-07-03 07:00", tz=ZONE)]
    assert list(forecast_many(late, ahead=TOMORROW[["unique_id", "ds"]])["ds"]) == list(TOMORROW["ds"])


@pytest.mark.parametrize(
    ("history", "arguments", "message"),
    [
        (HISTORY.rename(columns={"y": "kw"}), {}, "no column 'y'"),
        (HISTORY[:0], {}, "needs some rows"),
        (HISTORY.assign(ds=HISTORY["ds"].dt.tz_localize(None)), {}, "Give the time zone"),
        (HISTORY.assign(ds="soon"), {}, "must hold times"),
        (HISTORY, {"timezone": "Mars"}, "not a time zone"),
        (HISTORY[:-2800], {}, "'annex': It has under 3 days"),
        (pd.concat([HISTORY, HISTORY[:1]]), {}, "'office': `history` has several rows"),
        (HISTORY, {"horizon_hours": 0}, "`horizon_hours` is 0"),
        (HISTORY, {"ahead": TOMORROW[:24]}, "'annex': `ahead` has no rows"),
        (HISTORY, {"ahead": TOMORROW, "horizon_hours": 48}, "each step of 48 hours"),
        (HISTORY, {"ahead": TOMORROW.assign(guests=1)}, "'guests', and `history` has not"),
    ],
)
def test_bad_input_is_refused_with_its_cause(history, arguments, message):
    with pytest.raises(UserError, match=message):
        forecast_many(history, **arguments)
