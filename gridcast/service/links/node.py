"""A forecasting node on a serial port. It is fed and kept up to date, and warns of peaks by itself."""

import asyncio
from collections import Counter, deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from math import inf, isclose
from zoneinfo import ZoneInfo

import pandas as pd

from gridcast.link_settings.node import NodeLinkSettings
from gridcast.service.clock import Clock, utc
from gridcast.service.links.base import Hub, Link
from gridcast.service.means import Report, mean_signals
from gridcast.service.messages import Status
from gridcast.service.signals import signal_ranges
from gridcast.site import Site
from gridcast_core.errors import UserError
from gridcast_mcu.blob import checksum, read_blob
from gridcast_mcu.client import CATCH_UP_READINGS, Node, connect
from gridcast_mcu.status import NodeStatus
from gridcast_scheduler.tariff.settings import USUAL_METER_MINUTES

EXCHANGE_S = 10
"""A node waits 30 s after a step for its reading."""
PUSHES = 3
"""Each attempt erases a slot of the node's flash."""
DRAWS = ("grid_kw", "load_kw")
"""The powers that a cap on import can be held against."""
CAP_TOLERANCE = 0.005
"""The node keeps its cap in flash, so a smaller change is not sent."""


class StepMeans:
    """One signal's mean over each finished step of the site's clock."""

    def __init__(self, signal: str, step_s: int, site: Site) -> None:
        self.signal, self.step_s, self.site = signal, step_s, site
        self.finished = deque[tuple[int, float]](maxlen=CATCH_UP_READINGS)
        self._start, self._reports = 0, list[Report]()

    def add(self, status: Status) -> None:
        time, reports = status.command.at.astimezone(ZoneInfo(self.site.timezone)), self._reports
        now = time.timestamp()
        start = int(now) - (3600 * time.hour + 60 * time.minute + time.second) % self.step_s
        if start != self._start:
            if start < self._start:  # the clock was set back
                self.finished.clear()
            elif means := mean_signals(reports, self._start, self.step_s):
                self.finished.append((self._start, means[self.signal]))
            self._start, reports[:] = start, reports[-1:] if start > self._start else []
        if self.signal in status.signals:
            value = {self.signal: status.signals[self.signal]}
            reports.append(Report(now, self.site.service.control_seconds, value))

    def series(self) -> pd.Series:
        starts = pd.to_datetime([start for start, _ in self.finished], unit="s", utc=True)
        return pd.Series([mean for _, mean in self.finished], starts.tz_convert(self.site.timezone), float)


class NodeLink(Link):
    """The client blocks, so all its calls go to one thread, in order."""

    def __init__(self, settings: NodeLinkSettings, site: Site) -> None:
        self.name, self.settings, self.site = f"The node on {settings.port}", settings, site
        self._means: StepMeans | None = None
        self._cap_kw, self._knows_cap = settings.cap_kw, settings.cap_kw is not None
        self._pushes = Counter[str]()

    async def run(self, hub: Hub) -> None:
        thread, port = ThreadPoolExecutor(1), ExitStack()
        on_thread = asyncio.get_running_loop().run_in_executor
        try:
            node = await on_thread(
                thread, port.enter_context, connect(self.settings.port, self.settings.baud)
            )
            while True:
                hub.alarm(f"{self.name} model", await on_thread(thread, self._update_model, node))
                means = self._means_for(await on_thread(thread, node.info))
                status = await on_thread(thread, self._exchange, node, hub.clock, means.series())
                hub.alarm(f"{self.name} peak", self._warning(status, means.signal))
                await hub.clock.sleep(min(EXCHANGE_S, means.step_s / 10))
        finally:
            hub.alarm(f"{self.name} peak", None)
            thread.submit(port.close)
            thread.shutdown(wait=False)

    async def publish(self, status: Status) -> None:
        if self._means:
            self._means.add(status)
        if self.settings.cap_kw is None and self._means and self._means.signal in DRAWS:
            self._cap_kw = status.peak_kw if status.import_cap_kw is None else status.import_cap_kw
            # Until the first plan, the cap that the node has is the better guess.
            self._knows_cap |= self._cap_kw is not None or status.plan_issued_at is not None

    def _means_for(self, info: dict[str, str]) -> StepMeans:
        signal, step_s = info["target"], int(info["step_seconds"])
        if not (signal.endswith("_kw") and signal in ("load_kw", *signal_ranges(self.site))):
            raise UserError(f"It forecasts {signal}, which is none of the site's powers.")
        if not self._means or (self._means.signal, self._means.step_s) != (signal, step_s):
            self._means = StepMeans(signal, step_s, self.site)
        return self._means

    def _update_model(self, node: Node) -> str | None:
        """Return why the node does not run the model, if it does not. It goes on with the one that it has."""
        if not (path := self.settings.model):
            return None
        try:
            blob = read_blob(path)
            if checksum(blob) == node.info()["checksum"]:
                return None
            node.require_same_feed(blob)
        except UserError as error:
            return f"{self.name} keeps its model. {error}"
        if self._pushes[checksum(blob)] >= PUSHES:
            return f"{self.name} has refused {path} {PUSHES} times. `gridcast node push` says why."
        self._pushes[checksum(blob)] += 1
        node.push(blob)
        self._pushes.clear()
        return None

    def _exchange(self, node: Node, clock: Clock, readings: pd.Series) -> NodeStatus:
        node.set_time(pd.Timestamp(utc(clock.now())).tz_convert(self.site.timezone))
        status, tariff = node.status(), self.site.tariff
        minutes = (tariff and tariff.demand_interval_minutes) or USUAL_METER_MINUTES
        caps_kw = (inf if kw is None else kw for kw in (self._cap_kw, status.cap_kw))
        is_same = isclose(*caps_kw, rel_tol=CAP_TOLERANCE)
        if self._knows_cap and not (is_same and status.interval_minutes in (None, minutes)):
            node.set_cap(self._cap_kw, minutes)
        if (pulses := self.settings.pulses_per_kwh) not in (None, status.pulses_per_kwh):
            node.set_pulses(pulses or 0)
        return node.catch_up(readings)

    def _warning(self, status: NodeStatus, signal: str) -> str | None:
        if status.warning not in ("now", "soon"):
            return None
        minutes = (status.starts_in_seconds or 0) / 60
        when = "in this billing interval" if status.warning == "now" else f"in {minutes:.0f} minutes"
        return (
            f"{self.name} warns of a peak {when}: {signal} may reach {status.demand_kw:.1f} kW, "
            f"and the cap is {status.cap_kw:.1f} kW."
        )
