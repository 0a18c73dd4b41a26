import pandas as pd
import pytest

from gridcast.service.job_meter import JobMeter
from gridcast.site import load_site
from tests.service.helpers import START, ZONE, running, usual_load_kw, write_site

pytestmark = pytest.mark.anyio
PUMP = '[[flexible_load]]\nname = "pump"\npower_kw = 10\nhours = 1\nstart = "09:00"\nend = "14:00"\n'
CHEAP_AT_NINE = """import_price = 0.2
demand_charge_per_kw = 20
[[tariff.period]]
start = "09:00"
end = "10:00"
import_price = 0.05"""


def at(clock):
    return pd.Timestamp(f"{START:%Y-%m-%d} {clock}", tz=ZONE).timestamp()


def pump_alone(folder, more="", replan_minutes=1440):
    start = START.replace(hour=8, minute=55)
    write_site(folder, start, tariff=CHEAP_AT_NINE, more=PUMP + more, replan_minutes=replan_minutes)
    head, _, rest = (folder / "site.toml").read_text().replace("scenarios = 0", "").partition("[[battery]]")
    (folder / "site.toml").write_text(head + rest[rest.index("[tariff]") :])
    return load_site(folder / "site.toml"), start


async def pumped_hours(live, load_kw, works=lambda time: True):
    """Run a building with the pump until 14:00, and return the hours that it ran in each clock hour."""
    hours, pump_kw = dict.fromkeys(range(8, 14), 0.0), 0.0
    while (now := live.service.clock.now()) < at("14:00"):
        time = pd.Timestamp(now, unit="s", tz=ZONE)
        reading = {"grid_kw": load_kw(time) + pump_kw, "devices": {"pump": {"power_kw": pump_kw}}}
        await live.call("POST", "readings", reading)
        pump_kw = live.service.command.power_kw.get("pump", 0.0) * works(time)
        hours[time.hour] += pump_kw / 10 / 120
        await live.run_for(30)
    return hours


async def test_a_job_waits_for_a_high_load_to_pass_and_catches_up(tmp_path):
    site, start = pump_alone(tmp_path)
    async with running(site, tmp_path, start, peak_kw=75) as live:
        hours = await pumped_hours(live, lambda time: 74.0 if time.hour == 9 else 60.0)
    assert 74 + 10 * hours[9] <= 75.01
    assert sum(hours.values()) == pytest.approx(1, abs=0.02)


async def test_a_job_that_did_not_run_when_it_was_told_to_is_planned_again(tmp_path):
    site, start = pump_alone(tmp_path, "interruptible = true", replan_minutes=30)
    async with running(site, tmp_path, start, peak_kw=75) as live:
        hours = await pumped_hours(live, lambda t: float(usual_load_kw(t.hour)), lambda time: time.hour > 10)
    assert sum(hours.values()) == pytest.approx(1, abs=0.02)


def test_progress_is_known_only_for_a_window_that_was_watched_from_its_start(tmp_path):
    site, _ = pump_alone(tmp_path)
    early, late = JobMeter(site), JobMeter(site)
    for minute in range(91):  # from 08:30, running from 09:00 to 09:30
        now, power = at("08:30") + 60 * minute, {"pump_kw": 10.0 if 30 < minute <= 60 else 0.1}
        early.count(power, now, 1 / 60)
        late.count(power if minute > 40 else {}, now, 1 / 60)
    assert early.progress(at("09:15"))["pump"].hours_done == pytest.approx(0.25)
    assert early.progress(at("10:00"))["pump"].hours_done == pytest.approx(0.5)
    assert early.progress(at("09:00") + 86400)["pump"].hours_done == 0
    assert early.progress(at("14:00")) == late.progress(at("10:00")) == {}
