"""From readings at any pace to five-minute means."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from gridcast.service.signals import SLOW, is_power

MEAN_S = 300
LEAST_COVER = 0.5


class Report(NamedTuple):
    """Signals that were read together."""

    at: float
    max_age_s: float
    signals: dict[str, float]


def cells_touched(at: float, max_age_s: float) -> range:
    """Return the starts of the intervals that a reading can bear on."""
    return range(int((at - 1e-3) // MEAN_S) * MEAN_S, int(at + SLOW * max_age_s) + 1, MEAN_S)


def mean_signals(reports: Sequence[Report], start: float, span_s: float = MEAN_S) -> dict[str, float]:
    """Return each power's mean over an interval, and each level at its end, from readings in order.

    A power holds until the next reading, and at most for twice its maximum age. One that is known for less
    than half of the interval is left out.
    """
    end, means = start + span_s, dict[str, float]()
    by_name = defaultdict[str, list[Report]](list)
    for report in reports:
        for name in report.signals:
            by_name[name].append(report)
    for name, own in by_name.items():
        if not is_power(name):
            if own[-1].at + SLOW * own[-1].max_age_s >= end:
                means[name] = own[-1].signals[name]
            continue
        total, covered_s = 0.0, 0.0
        for report, following in zip(own, [*(later.at for later in own[1:]), end], strict=True):
            held_s = max(min(following, report.at + 2 * report.max_age_s) - max(report.at, start), 0)
            total, covered_s = total + held_s * report.signals[name], covered_s + held_s
        if covered_s >= LEAST_COVER * span_s:
            means[name] = round(total / covered_s, 6)
    return means
