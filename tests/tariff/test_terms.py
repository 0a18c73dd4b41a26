"""Bills under factors, yearly peaks, means of peaks, steps, tiers and minimums, worked out by hand."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.tariff import bill
from tests.tariff.test_bill import steps, tariff

STEPS = [{"from_kw": 0, "fee": 200}, {"from_kw": 5, "fee": 350}, {"from_kw": 10, "fee": 600}]


def days(start, peaks_kw):
    """Hourly import of 1 kW, with each day's peak at noon."""
    grid_kw = np.ones((len(peaks_kw), 24))
    grid_kw[:, 12] = peaks_kw
    return steps(start, grid_kw.size, zone="UTC", grid_kw=grid_kw.ravel())


def paid(frame, peaks=None, **keys):
    return bill(tariff(**keys).rates(frame), frame["grid_kw"], peaks)


def test_a_factor_multiplies_the_price_and_its_adder():
    keys = {"import_price": "spot", "import_adder_per_kwh": 0.04, "import_factor": 1.25}
    keys |= {"export_price": "spot", "export_adder_per_kwh": -0.02, "export_factor": 0.5}
    frame = steps("2025-06-10", 3, spot=[0.1, 0.2, 0.2], grid_kw=[1, 1, -1])
    assert paid(frame, **keys).energy_by_step == approx([0.175, 0.30, -0.09])


def test_a_yearly_peak_is_paid_once_in_each_calendar_year():
    frame = days("2024-11-30", [50] + [40] * 31 + [30] * 32)
    yearly = paid(frame, demand=[{"period": "year", "charge_per_kw": 120}])
    assert yearly.demand == approx(120 * (50 + 30))
    assert yearly.peaks == {"all_hours_yearly": {"2024": 50, "2025": 30}}


@pytest.mark.parametrize(("peaks_kw", "mean_kw"), [([6, 4, 4, 2], 14 / 3), ([2, 9, 3, 6, 6], 7), ([9], 3)])
def test_the_highest_days_are_averaged(peaks_kw, mean_kw):
    charge = {"highest_days": 3, "charge_per_kw": 30}
    assert paid(days("2025-01-10", peaks_kw), demand=[charge]).demand == approx(30 * mean_kw)


def test_two_peaks_on_one_day_count_once():
    frame = days("2025-01-10", [9, 3])
    frame.iloc[18] = 8
    assert paid(frame, demand=[{"highest_days": 2, "charge_per_kw": 1}]).demand == approx(6)


@pytest.mark.parametrize(("peak_kw", "fee"), [(1, 200), (4.99, 200), (5, 350), (10, 600), (500, 600)])
def test_a_steps_fee_is_due_from_its_edge(peak_kw, fee):
    assert paid(days("2025-01-10", [peak_kw]), demand=[{"steps": STEPS[::-1]}]).demand == fee


def test_each_month_bills_at_least_the_minimum_demand():
    charge = {"charge_per_kw": 4, "minimum_kw": 2.5}
    assert paid(days("2025-01-31", [1.5, 6]), demand=[charge]).demand == approx(4 * (2.5 + 6))


def test_each_kw_pays_its_own_tier():
    tiers = [{"from_kw": 100, "charge_per_kw": 8}, {"from_kw": 120, "charge_per_kw": 20}]
    charged = paid(days("2025-01-10", [150]), demand=[{"charge_per_kw": 10, "tiers": tiers}])
    assert charged.demand == approx(100 * 10 + 20 * 8 + 30 * 20)


@pytest.mark.parametrize(
    "charge",
    [
        {"period": "year", "charge_per_kw": 120, "minimum_kw": 3},
        {"highest_days": 3, "steps": STEPS},
        {"highest_days": 4, "period": "year", "charge_per_kw": 9, "start": "08:00", "end": "20:00"},
        {"charge_per_kw": 9, "minimum_kw": 7, "tiers": [{"from_kw": 9, "charge_per_kw": 2}]},
    ],
)
def test_bills_for_each_day_add_up_to_the_bill_for_all(charge):
    frame = days("2024-12-01", np.random.default_rng(0).uniform(1, 12, 70))
    total, peaks = 0.0, {}
    for _, day in frame.groupby(frame.index.date):
        daily = paid(day, peaks, demand=[charge], billing_day=10)
        total, peaks = total + daily.demand, daily.peaks
    whole = paid(frame, demand=[charge], billing_day=10)
    assert total == approx(whole.demand)
    assert peaks == whole.peaks == tariff(demand=[charge], billing_day=10).peaks_from(frame["grid_kw"])


def test_a_ratchet_that_earlier_peaks_incurred_is_told_apart():
    charged = paid(
        days("2025-02-01", [90]), {"all_hours": {"2025-01": 100}}, demand_charge_per_kw=2, demand_ratchet=0.8
    )
    assert (charged.ratcheted, charged.demand) == approx((160, 20))


@pytest.mark.parametrize(
    ("limit", "cheap_kwh"),
    [({"from_kwh": 600}, 600), ({"from_kwh_per_day": 10}, 300), ({"from_kwh_per_kw": 250}, 500)],
)
def test_energy_beyond_a_tiers_limit_pays_its_price(limit, cheap_kwh):
    june = steps("2025-06-01", 720, grid_kw=2.0)
    keys = {"tier": [limit | {"import_price": 0.3}], "import_adder_per_kwh": 0.1, "import_factor": 2}
    due = 2 * (0.3 * cheap_kwh + 0.4 * (1440 - cheap_kwh))
    assert paid(june, **keys).total == approx(due)
    assert paid(june[:360], **keys).total == approx(due / 2)


def test_a_month_and_a_year_come_to_at_least_their_minimums():
    year = steps("2025-01-01", 8760, grid_kw=0.0)
    year.loc["2025-06", "grid_kw"] = 1.0  # 144 for energy and 10 for demand
    keys = {"demand_charge_per_kw": 10, "fixed_per_month": 5, "minimum_per_month": 20}
    assert paid(year, **keys).total == approx(11 * 20 + 159, rel=1e-4)
    assert paid(year, **keys, minimum_per_year=500).total == approx(500, rel=1e-4)


def test_one_figure_for_the_peak_so_far_keeps_what_is_known_of_the_other_peaks():
    time = pd.Timestamp("2025-01-20 12:00", tz="UTC")
    charges = [
        {"name": "days", "highest_days": 3, "steps": STEPS},
        {"name": "year", "period": "year", "charge_per_kw": 1},
    ]
    known = {"days": {"2024-12-31": 9, "2025-01-04": 4, "2025-01-09": 5}, "year": {"2025": 8}}
    assert tariff(demand=charges).peaks_at(time, 6, known) == {"days": {"2025-01-09": 6}, "year": {"2025": 8}}
    assert tariff(demand=charges[1:]).peaks_at(time, 6, known) == {"year": {"2025": 6}}
    assert list(tariff(demand=charges).peaks_at(time, 6)["days"].values()) == [6, 6, 6]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"demand": [{"steps": STEPS, "charge_per_kw": 3}]}, "steps and charge_per_kw"),
        ({"demand": [{"steps": STEPS, "tiers": [{"from_kw": 1, "charge_per_kw": 1}]}]}, "steps and tiers"),
        ({"demand": [{"charge_per_kw": 3, "ratchet": 0.5, "period": "year"}]}, "ratchet.*period"),
        ({"demand": [{"charge_per_kw": 3, "ratchet": 0.5, "highest_days": 3}]}, "ratchet.*highest_days"),
        ({"demand": [{"highest_days": 3}]}, "charge_per_kw.*steps"),
        ({"demand": [{"steps": [{"from_kw": 0, "fee": 9}, {"from_kw": 5, "fee": 3}]}]}, "from_kw.*fee"),
        ({"demand": [{"steps": [STEPS[1], STEPS[1]]}]}, "steps.*from_kw"),
        (
            {"demand": [{"name": "a", "charge_per_kw": 1, "period": p} for p in ("month", "year")]},
            "name.*period",
        ),
        (
            {"tier": [{"from_kwh": 1, "from_kwh_per_kw": 1, "import_price": 1}]},
            "from_kwh and from_kwh_per_kw",
        ),
        (
            {"tier": [{key: 1, "import_price": 1} for key in ("from_kwh", "from_kwh_per_day")]},
            "from_kwh and from",
        ),
        ({"import_factor": 25}, "import_factor is 25"),
        ({"import_factor": 0.19}, "For a tax of 19%, write 1.19"),
        ({"demand": [{"charge_per_kw": 9, "year_begins": 4}]}, 'year_begins needs period = "year"'),
    ],
)
def test_contradictory_settings_are_refused_by_their_keys(keys, named):
    with pytest.raises(UserError, match=named):
        tariff(**keys)
