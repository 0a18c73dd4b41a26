import numpy as np
import pytest
import rainflow
from pytest import approx

from gridcast_scheduler.ageing import CELLS, Ageing, WearSettings
from gridcast_scheduler.ageing.damage import Damage
from gridcast_scheduler.ageing.wear import DepthStores, contents_after, life_weights
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import BatteryState, DeviceStates


def prices(battery, ageing, soc):
    """Return the prices of a battery of 100 kWh and 50 kW that wears like this."""
    size = {"capacity_kwh": 100, "charge_kw": 50, "discharge_kw": 50, "discharge_efficiency": 0.9}
    sized = Battery(**dict(battery), **size)
    state = DeviceStates(batteries={"battery": BatteryState(soc=soc, ageing=ageing)})
    return sized.prices(state, np.array([25.0]))


@pytest.mark.parametrize("seed", range(5))
def test_depth_stores_price_a_path_as_rainflow_does(seed):
    path = np.r_[10, np.random.default_rng(seed).integers(0, 11, 300), 10] / 10
    sizes = np.full(10, 0.1)
    slopes = np.diff(np.linspace(0, 1, 11) ** 2) / 0.1
    wear = sum(map(DepthStores(sizes, sizes, slopes).move, np.diff(path)))
    assert wear == approx(sum(count * depth**2 for depth, count in rainflow.count_cycles(path)))


@pytest.mark.parametrize("seed", range(5))
def test_stores_rebuilt_from_the_state_equal_stores_carried_along(seed):
    battery = WearSettings(cell="nmc_50ah")
    path = np.random.default_rng(seed).uniform(0.1, 0.9, 60)
    first = prices(battery, Ageing(), path[0])
    carried = contents_after(first.store_kwh, first.stored_kwh, (100 * path).tolist())
    ageing = battery.aged(Ageing(), path, 1, 25)
    assert prices(battery, ageing, path[-1]).stored_kwh / battery.health(ageing) == approx(carried, abs=1e-9)


def test_a_discharge_cut_by_midnight_costs_the_same():
    battery = WearSettings()
    whole = prices(battery, Ageing(), 0.9)
    after_midnight = prices(battery, battery.aged(Ageing(), [0.9, 0.5], 1, 25), 0.5)
    present_kwh = after_midnight.store_kwh.sum()
    split = whole.cost([90, 50], 0) + after_midnight.cost([0.5 * present_kwh, 0.1 * present_kwh], 0)
    assert split == approx(whole.cost([90, 10], 0), rel=0.03)


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_a_whole_life_of_damage_weighs_one(cell):
    life = Damage(0.13 ** (1 / cell.calendar_exponent), 0.07 ** (1 / cell.cycle_exponent))
    halfway = Damage(life.calendar / 2, life.cycle / 2)
    assert np.dot(life_weights(cell, halfway), life) == approx(1, rel=0.02)


@pytest.mark.parametrize("cell", CELLS)
def test_prices_are_convex_and_keep_their_shape_with_age(cell):
    battery = WearSettings(cell=cell)
    new, old = (prices(battery, Ageing.at_health(CELLS[cell], health), 0.5) for health in (1, 0.75))
    assert (np.diff(old.store_price) >= 0).all() and (old.hold_price >= 0).all()
    assert (len(new.store_kwh), len(new.hold_price)) == (len(old.store_kwh), len(old.hold_price))
    assert (old.store_kwh.sum(), old.stored_kwh.sum()) == approx((75, 37.5))
    assert new.cost([10, 10], 24) == 0


def test_an_idle_first_day_does_not_make_cycles_dear():
    battery = WearSettings()
    rested = battery.aged(Ageing(), [0.5, 0.5], 24, 25)
    assert prices(battery, rested, 0.5).store_price == approx(
        prices(battery, Ageing(), 0.5).store_price, rel=0.05
    )


def test_flat_wear_is_paid_on_what_is_delivered():
    assert prices(WearSettings(wear_cost_per_kwh=0.02), Ageing(), 0.9).cost([90, 40, 60], 1) == approx(0.9)
