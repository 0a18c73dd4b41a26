"""A battery behind the meter is no part of the building's load."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from gridcast import Outlook, Scheduler, UserError
from gridcast.inputs import load_inputs
from gridcast.runtime.present import present_state
from tests.jobs.office import at, history, office, settings
from tests.jobs.test_present import planned

LOSSLESS = settings()["battery"][0] | {"charge_efficiency": 1, "discharge_efficiency": 1}


def after_go_live():
    """From June the battery takes 50 kW from 01:00 to 04:00, and gives 25 kW from 16:00 to 22:00."""
    frame = history()[["load_kw", "pv_kw"]]
    hour, is_live = frame.index.hour, frame.index >= at("2025-06-01")
    battery_kw = is_live * (25 * ((hour >= 16) & (hour < 22)) - 50 * ((hour >= 1) & (hour < 4)))
    soc = pd.Series(0.1 - np.cumsum(battery_kw) / 200, frame.index)
    return frame.assign(battery_kw=battery_kw, soc=soc.where(frame.index >= at("2025-05-31")))


def one_way(frame):
    kw = frame.battery_kw
    return frame[["pv_kw"]].assign(battery_discharge_kw=kw.where(kw > 0), battery_charge_kw=-kw.where(kw < 0))


EXPORTS = {
    "a load and a charge": lambda f: f[["pv_kw", "soc"]].assign(load_kw=f.load_kw - f.battery_kw),
    "a charge at each step's start": lambda f: f[["pv_kw"]].assign(
        load_kw=f.load_kw - f.battery_kw, soc=f.soc.shift()
    ),
    "a grid meter and a charge": lambda f: f[["pv_kw", "soc"]].assign(
        grid_kw=f.load_kw - f.pv_kw - f.battery_kw
    ),
    "a load and a power": lambda f: f[["pv_kw", "battery_kw"]].assign(load_kw=f.load_kw - f.battery_kw),
    "a grid meter and a power from the first day on": lambda f: f[["pv_kw"]].assign(
        grid_kw=f.load_kw - f.pv_kw - f.battery_kw, battery_kw=f.battery_kw["2025-06-01":]
    ),
    "a grid meter, a charge, and later a power too": lambda f: f[["pv_kw", "soc"]].assign(
        grid_kw=f.load_kw - f.pv_kw - f.battery_kw, battery_kw=f.battery_kw["2025-06-12":]
    ),
    "a load and a lone signed column of charging": lambda f: f[["pv_kw"]].assign(
        load_kw=f.load_kw - f.battery_kw, battery_charge_kw=-f.battery_kw
    ),
    "a load, and two directions that are empty at rest": lambda f: one_way(f).assign(
        load_kw=f.load_kw - f.battery_kw
    ),
    "a grid meter, and two directions that are empty at rest": lambda f: one_way(f).assign(
        grid_kw=f.load_kw - f.pv_kw - f.battery_kw
    ),
    "the true load and a charge": lambda f: f[["load_kw", "pv_kw", "soc"]],
    "the true load and a power": lambda f: f[["load_kw", "pv_kw", "battery_kw"]],
}


@pytest.mark.parametrize("export", EXPORTS.values(), ids=EXPORTS)
def test_the_load_and_the_exchange_are_the_same_however_they_were_metered(tmp_path, export):
    true = after_go_live()
    inputs = load_inputs(office(tmp_path, battery=[LOSSLESS]), export(true))
    assert inputs.history.load_kw.iloc[:-1].tolist() == approx(true.load_kw.iloc[:-1].tolist())
    assert inputs.meter.grid_kw.tolist() == approx((true.load_kw - true.pv_kw - true.battery_kw).tolist())


@pytest.mark.parametrize("column", ["store_soc", "soc"])
def test_a_second_battery_does_not_hide_the_first(tmp_path, column):
    true = after_go_live()
    frame = true[["pv_kw"]].assign(load_kw=true.load_kw - true.battery_kw, **{column: true.soc})
    frame.loc["2025-06-17":, "yard_soc"] = 0.3
    site = office(tmp_path, battery=[LOSSLESS, LOSSLESS | {"name": "yard"}])
    inputs = load_inputs(site, frame)
    assert inputs.history.load_kw.tolist() == approx(true.load_kw.tolist())
    assert present_state(site, at("2025-06-18 02:00"), inputs).state.battery("store").soc == approx(0.35)


@pytest.mark.parametrize("header", ["{}_soc", "{} SoC (%)", "SOC {} [%]"])
@pytest.mark.parametrize("names", [("Hall A", "yard"), ("Battery 1", "Battery 2")])
def test_each_of_several_batteries_may_log_its_charge_in_percent(tmp_path, header, names):
    charges = dict(zip(names, (0.35, 0.8), strict=True))
    frame = history()[["load_kw"]].assign(**{header.format(name): 100 * soc for name, soc in charges.items()})
    site = office(tmp_path, battery=[LOSSLESS | {"name": name} for name in names])
    state = present_state(site, at("2025-06-18"), load_inputs(site, frame)).state
    assert {name: battery.soc for name, battery in state.batteries.items()} == approx(charges)


@pytest.mark.parametrize("is_within", [True, False])
def test_charging_that_ends_as_the_building_opens_is_seen_from_the_first_days(tmp_path, is_within):
    index = pd.date_range(at("2025-05-01"), at("2025-06-04"), freq="h")
    load_kw = 60 + 45 * ((index.hour >= 7) & (index.hour < 19)) + np.sin(np.arange(len(index)))
    battery_kw = (index >= at("2025-06-01")) * (-30.0 * ((index.hour >= 4) & (index.hour < 7)))
    frame = pd.DataFrame({"load_kw": load_kw - is_within * battery_kw, "battery_kw": battery_kw}, index)
    assert load_inputs(office(tmp_path), frame).history.load_kw.tolist() == approx(load_kw.tolist())


def test_a_load_that_half_follows_the_battery_is_asked_about(tmp_path):
    frame = after_go_live().assign(load_kw=lambda f: f.load_kw - 0.4 * f.battery_kw)
    with pytest.raises(UserError, match="load_includes_battery"):
        load_inputs(office(tmp_path), frame).before(at("2025-06-18"))
    told = load_inputs(office(tmp_path, data={"load_includes_battery": False}), frame)
    assert told.history.load_kw.tolist() == approx(frame.load_kw.tolist())


def test_a_meter_that_shows_the_plans_and_nothing_of_the_battery_is_asked_about(tmp_path):
    site, frame = office(tmp_path, tariff={"import_price": "price_per_kwh"}), history()[["load_kw"]]
    state = planned(site, frame, price=np.resize(np.repeat([0.1, 0.5], [4, 20]), 48), soc=0.1)
    assert present_state(site, at("2025-06-20"), load_inputs(site, frame), state).warnings == []
    frame.loc["2025-06-18":"2025-06-19", "load_kw"] -= np.array(state.plan.columns["store_kw"])
    with pytest.raises(UserError, match="includes the battery"):
        present_state(site, at("2025-06-20"), load_inputs(site, frame), state)


def test_a_meter_that_a_battery_holds_at_zero_is_asked_about(tmp_path):
    """The plans store a surplus, so the metered net load does not rise as they charge."""
    site, frame = office(tmp_path, tariff={"import_price": 0.3}), history()[["load_kw"]].assign(load_kw=10.0)
    frame["pv_kw"] = 30.0 * ((frame.index.hour >= 9) & (frame.index.hour < 15))
    index = frame.loc["2025-06-18":"2025-06-19"].index
    start = present_state(site, index[0], load_inputs(site, frame), soc=0.1).state
    state = Scheduler(site).plan(Outlook(frame.loc[index]), start).next_state
    assert present_state(site, at("2025-06-20"), load_inputs(site, frame), state).warnings == []
    frame.loc[index, "load_kw"] -= np.array(state.plan.columns["store_kw"])
    with pytest.raises(UserError, match="includes the battery"):
        present_state(site, at("2025-06-20"), load_inputs(site, frame), state)


@pytest.mark.parametrize("name", [name for name in EXPORTS if name.endswith("a power")] + ["grid"])
def test_a_batterys_standby_is_no_part_of_the_load(tmp_path, name):
    true = after_go_live()
    exchange_kw = true.load_kw - true.pv_kw - true.battery_kw + 0.5
    frame = true[["pv_kw", "battery_kw"]].assign(grid_kw=exchange_kw)
    if name != "grid":
        frame = EXPORTS[name](true.assign(load_kw=true.load_kw + 0.5 * ("true" not in name)))
    inputs = load_inputs(office(tmp_path, battery=[LOSSLESS | {"standby_kw": 0.5}]), frame)
    assert inputs.history.load_kw.tolist() == approx(true.load_kw.tolist())
    assert inputs.meter.grid_kw.tolist() == approx(exchange_kw.tolist())
