import json

import pytest
from pytest import approx

from gridcast_core.errors import UserError
from gridcast_scheduler.tariff import Tariff
from tests.tariff.pysam import ACCEPTED, gridcast_bill, pysam_bill, real_year

ALL_DAY = [[0] * 24] * 12
RECORD = {
    "energyratestructure": [[{"rate": 0.1, "adj": 0.02, "unit": "kWh"}]],
    "energyweekdayschedule": ALL_DAY,
    "energyweekendschedule": ALL_DAY,
    "flatdemandstructure": [[{"rate": 10}]],
    "flatdemandmonths": [0] * 12,
}


def load(folder, content, **keys):
    (folder / "rate.json").write_text(json.dumps(content))
    return Tariff.parse({"URDB": "rate.json", **keys}, folder / "site.toml")


@pytest.fixture(scope="module")
def year(data_folder):
    return real_year(data_folder)


@pytest.mark.real_data
@pytest.mark.parametrize("pv_share", [0, 0.4])
@pytest.mark.parametrize("name", ACCEPTED)
def test_a_real_years_bill_agrees_with_pysam(data_folder, year, name, pv_share):
    case = data_folder / f"tariffs/{name}.json", year["load_kw"], pv_share * year["pv_kw"]
    assert gridcast_bill(*case) == approx(pysam_bill(*case), rel=1e-3)


@pytest.mark.real_data
def test_a_ratchet_agrees_with_pysam(tmp_path, year):
    load(tmp_path, RECORD | {"lookbackpercent": 0.95, "lookbackrange": 11, "lookbackmonths": [True] * 12})
    case = tmp_path / "rate.json", year["load_kw"], 0 * year["pv_kw"]
    assert gridcast_bill(*case) == approx(pysam_bill(*case), rel=1e-3)


@pytest.mark.real_data
def test_a_lookback_on_time_of_use_demand_agrees_with_pysam(tmp_path, year):
    timed = {key: value for key, value in RECORD.items() if "flat" not in key} | {
        "demandratestructure": [[{"rate": 0}], [{"rate": 10}], [{"rate": 4}]],
        "demandweekdayschedule": [[0] * 8 + [2] * 4 + [1] * 6 + [0] * 6] * 7 + [[0] * 17 + [2] * 7] * 5,
        "demandweekendschedule": ALL_DAY,
    }
    load(tmp_path, timed | {"lookbackpercent": 0.95, "lookbackrange": 11, "lookbackmonths": [True] * 12})
    case = tmp_path / "rate.json", year["load_kw"], 0 * year["pv_kw"]
    assert gridcast_bill(*case) == approx(pysam_bill(*case), rel=1e-3)


def test_a_record_that_pays_nothing_for_export_says_so_until_the_site_decides(tmp_path):
    assert "export earns nothing" in load(tmp_path, RECORD).remarks[0]
    assert load(tmp_path, RECORD, export_price=0).remarks == ()
    assert load(tmp_path, RECORD, net_metering=True).remarks == ()
    assert load(tmp_path, RECORD | {"dgrules": "Net Metering"}).remarks == ()


def tiers(*prices, limits, **keys):
    return [
        {"rate": price, "max": limit, **keys} for price, limit in zip(prices, (*limits, 1e38), strict=True)
    ]


DAYTIME = [[0] * 8 + [1] * 12 + [0] * 4] * 12
TERMS = {
    "rising tiers": {"energyratestructure": [tiers(0.1, 0.15, 0.3, limits=(4000, 9000), unit="kWh")]},
    "daily tiers": {"energyratestructure": [tiers(0.2, 0.1, limits=[200], unit="kWh daily")]},
    "tiers by demand": {"energyratestructure": [tiers(0.2, 0.1, 0.05, limits=(60, 130), unit="kWh/kW")]},
    "tiers by time of use": {
        "energyratestructure": [tiers(low, high, limits=[5000]) for low, high in ((0.1, 0.12), (0.2, 0.35))],
        "energyweekdayschedule": DAYTIME,
    },
    "demand tiers": {
        "flatdemandstructure": [tiers(10, 14, 5, limits=(20, 50))],
        "demandratestructure": [tiers(1, 2, limits=[30]), tiers(9, 6, limits=[30])],
        "demandweekdayschedule": DAYTIME,
        "demandweekendschedule": ALL_DAY,
    },
    "monthly minimum": {"mincharge": 1800, "minchargeunits": "$/month", "fixedmonthlycharge": 100},
    "daily minimum": {"mincharge": 55, "minchargeunits": "$/day"},
    "yearly minimum": {"mincharge": 20_000, "minchargeunits": "$/year"},
}


@pytest.mark.real_data
@pytest.mark.parametrize(("pv_share", "rule"), [(0, "Net Metering"), (0.4, "Net Metering"), (0.4, None)])
@pytest.mark.parametrize("name", TERMS)
def test_tiers_and_minimums_agree_with_pysam(tmp_path, year, name, pv_share, rule):
    load(tmp_path, RECORD | TERMS[name] | ({"dgrules": rule} if rule else {}))
    case = tmp_path / "rate.json", year["load_kw"], pv_share * year["pv_kw"]
    assert gridcast_bill(*case) == approx(pysam_bill(*case), rel=1e-3)


@pytest.mark.parametrize(
    "extra",
    [
        {"minchargeunits": "$/kW", "mincharge": 50},
        {"demandreactivepowercharge": 0.4},
        {"dgrules": "Buy All Sell All"},
        {"flatdemandunit": "kVA"},
        {"energyratestructure": [tiers(0.1, 0.2, limits=[9], unit="kWh/hp")]},
        {"energyratestructure": [[{"rate": 1, "max": 9, "sell": 1}, {"rate": 1, "sell": 2}]]},
        {"somethingnew": 3},
    ],
)
def test_a_field_that_is_not_modelled_is_refused_by_name(tmp_path, extra):
    with pytest.raises(UserError, match=next(iter(extra))):
        load(tmp_path, RECORD | extra)


def test_the_api_response_is_read_and_the_sites_own_keys_win(tmp_path):
    record = RECORD | {"mincharge": 0, "energyattrs": [{"Voltage discount": "-0.001"}]}
    tariff = load(tmp_path, {"items": [record]}, export_price=0.04)
    assert [period.import_price for period in tariff.period] == approx([0.12, 0.12])
    assert tariff.export_price == 0.04
    assert "Voltage discount" in tariff.remarks[0]
    assert Tariff.model_validate(tariff.model_dump()) == tariff


@pytest.mark.parametrize("content", [{"items": []}, {"name": "x"}, RECORD | {"energyweekdayschedule": [[0]]}])
def test_a_broken_record_names_its_file(tmp_path, content):
    with pytest.raises(UserError, match=r"rate\.json"):
        load(tmp_path, content)
