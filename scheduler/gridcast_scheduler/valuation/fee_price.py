"""What one demand fee is likely to come to, given the horizon's peaks and what the other days may bring."""

from dataclasses import dataclass

import numpy as np

from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff import DemandFee

FREE_CHANCE = 0.25
"""The linear program takes a peak as free where it has no more than this chance to be billed."""


@dataclass(frozen=True)
class FeePrice:
    """One fee in its own month or year. Billed demand is the mean of its highest peaks, most often of one."""

    fee: DemandFee
    places: list[int]
    """Where its peaks are among the horizon's."""
    so_far_kw: Floats
    """What each of them has reached before the horizon."""
    floor_kw: float
    """This much is billed already."""
    earlier_kw: Floats
    """The highest peaks of the days before the horizon, falling."""
    others_kw: Floats
    """The highest of those and of the days after it, as [outcome, rank]. Outcomes rise."""
    chances: Floats

    def likely_others_kw(self, chance: float = FREE_CHANCE) -> Floats:
        """Return peaks that the other days reach anyway, but for this chance."""
        return np.asarray(self.others_kw[np.searchsorted(self.chances.cumsum(), chance)])

    def least_kw(self, chance: float = FREE_CHANCE) -> float:
        """Return the demand that is billed anyway, but for this chance."""
        return float(self._billed_kw(self.so_far_kw, self.likely_others_kw(chance)[None])[0])

    @property
    def headroom_price(self) -> float:
        """What a kW below the next step is worth, where the days to come share it: the step's mean slope."""
        if self.fee.highest_days == 1 or not self.fee.days_left:
            return 0.0
        ahead = (kink for kink in self.fee.curve.kinks if kink.from_kw > self.floor_kw)
        return next((kink.jump / kink.from_kw for kink in ahead), 0.0)

    def so_far(self, peaks_kw: Floats) -> Floats:
        """Return the fee as it stands at the horizon's end, given all of its peaks as [..., peak]."""
        return self.fee.curve(self._billed_kw(peaks_kw[..., self.places], self.earlier_kw[None])[..., 0])

    def expected(self, peaks_kw: Floats) -> Floats:
        """Return the expected fee, given all of the horizon's peaks as [..., peak]."""
        billed_kw = self._billed_kw(peaks_kw[..., self.places], self.others_kw)
        return np.asarray(self.fee.curve(billed_kw) @ self.chances)

    def free_kw(self, reached_kw: Floats, chance: float) -> Floats:
        """Return how far each of its peaks can rise above `reached_kw` for nothing, but for this chance."""
        own_kw, others_kw = np.maximum(reached_kw[self.places], self.so_far_kw), self.likely_others_kw(chance)
        billed_kw = float(self._billed_kw(own_kw, others_kw[None])[0])
        if not self.headroom_price:
            billed_kw = self.fee.curve.flat_until(billed_kw)
        return np.maximum(own_kw, self._highest_kw(billed_kw, own_kw, others_kw))

    def edges_kw(self, chance: float) -> list[Floats]:
        """Return the levels of its peaks that stay just below each step that is still ahead."""
        others_kw, least_kw = self.likely_others_kw(chance), self.least_kw(chance)
        ahead = [kink.below_kw for kink in self.fee.curve.kinks if kink.jump and kink.below_kw >= least_kw]
        return [self._highest_kw(edge_kw, self.so_far_kw, others_kw) for edge_kw in ahead]

    def _billed_kw(self, own_kw: Floats, others_kw: Floats) -> Floats:
        """Return billed demand as [..., outcome], from its own peaks as [..., peak]."""
        count = self.fee.highest_days
        if count == 1:
            return np.asarray(np.maximum(np.maximum(own_kw, self.floor_kw), others_kw[:, 0]))
        # Of the `count` highest, some number are its own highest, and the rest the other days' highest.
        own_sums = np.cumsum(-np.sort(-np.maximum(own_kw, self.so_far_kw)), axis=-1)
        other_sums = np.hstack([np.zeros((len(others_kw), 1)), others_kw.cumsum(axis=1)])
        highest_sum = np.maximum(other_sums[:, count], count * self.floor_kw)
        for taken in range(1, min(count, len(self.places)) + 1):
            highest_sum = np.maximum(
                highest_sum, own_sums[..., taken - 1, None] + other_sums[:, count - taken]
            )
        return np.asarray(highest_sum / count)

    def _highest_kw(self, billed_kw: float, own_kw: Floats, others_kw: Floats) -> Floats:
        """Return a level for each of its peaks that keeps to this billed demand, even if all reach theirs."""
        count, levels_kw = self.fee.highest_days, []
        for day in range(len(own_kw)):
            rivals_kw = sorted([*others_kw, *own_kw[:day], *own_kw[day + 1 :]], reverse=True)
            sharing = range(1, min(count, len(own_kw)) + 1)
            levels_kw.append(min((count * billed_kw - sum(rivals_kw[: count - n])) / n for n in sharing))
        return np.array(levels_kw)
