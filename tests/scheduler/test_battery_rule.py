"""Every mode of the battery's rule, worked out by hand: 10 kWh, 5 kW, half full, with an hour to go."""

import numpy as np
import pytest
from pytest import approx

from gridcast_scheduler.controller import Readings, control
from tests.scheduler.helpers import ideal_battery, site

ROW = {
    "reserve_soc": 0.3,
    "ceiling_soc": 0.8,
    "refill_soc": 0,
    "import_cap_kw": np.inf,
    "fixed_cap_kw": np.inf,
    "grid_floor_kw": -np.inf,
    "curtailed_kw": 0,
}
MODES = ("charge", "discharge", "follow", "serve", "store", "hold")


def power_kw(mode, net_kw, battery=None, grid=None, hours=1, soc=0.5, peak_kw=0, **row):
    microgrid = site(battery=[ideal_battery(10, 5, **battery or {})], grid=grid or {})
    readings = Readings(net_kw, hours, {"store": soc}, peak_kw=peak_kw)
    return control(microgrid, ROW | {"mode": mode} | row, readings).power_kw["store"]


@pytest.mark.parametrize(
    ("mode", "reserve_soc", "expected_kw"),
    [
        ("follow", 0.3, [2, 1, -1, -3]),
        ("serve", 0.3, [2, 1, 0, 0]),
        ("store", 0.3, [0, 0, -1, -3]),
        ("hold", 0.3, [0, 0, 0, 0]),
        ("discharge", 0.3, [2, 2, 2, 2]),
        ("discharge", 0.7, [0, 0, 0, 0]),
        ("charge", 0.7, [-2, -2, -2, -3]),
        ("charge", 0.3, [0, 0, -1, -3]),
    ],
)
def test_each_mode_answers_a_deficit_and_a_surplus(mode, reserve_soc, expected_kw):
    assert [power_kw(mode, kw, reserve_soc=reserve_soc) for kw in (4, 1, -1, -4)] == approx(expected_kw)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_defends_the_cap_with_its_reserve_until_a_higher_peak_is_set(mode):
    assert power_kw(mode, 14, import_cap_kw=10) == approx(4)
    assert power_kw(mode, 14, import_cap_kw=10, peak_kw=11) == approx(3)
    assert power_kw(mode, 14, import_cap_kw=10, peak_kw=13, fixed_cap_kw=11) == approx(3)


@pytest.mark.parametrize("mode", MODES)
def test_the_backup_reserve_is_spent_for_the_connections_limit_and_not_for_a_cap(mode):
    backed = {"backup_soc": 0.4}
    assert power_kw(mode, 14, backed, import_cap_kw=10, reserve_soc=0.4) == approx(1)
    assert power_kw(mode, 14, backed, {"import_limit_kw": 11}, import_cap_kw=10, reserve_soc=0.4) == approx(3)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_stores_what_cannot_be_exported(mode):
    assert power_kw(mode, -6, grid={"export_limit_kw": 2}) == approx(-4)


@pytest.mark.parametrize("mode", MODES)
def test_every_mode_buys_back_its_refill_as_far_as_the_cap_allows(mode):
    assert power_kw(mode, 1, refill_soc=0.9) == approx(-4)
    assert power_kw(mode, 1, refill_soc=0.9, import_cap_kw=3) == approx(-2)


def test_losses_the_time_left_and_the_batterys_own_limits_count():
    lossy = {"charge_efficiency": 0.8, "discharge_efficiency": 0.9}
    assert power_kw("discharge", 0, lossy) == approx(1.8)
    assert power_kw("charge", 0, lossy, reserve_soc=0.7) == approx(-2.5)
    assert power_kw("discharge", 0, hours=0.5) == approx(4)
    assert power_kw("discharge", 0, hours=0.1) == 5
    assert power_kw("discharge", 0, {"soc_min": 0.4}) == approx(1)
    assert power_kw("follow", -4, {"soc_max": 0.6}) == approx(-1)
    assert power_kw("follow", 4, {"soc_min": 0.6}) == 0
