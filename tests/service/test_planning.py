import json
import shutil
from http.server import BaseHTTPRequestHandler

import pandas as pd
import pytest

from gridcast.service.archive import Archive
from tests.datasets.helpers import serving
from tests.service.helpers import START, ZONE, running, write_site

pytestmark = pytest.mark.anyio
DEVICES = """
[[battery]]
name = "Second life"
capacity_kwh = 40
charge_kw = 10
discharge_kw = 10
max_cycles_per_day = 1
[[generator]]
name = "diesel"
max_kw = 50
cost_per_kwh = 0.9
[[flexible_load]]
name = "pump"
power_kw = 5
hours = 1
start = "06:00"
end = "07:00"
[[thermal]]
name = "hot water"
kind = "hot_water"
power_kw = 9
capacity_kwh_per_c = 1.7
loss_kw_per_c = 0.01
min_c = 55
max_c = 70
"""


async def test_plans_start_from_what_was_read_of_every_kind_of_device(tmp_path):
    batteries = {"store": {"power_kw": 0, "soc": 0.3}, "Second life": {"power_kw": 0, "soc": 0.8}}
    reading = {"grid_kw": 30, "batteries": batteries, "devices": {"hot water": {"power_kw": 0, "temp_c": 45}}}
    async with running(write_site(tmp_path, more=DEVICES), tmp_path) as live:
        assert "has not been read yet" in (await live.call("GET", "plan"))["warnings"][0]
        assert not (tmp_path / "state.json").exists()
        await live.call("POST", "readings", reading)
        await live.settle()
        power_kw = (await live.call("GET", "setpoints"))["power_kw"]
    assert (power_kw["hot water"], power_kw["pump"], power_kw["diesel"]) == (9, 5, 0)
    before = json.loads((tmp_path / "state.json").read_text())["plan"]["before"]
    assert [battery["soc"] for battery in before["batteries"].values()] == [0.3, 0.8]
    assert before["temperatures_c"] == {"hot water": 45}


async def test_a_month_with_no_reading_counts_its_peak_from_now_unless_it_is_given(tmp_path):
    tariff = "import_price = 0.2\ndemand_charge_per_kw = 9"
    site = write_site(tmp_path, START - pd.Timedelta(days=20), tariff=tariff)
    async with running(site, tmp_path) as live:
        assert "Give it with --peak-kw" in " ".join((await live.call("GET", "plan"))["warnings"])
    async with running(site, tmp_path, peak_kw=88) as live:
        await live.post(30)
        await live.settle()
    async with running(site, tmp_path) as live:
        assert (await live.call("GET", "status"))["peak_kw"] == 88


async def test_a_feed_that_is_late_is_asked_again_and_both_plans_are_archived(tmp_path):
    class Prices(BaseHTTPRequestHandler):
        def do_GET(self):
            times = pd.date_range(today - day, today + published * day, freq="h", inclusive="left")
            seconds = [int(time.timestamp()) for time in times]
            prices = [100 if time < today + day else 300 for time in times]
            reply = {
                "license_info": "CC BY 4.0",
                "unix_seconds": seconds,
                "price": prices,
                "unit": "EUR / MWh",
            }
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    today, day, published = pd.Timestamp.now(ZONE).normalize(), pd.DateOffset(days=1), 1
    start = today + pd.Timedelta(hours=12)
    with serving(Prices) as url:
        feed = f'[prices]\nsource = "energy_charts"\nzone = "DE-LU"\nurl = "{url}"'
        site = write_site(tmp_path, start, tariff='import_price = "price_per_kwh"', more=feed)
        async with running(site, tmp_path, start) as live:
            published = 2
            shutil.rmtree(site.prices[0].cache)  # it lasts ten minutes by the wall clock
            await live.run_for(920)
    with Archive(tmp_path) as archive:
        early, late = archive.plans()
    assert ["day before are assumed" in str(plan["warnings"]) for plan in (early, late)] == [True, False]
    assert (early["forecast"][-1]["price_per_kwh"], late["steps"][-1]["import_price"]) == (0.1, 0.3)
