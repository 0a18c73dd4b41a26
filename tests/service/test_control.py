import os

import numpy as np
import pandas as pd
import pytest

from gridcast.runtime.lag import LagFilter
from gridcast.service.history import JoinedHistory
from gridcast.service.links.base import LinkError
from gridcast.service.savings import saving_so_far
from gridcast.service.simulated import SimulatedBuilding
from gridcast.site import load_site
from tests.service.helpers import START, VAN, building, running, write_site

pytestmark = pytest.mark.anyio
SPARE = '[[battery]]\nname = "spare"\ncapacity_kwh = 100\ncharge_kw = 50\ndischarge_kw = 50'


async def test_without_control_it_advises_and_touches_no_device(tmp_path):
    class Untouchable(SimulatedBuilding):
        async def write(self, _):
            calls.append("write")

        async def release(self, _):
            calls.append("release")

    site, calls = write_site(tmp_path, days=0), []
    async with running(site, tmp_path, control=False, links=[Untouchable(site, lambda _: (30, 0))]) as live:
        await live.run_for(10)
        answer = await live.call("GET", "setpoints")
    assert (answer["operation"], answer["power_kw"], answer["advised_kw"]) == ("watching", {}, {"store": 30})
    assert not calls


async def test_with_no_plan_the_battery_covers_the_load_that_the_meters_add_up_to(tmp_path):
    async with running(write_site(tmp_path, days=0), tmp_path) as live:
        assert (await live.call("GET", "setpoints"))["power_kw"] == {"store": 0}
        answer = await live.post(grid_kw=25, power_kw=10, pv_kw=12)
        assert (answer["source"], answer["power_kw"]) == ("fallback", {"store": 35})
        assert pd.Timestamp(answer["valid_until"]) == START + pd.Timedelta(seconds=60)
        assert (await live.call("GET", "status"))["signals"]["load_kw"] == 47
        assert (await live.post(grid_kw=-20, pv_kw=30))["power_kw"] == {"store": -20}
        assert "day of readings" in (await live.call("GET", "plan", status=404))["detail"]


async def test_an_old_reading_is_archived_and_not_acted_on(tmp_path):
    async with running(write_site(tmp_path, days=0), tmp_path) as live:
        assert (await live.post(40, at="2025-06-18 05:50"))["power_kw"] == {"store": 0}
        await live.post(20)
        assert (await live.post(45, at="2025-06-18T03:59:50Z"))["power_kw"] == {"store": 20}
        assert [row["grid_kw"] for row in (await live.call("GET", "readings"))["readings"]] == [40, 45, 20]


async def test_a_set_point_cannot_pass_the_lowest_charge_before_it_expires(tmp_path):
    async with running(write_site(tmp_path), tmp_path) as live:
        await live.run_for(3590)
        await live.call("PUT", "import-cap", {"cap_kw": 0})
        # 0.2 kWh in the cells, of which 95% arrives, over the 60 s that a set-point lasts.
        assert (await live.post(100, soc=0.102))["power_kw"]["store"] == pytest.approx(11.4, abs=0.01)


async def test_one_silent_battery_rests_while_the_other_carries_on(tmp_path):
    async with running(write_site(tmp_path, days=0, more=SPARE), tmp_path) as live:
        reading = {"grid_kw": 40, "batteries": {"spare": {"power_kw": 0, "soc": 0.5}}}
        answer = await live.call("POST", "readings", reading)
    assert answer["power_kw"] == {"store": 0, "spare": 40}
    assert "store rests" in answer["reason"]


async def test_a_cap_holds_at_once_is_planned_for_and_lapses(tmp_path):
    async with running(write_site(tmp_path), tmp_path) as live:
        await live.post(30)
        status = await live.call("PUT", "import-cap", {"cap_kw": 12, "minutes": 60})
        assert status["command"]["power_kw"] == {"store": 18}
        await live.settle()
        first, second, *_ = (await live.call("GET", "plan"))["steps"]
        assert first["grid_kw"] <= 12.001 and second["fixed_cap_kw"] == 120
        await live.run_for(3601)
        assert (await live.call("GET", "status"))["cap"] is None


async def test_a_pause_releases_the_devices_outlasts_a_restart_and_expires(tmp_path):
    site = write_site(tmp_path, days=0)
    house = building(site)
    async with running(site, tmp_path, links=[house]) as live:
        assert "store" in house.set_points
        await live.call("PUT", "pause", {"minutes": 5})
        await live.settle()
        assert not house.set_points
    async with running(site, tmp_path, links=[house]) as live:
        await live.run_for(280)
        assert not house.set_points and live.service.command.operation == "paused"
        await live.run_for(40)
        assert "store" in house.set_points


async def test_a_car_gets_what_its_session_asks_for_by_its_departure(tmp_path):
    start = START.replace(hour=9)
    site = write_site(tmp_path, start, more=VAN)
    house = building(site, sample_s=60)
    async with running(site, tmp_path, start, links=[house]) as live:
        await live.call("POST", "ev-sessions", {"needed_kwh": 15, "depart": "2025-06-18 10:00"})
        await live.run_for(3600)
    assert 30 - house.needed_kwh["van"] == pytest.approx(15, abs=0.5)


async def test_plugging_in_begins_a_session_and_a_new_plan(tmp_path):
    async with running(write_site(tmp_path, more=VAN), tmp_path) as live:
        await live.post(30, devices={"van": {"connected": False}})
        await live.run_for(20)
        assert (await live.call("GET", "plan"))["steps"][0]["van_slack_kwh"] == 0
        await live.post(30, devices={"van": {"connected": True}})
        await live.settle()
        (session,) = (await live.call("GET", "status"))["sessions"]
        assert (session["needed_kwh"], pd.Timestamp(session["depart"])) == (30, START.replace(hour=17))
        assert (await live.call("GET", "plan"))["steps"][0]["van_slack_kwh"] > 0


@pytest.mark.parametrize("was_heard", [False, True])
async def test_a_car_that_came_outside_its_hours_while_its_charger_was_silent_is_charged(tmp_path, was_heard):
    async with running(write_site(tmp_path, days=0, more=VAN), tmp_path) as live:
        if was_heard:
            await live.post(30, devices={"van": {"connected": False}})
        await live.run_for(600)
        await live.post(30, devices={"van": {"connected": True}})
        assert [session["needed_kwh"] for session in (await live.call("GET", "status"))["sessions"]] == [30]


async def test_a_car_that_is_found_in_its_usual_hours_does_not_begin_again(tmp_path):
    async with running(write_site(tmp_path, days=0, more=VAN), tmp_path, START.replace(hour=12)) as live:
        await live.post(30, devices={"van": {"connected": True}})
        assert not (await live.call("GET", "status"))["sessions"]


async def test_after_a_restart_the_first_charge_that_is_read_is_planned_from(tmp_path):
    site = write_site(tmp_path)
    async with running(site, tmp_path, links=[building(site, sample_s=60)]) as live:
        await live.run_for(3660)
    async with running(site, tmp_path, START + pd.Timedelta(minutes=130)) as live:
        await live.run_for(5)
        await live.post(30, soc=0.1)
        await live.settle()
        assert pd.Timestamp((await live.call("GET", "plan"))["issued_at"]).second == 5


async def test_the_load_is_not_known_while_generation_is_silent(tmp_path):
    async with running(write_site(tmp_path, days=0), tmp_path) as live:
        await live.post(-10, pv_kw=40)
        await live.run_for(80)
        assert (await live.post(-10))["power_kw"] == {"store": -10}
        assert "load_kw" not in (await live.call("GET", "status"))["signals"]


def with_battery_keys(site, keys):
    site.file.write_text(site.file.read_text().replace("[[battery]]", f"[[battery]]\n{keys}"))
    return load_site(site.file)


async def test_standby_draw_that_the_grid_meter_shows_is_counted_once(tmp_path):
    site = with_battery_keys(write_site(tmp_path, days=0), "standby_kw = 2")
    async with running(site, tmp_path) as live:
        assert (await live.post(32))["power_kw"] == {"store": 32}
        for _ in range(30):
            await live.run_for(60)
            await live.post(32)
        assert (await live.call("GET", "status"))["signals"]["load_kw"] == 30
        await live.service.plan_request()
        history = JoinedHistory(site, live.service.archive, START + pd.Timedelta(minutes=30))
    assert history.frame["load_kw"].dropna().tolist() == [30, 30]
    assert saving_so_far(history)["saving"] == pytest.approx(-2 * 0.5 * 0.1)


async def test_a_hybrid_inverter_stores_clipped_pv_that_no_meter_shows_until_it_does(tmp_path):
    """The building uses all that the inverter passes, and the array could make 20 kW more."""
    start = START.replace(hour=11)
    site = write_site(tmp_path, start, more="[pv]\ninverter_kw = 60")
    site = with_battery_keys(site, "dc_coupled = true\ngrid_charging = false")
    history = pd.read_csv(tmp_path / "history.csv", parse_dates=["timestamp"])
    history["pv_kw"] = np.where(history["timestamp"].dt.hour == 11, 80 + history["load_kw"] % 1, 0)
    history.to_csv(tmp_path / "history.csv", index=False)
    async with running(site, tmp_path, start) as live:
        powers_kw = [0.0]
        for _ in range(40):
            pv_kw = min(80, 60 - powers_kw[-1])
            answer = await live.post(60 - pv_kw - powers_kw[-1], powers_kw[-1], soc=0.2, pv_kw=pv_kw)
            powers_kw.append(answer["power_kw"]["store"])
            await live.run_for(2)
    assert answer["source"] == "plan"
    assert powers_kw[-10:] == pytest.approx([-21] * 10, abs=1)


async def test_with_no_plan_a_car_gives_way_to_the_import_limit(tmp_path):
    async with running(write_site(tmp_path, days=0, more=VAN), tmp_path) as live:
        answer = await live.post(132, soc=0.1, devices={"van": {"power_kw": 22}})
    assert answer["power_kw"] == {"store": 0, "van": 10}


async def test_a_battery_far_from_its_planned_charge_brings_a_new_plan(tmp_path):
    async with running(write_site(tmp_path), tmp_path) as live:
        await live.post(30, soc=0.9)
        await live.run_for(3700)
        before = await live.call("GET", "plan")
        assert before["steps"][0]["soc"] > 0.6
        await live.post(30, soc=0.1)
        await live.settle()
        assert (await live.call("GET", "plan"))["issued_at"] > before["issued_at"]


async def test_pv_is_held_to_the_export_limit_and_let_go_as_the_load_returns(tmp_path):
    file = write_site(tmp_path, days=0, more="[pv]\ncurtailable = true").file
    file.write_text(file.read_text().replace("[grid]", "[grid]\nexport_limit_kw = 0"))
    site, load_kw = load_site(file), [10.0]
    house = SimulatedBuilding(site, lambda _: (load_kw[0], 100.0), sample_s=2, lag=False)
    async with running(site, tmp_path, links=[house]) as live:
        await live.run_for(20)
        assert house.powers == {"pv_kw": 60, "store_kw": -50, "grid_kw": 0}
        load_kw[0] = 45
        await live.run_for(20)
        assert house.powers == {"pv_kw": 95, "store_kw": -50, "grid_kw": 0}


@pytest.mark.parametrize(("grid_lag", "battery_lag"), [(0, 0), (1, 0), (0, 1), (3, 0), (0, 2)])
def test_control_settles_whichever_meter_lags(grid_lag, battery_lag):
    steady, battery_kw, grid_kw = LagFilter(1).steady, [0.0] * 4, [20.0] * 3
    for sample, load_kw in enumerate([20] * 40 + [55] * 40):
        grid_kw.append(load_kw - battery_kw[-1])
        seen_kw = battery_kw[-1 - battery_lag]
        battery_kw.append(min(max(steady(2 * sample, grid_kw[-1 - grid_lag] + seen_kw, seen_kw), -99), 99))
    assert battery_kw[-30:] == pytest.approx([55] * 30)


@pytest.mark.parametrize(
    ("signal", "obeys", "evidence"),
    [
        ("grid_kw", 1, "add up to a load of -"),
        ("store_kw", 1, "moves the wrong way"),
        (None, -1, "does the opposite"),
        ("store_kw", -1, "moves the wrong way"),
    ],
)
async def test_a_wrong_sign_stops_control_until_the_operator_resumes(tmp_path, signal, obeys, evidence):
    class Miswired(SimulatedBuilding):
        def sample(self, now):
            return {name: -kw if name == signal else kw for name, kw in super().sample(now).items()}

        async def write(self, command):
            await super().write(
                command.model_copy(update={"power_kw": {"store": obeys * command.power_kw["store"]}})
            )
            return {}

    site = write_site(tmp_path, days=0)
    house = Miswired(site, lambda _: (20, 0), sample_s=5, lag=False)
    async with running(site, tmp_path, links=[house]) as live:
        await live.run_for(330)
        assert evidence in live.alarms["signs"]
        assert live.service.command.operation == "stopped" and not house.set_points
        await live.run_for(600)
        assert live.service.archive.readings() and live.service.archive.means().empty
        assert (await live.call("PUT", "pause", {"minutes": 0}))["command"]["operation"] == "controlling"


@pytest.mark.parametrize("lag", [False, True])
@pytest.mark.parametrize("sample_s", [2, 20])
async def test_a_reversed_grid_meter_is_found_although_the_battery_runs_to_full_power(
    tmp_path, sample_s, lag
):
    class Rewired(SimulatedBuilding):
        def sample(self, now):
            shown = super().sample(now)
            return shown | {"grid_kw": -shown["grid_kw"]}

    site = write_site(tmp_path, days=0)
    house = Rewired(site, lambda time: (20 if time < START.timestamp() + 100 else 5, 0), 0.9, sample_s, lag)
    house.set_points["store"] = 25, START.timestamp() + 60
    async with running(site, tmp_path, links=[house]) as live:
        await live.run_for(420)
        assert "moves the wrong way" in live.alarms["signs"]
        assert not house.set_points


async def test_a_charge_that_rises_during_a_steady_discharge_is_a_wrong_sign(tmp_path):
    async with running(write_site(tmp_path, days=0), tmp_path, control=False) as live:
        for minute in range(10):  # 30 kW is half a point of charge a minute
            await live.post(50, power_kw=30, soc=0.5 + 0.005 * minute)
            await live.run_for(60)
        assert "charge moves against" in live.alarms["signs"]


async def test_a_link_that_is_down_raises_one_alarm(tmp_path):
    class Unplugged(SimulatedBuilding):
        async def run(self, _):
            raise LinkError("No route.")

        write = publish = run

    site = write_site(tmp_path, days=0)
    async with running(site, tmp_path, links=[Unplugged(site, None)]) as live:
        await live.run_for(40)
        assert [text for text in live.alarms.values() if "No route" in text] == [
            "The simulated building is down: No route."
        ]


async def test_an_edit_of_the_site_file_asks_for_a_restart(tmp_path):
    async with running(site := write_site(tmp_path, days=0), tmp_path) as live:
        assert "site" not in live.alarms
        os.utime(site.file, (0, 0))
        await live.run_for(20)
        assert "Restart" in live.alarms["site"]


async def test_a_battery_that_ignores_its_set_point_raises_an_alarm(tmp_path):
    async with running(write_site(tmp_path, days=0), tmp_path) as live:
        for _ in range(7):
            await live.post(30, power_kw=0)
            await live.run_for(20)
        assert live.alarms["follow store"] == "store does not follow: it gives 0.0 kW, and not 30.0."
        await live.post(0, power_kw=30)
        assert "follow store" not in live.alarms


@pytest.mark.parametrize("sample_s", [5, 60])
async def test_a_sound_site_with_a_jumping_load_and_a_lagging_meter_raises_no_alarm(tmp_path, sample_s):
    site, random = write_site(tmp_path, days=0), np.random.default_rng(1)
    house = SimulatedBuilding(site, lambda _: (random.choice([1.0, 30.0, 60.0]), 30.0), sample_s=sample_s)
    async with running(site, tmp_path, links=[house]) as live:
        await live.run_for(200 * sample_s)
        assert [event.text[:20] for event in live.service.archive.events() if event.kind == "alarm"] == [
            "There is no new plan"
        ]


async def test_a_cap_that_cannot_be_kept_raises_an_alarm_and_shows_its_time_left(tmp_path):
    async with running(write_site(tmp_path), tmp_path) as live:
        await live.call("PUT", "import-cap", {"cap_kw": 10, "minutes": 30})
        for _ in range(15):
            await live.post(60, power_kw=50)
            await live.run_for(20)
        assert live.alarms["cap"] == "Import is 60 kW, above the cap of 10 kW."
        assert (await live.call("GET", "status"))["cap"]["minutes"] == pytest.approx(25)


@pytest.mark.parametrize(("limit", "grid_kw"), [("import_limit_kw = 120", 400), ("", 30_000)])
async def test_an_import_far_beyond_the_sites_size_is_refused(tmp_path, limit, grid_kw):
    file = write_site(tmp_path).file
    file.write_text(file.read_text().replace("import_limit_kw = 120", limit))
    async with running(load_site(file), tmp_path) as live:
        await live.post(150)
        await live.call("POST", "replan")
        await live.call("POST", "readings", {"grid_kw": grid_kw}, status=422)


async def test_an_empty_battery_says_that_it_is_empty(tmp_path):
    start = START.replace(hour=18)
    async with running(write_site(tmp_path, start), tmp_path, start) as live:
        await live.post(30, soc=0.1)
        await live.settle()
        assert live.service.command.reason == "The battery is at its lowest allowed charge."
