"""When a new plan is due: by the clock, with new prices, or when a battery has strayed from the plan."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from gridcast.service.plan_request import Planned
from gridcast.site import Site

LEAST_GAP_S = 300
RETRY_S = 900
"""After a failure, or while a feed's prices are awaited, however seldom plans are due otherwise."""


class Triggers:
    def __init__(self, site: Site) -> None:
        self.site, self.requested_at = site, 0.0
        self._slot: float | None = None
        self._files = self._asked_files = self._file_times()
        self._charges = {f"{battery.name}_soc" for battery in site.battery}
        self._awaits_charges = False

    def note_request(self, now: float, signals: Mapping[str, float]) -> None:
        self.requested_at, self._awaits_charges = now, not self._charges <= signals.keys()

    def by_time(self, now: float, retry: bool) -> bool:
        """A file counts as new once it has stopped changing, so that none is read half written."""
        offset = datetime.fromtimestamp(now, ZoneInfo(self.site.timezone)).utcoffset()
        local = now + (offset.total_seconds() if offset else 0)
        slot = round(now - local % (60 * self.site.service.replan_minutes))
        files, before = self._file_times(), self._files
        is_due = slot != self._slot or files == before != self._asked_files
        self._slot, self._files = slot, files
        is_due |= retry and now - self.requested_at >= RETRY_S
        if is_due:
            self._asked_files = files
        return is_due

    def by_readings(
        self, now: float, values: Mapping[str, float], planned: Planned | None, is_controlling: bool
    ) -> bool:
        if planned is None or not self._charges <= values.keys():
            return False
        if self._awaits_charges:  # the plan took old ones, or had to guess
            self._awaits_charges = False
            return True
        plan = planned.plan
        step = int((now - plan.index[0].timestamp()) / 3600 // plan.horizon.hours)
        # A plan starts from the charge at its first step's start, so within that step a new one is no better.
        if not (is_controlling and 0 < step < len(plan.index) and now - self.requested_at > LEAST_GAP_S):
            return False
        gap = self.site.service.replan_soc_gap
        planned_socs = {name: plan.columns[name][step - 1 : step + 1] for name in self._charges}
        return any(
            not soc.min() - gap <= values[name] <= soc.max() + gap for name, soc in planned_socs.items()
        )

    def _file_times(self) -> list[int]:
        paths: list[Path] = []
        for path in (source.path for source in self.site.data.future):
            paths += path.parent.glob(path.name) if "*" in path.name else [path]
        return file_times(paths)


def file_times(paths: Iterable[Path | None]) -> list[int]:
    try:
        return sorted(path.stat().st_mtime_ns for path in paths if path)
    except OSError:
        return []
