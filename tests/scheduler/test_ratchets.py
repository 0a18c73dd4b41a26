"""A new peak is priced over every month that it binds."""

import numpy as np
import pytest
from pytest import approx

from gridcast_scheduler.simulation.execution import execute
from tests.scheduler.helpers import frame, ideal_battery, plan, site, state

DEAR_EVENING = frame(load_kw=100, buy=[0.1] * 17 + [0.5] * 4 + [0.1] * 3)
SPIKE = frame(load_kw=[50, 150, 50])


def ratcheted(share, *battery, per_kw=3, **tariff):
    tariff |= {"demand_charge_per_kw": per_kw, "demand_ratchet": share}
    return site(tariff, battery=[ideal_battery(*battery, wear_cost_per_kwh=0.001)])


@pytest.mark.parametrize("scenarios", [{}, {"load_kw": np.full((3, 24), 100.0)}])
def test_a_days_gain_does_not_buy_a_peak_that_is_billed_for_a_year(scenarios):
    """A kW more gains 17 h * 0.40 = 6.80, and costs 12 * 3."""
    made = plan(ratcheted(1, 400, 100), DEAR_EVENING, state(soc=0, peak_kw=100), scenarios=scenarios)
    assert made.table["grid_kw"].max() == approx(100)
    assert made.saving == approx(0, abs=1e-6)


def test_a_peak_rises_as_far_as_the_ratchet_stays_below_the_usual_month():
    made = plan(ratcheted(0.9, 400, 100), DEAR_EVENING, state(soc=0, peak_kw=100))
    assert made.table["grid_kw"].max() == approx(100 / 0.9)
    assert made.ratchet_saving == approx(0, abs=1e-6)


def test_a_peak_that_pays_for_its_later_months_is_reported_net_of_them():
    made = plan(ratcheted(1, 400, 100, demand_ratchet_months=1), DEAR_EVENING, state(soc=0, peak_kw=100))
    assert made.ratchet_saving == approx(-3 * 400 / 17)
    assert made.saving == approx(400 * (0.4 - 0.001) - 2 * 3 * 400 / 17)


def test_a_shaved_peak_is_credited_with_the_months_that_it_would_have_bound():
    made = plan(ratcheted(0.8, 50), SPIKE, state(soc=1, peak_kw=100))
    assert made.ratchet_saving == approx(11 * 3 * (0.8 * 150 - 100))


def test_a_peak_under_an_old_ratchet_is_shaved_for_the_months_after_that_lapses():
    """July 2024 is billed for the last time in June 2025."""
    peaks = {"all_hours": {"2024-07": 200, "2025-05": 100, "2025-06": 100}}
    microgrid = ratcheted(1, 50)
    dear_later = SPIKE.assign(buy=[0.1, 0.1, 0.5])
    made = plan(microgrid, dear_later, state(soc=1, peaks=peaks))
    assert made.table["grid_kw"].max() == approx(100)
    assert made.ratchet_saving == approx(10 * 3 * 50)  # this July is expected at 200 again
    assert execute(microgrid, made, dear_later.assign(load_kw=[120, 50, 50])).table["grid_kw"].max() <= 100


def test_only_the_months_that_set_a_ratchet_pay_for_it():
    demand = [{"charge_per_kw": 3, "ratchet": 1, "ratchet_set_in": [7, 8]}]
    microgrid = site({"demand": demand}, battery=[ideal_battery(400, 100)])
    made = plan(microgrid, DEAR_EVENING, state(soc=0, peak_kw=100))
    assert made.table["grid_kw"].max() == approx(100 + 400 / 17)
