"""Whether optimizers really differ: the tests that the papers use, paired by seed."""

import warnings
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats
from statsmodels.stats.multitest import multipletests

from gridcast_core.errors import UserError

LEVEL = 0.05
FEWEST_SEEDS = 3


@dataclass(frozen=True)
class Significance:
    """A p-value that is undefined, as when every run scores the same, is NaN."""

    summary: pd.DataFrame
    """For each optimizer, best first: mean, median, std, best, worst, shapiro_p."""
    pairs: pd.DataFrame
    """first, second, mean_difference, tukey_p, cohen_d, wilcoxon_p, holm_p, rank_biserial, differ."""
    levene_p: float
    anova_p: float
    eta_squared: float
    parametric: bool
    """Scores look normal and equally spread, so ANOVA with Tukey decides `differ`. Otherwise Holm does."""
    notes: list[str]

    @property
    def findings(self) -> list[str]:
        """The verdict in sentences."""
        test = "ANOVA with Tukey's test" if self.parametric else "Wilcoxon's test with Holm's correction"
        pairs = self.pairs[self.pairs["differ"]]
        # One wild run can give the worse mean to the optimizer that wins on ranks.
        upset = (pairs["rank_biserial"] > 0) & (not self.parametric)
        winners = pairs["first"].mask(upset, pairs["second"])
        losers = pairs["second"].mask(upset, pairs["first"])
        wins = losers.groupby(winners, sort=False).agg(", ".join)
        verdicts = [f"{first} beats {others} ({test}, at {LEVEL})." for first, others in wins.items()]
        no_verdict = f"No two optimizers differ by more than chance ({test}, at {LEVEL})."
        return (verdicts or [no_verdict]) + self.notes


def significance(scores: pd.DataFrame) -> Significance:
    """Test a table with one row for each seed and one column for each optimizer. Lower is better."""
    if len(scores) < FEWEST_SEEDS or len(scores.columns) < 2:
        raise UserError(f"A comparison needs at least two optimizers and {FEWEST_SEEDS} seeds.")
    if not np.isfinite(scores.to_numpy(dtype=float)).all():
        raise UserError("Every optimizer needs a finite score for every seed. Drop the seeds that lack one.")
    scores = scores[scores.mean().sort_values(kind="stable").index]
    # SciPy takes a tiny spread for none, and warns of each constant column.
    scaled = (scores - scores.min(axis=None)) / (np.ptp(scores.to_numpy()) or 1.0)
    groups = [scaled[name].to_numpy() for name in scaled]
    with warnings.catch_warnings(action="ignore"):
        shapiro = [stats.shapiro(g / np.ptp(g)).pvalue if np.ptp(g) else np.nan for g in groups]
        levene_p, anova_p = float(stats.levene(*groups).pvalue), float(stats.f_oneway(*groups).pvalue)
        eta_squared = float(np.mean(groups, axis=1).var() / np.var(groups))
        pairs = _pairs(scores, stats.tukey_hsd(*groups).pvalue)
    parametric = all(p > LEVEL for p in [*shapiro, levene_p])
    by_tukey = (pairs["tukey_p"] < LEVEL) & (anova_p < LEVEL)
    pairs["differ"] = by_tukey if parametric else pairs["holm_p"] < LEVEL
    summary = scores.agg(["mean", "median", "std", "min", "max"]).T.assign(shapiro_p=shapiro)
    summary = summary.rename(columns={"min": "best", "max": "worst"}).rename_axis("optimizer")
    notes = [] if parametric else _too_few(len(scores), len(pairs))
    return Significance(summary, pairs, levene_p, anova_p, eta_squared, parametric, notes)


def _pairs(scores: pd.DataFrame, tukey: np.ndarray) -> pd.DataFrame:
    rows = []
    for (i, first), (j, second) in combinations(enumerate(scores.columns), 2):
        difference = (scores[first] - scores[second]).to_numpy()
        untied = difference[difference != 0]
        ranks = stats.rankdata(np.abs(untied))
        rows.append(
            {
                "first": first,
                "second": second,
                "mean_difference": difference.mean(),
                "tukey_p": tukey[i, j],
                "cohen_d": difference.mean() / np.sqrt((scores[first].var() + scores[second].var()) / 2),
                "wilcoxon_p": stats.wilcoxon(untied).pvalue if len(untied) > 1 else 1.0,
                "rank_biserial": (ranks * np.sign(untied)).sum() / max(ranks.sum(), 1),
            }
        )
    pairs = pd.DataFrame(rows)
    pairs.insert(6, "holm_p", multipletests(pairs["wilcoxon_p"], method="holm")[1])
    return pairs


def _too_few(seeds: int, pairs: int) -> list[str]:
    # Winning every one of n seeds gives Wilcoxon's smallest p, 2 / 2^n, which Holm multiplies by the pairs.
    needed = int(np.log2(2 * pairs / LEVEL)) + 1
    if seeds >= needed:
        return []
    return [f"With {seeds} seeds, Wilcoxon's test cannot find any difference. It needs at least {needed}."]
