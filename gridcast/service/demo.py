"""The service on the simulated office, with a van."""

import asyncio
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.service.archive import ARCHIVE_FILE, Archive
from gridcast.service.clock import FastClock
from gridcast.service.links.base import Hub, Link
from gridcast.service.serve import locked, serve
from gridcast.service.simulated import SimulatedBuilding
from gridcast.site import load_site
from gridcast.times import now
from gridcast_core.days import HOUR
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, write_files
from gridcast_datasets.demo import HISTORY_DAYS, SITE, TIMEZONE, simulate_office

DAYS_AHEAD = 365
LONGEST_TICK_S = 20
LIVE_SITE = f"""{SITE}
[[ev]]
name = "van"
max_kw = 22
arrive = "08:00"
depart = "17:00"
energy_kwh = 40
"""


def live_demo(folder: Path, host: str, port: int, speed: float = 1) -> None:
    """Control the simulated office until interrupted. A later run goes on from where this one stops."""
    with locked(folder):
        site_file = folder / "site.toml"
        is_earlier_demo = site_file.is_file() and site_file.read_bytes() == LIVE_SITE.encode()
        names = ("site.toml", "history.csv", "future.csv", "state.json", ARCHIVE_FILE)
        if not is_earlier_demo and (taken := [name for name in names if (folder / name).exists()]):
            raise UserError(f"The demo would replace {folder / taken[0]}. Give another folder with --out.")
        start, soc = _where_it_stopped(folder)
        office = simulate_office(
            start.date() - timedelta(days=HISTORY_DAYS), start.date() + timedelta(days=DAYS_AHEAD)
        )
        history, future = office.loc[: start - HOUR], office.loc[start - HOUR :, ["temp_c", "ghi_wm2"]]
        write_files(
            folder, {"site.toml": LIVE_SITE, "history.csv": csv_text(history), "future.csv": csv_text(future)}
        )
    site, tick_s = load_site(site_file), min(max(speed / 10, 2), LONGEST_TICK_S)
    # A hiccup of a second on the wall clock must not pass for a silent meter.
    pace = {"control_seconds": tick_s} | dict.fromkeys(("max_age_seconds", "valid_seconds"), max(speed, 60))
    site = site.model_copy(update={"service": site.service.model_copy(update=pace)})
    clock = FastClock(start.timestamp())
    building = SimulatedBuilding(site, _flows(office), soc, tick_s)
    serve(site, folder, host, port, control=True, clock=clock, links=[building, _Pace(clock, speed)])


class _Pace(Link):
    """Speeds the clock up once there is a plan, so that no days pass while the first models train."""

    name = "The demo's clock"

    def __init__(self, clock: FastClock, speed: float) -> None:
        self.clock, self.speed = clock, speed

    async def run(self, hub: Hub) -> None:
        while not hub.plan():
            await self.clock.sleep(0.2)
        self.clock.set_speed(self.speed)
        await asyncio.Event().wait()


def _where_it_stopped(folder: Path) -> tuple[pd.Timestamp, float]:
    start = now(TIMEZONE)
    if not (folder / ARCHIVE_FILE).exists():
        return start, 0.5
    with Archive(folder) as archive:
        means = archive.means()
        later = archive.readings(means.index[-1] if len(means) else None)
    if not later:
        return start, 0.5
    stopped_at = pd.Timestamp(int(later[-1].at) + 1, unit="s", tz=TIMEZONE)
    return max(start, stopped_at), later[-1].signals.get("store_soc", 0.5)


def _flows(office: pd.DataFrame) -> Callable[[float], tuple[float, float]]:
    """Between the hours' means the flows run straight, and the load wanders a little."""
    middles = np.array([time.timestamp() for time in office.index]) + 1800
    load_kw, pv_kw = office["load_kw"].to_numpy(), office["pv_kw"].to_numpy()

    def at(time: float) -> tuple[float, float]:
        wander = 1 + 0.03 * np.sin(time / 37) + 0.04 * np.sin(time / 211)
        return float(wander * np.interp(time, middles, load_kw)), float(np.interp(time, middles, pv_kw))

    return at
