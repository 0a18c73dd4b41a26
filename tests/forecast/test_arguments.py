"""What `fit` and `predict` accept, and how they refuse the rest."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from gridcast import Forecaster, ForecastSettings, Place, Site, UserError, fit
from gridcast.inputs import load_inputs
from tests.forecast.helpers import building, error_kw, split, trained

TABLE = building(20)[["load_kw"]]
LONG = TABLE.reset_index(names="ds").assign(unique_id="office")


@pytest.mark.parametrize(
    "call",
    [
        lambda: fit(TABLE["load_kw"], settings="seasonal_naive", place="DE"),
        lambda: fit(TABLE["load_kw"].rename(None), "load_kw", {"model": "Seasonal naive"}),
        lambda: fit(LONG, "load_kw", "seasonal_naive"),
        lambda: fit(TABLE.drop(TABLE.index[[1, 50]]).iloc[::-1].astype(str), None, "seasonal_naive"),
    ],
)
def test_plain_meanings_are_accepted(call):
    model = call()
    day = pd.date_range("2023-06-25", periods=24, freq="h", tz="Europe/Berlin")
    for ahead in (24, "24h", pd.Timedelta(days=1), day):
        forecast = model.predict(TABLE["load_kw"], ahead)
        assert list(forecast.index) == list(day)
        np.testing.assert_allclose(forecast["q50"], TABLE.loc["2023-06-18", "load_kw"], rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit(TABLE.tz_localize(None)), r"past\.tz_localize"),
        (lambda: fit(TABLE.reset_index(drop=True)), "a time for each row"),
        (lambda: fit(TABLE.to_numpy()), "`past` is a ndarray"),
        (lambda: fit(pd.concat([LONG, LONG.assign(unique_id="shop")]), "load_kw"), "several rows"),
        (lambda: fit(TABLE.resample("D").mean()), "1 to 60 minutes"),
        (lambda: fit(TABLE.assign(other=1.0)), "`target`"),
        (lambda: fit(TABLE.assign(load_kw="n/a")), "'load_kw' is 'n/a'"),
        (lambda: fit(TABLE, settings="nope"), "`settings`: model is 'nope'"),
        (lambda: fit(TABLE, settings=Place()), "`settings`"),
        (lambda: fit(TABLE, place=(52.5, 13.4)), "`place`"),
        (lambda: fit(TABLE.assign(temp_c=1.0), "load_kw", known_ahead="tmp_c"), "Did you mean 'temp_c'"),
        (lambda: Place(52.5, 13.4), "no place"),
        (lambda: ForecastSettings(model="nope"), "model is 'nope'"),
    ],
)
def test_a_mistake_in_fit_is_named(call, message):
    with pytest.raises(UserError, match=message):
        call()


@pytest.mark.parametrize("ahead", [0, -3, 10**12, "soon", 2.5, None, TABLE.iloc[:0], TABLE.iloc[::2]])
def test_a_mistake_in_predict_is_named(ahead):
    with pytest.raises(UserError, match="`ahead`"):
        fit(TABLE, settings="persistence").predict(TABLE, ahead)


@pytest.mark.parametrize(
    "written",
    [
        lambda busy: busy,
        lambda busy: busy.astype("boolean"),
        lambda busy: busy.map({True: "busy", False: "quiet"}),
        lambda busy: busy.map({True: 7, False: 3}).astype("category"),
    ],
)
def test_flags_and_categories_are_learnt_from(office, written, tmp_path):
    busy = pd.Series((np.random.default_rng(0).random(90) < 0.5).repeat(24), office.index)
    table = pd.DataFrame({"load_kw": office.eval("load_kw - 2 * temp_c") + 50 * busy, "shift": written(busy)})
    past = table.loc[:"2023-08-01"]
    model = trained(past, known_ahead=["shift"])
    ahead = table.loc["2023-08-02":"2023-08-03"]
    forecast = model.predict(past, ahead)
    assert error_kw(forecast, table) < 8  # about 25 without the column
    model.save(tmp_path)
    assert_frame_equal(Forecaster.load(tmp_path).predict(past, ahead), forecast)
    with pytest.raises(UserError, match="`ahead` lacks 'shift'"):
        model.predict(past, 24)
    with pytest.raises(UserError, match="bsy"):
        model.predict(past, ahead.assign(shift="bsy"))


def test_a_declared_column_is_never_dropped_silently(office, load_model):
    past, ahead = split(office, "2023-07-26")
    with pytest.warns(UserWarning, match="`ahead` lacks 'temp_c'"):
        load_model.predict(past, ahead.drop(columns="temp_c"))
    past = past.assign(guests=0.0, spot_price=past["temp_c"])
    model = trained(past, known_ahead=["guests", "spot_price"])
    assert "spot_price" in model.nodes
    assert "guests is known ahead, but" in model.forecast(past, ahead.assign(spot_price=1)).notes[-1]


@pytest.mark.parametrize("words", [("False", "True"), ("no", "Yes")])
def test_a_declared_column_of_yes_and_no_is_read_from_a_file(words, tmp_path):
    busy = (np.arange(len(TABLE)) % 5 == 0).astype(int)
    TABLE.assign(Busy=np.array(words)[busy]).to_csv(tmp_path / "meter.csv")
    content = {"timezone": "Europe/Berlin", "data": {"history": "meter.csv", "known_ahead": "busy"}}
    history = load_inputs(Site.parse(content, tmp_path / "site.toml")).history
    assert history["busy"].tolist() == busy.tolist()
