import json

import numpy as np
import pandas as pd
import pytest
import rainflow
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.ageing import CELLS, Ageing, Cell, WearSettings, age_log
from gridcast_scheduler.ageing.rainflow import count_cycles
from tests.ageing.profiles import REFERENCE, aged, calendar_errors, path_of

LFP = CELLS["lfp_naumann"]


def wandering(seed, steps=2000):
    moves = np.random.default_rng(seed).integers(-8, 9, steps) / 128
    return np.abs((np.cumsum(moves) + 0.5) % 2 - 1)


def logged(values, minutes=60):
    return pd.Series(values, pd.date_range("2025-03-28", periods=len(values), freq=f"{minutes}min", tz="CET"))


@pytest.mark.parametrize("row", list(REFERENCE.itertuples()), ids=lambda r: f"{r.model}-{r.profile}-{r.day}")
def test_capacity_agrees_with_the_peers(row):
    ageing = aged(row.cell, row.profile, row.day // 365)
    assert ageing.health(CELLS[row.cell]) == approx(row.capacity, abs=row.tolerance)
    assert ageing.losses(CELLS[row.cell])[0] == approx(row.calendar_loss, abs=row.tolerance)


@pytest.mark.real_data
def test_calendar_fade_agrees_with_measured_cells(data_folder):
    assert np.sqrt(np.mean(calendar_errors(data_folder) ** 2)) < 0.01


@pytest.mark.parametrize("seed", range(10))
def test_cycles_match_the_rainflow_package(seed):
    path = wandering(seed)
    ours = [(c.depth, c.mean, c.share) for c in count_cycles(path, 1, np.full(len(path) - 1, 25))]
    assert sorted(ours) == sorted(cycle[:3] for cycle in rainflow.extract_cycles(path))


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_calendar_fade_does_not_depend_on_the_step(cell):
    healths = [
        Ageing().after(cell, np.full(365 * 24 * n + 1, 0.7), 1 / n, 30).health(cell) for n in (1, 4, 12)
    ]
    assert np.ptp(healths) < 1e-6
    assert healths[0] < 0.99


def test_rests_neither_split_nor_hide_cycles():
    cycle = [0.1, 0.1, 0.5, 0.5, 0.9, 0.9, 0.9, 0.5, 0.5, 0.1]
    cycles = age_log(logged(cycle * 2)).cycles
    assert cycles["share"].sum() == 2
    assert cycles["depth"].tolist() == approx([0.8] * len(cycles))
    assert cycles["c_rate"].tolist() == approx([0.4] * len(cycles))


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
@pytest.mark.parametrize("profile", ["store_100_25C", "daily_10_90"])
def test_jitter_does_not_age_a_cell(cell, profile):
    path = path_of(profile, 3650, hours=1)
    jittered = path + np.random.default_rng(0).uniform(-1e-6, 1e-6, len(path))
    clean, noisy = (Ageing().after(cell, soc, 1, 25).health(cell) for soc in (path, jittered))
    assert noisy == approx(clean, abs=1e-3)


@pytest.mark.parametrize("cell", CELLS.values(), ids=CELLS)
def test_one_call_daily_calls_and_saved_state_are_identical(cell):
    path, temps = wandering(1, 96 * 20 + 1), np.linspace(10, 35, 96 * 20)
    daily = Ageing()
    for start in range(0, len(temps), 96):
        daily = daily.after(cell, path[start : start + 97], 0.25, temps[start : start + 96])
        daily = Ageing.model_validate_json(daily.model_dump_json())
    assert daily == Ageing().after(cell, path, 0.25, temps)
    assert daily.hours == 480


def test_a_cycle_across_midnight_counts_whole():
    # One cycle of depth 0.8 at 0.1C: 0.01 * (0.0063 + 0.0971) * (4.0253 * 0.2^3 + 1.0923) * 0.8^0.5
    result = age_log(logged(np.interp(np.arange(49), [20, 28, 36], [0.1, 0.9, 0.1])))
    assert result.daily["cycle_loss"].iloc[-1] == approx(1.03998e-3, rel=1e-4)


def test_a_log_may_be_uneven_unsorted_and_continued_from_its_file(tmp_path):
    soc = logged(wandering(2, 200))
    temps = logged(np.linspace(15, 35, 100), 120)
    age_log(soc[:90], "NMC 50Ah", temps).save(tmp_path)
    rest = age_log(soc[89:][::-1], "nmc_50ah", temps, json.loads((tmp_path / "ageing.json").read_text()))
    assert rest.soh == approx(age_log(soc, "nmc_50ah", temps).soh, abs=1e-12)
    assert "depths of 80% to 100%" in rest.notes[0]
    assert age_log(logged([0.5, np.nan, np.nan, 0.5])).state.hours == 3


def daily_cycles(days):
    return logged(np.tile(np.interp(np.arange(24), [0, 8, 16, 23], [0.1, 0.9, 0.9, 0.1]), days))


@pytest.mark.parametrize("cell", ["lfp_naumann", "nmc_50ah"])
@pytest.mark.parametrize("holes", [[(90, 270)], [(10, 13), (100, 160), (300, 360)]])
def test_a_gap_in_the_log_ages_the_cell_as_the_other_days_do(cell, holes):
    soc = daily_cycles(365)
    whole = age_log(soc, cell)
    for first, last in holes:
        soc.iloc[24 * first : 24 * last] = np.nan
    holed = age_log(soc, cell)
    assert 1 - holed.soh == approx(1 - whole.soh, rel=0.01)
    assert (holed.state.hours, holed.state.full_cycles) == approx((8759, 0.8 * 365), rel=0.005)
    assert f"no readings for {sum(last - first for first, last in holes)} days" in holed.notes[0]


def test_monthly_readings_of_a_stored_battery_are_no_gaps():
    stored = age_log(logged([0.5] * 13, 30 * 24 * 60))
    assert (stored.state.full_cycles, stored.notes) == (0, ())


def test_missing_temperatures_are_taken_as_their_mean_or_asked_for():
    soc, temps = daily_cycles(100), logged(np.tile([40.0] * 12 + [20.0] * 12, 100))
    filled = age_log(soc, temp_c=temps[: 24 * 70])
    assert filled.soh == approx(age_log(soc, temp_c=temps.where(np.arange(2400) < 1680, 30)).soh, abs=1e-4)
    assert "temp_c covers 71%" in filled.notes[0]
    with pytest.raises(UserError, match="temp_c covers only 2%"):
        age_log(soc, temp_c=temps[:24])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((logged([10, 90]),), "divide percentages"),
        ((pd.Series([0.1, 0.9]),), "DatetimeIndex"),
        ((logged([0.1, 0.9]), "lead"), "not a known cell"),
        ((logged([0.1, 0.9]), "lfp_naumann", 298.15), "Celsius"),
        ((logged([0.1, 0.9]), "lfp_naumann", 25, {"format_version": 2}), "newer"),
        ((logged([0.1, 0.9]), {"cycle_life": 1e5}), "age alone"),
    ],
)
def test_a_bad_log_is_refused(arguments, message):
    with pytest.raises(UserError, match=message):
        age_log(*arguments)


@pytest.mark.parametrize("base", CELLS)
def test_an_own_cell_meets_its_datasheet(base):
    sheet = {"based_on": base, "cycle_life": 4000, "calendar_life_years": 18}
    cell = WearSettings(cell=sheet).cell_model
    assert Ageing().after(cell, [0.5, 0.5], 18 * 8760, 25).health(cell) == approx(0.8)
    cycling = np.append(np.tile([0.1, 0.3, 0.5, 0.7, 0.9, 0.7, 0.5, 0.3], 4000), 0.1)
    assert Ageing().after(cell, cycling, 0.4, 25).health(cell) == approx(0.8, abs=0.002)


def test_a_cell_can_be_given_as_functions():
    linear = Cell("linear", lambda soc, kelvin: 1e-4 + 0 * soc, 1, lambda *stress: 1e-3, 1, False)
    assert age_log(logged([0, 1, 0], 720), linear).soh == approx(1 - 1e-4 - 1e-3)
