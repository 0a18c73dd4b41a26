import numpy as np
import pandas as pd
import pytest

from gridcast.tuning import minimize
from gridcast.tuning.comparison import compare
from gridcast.tuning.statistics import significance
from gridcast_core.errors import UserError
from tests.tuning.helpers import SPACE, learner, lines, outcomes

# Dobson's plant weights, R's PlantGrowth. The expected figures are those of R's aov and TukeyHSD.
PLANTS = pd.DataFrame(
    {
        "ctrl": [4.17, 5.58, 5.18, 6.11, 4.50, 4.61, 5.17, 4.53, 5.33, 5.14],
        "trt1": [4.81, 4.17, 4.41, 3.59, 5.87, 3.83, 6.03, 4.89, 4.32, 4.69],
        "trt2": [6.31, 5.12, 5.54, 5.50, 5.37, 5.29, 4.92, 6.15, 5.80, 5.26],
    }
)


@pytest.mark.parametrize("scale", [1, 1e-20])
def test_normal_scores_are_judged_by_anova_and_tukey(scale):
    tests = significance(PLANTS * scale)
    assert tests.parametric
    assert tests.summary.index.tolist() == ["trt1", "ctrl", "trt2"]
    assert (tests.anova_p, tests.levene_p) == pytest.approx((0.01591, 0.3412), rel=1e-3)
    assert tests.eta_squared == pytest.approx(3.766 / (3.766 + 10.492), rel=1e-3)
    assert tests.pairs["tukey_p"].tolist() == pytest.approx([0.3909, 0.0120, 0.1980], abs=1e-4)
    assert tests.pairs["differ"].tolist() == [False, True, False]


def test_skewed_scores_are_judged_by_wilcoxon_with_holm():
    skewed = 3.0 ** np.arange(10)
    tests = significance(pd.DataFrame({"a": skewed, "b": 1.1 * skewed, "c": 1.2 * skewed}))
    assert not tests.parametric
    # Ten wins out of ten: p = 2 / 2^10, and Holm multiplies the smallest of three by three.
    assert tests.pairs["holm_p"].tolist() == pytest.approx([3 * 2 / 1024] * 3)
    assert tests.pairs["rank_biserial"].tolist() == [-1] * 3
    assert tests.pairs["differ"].all()


def test_ties_find_no_difference_and_too_few_seeds_are_pointed_out():
    tests = significance(pd.DataFrame({"a": [1.0] * 5, "b": [1.0] * 5}))
    assert not tests.pairs["differ"].any()
    assert "at least 6" in tests.notes[0]
    with pytest.raises(UserError, match="3 seeds"):
        significance(PLANTS[:2])


def test_a_comparison_spends_equal_trials_and_shares_each_first_population(tmp_path):
    def logged(settings, watch):
        return learner(settings, watch, log=tmp_path / "log")

    comparison = compare(logged, SPACE, ["GGO", "vns", "random"], seeds=3, trials=16)
    assert comparison.scores.columns.tolist() == ["ggo", "vns", "random"]
    assert comparison.curves.shape == (16, 9)
    assert comparison.curves.iloc[-1]["vns"].tolist() == comparison.scores["vns"].tolist()
    assert len(lines(tmp_path / "log")) == 3 * (6 + 3 * 10)
    alone = minimize(learner, SPACE, optimizer="vns", seed=2, trials=16)
    pd.testing.assert_frame_equal(outcomes(comparison.searches["vns", 2]), outcomes(alone))


def test_the_verdict_of_a_rank_test_goes_by_ranks_and_not_by_means():
    steady = np.arange(1.0, 16)
    tests = significance(pd.DataFrame({"steady": steady, "wild": np.append(0.9 * steady[:-1], 1000)}))
    assert tests.findings[0].startswith("wild beats steady")
