from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

from gridcast.life_settings import LifeSettings
from gridcast.studies import sweep
from gridcast.studies.cases import Case, Sweep, cases_of
from gridcast.studies.economics import Investment
from gridcast.studies.life import Life, run_case
from gridcast.studies.lifetime import BatteryBay, live
from gridcast.studies.operators import Planner
from gridcast.studies.projection import projected
from gridcast_core.errors import UserError
from tests.studies.helpers import DEAR_EVENINGS, IDEAL, microgrid, steady_days

WEEK = steady_days(7, hours=4)
SHORT = LifeSettings(years=0.03)


def yearly(*amounts):
    days = np.zeros(365 * len(amounts))
    days[364::365] = amounts
    return days


def test_money_is_discounted_as_by_hand():
    investment = Investment(100, yearly(60, 60, 60), yearly(0, 10, 0), residual=20)
    assert investment.npv(0.1) == approx(-100 + 60 / 1.1 + 50 / 1.21 + 80 / 1.331)
    assert investment.payback_years() == 2
    assert investment.cost_per_kwh(yearly(30, 30, 30), 0) == approx(1)
    assert investment.annual_value(0) == approx(30)
    assert Investment(100, yearly(0, 121), yearly(0, 0), 0).irr() == approx(0.1)


def test_a_battery_that_never_pays_has_no_payback_or_rate_of_return():
    investment = Investment(100, yearly(0, 0), yearly(0, 0), 0)
    assert (
        investment.payback_years() is investment.irr() is investment.cost_per_kwh(yearly(0, 0), 0.1) is None
    )


def test_an_idle_battery_is_replaced_once_by_age_alone():
    # At half charge and 25 C the loss is 1.2571e-5 * 0.60225 * sqrt(seconds), which is 2% on day 81.
    site = microgrid({"import_price": 0.2}, soc_min=0.5)
    life = run_case(site, WEEK, Case("self_consumption"), LifeSettings(years=0.4, replace_at_health=0.98))
    assert life.figures["batteries"]["battery"]["replaced_on_days"] == [81]
    assert life.daily.loc[82, "calendar_loss"] == approx(life.daily.loc[1, "calendar_loss"])
    assert life.daily["cycle_loss"].max() == 0
    assert life.daily["cash"].iloc[-1] == approx(-2 * 3000)
    assert life.figures["residual_value"] == approx(3000 * (1 - (146 - 81) / 80.77), rel=1e-3)
    assert life.figures["projected_days_to_80"] == approx(8077, abs=1)


def test_a_healthy_battery_is_replaced_at_its_service_life_but_not_on_the_last_day():
    site, days = microgrid({"import_price": 0.2}, cost_per_kw=100), steady_days(28, hours=12)
    life = run_case(site, days, Case("self_consumption"), LifeSettings(years=2, service_life_years=1))
    assert life.figures["batteries"]["battery"]["replaced_on_days"] == [365]
    assert [year["net"] for year in life.figures["cash_flows"]] == approx([-3500, -3500, 0])


def test_another_cell_is_bought_at_its_own_price():
    settings = LifeSettings.parse({"years": 0.01, "cell_cost_per_kwh": {"NMC 50Ah": 400}}, "life")
    lives = [
        run_case(microgrid(), WEEK, Case("self_consumption", cell=cell), settings)
        for cell in ("nmc_50ah", "lfp_250ah")
    ]
    assert [life.figures["purchase"] for life in lives] == [4000, 3000]


def test_fading_capacity_shrinks_the_saving_until_a_replacement_restores_it():
    site = microgrid(cell="nmc_schmalstieg", cell_temp_c=45)
    life = run_case(site, WEEK, Case("wear_blind"), LifeSettings(years=0.2, replace_at_health=0.9))
    first, daily = life.figures["batteries"]["battery"]["replaced_on_days"][0], life.daily
    assert daily.loc[1, "saving"] == approx(3)
    assert daily.loc[first, "saving"] == approx(3 * daily.loc[first - 1, "soh"])
    assert daily.loc[first + 1, "saving"] == approx(3)
    assert daily.loc[first + 1, "cycle_loss"] == approx(daily.loc[1, "cycle_loss"])
    assert (daily["soh"] + daily["calendar_loss"] + daily["cycle_loss"]).tolist() == approx([1] * len(daily))


@pytest.mark.parametrize(
    ("terms", "battery", "planned"),
    [
        ({}, {}, 14),
        ({}, {"initial_health": 0.9}, 14),
        ({}, {"capacity_kwh": 40}, 14),  # it never fills, so fade costs it nothing
        ({"demand_charge_per_kw": 10, "demand_ratchet": 0.9}, {}, 28),
    ],
)
def test_a_projected_life_is_close_to_one_that_is_run_every_day(terms, battery, planned, monkeypatch):
    monkeypatch.setattr("gridcast.studies.life.YEAR_DAYS", 14)
    site = microgrid(DEAR_EVENINGS | terms, cell="nmc_schmalstieg", cell_temp_c=50, **battery)
    days = steady_days(7, load_kw=[0.0, -1.5, 2.0], hours=8)
    quick, exact = (
        run_case(site, days, Case("self_consumption"), LifeSettings(years=0.3, plan_every_day=every_day))
        for every_day in (False, True)
    )
    assert (quick.figures["planned_days"], exact.figures["planned_days"]) == (planned, 110)
    assert quick.daily["saving"].sum() == approx(exact.daily["saving"].sum(), rel=0.005)
    assert quick.daily["soh"].mean() == approx(exact.daily["soh"].mean(), abs=0.002)
    assert quick.figures["replacements"] == exact.figures["replacements"]


@pytest.mark.parametrize(
    ("terms", "planned"), [({}, 7), ({"demand_charge_per_kw": 10, "demand_ratchet": 0.9}, 14)]
)
def test_each_recorded_year_is_planned_in_mid_life(terms, planned, monkeypatch):
    # Fade costs nothing in the first "year", when the battery never fills, and much in the second.
    monkeypatch.setattr("gridcast.studies.life.YEAR_DAYS", 7)
    monkeypatch.setattr("gridcast.studies.life._first_year", lambda days: days[:7])
    site = microgrid(DEAR_EVENINGS | terms, cell="nmc_schmalstieg", cell_temp_c=50)
    days = steady_days(14, load_kw=[0.0, -0.5, 2.0] * 7 + [0.0, -3.0, 2.0] * 7, hours=8)
    quick, exact = (
        run_case(site, days, Case("self_consumption"), LifeSettings(years=0.3, plan_every_day=every_day))
        for every_day in (False, True)
    )
    assert quick.figures["planned_days"] == planned
    assert quick.daily["saving"].sum() == approx(exact.daily["saving"].sum(), rel=0.02)
    assert quick.figures["bill_without_battery_per_year"] == approx(
        exact.figures["bill_without_battery_per_year"], rel=0.02
    )


def test_a_projected_battery_keeps_the_c_rate_by_which_plans_price_its_wear():
    site, settings = microgrid(), LifeSettings()
    bay = BatteryBay(site.battery[0], settings)
    week, _ = live(Planner(site), WEEK, 7, [bay])
    projected(week, range(8, 701), [bay], {})
    assert bay.ageing.full_cycles == approx(100 * week["full_cycles"].sum())
    assert bay.ageing.usual_c_rate(prior=0.25) == approx(0.25, rel=0.25)  # 10 kWh in a step of 4 hours


def test_over_a_year_planned_wear_is_close_to_what_the_cell_model_finds():
    days = steady_days(28, np.random.default_rng(0).normal(1.5, 2, 28 * 12), hours=2)
    figures = run_case(microgrid(soc_min=0.1, soc_max=0.9), days, Case(), LifeSettings(years=1)).figures
    assert figures["years"][0]["full_cycles"] > 200
    assert figures["planned_wear"] == approx(figures["wear"], rel=0.15)


def test_a_few_recorded_days_do_not_pay_a_months_demand_charge_each_round():
    site = microgrid({"import_price": 0, "demand_charge_per_kw": 30})
    figures = run_case(site, WEEK, Case("self_consumption"), LifeSettings(years=0.1)).figures
    assert figures["bill_without_battery_per_year"] == approx(5 * 365)
    assert figures["bills"]["without_battery"] == approx({"energy": 0, "demand": 5 * 365, "other": 0})
    assert figures["monthly_peaks_kw"]["without_battery"] == {"2025-06": 5}


def test_several_batteries_age_apart():
    batteries = [IDEAL | {"name": "cool"}, IDEAL | {"name": "hot", "cell_temp_c": 45, "capacity_kwh": 30}]
    last = run_case(microgrid(tables={"battery": batteries}), WEEK, Case(), SHORT).daily.iloc[-1]
    assert last["hot_soh"] < last["cool_soh"]
    assert last["soh"] == approx((last["cool_soh"] + 3 * last["hot_soh"]) / 4)


def test_each_swept_setting_reaches_the_life():
    site, days = microgrid(), steady_days(7, hours=4, forecast=1.0)

    def figure(key, **changes):
        life = run_case(site, days, Case(**changes), SHORT)
        return life.daily[key].sum() if key in life.daily else life.figures[key]

    assert figure("purchase", size=2) == 6000
    assert figure("calendar_loss", temp_c=40) > figure("calendar_loss")
    assert (
        figure("discharged_kwh", wear_price=20)
        < figure("discharged_kwh", planning_cell="nmc_schmalstieg")
        < figure("discharged_kwh")
    )
    assert figure("saving", forecast_error=0) > figure("saving")
    assert figure("batteries", cell="nmc_50ah")["battery"]["cell"] == "nmc_50ah"


def test_choices_are_crossed_and_conditions_are_not():
    varied = Sweep.parse(
        {"wear_price": "1, 2", "size": [1, 0.5], "temp_c": 35, "cell": "LFP Naumann"}, "sweep"
    )
    assert [case.name for case in cases_of(microgrid(), WEEK, ["wear_aware"], varied, full=False)] == [
        "wear_aware",
        "wear_aware size=0.5",
        "wear_aware wear_price=2",
        "wear_aware wear_price=2 size=0.5",
        "wear_aware temp_c=35",
    ]
    with pytest.raises(UserError, match="Give fewer values"):
        cases_of(
            microgrid(), WEEK, [], Sweep(size=list(range(1, 21)), wear_price=list(np.arange(40) / 2)), False
        )


def test_a_failing_case_stops_no_other_and_a_second_run_does_only_the_rest(tmp_path, monkeypatch):
    cases, started = [Case(), Case(size=2), Case(size=3)], []

    def unreliable(site, days, case, settings):
        started.append(case)
        if len(started) == 2:
            raise MemoryError
        return run_case(site, days, case, settings)

    def study(site):
        with ThreadPoolExecutor(1) as executor:
            return sweep.run_cases(site, WEEK, cases, SHORT, executor, tmp_path)

    monkeypatch.setattr(sweep, "run_case", unreliable)
    first = study(microgrid())
    assert [type(result) for result in first.values()] == [Life, MemoryError, Life]
    second = study(microgrid())
    assert started[3:] == [Case(size=2)]
    assert second[Case()].figures == first[Case()].figures and second[Case()].daily.equals(
        first[Case()].daily
    )
    study(microgrid(DEAR_EVENINGS | {"import_price": 0.11}))
    assert started[4:] == cases


def test_each_recorded_year_can_be_repeated_alone():
    days = steady_days(3, start="2023-06-01") + steady_days(2, load_kw=1, start="2024-06-01")
    cases = cases_of(microgrid(), days, [], Sweep(each_year=True), full=False)
    assert [case.year for case in cases] == [None, 2023, 2024]
    second = run_case(microgrid(), days, cases[2], SHORT)
    assert second.figures["bill_without_battery_per_year"] == approx(365 * (20 * 0.1 + 4 * 0.4))
