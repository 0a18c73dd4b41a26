"""Each kind of model, its training, and the blend."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.models import chronos
from gridcast.forecast.networks import build_network
from gridcast.forecast.settings import NETWORKS
from gridcast.forecast.training.loop import predict, train_network
from gridcast_core.errors import UserError
from tests.forecast.helpers import BERLIN, WEATHER, assert_sound, building, error_kw, quick, split, trained


@pytest.fixture(scope="module")
def samples(office):
    return TrainingData(office.iloc[: 40 * 24], "load_kw", quick(), BERLIN, WEATHER).samples


@pytest.mark.parametrize("name", [name for name in NETWORKS if name not in ("ga_dnn", "abmo_ann")])
def test_each_network_learns_through_its_own_layers(name, samples):
    settings = quick(name, epochs=2, epoch_batches=12, learning_rate=0.01)
    network = build_network(samples, settings)
    network.linear.weight.requires_grad_(False)
    # Without the linear path, only the layers can learn that the target is the calendar's first channel.
    parts = {}
    for key in ("train", "validation"):
        batch = getattr(samples, key)
        wave = 2 * batch.inputs[:, :, samples.nodes.index("calendar"), :1]
        parts[key] = type(batch)(**{**vars(batch), "target": wave})
    taught = type(samples)(**{**vars(samples), **parts})
    train_network(network, taught, settings)
    missed = (predict(network, taught.validation)[..., 1] - taught.validation.target).abs().mean()
    assert missed < 0.75 * taught.validation.target.abs().mean()


@pytest.mark.parametrize(
    ("name", "paper"),
    [
        ("rbagcn", {"units": [64, 64, 32], "dropout": 0.2}),
        ("dtcn", {"units": 64}),
        ("hedam", {"units": 64}),
        ("rnn", {"units": [64, 64], "activation": "leaky_relu"}),
        ("lstm", {"units": [128, 128]}),
        ("gru", {"units": [128, 128], "activation": "relu"}),
        ("ann", {"units": [64, 32]}),
        ("lightgbm", {}),
    ],
)
def test_the_papers_form_is_reachable(name, paper):
    table = building(12, minutes=15)
    form = {"inputs": "window", "window_hours": 3, "horizon_hours": 0.25, "loss": "mse", "optimizer": "adam"}
    model = trained(table.iloc[:-50], model=name, schedule="constant", epoch_batches=2, **form, **paper)
    past, ahead = table.iloc[:-20], table.iloc[-20:-19]
    assert_sound(model.predict(past, ahead), ahead)


@pytest.mark.parametrize(
    ("minutes", "target"), [(1, "load_kw"), (7, "pv_kw"), (45, "ghi_wm2"), (10, "temp_c")]
)
def test_any_step_and_target(minutes, target):
    table = building(13, minutes)
    past, ahead = split(table, "2023-06-16 09:00", 36 * 60 // minutes)
    model = trained(past, target, epoch_batches=2, batch_size=4)
    forecast = model.predict(past, ahead)
    assert_sound(forecast, ahead)
    assert target not in model.nodes
    assert error_kw(forecast, table, target) < table[target].std() * 1.5


def test_a_network_has_its_own_settings_in_a_blend(office, tmp_path):
    own = {"load_kw": {"networks": {"GRU": {"units": 5}}}}
    trained(office, model="blend", members=["gru", "lstm"], units=7, targets=own).save(tmp_path)
    members = Forecaster.load(tmp_path).blend.members
    assert [member.network.head.in_features for member in members] == [5, 7]


def test_one_step_in_bulk_equals_one_forecast_at_a_time(office):
    model = trained(split(office, "2023-07-01")[0], horizon_hours=1)
    bulk = model.one_step(office, pd.Timestamp("2023-07-01", tz="Europe/Berlin"))
    for time in ("2023-07-01", "2023-08-30 09:00"):
        single = model.predict(*split(office, time, 1))
        assert bulk.loc[single.index[0], "q50"] == pytest.approx(single["q50"].iloc[0], rel=1e-5)


def test_the_seed_decides_the_model(office):
    past, ahead = split(office, "2023-06-20")
    first, again, other = (
        trained(past, model="blend", members=["rbagcn", "lightgbm"], seed=seed, epochs=1).predict(past, ahead)
        for seed in (1, 1, 9)
    )
    assert first.equals(again)
    assert not first.equals(other)


def test_naive_models_repeat_readings(office):
    past, ahead = split(office, "2023-07-05 06:00")
    for name, target, expected in [
        ("seasonal_naive", "load_kw", past["load_kw"].iloc[-168:-144]),
        ("seasonal_naive", "pv_kw", past["pv_kw"].iloc[-24:]),
        ("persistence", "load_kw", past["load_kw"].iloc[-1]),
    ]:
        np.testing.assert_allclose(
            trained(past, target, name).predict(past, ahead)["q50"], expected, atol=1e-3
        )


def test_training_stops_early_and_keeps_the_best_epoch(samples):
    settings = quick(epochs=50, patience=2)

    def spoil(run):
        with torch.no_grad():
            run.network.head.bias += 5

    network = build_network(samples, settings)
    run = train_network(network, samples, settings, spoil)
    assert run.epoch == 3
    assert run.validate() == pytest.approx(run.losses[0])


def test_a_device_that_is_not_there_is_named(office):
    with pytest.raises(UserError, match="device is 'cuda:7'"):
        trained(office, device="cuda:7")


def test_a_poor_member_earns_no_weight(office):
    assert list(trained(office, model="blend", members=["persistence", "ann"]).shares()) == ["ann"]


def test_chronos_takes_its_share_and_sees_only_the_past(office, monkeypatch):
    tasks = []

    class Constant:
        def predict_quantiles(self, given, steps, quantile_levels):
            tasks.extend(given)
            return [torch.tensor([900.0, 1000.0, 1100.0]).expand(1, steps, 3)], None

    monkeypatch.setattr(chronos, "pipeline", Constant)
    past, ahead = split(office, "2023-08-01")
    own = trained(past, model="blend", members="ann").predict(past, ahead)
    model = trained(past, model="blend_chronos2", members="ann")
    share = model.shares()["chronos2"]
    assert_frame_equal(
        model.predict(office, ahead), (1 - share) * own + share * pd.Series([900, 1000, 1100], list(own))
    )
    assert trained(past, "pv_kw", "blend_chronos2", members="ann").shares() == {"ann": 1}
    assert tasks[0]["target"][-1] == np.float32(past["load_kw"].iloc[-1])
    assert set(tasks[0]["future_covariates"]) == {"off", "temp_c"}


def test_chronos_forecasts_from_four_days(office, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("chronos")
    config = hub.try_to_load_from_cache("amazon/chronos-2", "config.json")
    if not isinstance(config, str):
        pytest.skip("Chronos-2 has not been downloaded")
    monkeypatch.setenv("GRIDCAST_CHRONOS2", config.removesuffix("config.json"))
    past, ahead = split(office, "2023-06-09")
    forecast = trained(past, model="chronos2").predict(past, ahead)
    assert_sound(forecast, ahead)
    assert error_kw(forecast, office) < 10
