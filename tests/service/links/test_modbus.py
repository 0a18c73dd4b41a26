import asyncio
from contextlib import asynccontextmanager, suppress

import numpy as np
import pytest

from gridcast.service.clock import utc
from gridcast.service.links.base import LinkError
from gridcast.service.links.catalogue import declared_links
from gridcast.service.links.modbus import device as modbus_device
from gridcast.service.links.modbus.flash import FlashBudget
from gridcast.service.messages import Command, Pause
from tests.service.helpers import SteppedClock
from tests.service.links.helpers import alarm_with, alarms, free_port, serving, site_with, until
from tests.service.links.inverter import REGISTER_MAP, Device, battery_inverter, modbus_server

pytestmark = pytest.mark.anyio
SERVER = '[[service.modbus]]\nhost = "127.0.0.1"\nport = {port}\npoll_seconds = 0.2\n'
IN_FLASH = (
    SERVER
    + """may_latch = true
flash_writes_per_day = 40
write = [
    {{ device = "store", address = 111, value = "power_kw", scale = -0.001 }},
    {{ device = "store", address = 112, value = 2, release = 0 }},
]"""
)


class Driver:
    """Gives a link its commands one by one, at chosen times."""

    def __init__(self, link):
        self.link, self.clock, link.hub = link, SteppedClock(1e9), self

    async def write(self, power_kw, after_s=0, mode="follow"):
        now = self.clock.time = self.clock.time + after_s
        times = {"at": utc(now), "valid_until": utc(now + 60)}
        command = Command(**times, source="plan", power_kw={"store": power_kw}, modes={"store": mode})
        return await self.link.write(command)


@pytest.fixture
def driving(tmp_path, monkeypatch):
    monkeypatch.setattr(modbus_device, "READ_BACK_WAITS_S", (0, 0))

    @asynccontextmanager
    async def drive(device, links=REGISTER_MAP, port=None):
        async with modbus_server({1: device}, port) as port:
            (link,) = declared_links(site_with(links.format(port=port), tmp_path), tmp_path, True)
            yield Driver(link)
            link.client.close()

    return drive


async def test_the_service_reads_controls_pauses_and_releases_on_exit(tmp_path):
    inverter = battery_inverter()
    async with modbus_server({1: inverter}) as port:
        async with serving(REGISTER_MAP.format(port=port), tmp_path) as service:
            await until(lambda: (inverter["target_w"], inverter["mode"]) == (-4000, 2))
            assert service.status().signals == {"grid_kw": 4, "store_kw": 0, "store_soc": 0.5, "load_kw": 4}
            assert inverter.writes[0] == {"seconds": 60}
            await service.handle(Pause(minutes=5))
            await until(lambda: inverter.writes[-1] == {"mode": 0})
            await service.handle(Pause(minutes=0))
            await until(lambda: inverter["mode"] == 2)
        assert inverter.writes[-1] == {"mode": 0}


async def test_nothing_is_written_without_control(tmp_path):
    inverter = battery_inverter(mode=2)
    async with (
        modbus_server({1: inverter}) as port,
        serving(REGISTER_MAP.format(port=port), tmp_path, control=False) as service,
    ):
        await until(lambda: service.command.advised_kw == {"store": 4})
        await asyncio.sleep(0.5)
    assert inverter.writes == []


async def test_a_silent_meter_rests_the_battery_and_stalls_no_other_signal(tmp_path):
    inverter, meter = battery_inverter(), battery_inverter()
    links = REGISTER_MAP.replace("address = 100,", "address = 100, unit = 200,")
    async with (
        modbus_server({1: inverter, 200: meter}) as port,
        serving(links.format(port=port), tmp_path, seconds=4) as service,
    ):
        await until(lambda: inverter["target_w"] == -4000)
        meter.is_silent, inverter["permille"] = True, 480
        await alarm_with("grid_kw: Unit 200 gave no answer", service)
        await until(lambda: inverter["target_w"] == 0)
        await until(lambda: service.status().signals.get("store_soc") == 0.48)
        meter.is_silent = False
        await until(lambda: inverter["target_w"] == -4000)


async def test_a_server_that_comes_late_or_restarts_is_found_again(tmp_path):
    port = free_port()
    async with serving(REGISTER_MAP.format(port=port), tmp_path) as service:
        await alarm_with("takes no connection", service)
        for watts in (3000, 5000):
            async with modbus_server({1: (inverter := battery_inverter(export_w=-watts))}, port):
                await until(lambda: inverter["target_w"] == -watts)  # noqa: B023


async def test_a_refused_write_raises_an_alarm_and_releases_the_battery(tmp_path):
    inverter = battery_inverter()
    async with (
        modbus_server({1: inverter}) as port,
        serving(REGISTER_MAP.format(port=port), tmp_path, seconds=12) as service,
    ):
        await until(lambda: (inverter["target_w"], inverter["mode"]) == (-4000, 2))
        inverter.refused, inverter["export_w"] = {"target_w"}, -1000
        await alarm_with("to register 111: illegal value", service)
        assert inverter.written("mode")[-1] == 0
        inverter.refused = set()
        await until(lambda: (inverter["target_w"], inverter["mode"]) == (-1000, 2))
        await until(lambda: not any("register 111" in text for text in alarms(service)))


async def test_registers_are_decoded_added_and_left_out_as_declared(tmp_path):
    points = {"l1": (0, "f"), "low": (2, "H"), "high": (3, "h"), "w": (4, "h"), "sf": (5, "h")}
    points |= {"asleep": (6, "i"), "soc": (8, "H")}
    # 0xFFFE_EE90 is -70,000.
    device = Device(points, l1=1500.5, low=0xEE90, high=-2, w=1234, sf=-1, asleep=-(2**31), soc=0xFFFF)
    read = """read = [
        {{ signal = "store_soc", address = 8, type = "uint16", scale = 0.01 }},
        {{ signal = "temp_c", address = 9 }},
        {{ signal = "grid_kw", address = 0, type = "float32", scale = 0.001 }},
        {{ signal = "Grid_kW", address = 2, type = "int32", swap_words = true, scale = -0.001 }},
        {{ signal = "store_kw", address = 4, exponent_address = 5, scale = 0.001 }},
        {{ signal = "pv_kw", address = 6, type = "int32" }},
    ]"""
    async with (
        modbus_server({1: device}) as port,
        serving((SERVER + read).format(port=port), tmp_path) as service,
    ):
        signals = await until(lambda: service.status().signals)
        assert signals == {"grid_kw": 71.5005, "store_kw": 0.1234, "pv_kw": 0, "load_kw": 71.624}
        await alarm_with("store_soc: Register 8 says that it has no value", service)


async def test_the_timer_is_refreshed_and_a_set_point_that_has_changed_behind_it_is_mended(driving):
    async with driving(inverter := battery_inverter()) as driver:
        assert await driver.write(3) == {"store": 3}
        assert inverter.writes == [{"seconds": 60}, {"target_w": -3000}, {"mode": 2}]
        await driver.write(3, after_s=19)
        assert len(inverter.writes) == 3
        await driver.write(3, after_s=1)
        assert inverter.written("seconds") == [60, 60]
        inverter["mode"] = 0
        await driver.write(3, after_s=1)
        assert inverter["mode"] == 2


@pytest.mark.parametrize("fault", ["refused", "ignored"])
async def test_no_set_point_follows_a_timer_that_was_not_taken(driving, fault):
    async with driving(inverter := battery_inverter()) as driver:
        setattr(inverter, fault, {"seconds"})
        with pytest.raises(LinkError, match="egister 110"):
            await driver.write(3)
    assert inverter.written("target_w") == inverter.written("mode") == []


async def test_a_write_that_is_acknowledged_but_ignored_releases_the_battery(driving):
    async with driving(inverter := battery_inverter()) as driver:
        await driver.write(-5)
        inverter.ignored = {"target_w"}
        with pytest.raises(LinkError, match="was given -2000, but holds 5000"):
            await driver.write(2)
        assert inverter["mode"] == 0


async def test_a_power_that_the_device_cuts_is_read_back(driving):
    async with driving(inverter := battery_inverter()) as driver:
        inverter.largest = {"target_w": 3000}
        assert await driver.write(-5) == {"store": pytest.approx(-3)}


async def test_a_device_that_refuses_even_its_release_is_left_to_lapse(driving):
    async with driving(inverter := battery_inverter()) as driver:
        await driver.write(-5)
        inverter.refused = {"target_w", "mode"}
        for _ in range(8):
            with pytest.raises(LinkError, match="illegal value"):
                await driver.write(2, after_s=10)
        assert len(inverter.written("seconds")) == 2
        inverter.refused = set()
        assert await driver.write(2, after_s=30) == {"store": 2}


async def test_a_device_that_takes_its_next_attempt_goes_on_following(driving):
    async with driving(inverter := battery_inverter()) as driver:
        inverter.refused = {"target_w"}
        with pytest.raises(LinkError, match="illegal value"):
            await driver.write(-5)
        inverter.refused = set()
        assert await driver.write(-5, after_s=10) == {"store": -5}
        assert await driver.write(2, after_s=2) == {"store": 2}


async def test_directions_modes_minutes_and_unsigned_powers(driving):
    points = {"minutes": (0, "H"), "charge": (1, "I"), "size": (3, "H"), "way": (4, "H"), "mode": (5, "H")}
    modes = "charge = 1, discharge = 2, follow = 3, serve = 4, store = 5, hold = 6"
    entries = [
        'address = 0, value = "timer_seconds", scale = 45',
        'address = 1, value = "charge_kw", type = "uint32", scale = 0.001, write_only = true',
        'address = 3, value = "size_kw", scale = 0.1, most_kw = 6, joined = true',
        "address = 4, value = {{ charging = 0xAA, discharging = 0xBB, idle = 0xCC }}, release = 0xCC",
        "address = 5, value = {{ " + modes + " }}, release = 3",
    ]
    links = (
        SERVER
        + "write = ["
        + ", ".join('{{ device = "store", volatile = true, ' + e + " }}" for e in entries)
    )
    async with driving(device := Device(points), links + "]") as driver:
        assert await driver.write(-2.57, mode="charge") == {"store": -2.57}
        assert device.writes == [{"minutes": 2}, {"charge": 2570, "size": 25}, {"way": 0xAA}, {"mode": 1}]
        assert await driver.write(8, mode="serve") == {"store": pytest.approx(6)}
        assert [device[name] for name in points] == [2, 0, 60, 0xBB, 4]
        await driver.link.release(["store"])
        assert device.writes[-2:] == [{"mode": 3}, {"way": 0xCC}]


async def test_a_power_that_does_not_fit_its_register_is_not_wrapped_round(driving):
    async with driving(inverter := battery_inverter()) as driver:
        with pytest.raises(LinkError, match="-40000 does not fit register 111"):
            await driver.write(40)
    assert inverter.writes == []


async def test_flash_is_read_first_and_spared_small_changes(driving):
    async with driving(inverter := battery_inverter(target_w=-4000, mode=2), IN_FLASH) as driver:
        assert await driver.write(4) == {"store": 4}
        assert await driver.write(4.25, after_s=3600) == {}
        assert inverter.writes == []
        await driver.write(3.9)  # the 4 kW that it holds could pass a limit
        await driver.link.release(["store"])
        await driver.link.release(["store"])
        assert inverter.writes == [{"target_w": -3900}, {"mode": 0}]


async def test_the_flash_budget_survives_a_restart_and_leaves_room_for_the_release(driving):
    inverter, port = battery_inverter(), free_port()
    for _ in range(3):
        async with driving(inverter, IN_FLASH, port) as driver:
            with pytest.raises(LinkError, match="budget of 40 writes"):
                for kw in range(1, 30):
                    await driver.write(kw)
        # A quarter of the day's 40 can be spent at once.
        assert (len(inverter.writes), inverter["mode"]) == (10, 0)
    async with driving(inverter, IN_FLASH, port) as driver:
        assert await driver.write(1, after_s=3 * 3600) == {"store": 1}


@pytest.mark.parametrize("ignored", [set(), {"mode"}])
async def test_no_day_has_more_flash_writes_than_its_budget(driving, ignored):
    rng, counts = np.random.default_rng(0), [0]
    async with driving(inverter := battery_inverter(mode=2), IN_FLASH) as driver:
        inverter.ignored = ignored
        for kw in rng.uniform(-10, 10, 2 * 48).round(1):
            with suppress(LinkError):
                await driver.write(float(kw), after_s=1800)
            counts.append(len(inverter.writes))
    assert 25 <= max(np.subtract(counts[48:], counts[:-48])) <= 40


async def test_a_budget_that_cannot_be_saved_stops_writes_but_not_the_release(driving):
    async with driving(inverter := battery_inverter(mode=2), IN_FLASH) as driver:
        driver.link.budget.path.mkdir()
        with pytest.raises(LinkError, match="Cannot write"):
            await driver.write(4)
    assert inverter.writes == [{"mode": 0}]


def test_a_damaged_budget_counts_as_spent_and_a_clock_set_back_adds_nothing(tmp_path):
    (tmp_path / "flash.json").write_text('{"writes": 5')
    budget = FlashBudget(tmp_path / "flash.json", 96)
    assert [budget.left(now) for now in (1e9, 1e9 - 7200, 1e9 - 3600)] == [0, 0, 3]
