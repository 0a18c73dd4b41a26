import pandas as pd
import pytest
from pytest import approx

import gridcast
from gridcast_core.errors import UserError
from tests.studies.helpers import SITE_FILE, command, office, write_site

STEADY = office(days=33).assign(load_kw=10.0).drop(columns="pv_kw")


def test_the_battery_can_change_which_tariff_is_cheapest(tmp_path):
    site, out = write_site(tmp_path, STEADY), tmp_path / "out"
    site.write_text(SITE_FILE.replace("demand_charge_per_kw = 8", "fixed_per_month = 80"))
    flat = tmp_path / "=flat.toml"
    flat.write_text("import_price = 0.17\nfixed_per_day = 1")
    printed = command("compare-tariffs", site, flat, "--start", "2025-04-01", "--days", 2, "--out", out)
    table = pd.read_csv(out / "tariffs.csv", index_col="tariff")
    assert table["bill_without_battery"].to_dict() == approx(
        {"Present tariff": 2 * (200 * 0.12 + 40 * 0.4) + 80 * 2 / 30, "'=flat": 2 * (240 * 0.17 + 1)}
    )
    assert table["saving"]["'=flat"] == approx(0, abs=1e-6) and table["saving"]["Present tariff"] > 5
    assert (
        printed.startswith("The cheapest is the present tariff")
        and "Without the battery, the cheapest is =flat" in printed
    )
    assert "Office &lt;b&gt;" in (out / "report.html").read_text()


def test_a_site_with_no_battery_and_no_tariff_compares_its_bills_on_a_price_column(tmp_path):
    site = gridcast.Site.parse({"timezone": "Europe/Berlin", "forecast": {"model": "seasonal_naive"}}, "site")
    (tmp_path / "spot.toml").write_text('[tariff]\nimport_price = "spot"\nimport_adder_per_kwh = 0.1')
    (tmp_path / "fixed.toml").write_text("[tariff]\nimport_price = 0.2")
    history = STEADY.iloc[: 24 * 30 - 1].assign(spot=0.05)
    result = gridcast.compare_tariffs(site, sorted(tmp_path.glob("*.toml")), history=history)
    kwh = 10 * (9 * 24 - 1)  # 24 March to 1 April, with the change of clock
    assert result.tariffs["bill"].to_dict() == approx({"spot": 0.15 * kwh, "fixed": 0.2 * kwh})
    result.save(tmp_path / "out")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('currency = "USD"\nimport_price = 0.2', {}, "in EUR and USD"),
        ("import_prize = 0.2", {}, "other.toml: unknown key"),
        ("import_price = 0.2", {"days": 3}, "both --start and --days"),
    ],
)
def test_a_comparison_that_cannot_be_made_says_why(tmp_path, text, options, message):
    (tmp_path / "other.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        gridcast.compare_tariffs(gridcast.load_site(write_site(tmp_path)), tmp_path / "other.toml", **options)


def test_days_across_new_year_pay_a_yearly_charge_on_their_one_highest_peak(tmp_path):
    history = office(days=26, start="2024-12-08").drop(columns="pv_kw")
    history.loc["2024-12-10 12:00", "load_kw"], history.loc["2024-12-31 12:00", "load_kw"] = 40, 31
    site = write_site(tmp_path, history)
    site.write_text(SITE_FILE.split("[tariff]")[0])
    yearly = tmp_path / "yearly.toml"
    yearly.write_text('import_price = 0.2\n[[demand]]\nperiod = "year"\ncharge_per_kw = 120')
    result = gridcast.compare_tariffs(gridcast.load_site(site), yearly, "2024-12-31", 2)
    assert result.tariffs["demand"]["yearly"] == approx(31 * 120 / 12 * 2 / 31)
    assert any("40 kW on 2024-12-10, is not among those days" in note for note in result.notes)
