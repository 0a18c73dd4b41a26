"""The running service: it takes readings and events, and keeps the command, the plan and the alarms."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from copy import deepcopy
from math import isfinite
from pathlib import Path
from typing import Any

from gridcast.runtime.state_file import STATE_FILE, saved_state
from gridcast.service.alarms import Alarms
from gridcast.service.archive import DAY_S, Archive, ArchiveError
from gridcast.service.checks import SETTLING_S, Checks
from gridcast.service.clock import Clock
from gridcast.service.control import SiteControl
from gridcast.service.links.base import Link
from gridcast.service.links.runner import LinkRunner
from gridcast.service.means import MEAN_S, Report
from gridcast.service.messages import (
    LONGEST_MINUTES,
    Command,
    Event,
    EvSession,
    ImportCap,
    Pause,
    Replan,
    Status,
)
from gridcast.service.overrides import Overrides, is_due
from gridcast.service.plan_request import Planned, PlanRequest
from gridcast.service.planning import PlanQueue
from gridcast.service.recorder import Recorder
from gridcast.service.signals import CLOCK_SKEW_S, Signals, load_kw
from gridcast.service.triggers import Triggers, file_times
from gridcast.site import Site
from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_core.names import GENERATION

log = logging.getLogger(__name__)
UPKEEP_S = 60
NOTICED_WITHIN_S = 600
"""How long a wrong sign is taken to have gone unnoticed."""
LONGEST_AGE_S = 3600
RELEASED = {
    "watching": "It only watches, since it was started without --control.",
    "paused": "It is paused, and the devices are left to themselves.",
    "stopped": "It has stopped for a wrong sign, and the devices are left to themselves.",
}


class Service:
    def __init__(
        self,
        site: Site,
        archive: Archive,
        clock: Clock,
        control: bool = False,
        links: Sequence[Link] = (),
        planning: PlanQueue | None = None,
        peak_kw: float | None = None,
    ) -> None:
        self.site, self.archive, self.clock, self.may_control = site, archive, clock, control
        self.folder: Path = archive.path.parent
        self.state = saved_state(site, self.folder)
        self.overrides = Overrides.model_validate(archive.kept("overrides") or {})
        self.recorder = Recorder(archive, clock)
        self.alarms = Alarms(clock, self.recorder.event)
        self.signals, self.checks = Signals(site), Checks(site, self.alarms)
        self.control, self.triggers = SiteControl(site, clock, self.state), Triggers(site)
        self.planning = planning or PlanQueue()
        self.planned: Planned | None = None
        self._plan_content: dict[str, Any] | None = None
        self._kinds: dict[str, Any] = {asset.name: "device" for asset in site.assets} | {
            asset.name: kind for kind in ("battery", "ev", "generator") for asset in getattr(site, kind)
        }
        self._runners = [LinkRunner(link, self, control) for link in links]
        self._site_times = file_times([site.file])
        self._given_peak_kw, self._upkept_at = peak_kw, clock.now()
        self.command = self._as_allowed(self.control.resting(clock.now(), self.overrides, ""))

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Control and plan until the block ends, and then release the devices."""
        self.recorder.event("start", "Controlling." if self.may_control else RELEASED["watching"])
        try:
            async with asyncio.TaskGroup() as group:
                listening = [group.create_task(runner.listen()) for runner in self._runners]
                sending = [group.create_task(runner.send(self.status)) for runner in self._runners]
                sending.append(group.create_task(self._keep_time()))
                planning = group.create_task(self.planning.run(self))
                try:
                    yield
                finally:
                    for task in sending:
                        task.cancel()
                    await asyncio.gather(*sending, return_exceptions=True)
                    await asyncio.gather(*(runner.release() for runner in self._runners))
                    for task in (*listening, planning):
                        task.cancel()
        finally:
            self._keep_overrides()
            self.recorder.event("stop", "The service has stopped.")
            self.recorder.close()

    async def accept(
        self, values: Mapping[str, float], at: float | None = None, max_age_s: float | None = None
    ) -> None:
        """Act on a reading at once, and return when it is on the disk. A wrong one is refused whole."""
        now, settings = self.clock.now(), self.site.service
        for name, value in values.items():
            self.signals.check(name, value)
        if at is not None and not now - settings.keep_days * DAY_S < at <= now + CLOCK_SKEW_S:
            raise UserError(
                f"The reading is from {abs(at - now) / 3600:,.2f} hours {'ago' if at < now else 'ahead'}. "
                "Check the sender's clock and time zone, or leave out its time."
            )
        max_age_s = min(max_age_s or settings.max_age_seconds, LONGEST_AGE_S)
        report = Report(now if at is None else min(at, now), max_age_s, dict(values))
        were_connected = {ev.name: self.signals.last(f"{ev.name}_connected") for ev in self.site.ev}
        self.signals.take(values, report.at, max_age_s, now)
        self._notice_vehicles(were_connected, now)
        self.tick()
        await self.recorder.write(self.archive.add_reading, report)

    async def report(
        self, values: Mapping[str, float], at: float | None = None, max_age_s: float | None = None
    ) -> None:
        """Accept what is sound of a link's reading, and raise an alarm for the rest."""
        sound = {}
        for name, value in values.items():
            try:
                self.signals.check(name, value)
                sound[name] = float(value)
                self.alarms.set(f"signal {name}", None)
            except UserError as error:
                self.alarms.set(f"signal {name if name in self.signals.ranges else 'unknown'}", str(error))
        try:
            with suppress(ArchiveError):  # it has an alarm of its own
                await self.accept(sound, at, max_age_s)
            self.alarms.set("reading's time", None)
        except UserError as error:
            self.alarms.set("reading's time", str(error))

    async def handle(self, event: Event) -> None:
        if isinstance(event, Replan):
            self.planning.ask()
        else:
            self._take(event)
            self.tick()
            await self.recorder.write(self.archive.keep, "overrides", self.overrides.model_dump(mode="json"))

    def alarm(self, key: str, text: str | None) -> None:
        self.alarms.set(key, text)

    def plan(self) -> dict[str, Any] | None:
        return self._plan_content if self.control.orders.at(self.clock.now()) else None

    def status(self) -> Status:
        now, overrides, plan = self.clock.now(), self.overrides, self.plan()
        signals, cap_kw = self.signals.fresh(now), self.control.import_cap_kw
        generation = self.signals.latest.keys() & GENERATION
        if {"grid_kw", *generation, *(battery.column for battery in self.site.battery)} <= signals.keys():
            signals["load_kw"] = round(load_kw(self.site, self._values(now)), 3)
        return Status(
            site=self.site.name,
            timezone=self.site.timezone,
            assets=self._kinds,
            command=self.command,
            signals=signals,
            alarms=list(self.alarms.raised.values()),
            plan_issued_at=plan and plan["issued_at"],
            peak_kw=self.planned.peak_kw if self.planned else None,
            import_cap_kw=cap_kw if isfinite(cap_kw) else None,
            cap=self._cap_in_force(now),
            paused_until=overrides.paused_until,
            sessions=[
                EvSession(name=name, needed_kwh=max(ev.needed_kwh or 0.0, 0.0), depart=ev.depart)
                for name, ev in overrides.sessions.items()
                if ev.connected
            ],
        )

    def tick(self) -> None:
        """Renew the command from the freshest readings."""
        now, last = self.clock.now(), self.command
        values = self._values(now)
        self.overrides.expire(now)
        hours = max(now - last.at.timestamp(), 0) / 3600
        self.overrides.count_energy(self.site, values, hours)
        self.control.jobs.count(values, now, hours)
        was_sound = not self.checks.wrong_sign
        self.checks.update(values, self.signals.latest, last.power_kw, self._is_all_metered(values))
        if was_sound:
            self._distrust_wrong_signs(now)
        try:
            command = self.control.command(now, values, self.signals.read_at, self.overrides)
            self.alarms.set("control", None)
        except Exception as error:
            if "control" not in self.alarms.raised:
                log.exception("The controller went wrong.")
            self.alarms.set("control", f"The controller has failed: {error}")
            reason = "The controller has failed, so the batteries rest."
            command = self.control.resting(now, self.overrides, reason)
        self.command = self._as_allowed(
            command.model_copy(update={"power_kw": self.checks.probed(command.power_kw)})
        )
        self.recorder.command(self.command)
        for runner in self._runners:
            runner.notify()
        if self.triggers.by_readings(now, values, self.planned, self.command.operation == "controlling"):
            self.planning.ask()

    async def plan_request(self) -> PlanRequest:
        now = self.clock.now()
        signals, overrides = self.signals.fresh(now), self.overrides.model_copy(deep=True)
        self.triggers.note_request(now, signals)
        with suppress(ArchiveError):
            await self.recorder.write(self.archive.summarise, now)
        jobs = deepcopy(self.control.jobs)
        return PlanRequest(
            self.site, self.folder, now, self.state, signals, overrides, jobs, self._given_peak_kw
        )

    def adopt(self, planned: Planned) -> None:
        recorder, self.planned, self._plan_content = self.recorder, planned, json.loads(planned.text)
        self.control.follow(planned.plan)
        self.signals.learn_size(planned.plan)
        self.control.peak_kw = planned.peak_kw or 0.0
        self.alarms.set("prices", planned.late_prices)
        self.tick()
        recorder.write_later(self.archive.add_plan, self.triggers.requested_at, planned.text, planned.steps)
        if (state := planned.state) is not None:
            self.state, self._given_peak_kw = state, None
            recorder.write_later(lambda: write_files(self.folder, {STATE_FILE: state.text()}))

    async def _keep_time(self) -> None:
        while True:
            now = self.clock.now()
            age_s = now - self.command.at.timestamp()
            if not 0 <= age_s < self.site.service.control_seconds / 2:
                self.tick()
            if self.triggers.by_time(now, self._should_retry()):
                self.planning.ask()
            self._watch(now)
            if now // UPKEEP_S != self._upkept_at // UPKEEP_S:
                self._upkeep(now)
            await self.clock.sleep(self.site.service.control_seconds)

    def _should_retry(self) -> bool:
        is_wanting = self.planning.failure or (self.planned and self.planned.awaits_prices)
        return bool(is_wanting) and self.planning.idle.is_set()

    def _watch(self, now: float) -> None:
        needed = {"grid_kw", *(f"{b.name}_{suffix}" for b in self.site.battery for suffix in ("kw", "soc"))}
        metered = needed | {name for name in self.signals.latest if name.endswith(("_kw", "_c"))}
        fresh, failure = self.signals.fresh(now), self.planning.failure
        for name in metered:
            silence = None if name in fresh else f"{name} is silent: it has no fresh reading."
            self.alarms.set(f"silent {name}", silence, SETTLING_S / 2)
        instead = "The last one goes on." if self.control.orders.at(now) else "The fallback orders apply."
        self.alarms.set("plan", failure and f"There is no new plan. {failure} {instead}")
        self.alarms.set("archive", self.recorder.failure)
        is_edited = file_times([self.site.file]) != self._site_times
        self.alarms.set("site", "The site file has changed. Restart to use it." if is_edited else None)
        cap_kw, grid_kw = self.overrides.cap.cap_kw if self.overrides.cap else None, fresh.get("grid_kw", 0.0)
        is_over = cap_kw is not None and grid_kw > 1.05 * cap_kw + 0.1  # a meter's noise is no breach
        breach = f"Import is {grid_kw:g} kW, above the cap of {cap_kw:g} kW." if is_over else None
        self.alarms.set("cap", breach, SETTLING_S)

    def _cap_in_force(self, now: float) -> ImportCap | None:
        cap, until = self.overrides.cap, self.overrides.cap_until
        if cap is None or until is None:
            return None
        minutes = min(max(until.timestamp() - now, 0) / 60, LONGEST_MINUTES)
        return ImportCap(cap_kw=cap.cap_kw, until=until, minutes=minutes)

    def _upkeep(self, now: float) -> None:
        recorder, then, self._upkept_at = self.recorder, self._upkept_at, now
        recorder.write_commands()
        self._distrust_wrong_signs(now)
        if self.overrides.sessions:
            self._keep_overrides()
        if now // MEAN_S != then // MEAN_S:
            recorder.write_later(self.archive.summarise, now)
        if now // 3600 != then // 3600:
            recorder.write_later(self.archive.prune, now - self.site.service.keep_days * DAY_S)

    def _distrust_wrong_signs(self, now: float) -> None:
        """In the history, such readings would pass for the load and for the month's peak."""
        if self.checks.wrong_sign:
            self.recorder.write_later(self.archive.distrust, now - NOTICED_WITHIN_S, now + UPKEEP_S)

    def _take(self, event: ImportCap | EvSession | Pause) -> None:
        self.recorder.event("request", self.overrides.take(event, self.site, self.clock.now()))
        if not isinstance(event, Pause):
            self.planning.ask()
        elif not event.minutes:
            self.checks.resume()

    def _keep_overrides(self) -> None:
        self.recorder.write_later(self.archive.keep, "overrides", self.overrides.model_dump(mode="json"))

    def _notice_vehicles(self, were_connected: Mapping[str, float | None], now: float) -> None:
        """A vehicle that is plugged in begins a session with its usual needs, unless it has one.

        At the charger's first word since the start, so does one that is here although it is not due.
        """
        for ev in self.site.ev:
            was, session = were_connected[ev.name], self.overrides.sessions.get(ev.name)
            if self.signals.last(f"{ev.name}_connected"):
                is_expected = session.connected if session else was is None and is_due(ev, self.site, now)
                if not (was or is_expected):
                    self._take(EvSession(name=ev.name))
            elif was:
                self._take(EvSession(name=ev.name, connected=False))

    def _values(self, now: float) -> dict[str, float]:
        """A device without a meter is taken to draw its set-point."""
        ordered_kw = self.command.power_kw
        assumed = {d.column: ordered_kw[d.name] for d in self.site.devices if d.name in ordered_kw}
        return assumed | self.signals.fresh(now)

    def _is_all_metered(self, values: Mapping[str, float]) -> bool:
        known = {name for name in GENERATION if name in self.signals.latest}
        if self.planned:
            known |= {name for name in GENERATION if name in self.planned.plan.horizon.flows}
        return bool(known or self.planned) and known <= values.keys()

    def _as_allowed(self, command: Command) -> Command:
        if not self.may_control:
            operation = "watching"
        elif self.checks.wrong_sign:
            operation = "stopped"
        elif self.overrides.paused_until:
            operation = "paused"
        else:
            return command
        released: dict[str, Any] = {"power_kw": {}, "pv_limit_kw": None, "modes": {}}
        return command.model_copy(update=released | {"operation": operation, "reason": RELEASED[operation]})
