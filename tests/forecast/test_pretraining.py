"""Pretraining: the corpus, the trainer and the weights file."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from gridcast import Forecaster, UserError, fit, pretrain
from gridcast.cli.app import app
from gridcast.forecast.pretraining import trainer
from gridcast.forecast.pretraining.corpus import building_of, read_corpus
from gridcast.forecast.pretraining.days import GRAPH_DAYS, WINDOW_DAYS, Batch, Calendar
from gridcast.forecast.pretraining.features import encode
from gridcast.forecast.pretraining.sampling import Corpus, Sampler
from gridcast.forecast.pretraining.variations import other_year
from gridcast.forecast.pretraining.weights import load_network, read_weights
from tests.forecast.helpers import building

TINY = {"windows": 1, "architecture": {"width": 8, "day_width": 8, "blocks": 2, "heads": 1}}
OFFICES = {name: building(70, seed=seed) for seed, name in enumerate(["north", "south"])}


@pytest.fixture
def corpus(tmp_path):
    folder = tmp_path / "corpus"
    folder.mkdir()
    for file, column in (("campus", "load_kw"), ("campus_temp", "temp_c")):
        wide = pd.DataFrame({name: table[column] for name, table in OFFICES.items()})
        wide.tz_convert("UTC").to_parquet(folder / f"{file}.parquet")
    rows = [f"campus,{name},Europe/Berlin,DE,{name}" for name in OFFICES]
    (folder / "buildings.csv").write_text(
        "\n".join(["source,building,timezone,country,temperature_column", *rows])
    )
    return folder


@pytest.fixture
def long_table(tmp_path):
    rows = pd.concat(OFFICES, names=["unique_id", "ds"]).rename(columns={"load_kw": "y"})
    rows.to_csv(tmp_path / "meters.csv")
    return tmp_path / "meters.csv"


@pytest.mark.parametrize("given", [Path, pd.read_csv])
def test_a_folder_and_a_long_table_give_the_same_buildings(corpus, long_table, given):
    from_table = read_corpus(given(long_table), "Europe/Berlin", "DE").buildings
    for one, other, office in zip(read_corpus(corpus).buildings, from_table, OFFICES.values(), strict=True):
        np.testing.assert_allclose(one.load, office["load_kw"], rtol=1e-6)
        for name, values in vars(one).items():
            np.testing.assert_allclose(values, getattr(other, name), rtol=1e-6)


@pytest.mark.parametrize("day", [-1, -9, -40])
def test_no_day_is_forecast_from_its_own_or_later_loads(day):
    office = OFFICES["north"]
    window = building_of(office["load_kw"], office["temp_c"], "DE").window(24 * 70)
    tampered = window.load.copy()
    tampered[day:] = np.random.default_rng(0).choice([0, 500, np.nan], tampered[day:].shape)
    with torch.no_grad():
        features = encode(Batch.of([window, replace(window, load=tampered)]))
        honest, tempted = features.loads(load_network()(features)).unbind(1)
    until = honest.shape[1] + day + 1
    torch.testing.assert_close(honest[:, :until], tempted[:, :until], rtol=1e-4, atol=1e-3)


def test_every_varied_window_gives_finite_quantiles_in_order(corpus):
    sampler, random = Sampler(read_corpus(corpus), simulated=0.4), np.random.default_rng(0)
    with torch.no_grad():
        quantiles = load_network()(encode(Batch.of([sampler.draw(random) for _ in range(24)])))
    assert quantiles.isfinite().all()
    assert (quantiles.diff(dim=0) >= 0).all()


def test_training_lowers_the_loss(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_STEPS", 20)
    settings = {**TINY, "steps": 60, "learning_rate": 0.03, "simulated": 0}
    losses = pretrain(corpus, tmp_path / "out", settings=settings).losses
    assert losses[-1] < 0.9 * losses[0]


def test_an_interrupted_run_ends_as_an_unbroken_one(corpus, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "CHECKPOINT_STEPS", 2)
    settings, step = {**TINY, "steps": 6}, trainer._step
    unbroken = pretrain(corpus, tmp_path / "unbroken", settings=settings)

    def interrupted(learner, *arguments):
        if learner.steps == 5:
            raise KeyboardInterrupt
        return step(learner, *arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(trainer, "_step", interrupted)
        pretrain(corpus, tmp_path / "broken", settings=settings)
    with pytest.raises(UserError, match="other buildings or settings"):
        pretrain(corpus, tmp_path / "broken", settings={**settings, "seed": 1})
    resumed = pretrain(corpus, tmp_path / "broken", settings=settings)
    assert resumed.resumed_at == 4
    torch.testing.assert_close(*(read_weights(run.weights)[0] for run in (resumed, unbroken)), rtol=0, atol=0)


def test_the_command_writes_weights_that_a_model_uses_and_keeps(long_table, tmp_path):
    weights, past = tmp_path / "own.safetensors", OFFICES["north"]
    options = [
        "--timezone",
        "Europe/Berlin",
        "--start-from",
        "shipped",
        "--steps",
        "2",
        "--out",
        str(weights),
    ]
    result = CliRunner().invoke(app, ["pretrain", str(long_table), *options])
    assert "2 steps on 2 buildings" in result.output
    assert read_weights(weights)[1]["licence"] == "CC BY-SA 4.0"
    own = fit(past, "load_kw", {"model": "rbagcn_pretrained", "weights": weights})
    assert not own.predict(past, 24).equals(fit(past, "load_kw", "rbagcn_pretrained").predict(past, 24))
    own.save(tmp_path / "model")
    weights.unlink()
    assert Forecaster.load(tmp_path / "model").predict(past, 24).equals(own.predict(past, 24))


@pytest.mark.parametrize("content", [None, b"", b"not weights at all"])
def test_a_missing_or_damaged_weights_file_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "own.safetensors").write_bytes(content)
    with pytest.raises(UserError, match=r"Cannot read the weights in .*own"):
        fit(OFFICES["north"], "load_kw", {"weights": tmp_path / "own.safetensors"})


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        ("source,building\ncampus,north", "source, building and timezone"),
        ("source,building,timezone\ncampus,east,UTC", "no column 'east'"),
        ("source,building,timezone\ntown,north,UTC", "Cannot read"),
        ("source,building,timezone\ncampus,north,Mars", "not a time zone"),
        ("source,building,timezone,weight\ncampus,north,UTC,much", "must be a number"),
        ("source,building,timezone,weight\ncampus,north,UTC,0", "No building"),
    ],
)
def test_a_faulty_corpus_is_refused_with_its_cause(corpus, listing, message):
    (corpus / "buildings.csv").write_text(listing)
    with pytest.raises(UserError, match=message):
        read_corpus(corpus)


def test_a_stand_in_for_last_year_holds_only_earlier_loads():
    day_numbers = np.arange(WINDOW_DAYS)[:, None] + np.zeros(24)
    for seed in range(10):
        ages = (day_numbers - other_year(day_numbers, np.random.default_rng(seed)))[-GRAPH_DAYS:]
        assert (ages >= 28).all() and (ages % 7 == 0).all()


def test_mixed_and_altered_offices_stay_quiet_on_their_days_off():
    offices = [building(230, seed=seed) for seed in range(2)]
    buildings = [building_of(each["load_kw"], None, None) for each in offices]
    sampler, random = Sampler(Corpus(buildings, [1, 1]), simulated=0), np.random.default_rng(0)
    quieter = []
    for window in (sampler.draw(random) for _ in range(60)):
        load, off = window.actual[-28:], window.calendar[-28:, :, Calendar.OFF] > 0
        quieter += [np.nanmean(load[off]) < np.nanmean(load[~off])] if off.any() else []
    assert np.mean(quieter) > 0.9
