"""How long each job has run in its open window, counted from its power. So it can wait, and catch up."""

from collections.abc import Mapping
from zoneinfo import ZoneInfo

from gridcast.service.archive import DAY_S
from gridcast.service.clock import utc
from gridcast_scheduler.assets.flexible_load import FlexibleLoad
from gridcast_scheduler.assets.states import JobState
from gridcast_scheduler.assets.timeline import Span, StepTimeline
from gridcast_scheduler.microgrid import Microgrid

STANDBY_SHARE = 0.02
"""Below this share of its power, a job is not running."""
NEARLY_DONE_HOURS = 1 / 60
"""What a lagging meter may miss of a run. No job starts again for that."""


class JobMeter:
    def __init__(self, site: Microgrid) -> None:
        self.site = site
        self._known_since: dict[str, float] = {}
        self._hours: dict[str, dict[float, float]] = {job.name: {} for job in site.flexible_load}
        """What each job has run in each minute, by the minute's start."""

    def count(self, values: Mapping[str, float], now: float, hours: float) -> None:
        """Take the powers of the hours up to now."""
        for job in self.site.flexible_load:
            if job.column not in values:
                self._known_since.pop(job.name, None)
                continue
            self._known_since.setdefault(job.name, now)
            if (share := min(values[job.column] / job.power_kw, 1.0)) > STANDBY_SHARE:
                self._add(job, (now - 1800 * hours) // 60 * 60, share * hours)

    def progress(self, time: float) -> dict[str, JobState]:
        """Return the state at a time of each job whose power has been known since its window opened."""
        states = {}
        for job in self.site.flexible_load:
            if not (window := self._open_window(job, time)) or job.name not in self._known_since:
                continue
            opened, closes = (round(time + 3600 * hours) for hours in window)
            if self._known_since[job.name] <= opened + 3600 * NEARLY_DONE_HOURS:
                done = sum(hours for at, hours in self._hours[job.name].items() if opened <= at < time)
                done = job.hours if done > job.hours - NEARLY_DONE_HOURS else done
                states[job.name] = JobState(hours_done=done, due=utc(closes))
        return states

    def _add(self, job: FlexibleLoad, minute: float, hours: float) -> None:
        if minute not in (run := self._hours[job.name]):
            window = self._open_window(job, minute)
            kept_from = minute + 3600 * (window.start if window else 0) - DAY_S
            run = self._hours[job.name] = {at: each for at, each in run.items() if at >= kept_from}
        run[minute] = run.get(minute, 0.0) + hours

    def _open_window(self, job: FlexibleLoad, time: float) -> Span | None:
        moment = StepTimeline(utc(time), 1e-3, 1, ZoneInfo(self.site.timezone), self.site.calendar)
        spans = moment.spans(job.start, job.end or "24:00", job.days)
        return next((span for span in spans if span.start <= 0), None)
