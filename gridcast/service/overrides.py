"""What has been asked from outside, and outlasts a restart: a cap, a pause and the vehicles' sessions."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from pydantic import BaseModel, Field

from gridcast.service.clock import utc
from gridcast.service.messages import LONGEST_MINUTES, EvSession, ImportCap, Pause
from gridcast.times import parse_time
from gridcast_core.errors import UserError
from gridcast_scheduler.assets.demand_management import DemandResponse
from gridcast_scheduler.assets.ev import Ev
from gridcast_scheduler.assets.states import EvState
from gridcast_scheduler.assets.timeline import StepTimeline
from gridcast_scheduler.microgrid import Microgrid


class Overrides(BaseModel):
    cap: DemandResponse | None = None
    paused_until: datetime | None = None
    sessions: dict[str, EvState] = Field(default_factory=dict)
    """Each lapses at its `depart`. For a vehicle that has left, that is when its usual hours next change."""

    def take(self, event: ImportCap | EvSession | Pause, site: Microgrid, now: float) -> str:
        """Act on an event, and return a sentence for the log."""
        if isinstance(event, EvSession):
            return self._take_session(event, site, now)
        until = utc(now) + timedelta(minutes=event.minutes)
        if isinstance(event, Pause):
            self.paused_until = until if event.minutes else None
            return f"Paused for {event.minutes:g} minutes." if event.minutes else "Resumed."
        if event.cap_kw is None:
            self.cap = None
            return "The import cap is lifted."
        until = _coming(event.until, "until", site, now) if event.until else until
        self.cap = DemandResponse(start=utc(now - 1), end=until, cap_kw=event.cap_kw)
        return f"Import is capped at {event.cap_kw:g} kW for {(until.timestamp() - now) / 60:.0f} minutes."

    def expire(self, now: float) -> None:
        time = utc(now)
        if self.cap_until and self.cap_until <= time:
            self.cap = None
        if self.paused_until and self.paused_until <= time:
            self.paused_until = None
        self.sessions = {name: ev for name, ev in self.sessions.items() if ev.depart and ev.depart > time}

    @property
    def cap_until(self) -> datetime | None:
        return self.cap.end if self.cap and isinstance(self.cap.end, datetime) else None

    def count_energy(self, site: Microgrid, values: Mapping[str, float], hours: float) -> None:
        """Take what each vehicle has drawn off what it needs, unless it says that itself."""
        for ev in site.ev:
            if (session := self.sessions.get(ev.name)) and session.needed_kwh is not None:
                power_kw = values.get(ev.column, 0.0)
                taken_kwh = hours * (power_kw if power_kw > 0 else power_kw / ev.round_trip_efficiency)
                needed_kwh = values.get(f"{ev.name}_needed_kwh", session.needed_kwh - taken_kwh)
                self.sessions[ev.name] = session.model_copy(update={"needed_kwh": needed_kwh})

    def _take_session(self, event: EvSession, site: Microgrid, now: float) -> str:
        ev = _vehicle(site, event.name)
        timeline = StepTimeline(utc(now), 1.0, 1, ZoneInfo(site.timezone), site.calendar)
        usual = (ev.depart,) if event.connected else (ev.depart, ev.arrive)
        hours = min((hours for moment in usual if (hours := timeline.next(moment, after=0)) > 0), default=24)
        depart = utc(round(now + 3600 * hours))
        if not event.connected:
            self.sessions[ev.name] = EvState(connected=False, depart=depart)
            return f"{ev.name} has left."
        depart = _coming(event.depart, "depart", site, now) if event.depart else depart
        needed_kwh = ev.energy_kwh if event.needed_kwh is None else event.needed_kwh
        self.sessions[ev.name] = EvState(needed_kwh=needed_kwh, depart=depart)
        return f"{ev.name} needs {needed_kwh:g} kWh by {depart.astimezone(timeline.zone):%a %H:%M}."


def is_due(ev: Ev, site: Microgrid, now: float) -> bool:
    """Whether it is within a vehicle's usual hours."""
    moment = StepTimeline(utc(now), 1e-3, 1, ZoneInfo(site.timezone), site.calendar)
    return any(span.start <= 0 for span in moment.spans(ev.arrive, ev.depart, ev.days))


def _vehicle(site: Microgrid, name: str | None) -> Ev:
    found = [ev for ev in site.ev if name is None or ev.name.lower() == name.strip().lower()]
    if len(found) != 1:
        names = ", ".join(ev.name for ev in site.ev)
        raise UserError(
            f"Give the vehicle's name, one of: {names}." if names else "The site file has no [[ev]]. Add one."
        )
    return found[0]


def _coming(time: datetime, key: str, site: Microgrid, now: float) -> datetime:
    seconds = parse_time(time, site.timezone).timestamp()
    if not now < seconds <= now + 60 * LONGEST_MINUTES:
        raise UserError(f"{key} is {time.isoformat()}. Give a time within the next seven days.")
    return utc(seconds)
