"""Plans under each tariff term, with answers worked out by hand."""

import numpy as np
import pytest
from pytest import approx

from gridcast_scheduler.errors import PlanRejected
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.simulation.execution import execute
from gridcast_scheduler.tariff import bill
from gridcast_scheduler.tariff.fee_curve import Kink
from gridcast_scheduler.valuation.peaks import peak_prices
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

STEPS = [{"from_kw": 0, "fee": 200}, {"from_kw": 5, "fee": 350}, {"from_kw": 10, "fee": 600}]
SPIKE = [3, 3, 8, 3]


def charged(wear=0.001, **terms):
    battery = ideal_battery(4, wear_cost_per_kwh=wear)
    return site({"demand": [{"name": "peak", **terms}]}, battery=[battery])


def so_far(soc=0, **peaks):
    return state(soc, peaks={"peak": peaks})


def earlier_days(*peaks_kw):
    return so_far(**{f"2025-01-{day:02}": peak_kw for day, peak_kw in enumerate(peaks_kw, 1)})


@pytest.mark.parametrize(("factor", "cycled_kwh", "total"), [(1.25, 10, 2.85), (1, 0, 2.4)])
def test_vat_widens_a_spread_until_it_pays_for_the_wear(factor, cycled_kwh, total):
    tariff = {"import_adder_per_kwh": 0.04, "import_factor": factor}
    microgrid = site(tariff, battery=[ideal_battery(wear_cost_per_kwh=0.11)])
    day = plan(microgrid, frame(load_kw=[0, 10], buy=[0.1, 0.2]), state(0))
    assert day.table["battery_kw"].tolist() == approx([-cycled_kwh, cycled_kwh])
    assert day.cost.total == approx(total)


@pytest.mark.parametrize(
    ("earlier_kw", "held_kw", "saving"),
    [
        ((6, 4, 4), 5, 150),  # (6 + 4 + today) / 3 stays below 5
        ((5.5, 3, 1), 6.5, 150),
        ((7, 4, 4), 8, 0),  # it would have to stay below 4, and the battery holds 4.67 at best
        ((3, 3, 3), 8, 0),  # the spike leaves the mean at 4.67
        ((12, 12, 2), 6, 250),
    ],
)
def test_the_last_day_keeps_the_mean_of_three_peaks_below_a_step_if_it_can(earlier_kw, held_kw, saving):
    microgrid, evening = charged(highest_days=3, steps=STEPS), frame("2025-01-31 20:00", load_kw=SPIKE)
    day = plan(microgrid, evening, earlier_days(*earlier_kw))
    assert day.table["grid_kw"].max() == approx(held_kw, abs=0.04)
    assert (day.cost.demand, day.saving) == approx((0, saving), abs=0.01)
    done = execute(microgrid, day, evening)
    assert done.cost.demand == 0
    assert done.state.peaks["peak"]["2025-01-31"] == approx(day.table["grid_kw"].max())


def test_a_model_that_counts_too_low_a_fee_is_rejected(monkeypatch):
    monkeypatch.setattr(Kink, "below_kw", property(lambda kink: kink.from_kw + 1))
    with pytest.raises(PlanRejected, match="the demand charge 'peak'"):
        plan(charged(steps=STEPS), frame(load_kw=SPIKE), so_far())


def test_a_days_peak_is_shaved_only_down_to_the_third_highest():
    evening = frame("2025-01-31 20:00", load_kw=SPIKE)
    day = plan(charged(highest_days=3, charge_per_kw=30), evening, earlier_days(9, 7, 6, 2))
    assert (day.table["grid_kw"].max(), day.saving) == approx((6, 2 * 30 / 3), abs=0.01)


def test_the_months_first_day_leaves_room_for_days_like_it():
    day = plan(charged(highest_days=3, steps=STEPS), frame("2025-01-01 20:00", load_kw=SPIKE), so_far())
    assert day.table["import_cap_kw"].max() == approx(14 / 3)


def test_each_day_of_a_plan_has_its_own_peak():
    two_days = frame("2025-01-30 20:00", load_kw=SPIKE + [3] * 20 + SPIKE)
    day = plan(charged(highest_days=3, charge_per_kw=30), two_days, earlier_days(9, 1, 1))
    assert day.cost.demand == approx(30 * (14 / 3 + 4 - 2) / 3)


@pytest.mark.parametrize(("year_kw", "held_kw"), [(0, 14 / 3), (7, 7), (9, 8)])
def test_the_years_peak_is_defended_in_a_new_month(year_kw, held_kw):
    microgrid = charged(period="year", charge_per_kw=120)
    day = plan(microgrid, frame("2025-06-01 20:00", load_kw=SPIKE), so_far(**{"2024": 20, "2025": year_kw}))
    assert day.table["grid_kw"].max() == approx(held_kw)
    assert day.cost.demand == approx(120 * max(held_kw - year_kw, 0), abs=1e-6)


def test_nothing_is_shaved_below_the_minimum_demand():
    day = plan(charged(charge_per_kw=4, minimum_kw=6.5), frame(load_kw=SPIKE), so_far())
    assert (day.table["grid_kw"].max(), day.cost.demand) == approx((6.5, 26))


@pytest.mark.parametrize(
    ("first", "above", "held_kw"), [(0.5, 9, 6), (9, 0.5, 14 / 3), (1.2, 0.5, 8), (0.5, 0.9, 8)]
)
def test_a_tier_of_demand_is_shaved_where_that_pays_for_the_wear(first, above, held_kw):
    microgrid = charged(wear=1, charge_per_kw=first, tiers=[{"from_kw": 6, "charge_per_kw": above}])
    assert plan(microgrid, frame(load_kw=SPIKE), so_far()).table["grid_kw"].max() == approx(held_kw)


def test_the_cap_gives_way_up_to_the_next_step_once_one_is_lost():
    day = plan(charged(steps=STEPS), frame(load_kw=[7, 3]), so_far())
    assert day.table["import_cap_kw"].tolist() == approx([9.99, 9.99])


@pytest.mark.parametrize("devices", [{}, {"flexible_load": [{"name": "job", "power_kw": 0.1, "hours": 1}]}])
def test_a_step_is_defended_over_scenarios(devices):
    microgrid = site(
        {"demand": [{"steps": STEPS}]}, battery=[ideal_battery(6, wear_cost_per_kwh=0.01)], **devices
    )
    evening = frame("2025-01-31 18:00", load_kw=[3, 3, 3, 3, 8, 3])
    loads_kw = np.outer([0.9, 1, 1.1], evening["load_kw"])
    day = plan(microgrid, evening, state(0), scenarios={"load_kw": loads_kw})
    for load_kw in loads_kw:
        assert execute(microgrid, day, evening.assign(load_kw=load_kw)).cost.demand == 200


@pytest.mark.parametrize("terms", [{"steps": STEPS}, {"charge_per_kw": 9, "minimum_kw": 4}])
@pytest.mark.parametrize("highest_days", [1, 2, 3, 5])
def test_the_price_that_policies_ask_for_is_the_bill_at_the_months_end(terms, highest_days):
    rng, start = np.random.default_rng(highest_days), earlier_days(7, 4, 2)
    three_days = frame("2025-01-29", steps=72)
    horizon = Horizon(charged(highest_days=highest_days, **terms), Outlook(three_days), start)
    prices, charges = peak_prices(horizon), horizon.rates.demand
    for grid_kw in np.repeat(rng.uniform(0, 14, (20, 3)), 24, axis=1):
        peaks_kw = np.array([charge.peak_kw(grid_kw) for charge in charges])
        rise = (
            bill(horizon.rates, grid_kw, start.peaks).demand
            - bill(horizon.rates, 0 * grid_kw, start.peaks).demand
        )
        assert prices.expected(peaks_kw) - prices.expected(0 * peaks_kw) == approx(rise)
        assert prices.expected(prices.free_kw(reached_kw=peaks_kw)) == approx(prices.expected(peaks_kw))
    for edge_kw in prices.edges_kw(0):
        assert (
            prices.expected(np.full(len(charges), edge_kw))
            <= prices.expected(np.full(len(charges), 1e3)) - 150
        )


@pytest.mark.parametrize(("usual_kw", "price", "cycled_kwh"), [(1, 0.15, 0), (4, 0.40, 2)])
def test_energy_is_priced_in_the_tier_in_which_the_month_will_end(usual_kw, price, cycled_kwh):
    tariff = {"import_price": 0.15, "export_price": 0.1, "tier": [{"from_kwh": 1500, "import_price": 0.4}]}
    microgrid = site(tariff, battery=[ideal_battery(wear_cost_per_kwh=0.1)])
    past = frame("2025-05-05", steps=28 * 24, load_kw=usual_kw)
    day = plan(microgrid, frame(load_kw=[0, 2], pv_kw=[2, 0]), state(0), past=past)
    assert day.table["import_price"].tolist() == approx([price, price])
    assert day.table["battery_kw"].tolist() == approx([-cycled_kwh, cycled_kwh])


def test_a_days_cost_under_tiers_is_its_share_of_the_months():
    microgrid = site({"import_price": 0.15, "tier": [{"from_kwh": 1500, "import_price": 0.4}]})
    month = 1500 * 0.15 + (720 * 10 - 1500) * 0.4
    assert plan(microgrid, frame(steps=24, load_kw=10)).cost.total == approx(month / 30, rel=0.01)


def test_a_peak_costs_what_it_moves_into_a_dearer_tier():
    microgrid = site({"import_price": 0.05, "tier": [{"from_kwh_per_kw": 100, "import_price": 0.03}]})
    horizon = Horizon(microgrid, Outlook(frame(steps=24, load_kw=10)), state())
    assert np.diff(peak_prices(horizon).expected(np.array([[10.0], [11.0]]))) == approx([100 * 0.02])


@pytest.mark.parametrize(("minimum", "cycled_kwh"), [(50, 2), (5000, 0)])
def test_the_battery_rests_where_the_minimum_charge_is_paid_anyway(minimum, cycled_kwh):
    microgrid = site({"minimum_per_month": minimum}, battery=[ideal_battery(wear_cost_per_kwh=0.05)])
    day = plan(microgrid, frame(load_kw=[0, 2], buy=[0.1, 0.3]), state(0))
    assert day.table["battery_kw"].tolist() == approx([-cycled_kwh, cycled_kwh])
    assert day.cost.total == approx(max(0.3, minimum * 2 / 720), rel=0.01)
