"""What a site's own known-ahead columns add to its load: a regression whose errors the network forecasts."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gridcast.forecast.arrays import Array, Rows
from gridcast.forecast.features.spec import FeatureSpec
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast_core.days import DAY, HOUR

TEMPERATURE = "temp_c"
"""The network reads it itself. Here it only keeps its effect from being put down to another column."""
TERMS = 5
MOST_PAIRS = 40_000
EVIDENCE_HOURS = 30
"""A column must explain as much as the errors of this many hours, for each term that it uses."""
RECENT_DAYS = 28


@dataclass(frozen=True)
class CovariateEffects:
    slopes: dict[str, Array]
    """For each column that earned its place, the slope of each of its terms."""

    @classmethod
    def fit(cls, line: SeriesTimeline, until: int) -> Self:
        """Regress each step's change since the last day of its kind, so that a drifting level drops out."""
        spec, names = line.spec, list(line.spec.drivers)
        if not set(names) - {TEMPERATURE}:
            return cls({})
        later, earlier = _pairs(line, until)
        thinning = len(later) // MOST_PAIRS + 1
        later, earlier = later[::thinning], earlier[::thinning]
        changes = np.nan_to_num(
            np.hstack([_terms(line, name, later) - _terms(line, name, earlier) for name in names])
        )
        outcome = line.measured[later] - line.measured[earlier]
        pairs_an_hour = max(HOUR / spec.step / thinning, 0.25)
        gram, moments = changes.T @ changes, changes.T @ outcome
        varies = np.diag(gram) > 1e-9

        def regression(kept: list[str]) -> tuple[Array, float]:
            """Return the ridge slopes and the sum of squared errors."""
            used = np.isin(names, kept).repeat(TERMS)
            penalty = np.tile([0.1, *[10.0] * (TERMS - 1)], len(names))[used] * pairs_an_hour
            slopes = np.zeros(len(used))
            slopes[used] = np.linalg.solve(gram[np.ix_(used, used)] + np.diag(penalty), moments[used])
            return slopes, float(outcome @ outcome - slopes @ moments)

        kept = list(names)
        while candidates := [name for name in kept if name != TEMPERATURE]:
            errors = regression(kept)[1]
            terms = dict(zip(names, varies.reshape(-1, TERMS).sum(axis=1).clip(1), strict=True))
            worth = {
                name: (regression([other for other in kept if other != name])[1] - errors) / terms[name]
                for name in candidates
            }
            weakest = min(candidates, key=worth.__getitem__)
            if worth[weakest] > EVIDENCE_HOURS * pairs_an_hour * errors / max(len(outcome), 1):
                break
            kept.remove(weakest)
        slopes = dict(zip(names, regression(kept)[0].reshape(-1, TERMS), strict=True))
        return cls({name: slopes[name] for name in kept if name != TEMPERATURE})

    def total(self, line: SeriesTimeline, origin: int, masked: frozenset[str] = frozenset()) -> Array:
        """Return the effect at each row. Where a column is missing, its usual effect of late stands in."""
        rows = np.arange(len(line.index))
        total = np.zeros(len(rows))
        for name, slopes in self.slopes.items():
            effect = _terms(line, name, rows) @ slopes
            if name in masked:
                effect[origin:] = np.nan
            cell, known = _cells(line), np.isfinite(effect)
            lately = known & (rows < origin) & (rows >= origin - RECENT_DAYS * DAY // line.spec.step)
            sums, counts = (
                np.bincount(cell, each, cell.max() + 1) for each in (np.where(lately, effect, 0), lately)
            )
            total += np.where(known, effect, (sums / counts.clip(1))[cell])
        return total


def _terms(line: SeriesTimeline, name: str, rows: Rows) -> Array:
    """Return [row, term]: a line with two bends, and how its slope changes in busy hours and on days off."""
    spec, table = line.spec, line.fine_table
    mean, deviation = spec.drivers[name]
    value = (line.fine[name][rows] - mean) / deviation
    busy = _busy_hours(spec)[table.hour[rows].astype(int)]
    off = line.groups(table)[table.day[rows]]
    return np.column_stack(
        [value, (value - 0.5).clip(0), (value + 0.5).clip(None, 0), value * busy, value * off]
    )


def _busy_hours(spec: FeatureSpec) -> Array:
    typical = np.array(spec.typical_day)
    return np.asarray((typical - typical.mean()) / (np.ptp(typical) + 0.1 * spec.level))


def _cells(line: SeriesTimeline) -> Rows:
    table = line.fine_table
    return np.asarray(2 * table.slot + line.groups(table)[table.day])


def _pairs(line: SeriesTimeline, until: int) -> tuple[Rows, Rows]:
    """Pair each reading with the one before it at the same time on the same kind of day."""
    rows = np.flatnonzero(np.isfinite(line.measured[:until]))
    cells = _cells(line)[rows]
    order = cells.argsort(kind="stable")
    same = np.diff(cells[order]) == 0
    return rows[order][1:][same], rows[order][:-1][same]
