import numpy as np
import pytest
from PySAM import Cashloan, Utilityrate5
from pytest import approx

from gridcast.life_settings import LifeSettings
from gridcast.studies.finance import Finance, Holding
from gridcast_core.errors import UserError
from tests.studies.helpers import microgrid

BATTERY = microgrid(replacement_cost_per_kwh=300, cost_per_kw=200).battery[0]
"""10 kWh and 5 kW: cells for 3,000 and an inverter for 1,000."""


def at_year_ends(amount, years):
    return np.tile(np.append(np.zeros(364), amount), years)


@pytest.fixture
def worked():
    settings = LifeSettings(
        years=3,
        discount_rate=0.1,
        installation_cost=1000,
        tariff_escalation=0.1,
        battery_price_decline=0.2,
        grant=500,
        tax_credit=0.2,
        service_life_years=4,
    )
    return Finance(settings, [Holding(BATTERY, [730], life_at_end=0.5)], at_year_ends(2000, 3))


def test_cash_flows_are_those_worked_by_hand(worked):
    # Start: -5,000 + 500. Year 1: 2,000 + 20% of 4,500. Year 2: 2,200, less new cells at 80% of 3,000.
    # Year 3: 2,420, with half of the cells and a quarter of the inverter left at 64% of their price.
    # The owner paid 3,600 of 5,000 for the first equipment, so that inverter counts 72%.
    figures = worked.figures()
    assert [year["net"] for year in figures["cash_flows"]] == approx([-4500, 2900, -200, 2420 + 960 + 115.2])
    assert figures["residual_value"] == approx(1075.2)
    assert figures["npv"] == approx(-4500 + 2900 / 1.1 - 200 / 1.21 + 3495.2 / 1.331)
    assert figures["payback_years"] == 3


def test_sensitivities_and_the_break_even_price_are_those_worked_by_hand(worked):
    savings, grant = 3 * 2000 / 1.1, 500 - 100 / 1.1 - 12.8 / 1.331
    equipment = 5000 - 1000 / 1.1 + 2400 / 1.21 - (960 + 128) / 1.331
    npvs = {key: [each["npv"] for each in both] for key, both in worked.sensitivity().items()}
    assert npvs["battery_price"] == approx([savings + grant - f * equipment for f in (0.8, 1.2)])
    assert npvs["tariff"] == approx([f * savings + grant - equipment for f in (0.8, 1.2)])
    assert npvs["discount_rate"] == approx(
        [-4500 + 2900 / r - 200 / r**2 + 3495.2 / r**3 for r in (1.08, 1.12)]
    )
    assert worked.break_even_cost() == approx(5000 * (savings + grant) / equipment)


@pytest.mark.parametrize(("years", "residual"), [(5, 4000 * 2 / 3), (15, 0)])
def test_the_service_life_caps_what_an_idle_battery_is_worth(years, residual):
    idle = Finance(LifeSettings(years=years), [Holding(BATTERY, life_at_end=0.98)], np.zeros(365 * years))
    assert idle.investment().residual == approx(residual)
    assert idle.break_even_cost() is None


def test_incentives_alone_never_make_an_idle_battery_pay():
    settings = LifeSettings(years=1, grant=1000, tax_credit=0.3)
    assert Finance(settings, [Holding(BATTERY)], np.zeros(365)).npv() < 0


def test_a_grant_never_passes_the_price():
    assert Finance(LifeSettings(grant=9000), [Holding(BATTERY)], np.zeros(365)).investment().cash[0] == 0


@pytest.mark.parametrize("key", ["tax_credit", "tariff_escalation", "battery_price_decline"])
def test_a_percentage_typed_for_a_share_is_refused(key):
    with pytest.raises(UserError, match=key):
        LifeSettings.parse({key: 3}, "life")


UNUSED_BY_SAM = {
    **{
        f"monthly_{flow}": [1] * 12
        for flow in ("batt_to_grid", "grid_to_batt", "grid_to_load", "system_to_grid")
    },
    **{
        f"batt_annual_{part}": [1] * 13
        for part in ("charge_energy", "charge_from_system", "discharge_energy")
    },
    "batt_capacity_percent": [100] * 8760 * 12,
    "grid_to_batt": [0] * 8760 * 12,
    "battery_total_cost_lcos": 0,
}
"""It asks for these, for its levelised cost of storage. The cash flows do not depend on them."""


def sams_savings():
    """A steady kW that is worth 900 in the first year, and 2% more in each of the next."""
    model, all_hours = Utilityrate5.new(), [[1] * 24] * 12
    inputs = {
        "analysis_period": 12,
        "inflation_rate": 0,
        "system_use_lifetime_output": 0,
        "gen": [1.0] * 8760,
        "load": [2.0] * 8760,
        "degradation": [0],
        "rate_escalation": [2],
        "ur_ec_sched_weekday": all_hours,
        "ur_ec_sched_weekend": all_hours,
        "ur_ec_tou_mat": [[1, 1, 1e38, 0, 900 / 8760, 0]],
    }
    for name, value in inputs.items():
        model.value(name, value)
    model.execute()
    return model


def cashloan(upkeep_per_year):
    """SAM's model of a cash purchase at 5,000, over 12 years, with new cells in the eighth."""
    savings = sams_savings()
    model = Cashloan.from_existing(savings)
    inputs = {
        "real_discount_rate": 6,
        "federal_tax_rate": [0],
        "state_tax_rate": [0],
        "debt_fraction": 0,
        "market": 0,
        "total_installed_cost": 5000,
        "system_capacity": 5,
        "om_fixed": [upkeep_per_year],
        "ibi_sta_amount": 500,
        "ibi_sta_amount_deprbas_fed": 1,
        "itc_fed_percent": [30],
        "itc_fed_percent_maxvalue": [1e38],
        "itc_sta_percent": [0],
        "itc_sta_percent_maxvalue": [1e38],
        "itc_fed_amount": [0],
        "itc_sta_amount": [0],
        "en_batt": 1,
        "batt_computed_bank_capacity": 10,
        "batt_replacement_option": 1,
        "batt_bank_replacement": [int(year == 8) for year in range(1, 13)],
        "batt_replacement_schedule_percent": [0],
        "om_batt_replacement_cost": [300],
        "om_replacement_cost_escal": -4,
        # SAM takes the residual value as given: 11/15 of the cells and 3/15 of the subsidised inverter.
        "salvage_percentage": 100 * (2200 + 200 * 0.9 * 0.7) * 0.96**11 / 5000,
    }
    for name, value in (inputs | UNUSED_BY_SAM).items():
        model.value(name, value)
    model.execute()
    return model.Outputs.cf_after_tax_cash_flow, model.Outputs.npv


@pytest.mark.parametrize("upkeep", [0, 4])
def test_cash_flows_equal_those_of_sams_cashloan(upkeep):
    settings = LifeSettings(
        years=12,
        installation_cost=1000,
        upkeep_per_kwh_year=upkeep,
        tariff_escalation=0.02,
        battery_price_decline=0.04,
        grant=500,
        tax_credit=0.3,
    )
    finance = Finance(settings, [Holding(BATTERY, [8 * 365])], at_year_ends(900, 12))
    cash_flows, npv = cashloan(10 * upkeep)
    assert finance.investment().by_year()["net"].tolist() == approx(cash_flows)
    if not upkeep:  # which SAM pays at each year's end, and gridcast day by day
        assert finance.npv() == approx(npv)
