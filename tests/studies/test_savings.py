import json

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast.service_settings import ServeSettings
from gridcast_core.errors import UserError
from tests.service import helpers as service
from tests.studies.helpers import SITE_FILE, ZONE, command, write_site

PER_DAY = 8 * 0.4 - 10 * 0.12


def metered(start="2025-03-08", days=27):
    """A load of 10 kW, and 14 on the evening of 2 April. The battery takes 10 kWh at night and gives 8."""
    index = pd.date_range(start, periods=24 * days - 1, freq="h", tz=ZONE, name="timestamp")
    evening = (index.hour >= 16) & (index.hour < 20)
    frame = pd.DataFrame(
        {"load_kw": 10.0, "battery_kw": 2.0 * evening - np.isin(index.hour, range(3, 13))}, index
    )
    frame.loc["2025-04-02 17:00":"2025-04-02 17:00", "load_kw"] = 14
    return frame.assign(grid_kw=frame["load_kw"] - frame["battery_kw"])


def site_with(tmp_path, tariff=""):
    path = write_site(tmp_path, metered())
    path.write_text(SITE_FILE.replace("[tariff]", f"[tariff]\n{tariff}"))
    return gridcast.load_site(path)


def test_a_months_saving_is_that_worked_by_hand(tmp_path):
    out = tmp_path / "out"
    printed = command("savings", write_site(tmp_path, metered()), "--month", "2025-04", "--out", out)
    summary = json.loads((out / "summary.json").read_text())
    without = 3 * (200 * 0.12 + 40 * 0.4) + 4 * 0.4 + 8 * 14
    assert summary["bill_without_battery"] == approx(without)
    assert summary["saving"] == approx(3 * PER_DAY + 8 * 2)
    assert summary["bill"] == approx(without - 3 * PER_DAY - 8 * 2)
    assert (summary["peak_day"], summary["peaks"]["with_battery"]["all_hours"]["kw"]) == ("2025-04-02", 12)
    ran, planned, best = summary["strategies"].values()
    assert (ran["energy"], ran["demand"]) == approx((3 * PER_DAY, 16)) and ran["wear"] > 0
    assert best["saving"] - best["wear"] >= planned["saving"] - planned["wear"] > 0
    assert (
        "Only 3 of the month's 30 days" in printed and "Office &lt;b&gt;" in (out / "report.html").read_text()
    )


def test_a_ratchet_bills_an_earlier_peak_whatever_the_battery_does(tmp_path):
    history = metered("2025-03-30", 5)
    history.loc["2025-03-31 14:00", ["load_kw", "grid_kw"]] = 40
    summary = gridcast.savings(
        site_with(tmp_path, "demand_ratchet = 0.5"), "2025-04", history=history
    ).summary()
    assert summary["bills"]["with_battery"]["demand"] == approx(8 * 20)
    assert summary["saving"] == approx(3 * PER_DAY)
    assert list(summary["strategies"]) == ["as_metered"] and "could not be replayed" in str(summary["notes"])


def test_export_is_paid_and_a_gap_saves_nothing(tmp_path):
    history = metered("2025-03-30", 5).loc["2025-04-01":].drop(columns="grid_kw").assign(pv_kw=30.0)
    history.loc["2025-04-01 16:00":"2025-04-01 19:00", "battery_kw"] = np.nan
    result = gridcast.savings(site_with(tmp_path), "2025-04", history=history)
    assert result.saving == approx(0.03 * (2 * 8 - 3 * 10))
    assert result.bill_without_battery == approx(-0.03 * (72 * 20 - 4))


@pytest.mark.parametrize(("dc_coupled", "captured_kwh"), [("true", 1 + 0.5), ("false", 0)])
def test_pv_that_a_hybrid_inverter_would_have_clipped_is_part_of_the_saving(
    tmp_path, dc_coupled, captured_kwh
):
    history = metered("2025-03-30", 5).loc["2025-04-01":].assign(pv_kw=0.0)
    history.loc["2025-04-01 11:00":"2025-04-01 12:00", "pv_kw"] = [7, 6.5]  # while it charges at 1 kW
    history["grid_kw"] -= history["pv_kw"]
    site = gridcast.load_site(write_site(tmp_path, extra=f"dc_coupled = {dc_coupled}\n[pv]\ninverter_kw = 6"))
    result = gridcast.savings(site, "2025-04", history=history)
    assert result.bill == approx(3 * (210 * 0.12 + 32 * 0.4) + 4 * 0.4 + 8 * 12 - 13.5 * 0.12)
    assert result.saving == approx(3 * PER_DAY + 8 * 2 + captured_kwh * 0.12)


@pytest.mark.parametrize(
    ("month", "columns", "message"),
    [
        ("April", [], "Write it as 2026-12"),
        ("2025-06", [], "readings run from 2025-03-08 to 2025-04-03"),
        ("2025-04", ["battery_kw", "grid_kw"], "no readings of the battery.*--archive"),
    ],
)
def test_a_month_that_cannot_be_billed_says_why(tmp_path, month, columns, message):
    with pytest.raises(UserError, match=message):
        gridcast.savings(site_with(tmp_path), month, history=metered().drop(columns=columns))


@pytest.mark.anyio
async def test_an_archive_gives_the_readings_the_forecasts_errors_and_the_lapses(tmp_path):
    start = pd.Timestamp("2025-07-01", tz=ZONE)
    site = service.write_site(tmp_path, start, days=22)
    slow = ServeSettings(
        control_seconds=300, valid_seconds=3600, max_age_seconds=1800, replan_minutes=1440, replan_soc_gap=1
    )
    site = site.model_copy(update={"service": slow})
    async with service.running(site, tmp_path, start) as live:
        for step in range(24 * 3 + 2):  # 5 kW more than forecast, and a battery that gives 1 kW all day
            await live.post(float(service.usual_load_kw(np.array(step // 3))) + 4, power_kw=1)
            await live.run_for(1200)
    result = gridcast.savings(site, "2025-07", archive=tmp_path)
    assert result.saving == approx(20 * 0.1 + 4 * 0.4, rel=0.01)
    score = result.forecast_scores["load_kw"]
    assert score["bias_kw"] == approx(-5, abs=0.5) and score["coverage"] < 0.2
    assert any(lapse["text"].startswith("store does not follow") and lapse["end"] for lapse in result.lapses)
    result.save(tmp_path / "out")
    assert "store does not follow" in (tmp_path / "out/report.html").read_text()
