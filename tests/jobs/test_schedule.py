import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import gridcast
from gridcast.runtime.given_forecast import central_and_scenarios
from gridcast_core.days import day_steps
from gridcast_core.files import csv_text
from tests.jobs.office import run

LOSSLESS = """
[[battery]]
capacity_kwh = 1
charge_kw = 4
discharge_kw = 4
charge_efficiency = 1
discharge_efficiency = 1
soc_min = 0
soc_max = 1
wear_cost_per_kwh = 0
end_value_per_kwh = 0
"""


def write(folder, site, **tables):
    (folder / "site.toml").write_text(f'timezone = "Europe/Berlin"\n{site}')
    for name, table in tables.items():
        (folder / f"{name}.csv").write_text(csv_text(table))
    return folder / "site.toml", folder / "outlook.csv"


def rows(minutes, **columns):
    steps = len(next(iter(columns.values())))
    index = pd.date_range("2025-06-18 07:00", periods=steps, freq=f"{minutes}min", tz="Europe/Berlin")
    return pd.DataFrame(columns, index.rename("timestamp"))


@pytest.mark.parametrize(("day", "steps", "cost"), [("2025-03-30", 92, 46.0), ("2025-10-26", 100, 50.0)])
def test_a_clock_change_day_survives_saving_and_loading(tmp_path, day, steps, cost):
    index = day_steps(pd.Timestamp(day).date(), "Europe/Berlin", pd.Timedelta(minutes=15))
    site, outlook = write(
        tmp_path, "[tariff]\nimport_price = 0.2", outlook=pd.DataFrame({"load_kw": 10.0}, index)
    )
    assert run("schedule", site, outlook, "--out", tmp_path) == 0
    assert json.loads((tmp_path / "plan.json").read_text())["cost"]["total"] == pytest.approx(cost)
    again = gridcast.schedule(gridcast.load_site(site), tmp_path / "plan.csv")
    assert (len(again.table), again.cost.total) == (steps, pytest.approx(cost))


def test_quarter_hour_prices_in_the_future_file_meet_an_hourly_load(tmp_path):
    site, outlook = write(
        tmp_path,
        f'[data]\nfuture = "prices.csv"\n[tariff]\nimport_price = "Spot Price"\n{LOSSLESS}',
        outlook=rows(60, load_kw=[4.0, 4.0]),
        prices=rows(15, spot_price=[0.1, 0.1, 0.1, 0.5] * 2),
    )
    assert gridcast.schedule(gridcast.load_site(site), outlook, soc=0).cost.total == pytest.approx(2 * 0.40)


def test_a_price_is_found_under_its_own_header_and_converted(tmp_path):
    outlook = rows(60, load_kw=[1.0, 2.0], **{"Buy (EUR/MWh)": [100.0, 300.0]})
    site, path = write(tmp_path, '[tariff]\nimport_price = "Buy (EUR/MWh)"', outlook=outlook)
    assert gridcast.schedule(gridcast.load_site(site), path).cost.total == pytest.approx(0.7)


def test_a_period_that_starts_within_a_step_is_planned_for(tmp_path):
    period = '[[tariff.period]]\nstart = "07:45"\nend = "08:00"\nimport_price = 0.5'
    site, _ = write(tmp_path, f"[tariff]\nimport_price = 0.1\n{period}\n{LOSSLESS}")
    planned = gridcast.schedule(gridcast.load_site(site), rows(60, load_kw=[4.0, 4.0]), soc=0)
    assert planned.cost.total == pytest.approx(8 * 0.1)


def test_an_output_never_replaces_the_sites_own_data(tmp_path, capsys):
    site, outlook = write(
        tmp_path,
        '[data]\nfuture = "plan.csv"\n[tariff]\nimport_price = "spot"',
        outlook=rows(60, load_kw=[4.0, 4.0]),
        plan=rows(60, spot=[0.1, 0.2]),
    )
    assert run("schedule", site, outlook, "--out", tmp_path) == 2
    assert "plan.csv is an input of" in capsys.readouterr().err
    assert "spot" in (tmp_path / "plan.csv").read_text()


def test_help_and_schedule_never_import_torch(tmp_path):
    site, outlook = write(
        tmp_path, f"[tariff]\nimport_price = 0.2\n{LOSSLESS}", outlook=rows(60, load_kw=[1, 2])
    )
    program = (
        "import sys; from gridcast.cli.app import app; "
        "app(['--help'], standalone_mode=False); app(sys.argv[1:], standalone_mode=False); "
        "assert 'torch' not in sys.modules"
    )
    arguments = ["schedule", site, outlook, "--soc", "0", "--out", tmp_path]
    subprocess.run([sys.executable, "-c", program, *arguments], check=True, capture_output=True)
    assert (tmp_path / "plan.csv").exists()


def test_an_outlook_of_quantiles_is_planned_on_its_median_and_over_its_band(tmp_path):
    band = {
        f"load_kw_q{level}": [load_kw, 2 * load_kw] for level, load_kw in ((10, 3.0), (50, 4.0), (90, 6.0))
    }
    outlook = rows(60, **band, pv_kw_q10=[0, 0], pv_kw_q50=[1, 1], pv_kw_q90=[2, 2])
    site, path = write(tmp_path, f"[tariff]\nimport_price = 0.2\n{LOSSLESS}", outlook=outlook)
    planned = gridcast.schedule(gridcast.load_site(site), path, soc=0)
    assert planned.cost.total == pytest.approx(0.2 * (3 + 7))
    assert planned.plan.risk.best < planned.cost.total < planned.plan.risk.worst


def test_scenarios_have_the_quantiles_that_they_were_given():
    given = rows(60, load_kw=[4.0, 8.0], load_kw_q10=[3.0, 6.0], load_kw_q90=[6.0, 12.0])
    paths = central_and_scenarios(given, 20_000)[1]["load_kw"]
    np.testing.assert_allclose(
        np.quantile(paths, [0.1, 0.5, 0.9], axis=0), [[3, 6], [4, 8], [6, 12]], rtol=0.02
    )
    with pytest.raises(gridcast.UserError, match="out of order at 2025-06-18 08:00"):
        central_and_scenarios(given.assign(load_kw_q90=[6.0, 7.0]), 20)


def test_a_plan_is_made_from_a_site_files_path_and_shows_itself_in_a_notebook(tmp_path):
    outlook = rows(15, load_kw=[4.0, 4.0], price_per_kwh=[0.1, 0.5])
    site, _ = write(tmp_path, f'[tariff]\nimport_price = "price_per_kwh"\n{LOSSLESS}')
    day = gridcast.schedule(str(site), outlook, soc=0)
    drawn = {trace.name: trace.y[:2] for trace in day.plot().data}
    np.testing.assert_allclose(drawn["Grid import"], [8, 0], atol=1e-3)
    assert "<td>0.200</td>\n      <td>0.400</td>" in day._repr_html_()  # 2 kWh at 0.1, against 0.6
    with pytest.raises(gridcast.UserError, match=r"Site\.parse"):
        gridcast.schedule({"timezone": "Europe/Berlin"}, outlook)
