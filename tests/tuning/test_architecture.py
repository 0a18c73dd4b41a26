from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from pandas.testing import assert_frame_equal

from gridcast.forecast.networks import build_network
from gridcast.forecast.place import Place
from gridcast.forecast.search.architecture import extrapolate, has_stalled, search_architecture, stage_space
from gridcast.forecast.search.objective import ValidationLoss
from gridcast.forecast.search.spaces import PAPER_SPACES
from gridcast.forecast.search.transfer import inherit
from gridcast.forecast.settings import ForecastSettings
from gridcast.forecast.training.loop import predict, train_network
from gridcast.tuning import Float, Integer, minimize
from tests.tuning.helpers import outcomes

TINY = ForecastSettings(model="lstm", units=(5, 3), horizon_hours=6, epochs=2, epoch_batches=4)


@pytest.fixture(scope="module")
def loss(office):
    return ValidationLoss.of(office, "load_kw", TINY, Place(), ("temp_c",))


@pytest.mark.parametrize(("model", "activation"), [("lstm", None), ("gru", None), ("rnn", "elu")])
def test_a_wider_heir_forecasts_what_its_donor_did_and_a_new_layer_repeats_its_input(loss, model, activation):
    settings = TINY.changed(model=model, activation=activation, learning_rate=0.1)
    samples = loss.data(settings).samples
    donor = build_network(samples, settings)
    train_network(donor, samples, settings)
    assert donor.head.weight.abs().max() > 0.01

    def forecast_of(units):
        heir = build_network(samples, settings.changed(units=units, seed=9))
        inherit(heir, donor.state_dict())
        return predict(heir, samples.validation)

    torch.testing.assert_close(forecast_of((9, 7)), predict(donor, samples.validation))
    assert all(forecast_of(units).isfinite().all() for units in [(2, 8), (4,)])
    # Small inputs keep tanh nearly straight, where a new top layer should change next to nothing.
    deeper = build_network(samples, settings.changed(units=(5, 3, 6)))
    inherit(deeper, donor.state_dict())
    below = 0.2 * torch.rand(2, 9, 3, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(deeper.layers[2](below)[0][..., :3], below, rtol=0.1, atol=0.005)


def test_each_stage_halves_the_ranges_around_the_best_and_opens_a_layer():
    best = {"layers": 1, "units_1": 96, "learning_rate": 1e-2, "dropout": 0.2}
    assert list(stage_space(PAPER_SPACES["nas"], 1, {})) == list(best)
    space = stage_space(PAPER_SPACES["nas"], 2, best)
    assert {name: (dimension.low, dimension.high) for name, dimension in space.items()} == {
        "layers": (1, 2),
        "units_1": (80, 112),
        "units_2": (64, 128),
        "learning_rate": (1e-3, 1e-2),
        "dropout": pytest.approx((0.075, 0.325), abs=0.006),
    }


def test_learning_curves_are_extrapolated_and_seen_to_stall():
    assert extrapolate(2 + 3 / np.arange(1, 6) ** 0.5, 100) == pytest.approx(2.3, abs=0.05)
    assert has_stalled([3, 2, 2, 2.1, 1.999, 2, 2])
    assert not has_stalled([3, 2, 2, 2.1, 1.99, 2, 2])
    assert not has_stalled([2] * 5)


@pytest.mark.parametrize("optimizer", ["abc", "de", "ga", "pso"])
def test_the_search_deepens_by_stage_inherits_and_resumes(loss, optimizer, tmp_path):
    space = {"layers": Integer(1, 2), "units_1": Integer(3, 9), "units_2": Integer(3, 9)}
    space["learning_rate"] = Float(0.003, 0.03)
    options = {"optimizer": optimizer, "population": 4, "store": tmp_path / "study.db"}
    search = search_architecture(loss, space, 18, None, **options)
    table = search.trials
    assert table["stage"].tolist() == [0] + [1] * 10 + [2] * 6 + [0]
    assert (table["state"] == "complete").all()
    assert (table["layers"] <= table["stage"])[1:-1].all()
    # The second generation carries on from the first one's best, so it has had twice the training.
    assert table["value"][5:9].min() < table["value"][1:5].min()
    assert table["epochs"].iloc[-1] > TINY.epochs
    assert search.value == table["value"].iloc[[0, -1]].min()
    again = search_architecture(loss, space, 18, None, **options)
    assert again.resumed == 18
    assert_frame_equal(outcomes(again), outcomes(search))


def test_trials_on_the_threads_of_one_worker_do_not_share_random_draws(loss):
    space = {"dropout": Float(0.2, 0.5)}
    with ThreadPoolExecutor(4) as threads:
        together = minimize(loss, space, trials=4, executor=threads)
    assert_frame_equal(outcomes(together), outcomes(minimize(loss, space, trials=4)))
