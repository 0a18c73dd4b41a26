"""Making real readings fit to control by: a charge in whole percent, and a load that never stands still."""

from collections.abc import Mapping
from dataclasses import replace
from math import exp

from gridcast.runtime.lag import LagFilter
from gridcast_scheduler.controller import SOC_TOLERANCE, is_whole_percent
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.readings import Readings

JITTER_MEMORY_S = 600
MARGIN_JITTERS = 3.0
"""The last samples of a billing interval cannot be made up for. So it aims this many usual moves lower."""
LONGEST_SAMPLE_S = 120
"""Readings that are further apart are taken as means, and as they are."""


class Steadying:
    """Follows one site's readings and set-points through time."""

    def __init__(self, microgrid: Microgrid) -> None:
        self._lag = LagFilter(0.02 * sum(battery.discharge_kw for battery in microgrid.battery))
        self._at, self._net_kw, self._changed_at = -float("inf"), 0.0, -float("inf")
        self._soc: dict[str, float] = {}
        self._power_kw: Mapping[str, float] = {}
        self._supplied_kw = self._jitter_kws = 0.0

    @property
    def margin_kws(self) -> float:
        """The energy by which an interval may miss its aim. A late meter hides one more sample."""
        return MARGIN_JITTERS * self._jitter_kws * (2 if self._lag.has_echo else 1)

    def ordered(self, microgrid: Microgrid, power_kw: Mapping[str, float]) -> None:
        self._power_kw = power_kw
        self._supplied_kw = -sum(asset.sign * power_kw.get(asset.name, 0.0) for asset in microgrid.assets)

    def steadied(
        self,
        microgrid: Microgrid,
        readings: Readings,
        now: float,
        is_new_step: bool,
        supplied_kw: float | None,
    ) -> Readings:
        """Return valid readings with the meters' echo taken out of the load, and the charges unrounded."""
        seconds, self._at = now - self._at, now
        if not 0 <= seconds <= LONGEST_SAMPLE_S:
            self._soc, self._jitter_kws = {}, 0.0
        load_kw = self._lag.steady(
            now, readings.load_kw, self._supplied_kw if supplied_kw is None else supplied_kw
        )
        self._follow_jitter(load_kw - readings.pv_kw - readings.wind_kw - readings.other_generation_kw, now)

        counted, self._soc = self._soc, {}
        for battery in microgrid.battery:
            name, soc = battery.name, readings.levels[battery.name]
            if name in counted and is_whole_percent(soc):
                capacity_kwh = battery.capacity_kwh * readings.health.get(name, battery.initial_health)
                gain = battery.gain_kw(self._power_kw.get(name, 0.0)) * seconds / 3600 / capacity_kwh
                # A correction late in a step would jolt the power, so small ones wait for the next.
                doubt = SOC_TOLERANCE / 2 if is_new_step else SOC_TOLERANCE
                soc = min(max(counted[name] + gain, soc - doubt, 0.0), soc + doubt, 1.0)
            self._soc[name] = soc
        return replace(readings, load_kw=load_kw, levels={**readings.levels, **self._soc})

    def _follow_jitter(self, net_kw: float, now: float) -> None:
        """Keep the mean of each move of the net load, times how long it went unanswered."""
        if net_kw != self._net_kw:
            if 0 <= (seconds := now - self._changed_at) <= LONGEST_SAMPLE_S:
                missed_kws = abs(net_kw - self._net_kw) * seconds
                self._jitter_kws += (1 - exp(-seconds / JITTER_MEMORY_S)) * (missed_kws - self._jitter_kws)
            self._net_kw, self._changed_at = net_kw, now
