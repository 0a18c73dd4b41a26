"""read, init and datasets, as an operator types them."""

import re
from datetime import date
from functools import partial
from http.server import SimpleHTTPRequestHandler

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from gridcast.cli.app import app
from gridcast.inputs import load_inputs
from gridcast.jobs.public_sites import fetch_dataset
from gridcast.site import load_site
from gridcast_core.errors import UserError
from gridcast_datasets.demo import TIMEZONE, demo_files
from gridcast_datasets.public import SITES
from tests.datasets.helpers import AUTUMN, BERLIN, HOUR, QUARTER, assert_same, comma, load, rows, serving


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def write_export(path, truth):
    def line(time, kw):
        return f"{time.tz_localize(None) + QUARTER:%d.%m.%Y %H:%M};{comma(kw / 4)}"

    path.write_text('Zeit;"Zähler ""A"""\n' + rows(truth, line), encoding="utf-8")


@pytest.fixture
def meter(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_export(tmp_path / "my meter.csv", load(AUTUMN))
    return "my meter.csv", "--timezone", "europe/berlin", "--load", 'Zähler "A"', "--unit", "kWh"


def test_read_says_what_it_inferred_and_writes_a_tidy_history(meter):
    output = run("read", *meter)
    assert "292 steps of 15 minutes" in output and "stamps mark the end" in output
    assert f"{load(AUTUMN).sum() / 4:.2f}" in output
    written = pd.read_csv("out/read/history.csv")
    assert written["timestamp"].tolist() == [time.isoformat() for time in load(AUTUMN).index]
    assert written["load_kw"].tolist() == pytest.approx(load(AUTUMN).tolist())


def test_read_does_not_write_over_its_input(meter):
    run("read", *meter)
    with pytest.raises(UserError, match="is an input of"):
        run("read", "out/read/history.csv", "--timezone", BERLIN, "--step-minutes", 60)


def test_the_site_file_reads_later_exports_as_it_did_the_first(meter, tmp_path):
    load(AUTUMN, step=HOUR).rename("Spot [EUR/MWh]").to_csv("prices.csv")
    output = run("init", *meter, "--also", "prices.csv", "--battery-kwh", 30, "--out", "site")
    assert "gridcast plan site/site.toml --day 2025-10-27 --soc 0.5" in output
    site = load_site("site/site.toml")
    assert (site.timezone, site.country, site.battery[0].capacity_kwh) == (BERLIN, "DE", 30)
    assert site.tariff.import_price == "price_per_kwh" and "example" in site.tariff.remarks[0]
    later = load("2025-11-03")[7:50]  # with no clock change to show that its stamps are ends
    write_export(tmp_path / "my meter.csv", later)
    assert_same(load_inputs(site).history["load_kw"].dropna(), later)


@pytest.mark.parametrize(("currency", "low", "high"), [("IDR", 2e6, 1e7), ("jpy", 2e4, 1e5), ("€", 300, 300)])
def test_examples_are_marked_and_sized_for_the_currency(meter, tmp_path, currency, low, high):
    run("init", *meter, "--currency", currency)
    site = load_site("site.toml")
    cost = site.battery[0].replacement_cost_per_kwh
    assert low <= cost <= high and 1000 < cost / site.tariff.import_price < 3000
    assert re.search("replacement_cost_per_kwh = .*an example", (tmp_path / "site.toml").read_text())


@pytest.mark.parametrize(
    ("given", "asked"),
    [(("--currency", "MNT"), "--battery-cost-per-kwh"), (("--import-price", 1450), "--currency")],
)
def test_money_of_unknown_worth_is_asked_about(meter, given, asked):
    with pytest.raises(UserError, match=asked):
        run("init", *meter, *given)


def test_init_names_the_site_and_its_example_device_rests_on_holidays(meter, tmp_path):
    run("init", *meter, "--out", "depot")
    text = (path := tmp_path / "depot" / "site.toml").read_text()
    start = text.index("# [[ev]]")
    path.write_text(text[:start] + re.sub("(?m)^# ", "", text[start:]))
    site = load_site(path)
    assert (site.name, site.ev[0].days) == ("depot: my meter", ("workdays",))


def test_init_never_overwrites(meter, tmp_path):
    (tmp_path / "site.toml").write_text("mine")
    with pytest.raises(UserError, match="never overwrites"):
        run("init", *meter)
    assert (tmp_path / "site.toml").read_text() == "mine"


def test_init_does_not_guess_a_time_zone(meter):
    load().to_csv("tidy.csv")
    assert "time zone" in run("init", "tidy.csv")
    with pytest.raises(UserError, match="timezone is missing"):
        load_site("site.toml")


def test_the_demo_is_labelled_and_stops_at_the_present(tmp_path):
    now = pd.Timestamp("2028-02-29 12:30", tz=TIMEZONE)
    for name, text in demo_files(date(2028, 2, 29), now).items():
        (tmp_path / name).write_text(text)
    inputs = load_inputs(load_site(tmp_path / "site.toml"))
    assert "simulated" in inputs.site.name
    assert inputs.history.index[-1] == now.floor("h") - HOUR
    assert inputs.future.frame.index[-1] > now + 48 * HOUR and "load_kw" not in inputs.future.frame


def test_datasets_are_listed_with_their_publishers():
    output = run("datasets", "list")
    assert all(name in output and site.credit in output for name, site in SITES.items())
    with pytest.raises(UserError, match="Did you mean 'honda_offenbach'"):
        run("datasets", "fetch", "Honda")


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def _direct(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.mark.parametrize(("content", "cause"), [("altered", "checksum"), (None, "Cannot get")])
def test_a_wrong_or_missing_download_writes_nothing(tmp_path, content, cause):
    if content:
        (tmp_path / "aew_b.csv").write_text(content)
    with serving(partial(Quiet, directory=tmp_path)) as url, pytest.raises(UserError, match=cause):
        run("datasets", "fetch", "aew_aargau_b", "--mirror", url, "--out", tmp_path / "site")
    assert not (tmp_path / "site").exists()


@pytest.mark.real_data
@pytest.mark.parametrize("name", SITES)
def test_a_fetched_site_equals_its_independently_tidied_copy(data_folder, name):
    with serving(partial(Quiet, directory=data_folder / "originals")) as url:
        history = fetch_dataset(name, url).history
    expected = pd.read_csv(data_folder / "sites" / f"{name}.csv.gz", index_col=0)
    expected = expected.rename(columns={"chp_kw": "other_generation_kw"}).drop(
        columns="chiller_kw", errors="ignore"
    )
    assert (len(history), history.index[0].isoformat()) == (len(expected), expected.index[0])
    for column, values in expected.items():  # that copy leaves doubled hours empty, and is rounded
        known = values.notna().to_numpy()
        np.testing.assert_allclose(history[column][known], values[known], atol=0.0051, err_msg=column)


@pytest.mark.real_data
def test_fetching_again_keeps_the_site_file_and_spares_other_sites(data_folder, tmp_path):
    fetch = ("datasets", "fetch", "rye_microgrid", "--mirror", data_folder / "originals", "--out", tmp_path)
    assert "TrønderEnergi" in run(*fetch)
    assert load_inputs(load_site(tmp_path / "site.toml")).known_ahead == (
        "temp_c",
        "ghi_wm2",
        "price_per_kwh",
    )
    (tmp_path / "site.toml").write_text("edited")
    run(*fetch)
    assert (tmp_path / "site.toml").read_text() == "edited"
    (tmp_path / "SOURCE.txt").unlink()
    with pytest.raises(UserError, match="another site's files"):
        run(*fetch)
