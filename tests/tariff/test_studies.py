"""The terms hold from the meter's history through to replays and life studies."""

import numpy as np
import pytest
from pytest import approx

import gridcast
from gridcast.studies.lifetime import live
from gridcast.studies.operators import Planner, Rule, with_batteries
from gridcast.studies.replay import run
from gridcast_core.files import csv_text
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff import bill
from tests.scheduler.helpers import ZONE, frame, ideal_battery
from tests.studies.helpers import microgrid, steady_days
from tests.tariff.test_plans import SPIKE, STEPS

DAY = [3.0] * 18 + [8.0] + [3.0] * 5


def scheduled(folder, charge, history, **options):
    (folder / "meter.csv").write_text(csv_text(history[["load_kw"]]))
    tables = {"tariff": {"import_price": 1, "demand": [charge]}, "data": {"history": "meter.csv"}}
    tables["battery"] = [ideal_battery(4, wear_cost_per_kwh=0.001)]
    site = gridcast.Site.parse({"timezone": ZONE, **tables}, folder / "site.toml")
    start = history.index[-1] + history.index.freq
    day = gridcast.schedule(site, frame(start, load_kw=SPIKE)[["load_kw"]], soc=0, **options)
    day.save(folder / "out")
    return day


def metered(start, days, peaks_kw):
    history = frame(start, load_kw=np.random.default_rng(0).uniform(2, 3, 24 * days + 20))
    for time, peak_kw in peaks_kw.items():
        history.loc[time, "load_kw"] = peak_kw
    return history


@pytest.mark.parametrize("options", [{}, {"peak_kw": 6}])
def test_the_daily_peaks_so_far_come_from_the_history(tmp_path, options):
    peaks_kw = {"2025-01-08 17:00": 6, "2025-01-08 19:00": 5.9, "2025-01-15 08:00": 4, "2025-01-20 18:00": 4}
    history = metered("2025-01-01", 30, peaks_kw)
    day = scheduled(tmp_path, {"highest_days": 3, "steps": STEPS}, history, **options)
    assert 14 / 3 <= day.table["grid_kw"].max() < 5
    assert day.saving == approx(150, abs=0.01)
    assert "4.7 kW, as the mean of its 3 highest days" in (tmp_path / "out/report.html").read_text()


def test_the_years_peak_so_far_comes_from_all_of_its_history(tmp_path):
    history = metered("2024-12-01", 300, {"2024-12-20 10:00": 7.5, "2025-01-08 17:00": 6.5})
    day = scheduled(tmp_path, {"period": "year", "charge_per_kw": 120}, history)
    assert (day.table["grid_kw"].max(), day.saving) == approx((6.5, 180), abs=0.01)
    late = scheduled(tmp_path, {"period": "year", "charge_per_kw": 120}, history["2025-03-01":])
    assert ["history begins on" in " ".join(made.notes) for made in (day, late)] == [False, True]


@pytest.mark.parametrize(
    ("terms", "saving"),
    [
        ({"demand": [{"highest_days": 3, "steps": STEPS}]}, 2 * 150),
        ({"demand": [{"period": "year", "charge_per_kw": 100, "minimum_kw": 4}]}, 100 * (8 - 4)),
        ({"tier": [{"from_kwh_per_kw": 100, "import_price": 0.05}], "minimum_per_month": 10}, None),
        ({"demand_charge_per_kw": 10, "minimum_per_month": 5000, "fixed_per_month": 7}, 0),
    ],
)
def test_a_replay_pays_the_one_bill_and_saves_what_the_terms_allow(terms, saving):
    site = microgrid({"import_price": 0.2, **terms}, wear_cost_per_kwh=1e-4)
    stretches = [day[0] for day in steady_days(10, DAY, "2025-06-26")]
    start = State().with_soc(site, 0)
    planned, bare = (run(way, stretches, start) for way in (Planner(site), Rule(with_batteries(site, ()))))
    bills = [bill(site.tariff.rates(done.steps), done.steps["grid_kw"]).total for done in (planned, bare)]
    assert [done.cost - done.totals["wear"] for done in (planned, bare)] == approx(bills)
    assert bills[1] - bills[0] > 1 if saving is None else bills[1] - bills[0] == approx(saving, abs=2.1)


@pytest.mark.parametrize(
    ("terms", "monthly"),
    [
        ({"demand": [{"period": "year", "charge_per_kw": 120}]}, 80),
        ({"demand": [{"highest_days": 3, "steps": STEPS}]}, 350),
        ({"demand_charge_per_kw": 10, "demand_ratchet": 0.9}, 80),
    ],
)
def test_each_repeated_month_of_a_life_pays_its_demand_charge(terms, monthly):
    site = microgrid({"import_price": 0.2, **terms}, capacity_kwh=1e-6)
    daily, _ = live(Rule(site), steady_days(30, DAY), 60)
    assert [daily["demand"][:30].sum(), daily["demand"][30:].sum()] == approx([monthly] * 2, abs=1e-3)


def test_a_yearly_charge_is_spread_over_the_days_and_not_paid_on_that_of_its_peak():
    site = microgrid({"import_price": 0.2, "demand": [{"period": "year", "charge_per_kw": 120}]})
    daily, _ = live(Rule(with_batteries(site, ())), steady_days(30, DAY), 60)
    assert list(daily["demand"]) == approx([8 * 120 / 12 / 30] * 60)
    assert list(daily["settlement"]) == approx([0] * 60, abs=1e-6)


@pytest.mark.parametrize(
    ("begins", "peaks"), [(1, {"2025": 9}), (7, {"2024": 9, "2025": 4}), (10, {"2024": 9})]
)
def test_a_billing_year_begins_in_its_own_month(begins, peaks):
    charge = {"name": "year", "period": "year", "charge_per_kw": 100, "year_begins": begins}
    tariff = microgrid({"import_price": 0.2, "demand": [charge]}).tariff
    meter = frame("2025-06-30 23:00", load_kw=[9.0, 4.0])
    paid = bill(tariff.rates(meter), meter["load_kw"])
    assert paid.peaks == {"year": peaks} and paid.demand == approx(100 * sum(peaks.values()))
    assert tariff.current_periods(meter.index[-1]) == {"year": [max(peaks)]}
