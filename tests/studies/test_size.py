import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from scipy.optimize import linprog

import gridcast
from gridcast.life_settings import LifeSettings, Quote
from gridcast.studies.cases import Case
from gridcast.studies.life import run_case
from gridcast.studies.operators import with_batteries
from gridcast.studies.sizing import Sizing
from gridcast_core.errors import UserError
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.sizing import Size, SizingModel
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.state import State
from tests.studies.helpers import DEAR_EVENINGS, command, microgrid, office, steady_days, write_site

REAL = {"charge_efficiency": 0.95, "discharge_efficiency": 0.92, "soc_min": 0.1, "soc_max": 0.9}


def model_of(site, frame):
    return SizingModel(Horizon(with_batteries(site, ()), Outlook(frame), State()), site.battery[0])


def independent(frame, prices, size=None):
    """The least cost by one matrix, written from the tariff's words. Steps are hours."""
    n, eye = len(frame), sparse.eye_array(len(frame))
    months = pd.get_dummies(frame.index.month).to_numpy(dtype=float)
    ones, m = np.ones((n, 1)), months.shape[1]
    # Columns: buy, sell, charge, discharge, stored, monthly peaks, capacity, power.
    rows = sparse.block_array(
        [
            [eye, -eye, -eye, eye, None, None, None, None],
            [None, None, -0.95 * eye, eye / 0.92, eye - sparse.eye_array(n, k=-1), None, None, None],
            [eye, None, None, None, None, -months, None, None],
            [None, None, None, None, eye, None, -0.8 * ones, None],
            [None, None, eye, None, None, None, None, -ones],
            [None, None, None, eye, None, None, None, -ones],
        ],
        format="csr",
    )
    buy = np.where((frame.index.hour >= 16) & (frame.index.hour < 20), 0.4, 0.1)
    return linprog(
        np.concatenate([buy, np.full(n, -0.03), np.zeros(3 * n), np.full(m, 8), prices]),
        rows[2 * n :],
        np.zeros(4 * n),
        rows[: 2 * n],
        np.append(frame["load_kw"] - frame["pv_kw"], np.zeros(n)),
        [(0, None)] * (5 * n + m) + ([(x, x) for x in size] if size else [(0, None)] * 2),
    ).fun


def test_the_bound_and_the_best_size_equal_an_independent_programs():
    frame = office(days=61, start="2025-04-01")
    model = model_of(
        microgrid(DEAR_EVENINGS | {"export_price": 0.03, "demand_charge_per_kw": 8}, **REAL), frame
    )
    bare = independent(frame, (0, 0), (0, 0))
    for size in (Size(10, 8), Size(40, 3)):
        assert model.saving(size) == approx(bare - independent(frame, (0, 0), size), rel=1e-5)
    for prices in ((6, 4), (3, 20)):
        best = model.best(*prices)
        assert model.saving(best) - np.dot(prices, best) == approx(
            bare - independent(frame, prices), rel=1e-3
        )
    assert model.best(60, 40) == (0, 0)


@pytest.mark.parametrize(
    ("tariff", "tables", "battery", "saving"),
    [
        ({}, {}, {}, 20 * 0.3),
        ({}, {}, {"grid_charging": False}, 0),
        ({}, {}, {"backup_soc": 0.75}, 10 * 0.3),
        ({}, {"grid": {"import_limit_kw": 5.5}}, {}, 16 * 0.5 * 0.3),
        ({"export_price": 0.3}, {"grid": {"export_limit_kw": 0}}, {}, 20 * 0.3),
    ],
)
def test_the_bound_keeps_the_sites_limits(tariff, tables, battery, saving):
    model = model_of(microgrid(DEAR_EVENINGS | tariff, tables, **battery), steady_days(1)[0][0].actual)
    assert model.saving(Size(40, 10)) == approx(saving, abs=1e-6)


def test_power_and_energy_are_sized_apart_and_a_quote_is_judged_at_its_own_price():
    # Each evening takes 20 kWh at 5 kW, and each of them saves 0.3 a day.
    site, days = microgrid(cost_per_kw=100), steady_days(7, hours=4)
    sizing = Sizing(site, days, LifeSettings(installation_cost=500))
    assert sizing.optimum == approx((20, 5), rel=1e-2)
    quotes = [Quote(capacity_kwh=20, power_kw=5, cost=cost) for cost in (9000, 3250)]
    with ThreadPoolExecutor(1) as executor:
        best, *_, dear, cheap = (each.figures for each in sizing.candidates(quotes, executor, None))
    assert (best["cost"], best["saving_bound"]) == approx((7000, 6 * 365))
    assert 0.97 * best["saving_bound"] < best["saving"] < best["saving_bound"]
    assert (dear["cost"], dear["npv"]) == approx((9000, best["npv"] - 2000))
    assert (cheap["cost"], cheap["residual_value"]) == approx((3250, best["residual_value"] / 2))


def test_where_forecasts_miss_the_hour_of_the_peak_a_longer_battery_is_tried():
    load_kw = np.full((28, 12), 5.0)
    load_kw[np.arange(28), 4 + np.arange(28) % 4] = 15
    days = steady_days(28, load_kw.ravel(), hours=2, forecast=5 + 10.0 * np.isin(np.arange(12), range(4, 8)))
    site = microgrid({"import_price": 0.2, "demand_charge_per_kw": 30}, replacement_cost_per_kwh=100)
    sizing = Sizing(site, days, LifeSettings())
    with ThreadPoolExecutor(1) as executor:
        found = sizing.candidates([], executor, None)
    best = max(found, key=lambda each: each.figures["npv"])
    assert (
        best.size.power_kw == found[0].size.power_kw
        and best.size.capacity_kwh > 2 * found[0].size.capacity_kwh
    )
    assert sizing.untried.capacity_kwh > best.size.capacity_kwh


def test_the_best_size_has_the_npv_of_its_life_study_and_the_others_come_close():
    site = microgrid(cell="nmc_schmalstieg", cell_temp_c=45, wear_cost_per_kwh=0)
    days = steady_days(7, hours=4)
    settings = LifeSettings(years=0.2, replace_at_health=0.9, cell_cost_per_kwh={"lfp_naumann": 1})
    # It never fills, so fade takes nothing from its saving.
    bargain, own = Quote(capacity_kwh=40, power_kw=5, cell="lfp_naumann"), Quote(capacity_kwh=10, power_kw=5)
    with ThreadPoolExecutor(1) as executor:
        *_, best, other = Sizing(site, days, settings).candidates([bargain, own], executor, None)
    lived = run_case(site, days, Case(size=4, power=1, cell="lfp_naumann"), settings).figures
    assert best.figures["fade_measured"] and best.figures["npv"] == approx(lived["npv"], rel=1e-5)
    whole = run_case(site, days, Case(), settings)
    replaced_on = whole.figures["batteries"]["battery"]["replaced_on_days"]
    assert not other.figures["fade_measured"]
    assert replaced_on and other.finance.holdings[0].replaced_on == approx(replaced_on, rel=0.1)
    assert other.finance.savings.sum() == approx(whole.daily["saving"].sum(), rel=0.01)


@pytest.fixture
def in_one_process(monkeypatch):
    monkeypatch.setattr("gridcast.jobs.size.open_executor", lambda *_: ThreadPoolExecutor(1))


def test_size_recommends_the_highest_npv_and_stays_below_the_bound(tmp_path, in_one_process):
    site, out = write_site(tmp_path, office(days=29), "cost_per_kw = 150"), tmp_path / "out"
    printed = command("size", site, "--quote", "30:10:90000", "--out", out)
    sizes, summary = pd.read_csv(out / "sizes.csv"), json.loads((out / "summary.json").read_text())
    assert list(sizes)[:6] == ["capacity_kwh", "power_kw", "cost", "saving_bound", "saving", "npv"]
    assert (sizes["saving"] <= sizes["saving_bound"]).all()
    assert summary["recommended"]["npv"] == approx(sizes["npv"].max())
    own, quote = sizes.iloc[-2], sizes.iloc[-1]
    assert (own["capacity_kwh"], own["cost"]) == (20, 20 * 200 + 10 * 150)
    assert quote["npv"] < 0 < quote["break_even_cost"] < quote["cost"] == 90000
    assert "Cold start" not in printed + (out / "report.html").read_text()  # 21 days train its first forecast
    assert printed.startswith("The best value is") and "Office &lt;b&gt;" in (out / "report.html").read_text()


def test_a_size_is_judged_on_one_yearly_peak_across_new_year(in_one_process):
    tariff = {"import_price": 0.2, "demand": [{"period": "year", "charge_per_kw": 120}]}
    tables = {"tariff": tariff, "forecast": {"model": "seasonal_naive"}, "planning": {"scenarios": 5}}
    history = office(days=28, start="2024-12-08")[["load_kw"]]
    history.loc["2024-12-31 12:00", "load_kw"] = 31
    best = gridcast.size(
        gridcast.Site.parse({"timezone": "Europe/Berlin", **tables}, "site"), history=history
    ).best
    # December and January have 62 days, and pay two twelfths.
    assert best["bills"]["without_battery"]["demand"] == approx(31 * 120 * 2 / 12 * 365 / 62)


def test_where_nothing_is_to_be_gained_no_battery_is_recommended(tmp_path, in_one_process):
    site = gridcast.Site.parse(
        {
            "timezone": "Europe/Berlin",
            "tariff": {"import_price": 0.2},
            "forecast": {"model": "seasonal_naive"},
        },
        "site",
    )
    study = gridcast.size(site, history=office(days=29)[["load_kw"]])
    study.save(tmp_path)
    assert (
        study.summary()["recommended"] is None and "No battery pays" in (tmp_path / "report.html").read_text()
    )
    assert any("Set cost_per_kw" in note for note in study.notes)


@pytest.mark.parametrize(
    ("quote", "message"),
    [
        ("200,100", "is not a quote"),
        ("200:0", "power_kw"),
        ("120:60:52.000", "thousands marks"),
        ("1.200:600", "thousands marks"),
        ("120kWh:60kW", "no units"),
    ],
)
def test_a_quote_that_is_mistyped_says_why(tmp_path, quote, message):
    with pytest.raises(UserError, match=message):
        command("size", write_site(tmp_path), "--quote", quote)
