import numpy as np
import pandas as pd
import pytest

from benchmarks.papers.common import Run, errors, kept, scoreboard


def test_errors_match_a_hand_calculation_and_skip_gaps():
    scores = errors(pd.Series([1.0, 7.0, 5.0, 10.0]), pd.Series([0.0, 4.0, np.nan, 8.0]))
    assert scores == pytest.approx({"rmse": (14 / 3) ** 0.5, "mae": 2, "mape_pct": 50, "r2": 1 - 14 / 32})


def test_finished_work_is_kept_for_its_own_budget_and_arguments(tmp_path):
    calls = []

    @kept
    def times(run, factor):
        calls.append((run.budget, factor))
        return run.budget * factor

    asked = [(2, 1, 5), (2, 3, 5), (2, 1, 7), (3, 1, 5)]
    answers = [times(Run(budget, seeds, tmp_path, None), factor) for budget, seeds, factor in asked]
    assert answers == [10, 10, 14, 15]
    assert calls == [(2, 5), (2, 7), (3, 5)]


def test_a_scoreboard_pairs_seeds_and_lists_the_naive_forecasts():
    def seeds(*values):
        return [{"rmse": value, "naive": {"persistence": {"rmse": 9.0}}} for value in values]

    board = scoreboard({"paper": seeds(2.0, 4.0, 6.0), "rival": seeds(1.0, 3.0, 11.0)}, "paper")
    assert board["rmse"].to_dict() == {"paper": 4, "rival": 5, "persistence": 9}
    assert board.loc["rival", "seeds better than paper"] == 2
