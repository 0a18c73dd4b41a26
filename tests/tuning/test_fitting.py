"""The searches inside one fit."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gridcast.forecast.features.samples import TrainingData
from gridcast.forecast.fitting import fit
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.networks import build_network
from gridcast.forecast.place import Place
from gridcast.forecast.settings import ForecastSettings
from gridcast.forecast.training import geese as goose_training
from gridcast.forecast.training.geese import composite_fitness
from gridcast.forecast.training.loop import pinball, predict, train_network
from gridcast.forecast.training.searches import evolve_weights, select_nodes, train_as_set

TINY = ForecastSettings(
    model="rbagcn", units=(4, 4), horizon_hours=6, epochs=3, epoch_batches=3, batch_size=8
)


@pytest.fixture(scope="module")
def samples(office):
    return TrainingData(office, "load_kw", TINY, Place(), ["temp_c"]).samples


def test_the_composite_fitness_by_hand():
    # Scaled errors are 0.1 and -0.3: MSE 0.05 and MAE 0.2. The scaled variance is 0.25, so R² is 0.8.
    fitness = composite_fitness(torch.tensor([1.0, 7.0]), torch.tensor([0.0, 10.0]), span=10)
    assert fitness == pytest.approx(0.6 * 0.05 + 0.3 * 0.2 + 0.1 * 0.2)


def test_a_goose_moves_the_four_matrices_alpha_and_the_rate(samples):
    network = build_network(samples, TINY)
    before = [weight.detach().clone() for weight in network.graph_weights()]
    goose = np.array([1, 0, -1, 0, 0, 1, 0, 0, 0.5, -1])
    rate = goose_training._apply(goose, network, [torch.ones(4, 4)] * 4, 0.003)
    expected = [1.1 * before[0], before[1] + 0.5, 0.9 * before[2], before[3]]
    torch.testing.assert_close(network.graph_weights(), expected)
    assert (network.alpha.item(), rate) == pytest.approx((0.6, 0.001))


def test_geese_raise_a_rate_that_is_too_low_and_change_nothing_unless_they_gain(samples, monkeypatch):
    monkeypatch.setattr(goose_training, "PROBE_BATCHES", 6)
    # With every target far above the baseline, faster learning is plainly better.
    train, validation = (
        replace(batch, target=batch.target + 20) for batch in (samples.train, samples.validation)
    )
    samples = replace(samples, train=train, validation=validation)
    slow = TINY.changed(learning_rate=0.002, schedule="constant")
    geese = slow.changed(ggo=True)
    monkeypatch.setattr(goose_training, "LEAST_GAIN", 0)
    assert train_as_set(build_network(samples, geese), samples, geese).rate_factor > 1

    monkeypatch.setattr(goose_training, "LEAST_GAIN", 1)
    states = []

    def keep_the_last(run):
        if run.epoch == run.epochs:
            states.append({name: weight.clone() for name, weight in run.network.state_dict().items()})

    train_as_set(build_network(samples, geese), samples, geese, keep_the_last)
    train_network(build_network(samples, slow), samples, slow, keep_the_last)
    torch.testing.assert_close(*states, rtol=0, atol=0)


@pytest.mark.parametrize(("model", "optimizer"), [("ga_dnn", "ga"), ("abmo_ann", "bmo")])
def test_the_hybrids_lower_their_training_loss_before_any_gradient_step(samples, model, optimizer):
    settings = TINY.changed(model=model, units=(8,), learning_rate=1e-12, epochs=1)
    evolved, trained = build_network(samples, settings), build_network(samples, settings)
    before = pinball(predict(evolved, samples.train), samples.train)
    evolve_weights(evolved, samples, settings, optimizer)
    assert pinball(predict(evolved, samples.train), samples.train) < 0.97 * before
    train_as_set(trained, samples, settings)
    torch.testing.assert_close(trained.state_dict(), evolved.state_dict())


@pytest.mark.parametrize("inputs", ["profile", "window"])
def test_selection_keeps_a_driver_drops_noise_and_is_saved_with_the_model(office, tmp_path, inputs):
    oven, noise = np.random.default_rng(0).random((2, len(office)))
    history = office.assign(oven=oven, noise=noise, load_kw=office["load_kw"] * (1 + oven / 2))
    settings = TINY.changed(model="ann", inputs=inputs, select="biHOW")
    fit(history, "load_kw", settings, known_ahead=["oven", "noise"]).save(tmp_path)
    nodes = Forecaster.load(tmp_path).nodes
    # The profile's baseline already holds the effect of a driver this simple.
    assert ("oven" if inputs == "window" else "recent_days") in nodes
    assert "noise" not in nodes


def test_selection_does_not_read_the_validation_period(office, samples):
    later = office.index >= TrainingData(office, "load_kw", TINY, Place()).validation_start
    altered = TrainingData(
        office.mul(np.where(later, 3, 1), axis=0), "load_kw", TINY, Place(), ["temp_c"]
    ).samples
    assert select_nodes(altered, TINY).error == select_nodes(samples, TINY).error
