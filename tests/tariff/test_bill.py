import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.tariff import Tariff, bill


def steps(start, count, minutes=60, zone="Europe/Berlin", **columns):
    return pd.DataFrame(columns, index=pd.date_range(start, periods=count, freq=f"{minutes}min", tz=zone))


def tariff(**keys):
    return Tariff.parse({"import_price": 0.2, **keys}, "site.toml")


@pytest.mark.parametrize("minutes", [5, 15, 60])
def test_the_bill_does_not_depend_on_the_step(minutes):
    rates = tariff(demand_charge_per_kw=15).rates(steps("2025-01-06", 60 // minutes, minutes))
    paid = bill(rates, np.full(60 // minutes, 10))
    assert (paid.energy, paid.demand) == approx((2, 150))


def test_adders_and_negative_prices():
    both = tariff(
        import_price="Spot", export_price="spot", import_adder_per_kwh=0.12, export_adder_per_kwh=-0.01
    )
    rates = both.rates(steps("2025-01-06", 2, spot=[-0.2, -0.05]))
    assert bill(rates, [10, -10]).energy_by_step == approx([-0.8, 0.6])


@pytest.mark.parametrize(
    ("minutes", "meter", "imports", "peak"),
    [
        (5, 30, [120, 60, 60, 60, 60, 60], 70),
        (10, 15, [30, 90, 0], 50),
        (60, 15, [40, 10], 40),
        (15, 30, [100, -100], 50),
    ],
)
def test_the_peak_is_averaged_over_the_meters_interval(minutes, meter, imports, peak):
    metered = tariff(demand_charge_per_kw=1, demand_interval_minutes=meter)
    assert bill(metered.rates(steps("2025-01-06", len(imports), minutes)), imports).demand == approx(peak)


def test_meter_windows_follow_the_clock_and_not_the_first_step():
    rates = tariff(demand_charge_per_kw=1, demand_interval_minutes=30).rates(steps("2025-01-06 00:15", 3, 15))
    assert rates.demand[0].windows() == [[(0, 1.0)], [(1, 0.5), (2, 0.5)]]


def test_the_repeated_autumn_hour_has_its_own_window():
    rates = tariff(demand_charge_per_kw=1, demand_interval_minutes=60).rates(steps("2025-10-26", 100, 15))
    assert bill(rates, np.where(np.arange(100) // 4 == 3, 8, 0)).demand == approx(8)


@pytest.mark.parametrize(("so_far", "added"), [(150, 0), (100, 300)])
def test_only_demand_above_the_peak_so_far_is_added(so_far, added):
    charged = tariff(demand_charge_per_kw=15)
    frame = steps("2025-01-06", 3)
    peaks = charged.peaks_at(frame.index[0], so_far)
    paid = bill(charged.rates(frame), [80, 120, 80], peaks)
    assert paid.demand == approx(added)
    assert paid.peaks == {"all_hours": {"2025-01": max(so_far, 120)}}
    assert peaks == {"all_hours": {"2025-01": so_far}}


def test_a_ratchet_holds_for_its_months_and_then_lapses():
    ratcheted = tariff(demand_charge_per_kw=10, demand_ratchet=0.8, demand_ratchet_months=2)
    frame = steps("2025-01-01", 24 * 110)
    paid = bill(ratcheted.rates(frame), np.where(frame.index.month == 1, 100, 50))
    assert [line.cost for line in paid.lines] == approx([1000, 800, 800, 500])


def test_a_billing_month_can_begin_on_any_day():
    shifted = tariff(demand_charge_per_kw=1, billing_day=15)
    frame = steps("2025-03-14 23:00", 2)
    assert bill(shifted.rates(frame), [5, 7]).peaks == {"all_hours": {"2025-02": 5, "2025-03": 7}}
    assert shifted.peaks_at(frame.index[0], 5) == {"all_hours": {"2025-02": 5}}


def test_time_of_use_demand_sees_only_its_hours():
    timed = tariff(demand_charge_per_kw=2, demand=[{"start": "12:00", "end": "18:00", "charge_per_kw": 10}])
    imports = np.full(24, 10.0)
    imports[[11, 17, 18]] = 50, 30, 40
    assert bill(timed.rates(steps("2025-07-01", 24)), imports).demand == approx(2 * 50 + 10 * 30)


def test_seasons_holidays_and_later_periods():
    periods = [
        {"months": "Nov-Feb", "import_price": 0.3},
        {"months": ["dec"], "days": "Weekdays", "start": "7am", "end": "20:30", "import_price": 0.5},
    ]
    seasonal = tariff(period=periods, holidays=["2025-12-25"])

    def prices(day):
        return seasonal.rates(steps(day, 24)).import_price[[6, 7, 20, 21]]

    assert prices("2025-10-31") == approx([0.2] * 4)
    assert prices("2025-12-24") == approx([0.3, 0.5, 0.4, 0.3])
    assert prices("2025-12-25") == approx([0.3] * 4)
    assert prices("2025-12-27") == approx([0.3] * 4)


def test_overnight_hours_belong_to_the_day_on_which_they_begin():
    night = tariff(period=[{"days": ["FRIDAY"], "start": "22:00", "end": "06:00", "import_price": 0.1}])
    frame = steps("2025-01-10", 48)
    assert np.flatnonzero(night.rates(frame).import_price < 0.15).tolist() == list(range(22, 30))


def test_periods_follow_the_local_clock_through_its_change():
    morning = tariff(period=[{"start": "07:00", "end": "08:00", "import_price": 1}])
    assert morning.rates(steps("2025-03-30", 23)).import_price.argmax() == 6


def test_fixed_charges_are_shared_out_over_time():
    standing = tariff(fixed_per_month=28, fixed_per_day=2)
    assert bill(standing.rates(steps("2025-02-03", 48)), np.zeros(48)).total == approx(6)


def test_net_metering_credits_retail_but_buys_a_years_surplus_cheaply():
    metered = tariff(net_metering=True, export_price=0.03)
    assert bill(metered.rates(steps("2025-06-01", 2)), [1, -3]).energy == approx(-0.4)
    assert bill(metered.rates(steps("2025-01-01", 8760)), np.tile([1, -3], 4380)).energy == approx(
        -8760 * 0.03
    )


def test_peaks_come_from_a_history_with_gaps():
    history = steps("2025-01-31 22:00", 4, grid_kw=[np.nan, np.nan, 9, np.nan])["grid_kw"]
    assert tariff(import_price="spot", demand_charge_per_kw=1).peaks_from(history) == {
        "all_hours": {"2025-02": 9}
    }


@pytest.mark.parametrize("seed", range(5))
def test_daily_bills_add_up_to_the_whole(seed):
    full = tariff(
        demand_charge_per_kw=9,
        demand_interval_minutes=30,
        demand=[{"days": "mon-fri", "start": "08:00", "end": "18:00", "charge_per_kw": 4}],
        fixed_per_month=20,
        export_price=0.05,
    )
    frame = steps("2025-03-25", 96 * 12, 15, grid_kw=np.random.default_rng(seed).normal(20, 30, 96 * 12))
    total, peaks = 0, None
    for _, day in frame.groupby(frame.index.date):
        paid = bill(full.rates(day), day["grid_kw"], peaks)
        total, peaks = total + paid.total, paid.peaks
    assert total == approx(bill(full.rates(frame), frame["grid_kw"]).total)


def test_a_missing_price_is_named_with_its_time():
    with pytest.raises(UserError, match=r"2025-01-06 01:00.*'spot'"):
        tariff(import_price="spot").rates(steps("2025-01-06", 2, spot=[0.1, np.nan]))
    with pytest.raises(UserError, match=r"'spot'.*only: load_kw"):
        tariff(import_price="spot").rates(steps("2025-01-06", 2, load_kw=[1, 1]))
    with pytest.raises(UserError, match=r"2025-01-06 00:00.*No \[\[tariff.period\]\]"):
        tariff(import_price=None, period=[{"start": "01:00", "import_price": 1}]).rates(
            steps("2025-01-06", 2)
        )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"import_price": None}, "import_price is missing"),
        ({"period": [{"days": ["mon", "fry"], "import_price": 1}]}, "'fry' is not one of"),
        ({"period": [{"start": "25:00", "import_price": 1}]}, "not a time of day"),
        ({"period": [{"start": "07:00"}]}, "sets no price"),
        ({"demand_interval_minutes": 7}, "does not divide a day"),
        ({"demand_ratchet": 0.5}, "needs demand_charge_per_kw"),
        ({"demand_charge_per_kw": 1, "demand": [{"charge_per_kw": 2}]}, "its own name"),
    ],
)
def test_contradictions_are_refused(keys, message):
    with pytest.raises(UserError, match=message):
        tariff(**keys)


@pytest.mark.parametrize(
    ("keys", "data_minutes", "hidden"),
    [
        ({"demand_interval_minutes": 15}, 60, True),
        ({"demand_interval_minutes": 60}, 60, False),
        ({}, 30, True),
        ({}, 15, False),
        ({"demand_charge_per_kw": 0}, 60, False),
    ],
)
def test_data_coarser_than_the_meter_is_said_to_hide_peaks(keys, data_minutes, hidden):
    charged = tariff(**{"demand_charge_per_kw": 10} | keys)
    assert bool(charged.hidden_peaks(pd.Timedelta(minutes=data_minutes))) == hidden
