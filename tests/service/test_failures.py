"""What goes wrong on real sites. No limit may be broken, no set-point latched, and no reading lost."""

import json
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor

import pandas as pd
import pytest
import sqlalchemy

from gridcast.service.archive import Archive
from gridcast.service.links.base import LinkError
from gridcast.service.planning import PlanQueue
from gridcast.service.simulated import SimulatedBuilding
from tests.service.helpers import DEAR_EVENINGS, START, VAN, ZONE, running, write_site

pytestmark = pytest.mark.anyio


class Watched(SimulatedBuilding):
    """It can fail, and it notes each sample that breaks one of the site's limits."""

    fault = None

    def __init__(self, site, load_kw=30.0, **options):
        super().__init__(site, lambda _: (load_kw, 0.0), **{"sample_s": 20} | options)
        self.broken = []

    def sample(self, now):
        shown = super().sample(now)
        if self.powers["grid_kw"] > 120.01 or not 0.095 <= self.soc["store"] <= 0.905:
            self.broken.append((now, self.powers, dict(self.soc)))
        if self.fault == "down":
            raise ConnectionResetError("The cable is out.")
        return {name: value for name, value in shown.items() if name != self.fault}

    async def write(self, command):
        if self.fault == "refuses":
            raise LinkError("Illegal data value.")
        return {"store": 0.0} if self.fault == "ignores" else await super().write(command)


async def test_a_silent_meter_rests_the_battery_and_slows_the_car(tmp_path):
    start = START.replace(hour=9)
    site = write_site(tmp_path, start, days=0, more=VAN)
    house = Watched(site, load_kw=95)
    async with running(site, tmp_path, start, links=[house]) as live:
        await live.run_for(100)
        assert (house.powers["store_kw"], house.powers["van_kw"]) == (50, 22)
        house.fault = "grid_kw"
        await live.run_for(140)
        assert (house.powers["store_kw"], house.powers["van_kw"]) == (0, 4)
        assert live.service.command.source == "fallback" and "silent grid_kw" in live.alarms
        house.fault = None
        await live.run_for(60)
        assert house.powers["store_kw"] == 50 and "silent grid_kw" not in live.alarms
    assert not house.broken and not house.set_points


@pytest.mark.parametrize(("fault", "words"), [("refuses", "Illegal data value"), ("ignores", "reads back 0")])
async def test_a_device_that_takes_no_write_is_released_though_it_has_no_timer(tmp_path, fault, words):
    site = write_site(tmp_path, days=0)
    house = Watched(site)
    async with running(site, tmp_path, links=[house]) as live:
        await live.run_for(40)
        house.fault, house.set_points = fault, {"store": (30, float("inf"))}
        await live.run_for(80)
        assert words in live.alarms["The simulated building write"] and not house.set_points
        house.fault = None
        await live.run_for(40)
        assert house.powers["store_kw"] == 30 and "The simulated building write" not in live.alarms
    assert not house.broken


async def test_a_link_that_drops_is_started_again(tmp_path):
    site = write_site(tmp_path, days=0)
    house = Watched(site, lag=False)
    async with running(site, tmp_path, links=[house]) as live:
        house.fault = "down"
        await live.run_for(200)
        assert "The cable is out" in live.alarms["The simulated building connection"]
        assert house.powers["store_kw"] == 0
        house.fault = None
        await live.run_for(80)
        assert house.powers["store_kw"] == 30 and set(live.alarms) == {"plan"}


async def test_late_prices_shorten_the_plan_until_they_come(tmp_path):
    def publish(hours):
        index = pd.date_range(start.normalize(), periods=hours, freq="h", name="timestamp")
        pd.DataFrame({"price_per_kwh": [0.1, 0.3] * (hours // 2)}, index).to_csv(tmp_path / "prices.csv")

    start = START.replace(hour=23, minute=40)
    publish(24)
    site = write_site(tmp_path, start, tariff='import_price = "price_per_kwh"', data='future = "prices.csv"')
    house = Watched(site, sample_s=60)
    async with running(site, tmp_path, start, links=[house]) as live:
        assert (await live.call("GET", "plan"))["end"] == "2025-06-19T00:00:00+02:00"
        assert "known only until Thu 00:00" in live.alarms["prices"]
        await live.run_for(1300)
        assert live.service.command.source == "fallback" and "no import price" in live.alarms["plan"]
        publish(48)
        await live.run_for(80)
        assert live.service.command.source == "plan" and not live.alarms
    assert not house.broken and not house.set_points


async def test_a_failed_plan_leaves_the_last_in_force_and_a_dead_worker_is_replaced(tmp_path):
    class Mortal(ThreadPoolExecutor):
        def submit(self, *job):
            if doomed and self is workers[0]:
                raise BrokenExecutor
            return super().submit(*job)

    site, workers, doomed = write_site(tmp_path), [], False
    planning, house = PlanQueue(lambda: workers.append(Mortal(1)) or workers[-1], niceness=0), Watched(site)
    async with running(site, tmp_path, links=[house], planning=planning) as live:
        (tmp_path / "history.csv").rename(tmp_path / "away.csv")
        assert "history.csv" in (await live.call("POST", "replan", status=409))["detail"]
        await live.run_for(40)
        assert live.service.command.source == "plan" and "The last one goes on" in live.alarms["plan"]
        (tmp_path / "away.csv").rename(tmp_path / "history.csv")
        doomed = True
        assert "process ended" in (await live.call("POST", "replan", status=409))["detail"]
        await live.run_for(940)
        assert len(workers) == 2 and not live.alarms
    assert not house.broken and not house.set_points


async def test_on_a_full_disk_control_goes_on_and_no_lost_reading_is_acknowledged(tmp_path):
    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {pages}")

    pages, acknowledged = 1, []
    async with running(write_site(tmp_path, days=0), tmp_path) as live:
        sqlalchemy.event.listen(live.service.archive._engine, "checkout", limit)
        for number in range(400):
            reading = {"grid_kw": number / 10, "batteries": {"store": {"power_kw": 0, "soc": 0.5}}}
            if (response := await live.client.post("/api/v1/readings", json=reading)).status_code != 200:
                break
            acknowledged.append(number / 10)
        assert response.status_code == 507 and "disk is full" in response.json()["detail"]
        assert (await live.call("GET", "setpoints"))["power_kw"] == {"store": number / 10}
        await live.run_for(20)
        assert "disk is full" in live.alarms["archive"]
        pages = 10**6
        await live.post(44)
        await live.run_for(20)
        assert "archive" not in live.alarms
    with Archive(tmp_path) as archive:
        assert [report.signals["grid_kw"] for report in archive.readings()] == [*acknowledged, 44]


@pytest.mark.parametrize(
    ("day", "hours", "clock"), [("2025-03-30", 23, [1, 3, 4]), ("2025-10-26", 25, [1, 2, 2])]
)
async def test_a_clock_change_loses_no_step_and_no_reading(tmp_path, day, hours, clock):
    start = pd.Timestamp(f"{day} 01:00", tz=ZONE)
    site = write_site(tmp_path, start, replan_minutes=60, tariff=f"demand_charge_per_kw = 9\n{DEAR_EVENINGS}")
    house, issued = Watched(site, sample_s=60), []
    async with running(site, tmp_path, start, links=[house]) as live:
        assert len((await live.call("GET", "plan"))["steps"]) == hours - 1 + 24
        await live.run_for(2 * 3600)
        assert not live.alarms
    with Archive(tmp_path) as archive:
        issued = dict.fromkeys(plan["start"] for plan in archive.plans())
        assert [pd.Timestamp(time).hour for time in issued] == clock
        assert archive.means()["grid_kw"].count() == 24
        assert {command.source for command in archive.setpoints(start.timestamp() + 1)} == {"plan"}
    assert not house.broken and not house.set_points


async def test_a_restart_keeps_the_peak_and_the_age_and_follows_the_old_orders_until_it_has_a_plan(tmp_path):
    site = write_site(tmp_path, replan_minutes=60, tariff=f"demand_charge_per_kw = 9\n{DEAR_EVENINGS}")
    async with running(site, tmp_path) as live:
        for _ in range(60):
            await live.post(90, soc=0.1)
            await live.run_for(60)
    state = json.loads((tmp_path / "state.json").read_text())
    assert (
        state["peaks"] == {"all_hours": {"2025-06": 90}}
        and state["plan"]["before"]["batteries"]["store"]["ageing"]
    )
    (tmp_path / "history.csv").write_text("damaged")
    async with running(site, tmp_path, START + pd.Timedelta(minutes=65)) as live:
        answer = await live.post(100, soc=0.8)
    assert (answer["source"], answer["power_kw"]) == ("plan", {"store": 10})
