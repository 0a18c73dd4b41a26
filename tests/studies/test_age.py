import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast_core.errors import UserError
from tests.studies.helpers import command

TIMES = pd.date_range("2024-01-01", periods=24 * 36, freq="h", tz="UTC", name="timestamp")
GAINS = np.tile(np.repeat([0.15, 0, -0.15, 0], [4, 8, 4, 8]), 36)
POWER_KW = -100 * np.where(GAINS > 0, GAINS / 0.9, GAINS * 0.9)
"""A battery of 100 kWh that goes from 20% to 80% and back each day, and loses a tenth each way."""


def test_a_resting_battery_ages_as_the_papers_equation_says(tmp_path):
    # At half charge and 25 C, Naumann's cell loses 1.2571e-5 * 0.60225 * sqrt(seconds): 20% on day 8,077.
    pd.DataFrame({"Level %": 50.0}, TIMES).to_csv(tmp_path / "bms.csv")
    printed = command("age", tmp_path / "bms.csv", "--soc", "Level %", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    cell = summary["cells"]["lfp_naumann"]
    assert 1 - cell["soh"] == approx(1.2571e-5 * 0.60225 * (863 * 3600) ** 0.5, rel=1e-3)
    assert (summary["full_cycles"], cell["life_years"]) == approx((0, 8077 / 365), rel=1e-3)
    assert cell["end_of_life"].startswith("2046-02") and len(summary["cells"]) == 4 and "22.1" in printed


def test_a_log_of_power_ages_as_the_log_of_its_charge_does(tmp_path):
    by_charge = gridcast.age(pd.DataFrame({"soc": 0.2 + GAINS.cumsum()}, TIMES))
    by_power = gridcast.age(pd.DataFrame({"battery_kw": POWER_KW}, TIMES), capacity_kwh=100)
    assert by_power.summary()["full_cycles"] == approx(36 * 0.6, rel=0.01)
    assert "efficiency of 81%" in by_power.notes[0]
    assert by_power.cells["life_years"].tolist() == approx(by_charge.cells["life_years"].tolist(), rel=0.01)
    by_power.save(tmp_path)
    assert len(pd.read_csv(tmp_path / "health.csv")) == 37


def test_the_cells_temperature_may_be_a_column():
    log = pd.DataFrame({"soc": 0.5, "Rack temperature": 40.0}, TIMES[:48])
    by_column, by_number = (
        gridcast.age(log, temp_c=given).cells["soh"] for given in ("Rack temperature", 40)
    )
    assert (
        by_column.tolist() == approx(by_number.tolist())
        and (by_number < gridcast.age(log).cells["soh"]).all()
    )


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"battery_kw": POWER_KW}, {}, "--capacity-kwh"),
        ({"battery_kw": -POWER_KW}, {"capacity_kwh": 100}, "Discharge must be positive"),
        ({"battery_kw": POWER_KW}, {"capacity_kwh": 10}, "more than its capacity"),
        ({"battery_kw": abs(POWER_KW)}, {"capacity_kwh": 100}, "only one way"),
        ({"load_kw": 5.0}, {}, "has no battery"),
        ({"soc": 0.5}, {"end_health": 80}, "fraction"),
    ],
)
def test_a_log_that_cannot_be_aged_says_why(columns, options, message):
    with pytest.raises(UserError, match=message):
        gridcast.age(pd.DataFrame(columns, TIMES), **options)
