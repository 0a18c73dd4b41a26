"""Do the readings fit together, and do the batteries follow? A wrong sign turns control against the site."""

from collections import deque
from collections.abc import Mapping

from gridcast.service.alarms import Alarms
from gridcast.service.signals import load_kw
from gridcast_core.names import GENERATION
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.microgrid import Microgrid

SETTLING_S = 60
"""Meters and inverters lag each other by less than this."""
WRONG_MOVES = 5
"""A load can jump with a battery's move by chance, but hardly this many more times than not."""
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
        self._balanced_at: float | None = None

    def update(
        self, now: float, values: Mapping[str, float], ordered_kw: Mapping[str, float], is_all_metered: bool
    ) -> None:
        """`is_all_metered` says that `values` has all of the site's generation."""
        found = [self._negative_load(now, values, is_all_metered)]
        for check in self._batteries:
            name = check.battery.name
            found.append(check.wrong_sign(now, values))
            self.alarms.set(f"follow {name}", check.disobeys(now, values, ordered_kw.get(name)), SETTLING_S)
            found.append(check.does_the_opposite(now, values, ordered_kw.get(name)))
        self.wrong_sign = self.wrong_sign or next(filter(None, found), None)
        self.alarms.set("signs", self.wrong_sign and f"{self.wrong_sign} Correct that, and then resume.")

    def _negative_load(self, now: float, values: Mapping[str, float], is_all_metered: bool) -> str | None:
        load = load_kw(self.site, values)
        turnover_kw = sum(abs(values.get(name, 0.0)) for name in ("grid_kw", *GENERATION))
        is_known = is_all_metered and {"grid_kw", *(b.column for b in self.site.battery)} <= values.keys()
        if self._balanced_at is None or not (is_known and load < -0.1 * turnover_kw - 0.3):
            self._balanced_at = now
        if now - self._balanced_at < SETTLING_S:
            return None
        return (
            f"The meters add up to a load of {load:.1f} kW, so a sign is wrong or some generation is not "
            "reported. Import, generation and discharge are positive."
        )


class _BatteryCheck:
    def __init__(self, battery: Battery, site: Microgrid) -> None:
        self.battery, self.site = battery, site
        self.rated_kw = max(battery.charge_kw, battery.discharge_kw)
        self._orders: deque[tuple[float, float]] = deque(maxlen=1000)
        self._last: tuple[float, float, float] | None = None
        self._start_soc = self._drained = 0.0
        self._wrong_moves = 0
        self._not_opposite_at: float | None = None

    def disobeys(self, now: float, values: Mapping[str, float], ordered_kw: float | None) -> str | None:
        power_kw, orders = values.get(self.battery.column), self._orders
        if ordered_kw is None or power_kw is None:
            orders.clear()
            return None
        orders.append((now, ordered_kw))
        while len(orders) > 2 and orders[1][0] < now - SETTLING_S / 2:
            orders.popleft()
        recent_kw, slack_kw = [kw for _, kw in orders], 0.1 * self.rated_kw
        if min(recent_kw) - slack_kw <= power_kw <= max(recent_kw) + slack_kw:
            return None
        return f"{self.battery.name} does not follow: it gives {power_kw:.1f} kW, and not {ordered_kw:.1f}."

    def does_the_opposite(
        self, now: float, values: Mapping[str, float], ordered_kw: float | None
    ) -> str | None:
        power_kw = values.get(self.battery.column, 0.0)
        is_large = abs(power_kw) > 0.1 * self.rated_kw
        is_opposite = is_large and ordered_kw and 0.8 < -power_kw / ordered_kw < 1.2
        if self._not_opposite_at is None or not is_opposite:
            self._not_opposite_at = now
        if now - self._not_opposite_at < SETTLING_S:
            return None
        return f"{self.battery.name} does the opposite of its set-point. Discharge is positive."

    def wrong_sign(self, now: float, values: Mapping[str, float]) -> str | None:
        name, last = self.battery.name, self._last
        power_kw, soc = values.get(self.battery.column), values.get(f"{name}_soc")
        if power_kw is None or soc is None or "grid_kw" not in values:
            self._last = None
            return None
        load = load_kw(self.site, values)
        self._last = now, power_kw, load
        if last is None:
            self._start_soc, self._drained = soc, 0.0
            return None
        then, then_kw, then_load = last
        # With one sign reversed, the load seems to move by twice as much as the battery.
        if abs(power_kw - then_kw) > 0.15 * self.rated_kw:
            is_wrong = 1.6 < (load - then_load) / (power_kw - then_kw) < 2.4
            self._wrong_moves = max(self._wrong_moves + (1 if is_wrong else -1), 0)
        if self._wrong_moves >= WRONG_MOVES:
            return (
                f"The grid meter moves the wrong way with {name}'s power. Import and discharge are positive."
            )
        if abs(then_kw) < 0.1 * self.rated_kw:  # standing losses blur the charge's direction
            self._start_soc, self._drained = soc, 0.0
            return None
        self._drained += then_kw * (now - then) / 3600 / self.battery.capacity_kwh
        if abs(self._drained) < CLEAR_CHANGE:
            return None
        is_reversed = 0.6 < (soc - self._start_soc) / self._drained < 1.6
        self._start_soc, self._drained = soc, 0.0
        return f"{name}'s charge moves against its power. Discharge is positive." if is_reversed else None
