"""Do the readings fit together, and do the batteries follow? A wrong sign turns control against the site."""

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from gridcast.runtime.lag import LAG_S
from gridcast.service.alarms import Alarms
from gridcast.service.signals import Sample, load_kw
from gridcast_core.names import GENERATION
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.microgrid import Microgrid

SETTLING_S, SETTLING_READINGS = 60, 4
"""Meters and inverters lag each other by less than the longer of these."""
WRONG_MOVES = 5
"""A load can jump with a battery's move by chance, but hardly this many more times than not."""
CLEAR_MOVE, PROBE = 0.15, 0.25
"""As shares of a battery's power: a move that should show at the grid meter, and one made to find out."""
CLEAR_CHANGE = 0.04
"""A change of charge that shows in a reading in whole percent."""


class Checks:
    def __init__(self, site: Microgrid, alarms: Alarms) -> None:
        self.site, self.alarms = site, alarms
        self.resume()

    def resume(self) -> None:
        self.wrong_sign: str | None = None
        """The evidence of a wrong sign. It stands until the operator resumes."""
        self._batteries = [_BatteryCheck(battery, self.site) for battery in self.site.battery]
        self._negative = _Streak()

    def update(
        self,
        values: Mapping[str, float],
        latest: Mapping[str, Sample],
        ordered_kw: Mapping[str, float],
        is_all_metered: bool,
    ) -> None:
        """`is_all_metered` says that the fresh `values` have all of the site's generation."""
        found = [self._negative_load(values, latest) if is_all_metered else None]
        for check in self._batteries:
            name, column = check.battery.name, check.battery.column
            read_at = latest[column].at if column in values else None
            found.append(check.update(read_at, values, ordered_kw.get(name)))
            self.alarms.set(f"follow {name}", check.disobedience)
        self.wrong_sign = self.wrong_sign or next(filter(None, found), None)
        self.alarms.set("signs", self.wrong_sign and f"{self.wrong_sign} Correct that, and then resume.")

    def probed(self, power_kw: Mapping[str, float]) -> dict[str, float]:
        """Return the set-points, with a battery held back now and then while its sign is in doubt.

        A reversed meter drives it to full power, where it would make no more moves to be judged by.
        """
        probed = dict(power_kw)
        for check in (
            check for check in self._batteries if check.is_probing and check.battery.name in probed
        ):
            name, by_kw = check.battery.name, PROBE * check.rated_kw
            probed[name] -= min(max(probed[name], -by_kw), by_kw)
        return probed

    def _negative_load(self, values: Mapping[str, float], latest: Mapping[str, Sample]) -> str | None:
        needed = ["grid_kw", *(battery.column for battery in self.site.battery)]
        if not all(name in values for name in needed):
            return None
        meters = [*needed, *(name for name in GENERATION if name in values)]
        load, turnover_kw = load_kw(self.site, values), sum(abs(values[name]) for name in meters)
        if not self._negative.lasts(min(latest[name].at for name in meters), load < -0.1 * turnover_kw - 0.3):
            return None
        return (
            f"The meters add up to a load of {load:.1f} kW, so a sign is wrong or some generation is not "
            "reported. Import, generation and discharge are positive."
        )


class _Streak:
    """Whether something has held for longer than any lag explains."""

    def __init__(self) -> None:
        self._since, self._last, self._readings = 0.0, 0.0, 0

    def lasts(self, read_at: float, holds: bool) -> bool:
        self._since = self._since if self._readings else read_at
        self._readings, self._last = self._readings + (read_at != self._last) if holds else 0, read_at
        return self._readings >= SETTLING_READINGS and read_at - self._since >= SETTLING_S


class _Sample(NamedTuple):
    at: float
    power_kw: float
    load_kw: float


class _BatteryCheck:
    def __init__(self, battery: Battery, site: Microgrid) -> None:
        self.battery, self.site, self.rated_kw = battery, site, battery.power_kw
        self.disobedience: str | None = None
        self._orders: deque[tuple[float, float]] = deque(maxlen=1000)
        self._astray, self._opposite = _Streak(), _Streak()
        self._last: _Sample | None = None
        self._start_soc = self._drained = 0.0
        self._wrong_moves, self._moved_at, self.is_probing = 0, 0.0, False
        self._has_moved = False
        self._unjudged: _Sample | None = None

    def update(
        self, read_at: float | None, values: Mapping[str, float], ordered_kw: float | None
    ) -> str | None:
        """Judge each new reading of its power once, and return any evidence of a wrong sign."""
        soc, last = values.get(f"{self.battery.name}_soc"), self._last
        if read_at is None or soc is None or "grid_kw" not in values:
            self._last = self._unjudged = self.disobedience = None
            return None
        if last and last.at == read_at:
            return None
        self._last = now = _Sample(read_at, values[self.battery.column], load_kw(self.site, values))
        opposite = self._against_orders(read_at, now.power_kw, ordered_kw)
        if last is None:
            self._start_soc, self._drained = soc, 0.0
            return opposite
        return (
            opposite
            or self._against_meter(last, now)
            or self._against_charge(last.power_kw, (read_at - last.at) / 3600, soc)
        )

    def _against_orders(self, read_at: float, power_kw: float, ordered_kw: float | None) -> str | None:
        name, orders, slack_kw = self.battery.name, self._orders, 0.1 * self.rated_kw
        asked_kw = power_kw if ordered_kw is None else ordered_kw
        orders.append((read_at, asked_kw))
        while len(orders) > 2 and orders[1][0] < read_at - SETTLING_S / 2:
            orders.popleft()
        recent_kw = [kw for _, kw in orders]
        is_astray = not min(recent_kw) - slack_kw <= power_kw <= max(recent_kw) + slack_kw
        words = f"{name} does not follow: it gives {power_kw:.1f} kW, and not {asked_kw:.1f}."
        self.disobedience = words if self._astray.lasts(read_at, is_astray) else None
        if self._opposite.lasts(read_at, is_astray and abs(power_kw + asked_kw) < 0.2 * abs(asked_kw)):
            return f"{name} does the opposite of its set-point. Discharge is positive."
        return None

    def _against_meter(self, then: _Sample, now: _Sample) -> str | None:
        """With one sign reversed, the load seems to move by twice as much as the battery.

        So it does where a meter lags and the battery turns, so only a move from a steady power counts.
        """
        is_steady = self._moved_at < then.at and now.at - self._moved_at >= LAG_S
        if abs(now.power_kw - then.power_kw) > CLEAR_MOVE / 3 * self.rated_kw:
            if is_steady and not self._judge(then, now):
                self._unjudged = then
            self._moved_at, self._has_moved = now.at, True
        elif self._has_moved and now.at - self._moved_at >= LAG_S:
            if self._unjudged:
                self._judge(self._unjudged, now, has_settled=True)
            self._unjudged, self._has_moved = None, False
            self.is_probing = bool(self._wrong_moves) and not self.is_probing
        elif now.at - self._moved_at > SETTLING_S:
            self.is_probing = False
        if self._wrong_moves < WRONG_MOVES:
            return None
        return (
            f"The grid meter moves the wrong way with {self.battery.name}. Import and discharge are positive."
        )

    def _judge(self, before: _Sample, after: _Sample, has_settled: bool = False) -> bool:
        """Count a clear move as right or wrong. One that the meter may not show yet has to settle first."""
        if abs(move_kw := after.power_kw - before.power_kw) <= CLEAR_MOVE * self.rated_kw:
            return False
        ratio = (after.load_kw - before.load_kw) / move_kw
        if 0.6 < ratio < 1.4 and not has_settled:
            return False
        self._wrong_moves = max(self._wrong_moves + (1 if 1.6 < ratio < 2.4 else -1), 0)
        return True

    def _against_charge(self, power_kw: float, hours: float, soc: float) -> str | None:
        """Readings that are far apart, or of little power, do not show where the energy went."""
        share = power_kw * hours / self.battery.capacity_kwh
        is_steady = abs(share) < CLEAR_CHANGE / 3 and share * self._drained >= 0
        is_clear = is_steady and abs(power_kw) > 0.1 * self.rated_kw
        self._drained += share
        if is_clear and abs(self._drained) < CLEAR_CHANGE:
            return None
        is_reversed = is_clear and 0.6 < (soc - self._start_soc) / self._drained < 1.6
        self._start_soc, self._drained = soc, 0.0
        words = f"{self.battery.name}'s charge moves against its power. Discharge is positive."
        return words if is_reversed else None
