import sqlite3

import numpy as np
import pandas as pd
import pytest

from gridcast.service.archive import Archive, Expected
from gridcast.service.history import JoinedHistory
from gridcast.service.means import Report
from gridcast.service.savings import saving_so_far
from gridcast_core.errors import UserError
from tests.service.helpers import DEAR_EVENINGS, START, VAN, running, usual_load_kw, write_site

ZERO = START.timestamp()


@pytest.fixture
def archive(tmp_path):
    with Archive(tmp_path, create=True) as opened:
        yield opened


def record(archive, hours, start=ZERO, **signals):
    for at in np.arange(start, start + 3600 * hours, 300).tolist():
        values = {name: value(at) if callable(value) else value for name, value in signals.items()}
        archive.add_reading(Report(at, 300, values))
    archive.summarise(start + 3600 * hours)


def test_means_weigh_readings_by_time_and_take_in_late_ones(archive):
    for seconds, grid_kw, soc in ((0, 10, 0.2), (30, 40, 0.3), (150, 20, 0.4), (240, 20, 0.5)):
        archive.add_reading(Report(ZERO + seconds, 60, {"grid_kw": grid_kw, "store_soc": soc}))
    archive.summarise(ZERO + 900)
    # (30 × 10 + 120 × 40 + 150 × 20) / 300. The last reading covers too little of the next five minutes.
    assert archive.means(ZERO).iloc[0].to_dict() == {"grid_kw": 27, "store_soc": 0.5}
    assert archive.means()["grid_kw"].count() == 1
    archive.add_reading(Report(ZERO + 90, 60, {"grid_kw": 0}))
    archive.summarise(ZERO + 1200)
    assert archive.means(ZERO)["grid_kw"].iloc[0] == 19


def test_retention_keeps_the_means_and_one_plan_a_day(archive):
    record(archive, 1, grid_kw=5)
    for number in range(3):
        archive.add_plan(
            ZERO + number, f'{{"number": {number}}}', [Expected(ZERO, ZERO + 600, {"grid_kw": number})]
        )
    archive.prune(ZERO + 1800)
    assert len(archive.readings()) == 6 and archive.means()["grid_kw"].count() == 12
    assert list(archive.plans()) == [{"number": 0}]
    assert archive.expected()["grid_kw"].tolist() == [2, 2]


def test_a_newer_or_damaged_archive_is_refused(archive, tmp_path):
    connection = sqlite3.connect(archive.path)
    connection.execute("PRAGMA user_version = 2")
    connection.close()
    with pytest.raises(UserError, match="Upgrade gridcast"):
        Archive(tmp_path)
    (tmp_path / "other").mkdir()
    (tmp_path / "other/archive.db").write_text("not a database " * 99)
    with pytest.raises(UserError, match="not a database"):
        Archive(tmp_path / "other", create=True)


def test_the_archive_continues_the_history_net_of_what_is_managed(archive, tmp_path):
    site = write_site(tmp_path, more=VAN)
    record(archive, 2, grid_kw=50, store_kw=-10, van_kw=7, store_soc=0.4)
    history = JoinedHistory(site, archive, START + pd.Timedelta(minutes=130))
    assert history.frame["load_kw"].iloc[-3:].tolist() == [pytest.approx(30, abs=2), 33, 33]
    assert history.frame["grid_kw"].iloc[-1] == 50 and history.frame["store_soc"].iloc[-1] == 0.4
    assert list(history.for_forecasts().history) == ["load_kw"]


def test_pv_that_only_the_meter_shows_keeps_the_net_load_right(archive, tmp_path):
    record(archive, 1, grid_kw=-8, store_kw=-10)
    last = JoinedHistory(write_site(tmp_path), archive, START + pd.Timedelta(hours=1)).frame.iloc[-1]
    assert (last["load_kw"], last["pv_kw"]) == (0, 18)


def test_the_saving_is_the_bill_without_the_battery_less_the_bill_with_it(archive, tmp_path):
    start = START.replace(hour=16)
    site = write_site(tmp_path, days=0, tariff=f"demand_charge_per_kw = 10\n{DEAR_EVENINGS}")
    record(archive, 1, start.timestamp(), grid_kw=50, store_kw=-20)
    record(archive, 1, start.timestamp() + 3600, grid_kw=45, store_kw=15)
    so_far = saving_so_far(JoinedHistory(site, archive, start + pd.Timedelta(hours=2)))
    assert (so_far["energy"], so_far["demand"]) == pytest.approx((15 * 0.4 - 20 * 0.1, (60 - 50) * 10))


@pytest.mark.anyio
async def test_a_site_with_no_history_file_plans_after_a_day_of_readings(archive, tmp_path):
    load_kw = lambda at: float(usual_load_kw((at / 3600 + 2) % 24))  # noqa: E731
    record(archive, 25, ZERO - 25 * 3600, grid_kw=load_kw, store_kw=0, store_soc=0.1)
    site = write_site(tmp_path, days=0, tariff=f"demand_charge_per_kw = 10\n{DEAR_EVENINGS}")
    async with running(site, tmp_path) as live:
        plan = await live.call("GET", "plan")
        assert (await live.call("GET", "status"))["peak_kw"] == 60
    steps = pd.DataFrame(plan["steps"]).set_index("timestamp")
    assert steps["load_kw"].iloc[[0, 7, 8, 47, 48]].tolist() == [30, 30, 60, 60, 30]
    # It can charge under the peak only until 08:00: two hours of 30 kW, less the losses both ways.
    evening_kw = steps["battery_kw"]["2025-06-18T17:00:00+02:00":"2025-06-18T20:45:00+02:00"]
    assert evening_kw.sum() / 4 == pytest.approx(60 * 0.95**2)
    assert "repeats those so far" in plan["notes"][0]
