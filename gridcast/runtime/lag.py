"""The load is a difference of meters. Where they lag each other, the battery's own moves echo in it."""

from collections import deque

LAG_S = 10
"""Meters may lag each other by this long, or else by one sample."""
SURE, MOST = 1.5, 8.0


class LagFilter:
    """Once moves have echoed in the load, it takes the load to have changed only as far as it must have.

    While the managed power moves, the grid meter may show any of its recent values, so the load lies
    in a range. Meters that are read together give no echo, and their load passes as it is.
    """

    def __init__(self, least_move_kw: float) -> None:
        self.least_move_kw = least_move_kw
        self._samples: deque[tuple[float, float, float]] = deque(maxlen=200)
        self._echoes = self._load_kw = 0.0

    @property
    def has_echo(self) -> bool:
        return self._echoes >= SURE

    def steady(self, at: float, load_kw: float, supplied_kw: float) -> float:
        """`supplied_kw` is what the batteries and devices give, as it went into `load_kw`."""
        samples = self._samples
        if samples and samples[-1] == (at, load_kw, supplied_kw):
            return self._load_kw
        if samples and abs(move_kw := supplied_kw - samples[-1][2]) > self.least_move_kw:
            is_echo = (load_kw - samples[-1][1]) / move_kw > 0.7
            self._echoes = min(max(self._echoes + (1 if is_echo else -0.25), 0), MOST)
        samples.append((at, load_kw, supplied_kw))
        while len(samples) > 2 and not 0 <= at - samples[1][0] < LAG_S:
            samples.popleft()
        possible_kw = [load_kw - supplied_kw + kw for _, _, kw in samples] if self.has_echo else [load_kw]
        self._load_kw = min(max(self._load_kw, min(possible_kw)), max(possible_kw))
        return self._load_kw
