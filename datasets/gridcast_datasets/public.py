"""Real sites whose publishers let anyone download their measurements."""

import csv
import logging
from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd
import pooch

from gridcast_core.errors import UserError
from gridcast_core.settings import word
from gridcast_datasets.reader import read_table
from gridcast_datasets.settings import ReadOptions

Read = Callable[..., pd.DataFrame]
"""Reads one of the catalogue's files, given its name and read options."""
TIMEOUT_SECONDS = 60
UCSD = (
    "UC San Diego microgrid database (Silwal et al.), github.com/sushilsilwal3/UCSD-Microgrid-Database. "
    'It states no licence, only "released for use by other researchers".'
)


@dataclass(frozen=True)
class PublicSite:
    """A real site, and the size of an example battery for it."""

    name: str
    summary: str
    credit: str
    timezone: str
    country: str
    latitude: float
    longitude: float
    currency: str
    battery_kwh: float
    example_day: str
    build: Callable[[Read], pd.DataFrame]


def _aew(read: Read) -> pd.DataFrame:
    return read("aew_b.csv", stamp="end")


def _honda(read: Read) -> pd.DataFrame:
    flows = read("honda_electricity.csv.gz", grid="total", pv="-PV", other_generation="-CHP", unit="W")
    before_pv = flows.index < flows["pv_kw"].first_valid_index()
    flows["load_kw"] = flows["grid_kw"] + flows["pv_kw"].mask(before_pv, 0) + flows["other_generation_kw"]
    station = "WeatherStation.Weather"
    weather = read("honda_weather.csv.gz", temperature=f"{station}.Ta", irradiance=f"{station}.Igm", unit="C")
    prices = read("de_lu_prices.csv", price="DE/LU preis", unit="EUR/MWh")
    return flows.join([weather, prices[["price_per_kwh"]]])


def _rye(read: Read) -> pd.DataFrame:
    options = {
        "clock": "UTC",
        "unit": "kW",
        "load": "consumption",
        "pv": "pv_production",
        "wind": "wind_production",
        "price": {"column": "spot_market_price", "unit": "NOK/kWh"},
        "temperature": {"column": "temp", "unit": "C"},
        "irradiance": {"column": "global_rad_1h:Wh", "unit": "Wh/m2"},
        "columns": {"wind_speed_50m_ms": "wind_speed_50m:ms", "cloud_pct": "total_cloud_cover:p"},
        "other_columns": False,
    }
    frame = pd.concat([read("rye_train.csv", **options), read("rye_test.csv", **options)])
    frame["ghi_wm2"] = frame["ghi_wm2"].shift(-1)  # stamped at its hour's end
    instants = ["temp_c", "wind_speed_50m_ms", "cloud_pct"]
    frame[instants] = (frame[instants] + frame[instants].shift(-1)) / 2
    return frame


def _student_services(read: Read) -> pd.DataFrame:
    reactive = {"reactive_kvar": "ReactivePower"}
    return read("ucsd_student_services.csv", load="RealPower", unit="kW", stamp="end", columns=reactive)


def _trade_street(read: Read) -> pd.DataFrame:
    options = {"columns": {"power_kw": "RealPower"}, "unit": "kW", "stamp": "end"}
    meters = (read(f"ucsd_trade_street_{meter}.csv", **options) for meter in ("grid", "pv", "battery"))
    grid, pv, charge = (meter["power_kw"] for meter in meters)
    columns = {"load_kw": grid + pv - charge, "pv_kw": pv, "grid_kw": grid, "battery_charge_kw": charge}
    return pd.DataFrame(columns).loc["2016-10-25":"2018-09-19"]  # while all three meters ran


def _belgium_home(read: Read) -> pd.DataFrame:
    return read(
        "belgium_home.zip",
        clock="+01:00",
        unit="Wh",
        load=["Appliances", "lights"],
        temperature={"column": "T_out", "unit": "C"},
        columns={"appliances_kw": "Appliances", "lights_kw": "lights"},
        ignore=["rv1", "rv2"],  # random numbers that the authors added
    )


def _pjm_east(read: Read) -> pd.DataFrame:
    return read("pjm_east.csv", load="PJME_MW", stamp="end")


SITES = {
    site.name: site
    for site in (
        PublicSite(
            "aew_aargau_b",
            "A Swiss business with 160 kW of PV. 15 minutes, 2019.",
            "AEW Energie AG, github.com/ehackdays/PV-Optimisation. Public domain (PDDL 1.0).",
            *("Europe/Zurich", "CH-AG", 47.4, 8.15, "CHF", 100, "2019-08-12", _aew),
        ),
        PublicSite(
            "honda_offenbach",
            "A German research campus with PV, CHP, weather and, from 2021, prices. Hourly, 2018-2023.",
            "Honda Research Institute Europe (Engel et al. 2025, doi:10.5061/dryad.73n5tb363), CC0. "
            "Prices: Bundesnetzagentur | SMARD.de, reported as CC BY 4.0. "
            "Both come from third parties' copies.",
            *("Europe/Berlin", "DE-HE", 50.09, 8.84, "EUR", 500, "2023-08-14", _honda),
        ),
        PublicSite(
            "rye_microgrid",
            "A Norwegian farm and three homes with PV, wind, weather and prices. Hourly, 2020-2021.",
            "TrønderEnergi, github.com/TronderEnergi/tronderenergi-ai-hackathon-2021. It states no licence.",
            *("Europe/Oslo", "NO", 63.413, 10.113, "NOK", 200, "2020-09-07", _rye),
        ),
        PublicSite(
            "ucsd_student_services",
            "A campus office building in San Diego. 15 minutes, 2016-2020.",
            UCSD,
            *("America/Los_Angeles", "US-CA", 32.88, -117.24, "USD", 200, "2019-09-09", _student_services),
        ),
        PublicSite(
            "ucsd_trade_street",
            "A microgrid with PV and a battery in San Diego. 15 minutes, 2016-2018.",
            UCSD,
            *("America/Los_Angeles", "US-CA", 32.89, -117.17, "USD", 200, "2018-06-12", _trade_street),
        ),
        PublicSite(
            "belgium_home_sensors",
            "A house's appliances and lights, with 18 room sensors and weather. 10 minutes, 2016.",
            "Candanedo et al. 2017, UCI Machine Learning Repository, from a third party's copy. "
            "Licence not verified.",
            *("Europe/Brussels", "BE", 50.5, 3.8, "EUR", 5, "2016-05-17", _belgium_home),
        ),
        PublicSite(
            "pjm_east_grid",
            "The load of a regional grid in the eastern United States, not a building. Hourly, 2002-2018.",
            "PJM Interconnection, from a third party's copy. Licence not verified.",
            *("America/New_York", "US", 40.0, -75.2, "USD", 1_000_000, "2018-07-17", _pjm_east),
        ),
    )
}


def public_site(name: str) -> PublicSite:
    """Return the site of that name, in any letter case."""
    if (key := word(name)) not in SITES:
        close = [known for known in SITES if key in known] or get_close_matches(key, SITES, n=1)
        advice = f"Did you mean '{close[0]}'?" if close else f"The sites are: {', '.join(SITES)}."
        raise UserError(f"There is no public site '{name}'. {advice}")
    return SITES[key]


def download_history(site: PublicSite, cache: Path, mirror: str | None = None) -> pd.DataFrame:
    """Return a site's tidy history. Its original files are checked against pinned checksums.

    `mirror` is an address or a folder that holds those files, under their names in the catalogue.
    """

    def read(file: str, **options: Any) -> pd.DataFrame:
        return read_table(_original(file, cache, mirror), site.timezone, ReadOptions(**options)).frame

    history = site.build(read)
    return history[["load_kw", *history.columns.drop("load_kw")]].round(5)


def _original(file: str, cache: Path, mirror: str | None) -> Path:
    catalogue = csv.DictReader(files(__package__).joinpath("catalog.csv").read_text().splitlines())
    entry = next(entry for entry in catalogue if entry["file"] == file)
    url = f"{mirror.rstrip('/')}/{file}" if mirror else entry["url"]
    pooch.get_logger().setLevel(logging.WARNING)
    try:
        if "://" not in url:
            pooch.hashes.hash_matches(url, entry["sha256"], strict=True)
            return Path(url)
        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
        return Path(pooch.retrieve(url, f"sha256:{entry['sha256']}", file, cache, downloader=downloader))
    except OSError as error:  # the errors of `requests` are among these
        raise UserError(
            f"Cannot get {url} ({type(error).__name__}). Check the connection, or save it as {file} in a "
            "folder and name that with --mirror."
        ) from error
    except ValueError as error:
        raise UserError(
            f"{url} does not have the expected checksum, so it was not used. Try again, or name another "
            "source with --mirror."
        ) from error
