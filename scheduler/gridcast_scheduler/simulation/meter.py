"""Running counts: the billing interval and the peaks, and a battery's cycles of the day."""

from dataclasses import dataclass
from datetime import date

from gridcast_scheduler.arrays import Numbers
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import DeviceStates
from gridcast_scheduler.controller import Controller
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.readings import Progress


class CycleMeter:
    """The full cycles that a battery has discharged on each local day, from a state on."""

    def __init__(self, battery: Battery, state: DeviceStates) -> None:
        self.battery, self._state = battery, state
        self._cycles: dict[date, Numbers] = {}
        self._capacity_kwh = battery.present_kwh(state)

    def used(self, day: date) -> Numbers:
        return self._cycles[day] if day in self._cycles else self._state.cycles_on(self.battery.name, day)

    def read(self, day: date, power_kw: Numbers, hours: float) -> None:
        self._cycles[day] = self.used(day) + self.battery.cycles_of(power_kw, hours / self._capacity_kwh)


class ProgressMeter:
    """Counts energy by the clock, in seconds since a horizon's start, for a controller that runs it."""

    def __init__(self, horizon: Horizon, controller: Controller, seconds: float = 0.0) -> None:
        self.controller, self.seconds, self.steps = controller, seconds, horizon.steps
        self.step_s, self.interval_s = round(horizon.hours * 3600), round(horizon.meter_hours * 3600)
        start = horizon.timeline.time(0)
        self._phase_s = (start.hour * 3600 + start.minute * 60 + start.second) % self.interval_s
        self._covers = {charge.key: charge.covers.tolist() for charge in horizon.rates.demand}
        self.peaks_kw = dict(zip(self._covers, horizon.paid_peaks_kw, strict=True))
        self.error, self._interval, self._step = 0.0, _Sum(), _Sum()

    def take_over(self, earlier: "ProgressMeter") -> None:
        """Carry on the running interval and the peaks of a meter that has counted up to the same moment."""
        self.peaks_kw = {key: max(kw, earlier.peaks_kw.get(key, 0.0)) for key, kw in self.peaks_kw.items()}
        if earlier.interval_s == self.interval_s:
            self._interval = earlier._interval
        if earlier.step_s == self.step_s:
            self._step = earlier._step

    def advance(self, until_s: float, grid_kw: float, net_kw: float) -> None:
        """Count an exchange and a net load up to a time, and close the intervals and steps on the way."""
        until_s = min(until_s, self.steps * self.step_s)
        while self.seconds < until_s:
            step, interval_end_s = int(self.seconds // self.step_s), self._interval_end_s()
            reached_s = min(until_s, interval_end_s, step_end_s := (step + 1) * self.step_s)
            self._interval.add(max(grid_kw, 0.0), reached_s - self.seconds)
            self._step.add(net_kw, reached_s - self.seconds)
            self.seconds = reached_s
            if reached_s == interval_end_s:
                middle = max(int((reached_s - self.interval_s / 2) // self.step_s), 0)
                for key, covers in self._covers.items():
                    if covers[middle]:
                        self.peaks_kw[key] = max(self.peaks_kw[key], self._interval.kws / self.interval_s)
                self._interval = _Sum()
            if reached_s == step_end_s:
                self.error = self.controller.error_after(
                    step, self.error, self._step.kws / self._step.seconds
                )
                self._step = _Sum()

    def peak_kw(self, step: int) -> float:
        """Return the lowest peak so far among the charges that count a step."""
        return min([kw for key, kw in self.peaks_kw.items() if self._covers[key][step]], default=0.0)

    def progress(self) -> Progress:
        """An interval or a step that began before the count did is averaged over what there is of it."""
        interval = self._interval.split(self._interval_end_s() - self.seconds)
        step = self._step.split(self.step_s - self.seconds % self.step_s)
        return Progress(self.peaks_kw, self.error, *interval, *step)

    def _interval_end_s(self) -> float:
        return ((self.seconds + self._phase_s) // self.interval_s + 1) * self.interval_s - self._phase_s


@dataclass(slots=True)
class _Sum:
    kws: float = 0.0
    seconds: float = 0.0

    def add(self, power_kw: float, seconds: float) -> None:
        self.kws += power_kw * seconds
        self.seconds += seconds

    def split(self, left_s: float) -> tuple[float, float]:
        """Return its part of the mean over the whole time, and the share of that time which is left."""
        return self.kws / (self.seconds + left_s), left_s / (self.seconds + left_s)
