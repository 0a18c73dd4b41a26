import os
import shutil

import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import gridcast
from gridcast.pages.plan import headline
from tests.jobs.office import DAY, history, office, settings

TRICKY = '<img src=x onerror="document.title=1"></script>'


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def planned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    site = office(
        folder,
        name=TRICKY,
        battery=[settings()["battery"][0] | {"name": TRICKY}],
        flexible_load=[{"name": "<b>pump</b>", "power_kw": 5, "hours": 2}],
    )
    result = gridcast.plan(site, DAY, soc=0.5, history=history())
    result.save(folder)
    return result, folder / "report.html"


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_shows_the_plan_offline_and_keeps_names_as_text(browser, planned, width):
    result, path = planned
    page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(path.as_uri(), timeout=180_000)
    page.wait_for_function("[...document.querySelectorAll('.chart')].every(c => c.querySelector('.trace'))")

    assert path.stat().st_size < 1_500_000
    assert (requests, errors) == ([path.as_uri()], [])
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.title().startswith(TRICKY)
    assert page.locator("img").count() == 0
    legends = page.locator(".legendtext").all_text_contents()
    assert {"Charging", "State of charge", "Import price", "Load", "PV", "<b>pump</b>"} <= set(legends)
    assert page.locator("#battery").bounding_box()["y"] < 600

    drawn = page.evaluate(
        "document.querySelector('#battery .chart').data.find(t => t.name == 'Discharging').y"
    )
    assert drawn[:-1] == pytest.approx(result.table.battery_kw.clip(lower=0).tolist(), abs=1e-4)
    for label, part in (("Energy", "energy"), ("Battery wear", "wear")):
        cells = page.locator("#cost tr", has_text=label).locator("td").all_text_contents()
        assert cells[1:3] == [f"{getattr(cost, part):z,.2f}" for cost in (result.cost, result.plan.baseline)]
    saved = page.locator("#cost tr td:last-child").all_text_contents()
    _, _, to_run, in_store, on_demand, total = (float(cell.replace("−", "-")) for cell in saved)
    assert to_run + in_store + on_demand == pytest.approx(total, abs=0.02)


def test_the_summary_accounts_for_the_whole_saving():
    """The battery's 10 kWh halve an hour of 20 kW. That saves 10 kWh at 0.20, and 10 kW at 3."""
    battery = {"capacity_kwh": 10, "charge_kw": 10, "discharge_kw": 10, "soc_min": 0, "soc_max": 1}
    battery |= {"discharge_efficiency": 1, "wear_cost_per_kwh": 0.05, "end_value_per_kwh": 0.1}
    tariff = {"currency": "EUR", "import_price": 0.2, "demand_charge_per_kw": 3}
    site = gridcast.Site.parse({"timezone": "UTC", "tariff": tariff, "battery": [battery]}, "site")
    outlook = pd.DataFrame({"load_kw": 20.0}, pd.date_range("2025-06-02", periods=4, freq="15min", tz="UTC"))

    lines = headline(gridcast.schedule(site, outlook, soc=1).plan)

    assert [line.replace("\N{NO-BREAK SPACE}", " ") for line in lines] == [
        "The plan saves 30.50 EUR, compared with no battery.",
        "Running the site costs 2.50 EUR with wear, instead of 4.00 EUR.",
        "The saving includes −1.00 EUR for the change in stored energy.",
        "The plan's peak adds 30.00 EUR to the demand charge. With no battery, 60.00 EUR would be added.",
    ]


def test_the_summary_gives_the_forecast_days_own_figure_and_says_that_an_outage_is_not_priced():
    """The battery spends 5 kWh in the outage, at 0.05 of wear each, and the bill is the same."""
    battery = {"capacity_kwh": 10, "charge_kw": 10, "discharge_kw": 10, "soc_min": 0, "soc_max": 1}
    battery |= {"discharge_efficiency": 1, "wear_cost_per_kwh": 0.05, "end_value_per_kwh": 0}
    outage = {"start": "2025-06-02 00:00", "end": "2025-06-02 02:00"}
    tables = {"timezone": "UTC", "tariff": {"import_price": 0.2}, "battery": [battery], "outage": [outage]}
    loads = {"load_kw_q10": 2.0, "load_kw_q50": 2.5, "load_kw_q90": 4.0}
    outlook = pd.DataFrame(loads, pd.date_range("2025-06-02", periods=2, freq="h", tz="UTC"))

    lines = headline(gridcast.schedule(gridcast.Site.parse(tables, "site"), outlook, soc=1).plan)

    assert lines[1].startswith("If the day goes as forecast, it loses 0.25.")
    assert lines[-1] == "No value is put on the load that is served in the outage."


def test_no_table_of_a_replay_or_a_backtest_is_cut_off_on_a_phone(browser, tmp_path):
    site, large = office(tmp_path, forecast={"model": "seasonal_naive"}), history()
    large["load_kw"] *= 100
    gridcast.simulate(site, DAY, 1, soc=0.5, history=large).save(tmp_path / "replay")
    gridcast.backtest(site, "load_kw", DAY, 1, ["lightgbm"], history=large).save(tmp_path / "backtest")
    page = browser.new_page(viewport={"width": 360, "height": 800})
    for name in ("replay", "backtest"):
        page.goto((tmp_path / name / "report.html").as_uri(), timeout=180_000)
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        edges = page.locator("td").evaluate_all("all => all.map(each => each.getBoundingClientRect().right)")
        assert 300 < max(edges) <= 360
