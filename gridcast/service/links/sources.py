"""Where each signal comes from. A power's several sources, such as phases or inverters, add up."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from math import inf

from gridcast.service.links.base import Hub
from gridcast.service.signals import is_power, signal_ranges
from gridcast.site import Site
from gridcast_core.errors import UserError


@dataclass(eq=False)
class SignalSource:
    signal: str
    max_age_s: float
    value: float = 0.0
    at: float = -inf


class SignalSources:
    """All links share one, so that two inverters' PV is added, and neither replaces the other's."""

    def __init__(self, site: Site) -> None:
        self._max_age_s = site.service.max_age_seconds
        self._of = {name: list[SignalSource]() for name in signal_ranges(site)}

    def add(self, typed: str, max_age_s: float | None = None) -> SignalSource:
        signal = next((name for name in self._of if name.lower() == typed.strip().lower()), None)
        if signal is None:
            choices = get_close_matches(typed, self._of, cutoff=0.7) or list(self._of)
            raise UserError(f"A link reads '{typed}', which is no signal. Choose from: {', '.join(choices)}.")
        if self._of[signal] and not is_power(signal):
            raise UserError(f"The links read {signal} twice, and only powers are added. Keep one.")
        self._of[signal].append(SignalSource(signal, max_age_s or self._max_age_s))
        return self._of[signal][-1]

    async def report(self, hub: Hub, values: Mapping[SignalSource, float]) -> None:
        """A sum is fresh for as long as every one of its sources is."""
        now = hub.clock.now()
        for source, value in values.items():
            source.value, source.at = value, now
        by_age = defaultdict[float, dict[str, float]](dict)
        for signal in dict.fromkeys(source.signal for source in values):
            sources = self._of[signal]
            if (left_s := min(source.max_age_s - abs(now - source.at) for source in sources)) > 0:
                by_age[left_s][signal] = round(sum(source.value for source in sources), 6)
        for max_age_s, signals in by_age.items():
            await hub.report(signals, max_age_s=max_age_s)
