"""How hard a battery was worked, and how much of that its cell model was ever tested for."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from gridcast_scheduler.ageing.cells.cell import Cell
from gridcast_scheduler.ageing.rainflow import Cycle, Reversal, follow, points_of, unclosed
from gridcast_scheduler.arrays import Floats

EDGES = {"depth": np.arange(11) / 10, "c_rate": np.arange(21) / 10, "temp_c": np.arange(-20.0, 65, 5)}
WORTH_A_WARNING = 0.05


class Stress:
    """Running histograms: full cycles by depth and by C-rate, and hours by temperature."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self._reversals: list[Reversal] = []
        self._tested = {
            "depth": cell.tested_depth,
            "c_rate": (0, cell.tested_c_rate),
            "temp_c": cell.tested_temp_c,
        }
        # The last place of each count holds what lay outside the tested range.
        self._counts = {name: np.zeros(len(edges)) for name, edges in EDGES.items()}

    def add(self, soc: Floats, hours: ArrayLike, temp_c: Floats) -> None:
        """Count some steps. `soc` begins with the charge before the first of them."""
        moved = np.abs(np.diff(soc))
        spans = np.broadcast_to(np.asarray(hours), moved.shape)
        self._reversals = self._reversals or [Reversal(float(soc[0]), 0.0, float(temp_c[0]))]
        points = points_of(soc, hours, temp_c)
        closed = [cycle for point in points for cycle in follow(self._reversals, point)]
        self._counts["depth"] += self._count_depths(closed)
        self._counts["c_rate"] += self._count("c_rate", moved / spans, moved / 2)
        self._counts["temp_c"] += self._count("temp_c", temp_c, spans)

    def histograms(self) -> dict[str, dict[str, list[float]]]:
        """Return each histogram's `edges` and `counts`. The outer bins take what lies beyond them."""
        return {
            name: {"edges": EDGES[name].tolist(), "counts": counts[:-1].tolist()}
            for name, counts in self._totals().items()
        }

    def untested_shares(self) -> dict[str, float]:
        return {name: float(c[-1] / (c[:-1].sum() or 1)) for name, c in self._totals().items()}

    def warnings(self) -> Iterator[str]:
        shares, cell = self.untested_shares(), self.cell
        tested = {
            "depth": ("the throughput", "depths of {:.0%} to {:.0%}".format(*cell.tested_depth)),
            "c_rate": ("the throughput", f"rates up to {cell.tested_c_rate:g}C"),
            "temp_c": ("the time", "{:g} to {:g} °C".format(*cell.tested_temp_c)),
        }
        for name, (whole, conditions) in tested.items():
            if shares[name] >= WORTH_A_WARNING:
                yield (
                    f"The model of {cell.name} was fitted to {conditions}. {shares[name]:.0%} of {whole} "
                    "lay outside that, where its fade is an extrapolation."
                )

    def _totals(self) -> dict[str, Floats]:
        return self._counts | {"depth": self._counts["depth"] + self._count_depths(unclosed(self._reversals))}

    def _count_depths(self, cycles: list[Cycle]) -> Floats:
        depths = np.array([cycle.depth for cycle in cycles])
        return self._count("depth", depths, depths * [cycle.share for cycle in cycles])

    def _count(self, name: str, values: Floats, weights: Floats) -> Floats:
        edges, (low, high) = EDGES[name], self._tested[name]
        bins = np.searchsorted(edges[1:-1], values - 1e-6)  # a cycle of exactly 80% belongs to 70-80%
        outside = weights[(values < low - 1e-6) | (values > high + 1e-6)].sum()
        return np.append(np.bincount(bins, weights, minlength=len(edges) - 1), outside)
