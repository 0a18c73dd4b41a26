import numpy as np
import pandas as pd
import pytest

from gridcast.tuning import OPTIMIZERS
from gridcast.tuning.selection import select_features, variance_inflation
from gridcast_core.errors import UserError


@pytest.fixture
def noise():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 6)), columns=list("abcdef"))


@pytest.mark.parametrize("optimizer", [*(name for name in OPTIMIZERS if name != "tpe"), "biHOW"])
def test_any_optimizer_keeps_the_causes_and_drops_an_echo_and_noise(noise, optimizer):
    features = noise[["a", "b", "c"]].assign(echo=noise["a"] + noise["d"], flat=1.0)
    selection = select_features(features, 2 * noise["a"] - noise["b"] + noise["f"], optimizer=optimizer)
    assert selection.table["outcome"].tolist() == ["selected", "selected", "filtered", "dropped", "filtered"]
    # What is left is f: variance 1 of the target's 6.
    assert selection.error == pytest.approx(6**-0.5, rel=0.05)


def test_a_feature_that_only_helps_beside_another_is_restored(noise):
    features = {"blurred": noise["a"] + noise["b"], "blur": noise["b"], "other": noise["c"]}
    selection = select_features(features, noise["a"] + 0.1 * noise["d"])
    assert selection.table["outcome"].tolist() == ["selected", "restored", "filtered"]
    assert selection.table.loc["blur", "gain"] == pytest.approx(1 - 0.1 / 0.51**0.5, abs=0.02)


def test_a_feature_may_be_several_lags_and_rows_with_gaps_are_skipped(noise):
    target = noise["b"].mask(noise.index % 7 == 0) + 0.1 * noise["f"]
    assert select_features({"lags": noise[["a", "b"]], "other": noise["c"]}, target).features == ("lags",)
    with pytest.raises(UserError, match="40 complete rows"):
        select_features(noise[:20], target[:20])


def test_variance_inflation_follows_the_correlation_and_is_infinite_for_a_sum(noise):
    pair = pd.DataFrame({"x": [1, 2, 3, 4], "y": [1, 3, 2, 4]})  # r = 0.8
    assert variance_inflation(pair).tolist() == pytest.approx([1 / 0.36] * 2)
    factors = variance_inflation(noise[["a", "b", "c"]].assign(total=noise["a"] + noise["b"]))
    assert np.isinf(factors).tolist() == [True, True, False, True]
