"""A saved model knows when it no longer fits its history, or is damaged."""

import json
from copy import deepcopy

import numpy as np
import pytest

from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.storage import DamagedModel
from tests.forecast.helpers import assert_sound, split, trained


@pytest.fixture(scope="module")
def reloaded(office, tmp_path_factory):
    past = office.loc[:"2023-08-01"].copy()
    past.loc["2023-07-03 05:00":"2023-07-04 12:00"] = np.nan
    folder = tmp_path_factory.mktemp("model")
    trained(past).save(folder)
    return Forecaster.load(folder)


@pytest.mark.parametrize(
    ("column", "first", "last"),
    [
        ("load_kw", "2023-06-05", "2023-07-20"),
        ("load_kw", "2023-06-11 03:00", "2023-06-11 03:00"),
        ("load_kw", "2023-07-03 02:00", "2023-07-03 02:00"),
        ("temp_c", "2023-06-10", "2023-06-20"),
    ],
)
def test_any_corrected_reading_is_noticed(office, reloaded, column, first, last):
    corrected = office.copy()
    corrected.loc[first:last, column] *= 4
    assert reloaded.readings_were_corrected(corrected)


def test_filled_gaps_dropped_rows_and_revised_weather_are_no_correction(office, reloaded):
    later = office.loc["2023-06-20 13:00":].assign(temp_c=office["temp_c"] + 0.7)
    later.loc["2023-07-10", "load_kw"] = np.nan
    later.loc["2023-08-01 23:00":, "load_kw"] *= 2
    assert not reloaded.readings_were_corrected(later)


@pytest.mark.parametrize("wrong", [None, "x", [], {}, -1, float("nan")])
def test_a_damaged_description_is_refused_or_harmless(office, load_model, tmp_path, wrong):
    load_model.save(tmp_path)
    whole = json.loads((tmp_path / "model.json").read_text())
    paths = [(key,) for key in whole] + [("design", key) for key in whole["design"] if key != "target"]
    paths += [("members", 0, "weight"), ("nodes", 0), ("design", "drivers", "temp_c", 1)]
    past, ahead = split(office, "2023-07-25")
    refused = []
    for *parents, key in paths:
        table = damaged = deepcopy(whole)
        for parent in parents:
            table = table[parent]
        table[key] = wrong
        (tmp_path / "model.json").write_text(json.dumps(damaged))
        try:
            model = Forecaster.load(tmp_path)
        except DamagedModel:
            refused.append(key)
        else:
            assert_sound(model.predict(past, ahead), ahead)
    assert "trained_days" in refused
