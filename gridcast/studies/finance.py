"""From what batteries saved and when they were replaced, to the owner's cash flows and their worth."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import brentq

from gridcast.life_settings import YEAR_DAYS, LifeSettings
from gridcast.studies.economics import Investment
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.battery import Battery

PRICE_SWING, RATE_SWING = 0.2, 0.02
"""How far the sensitivities move the prices, as a share, and the discount rate."""
MOST_PRICE_FACTOR = 1000.0
PRICED = {"replacement_cost_per_kwh": "kWh of cells", "cost_per_kw": "kW of inverter"}


def assumed_prices(batteries: Sequence[Battery], *keys: str) -> list[str]:
    """Say which of these prices the site file leaves at their defaults."""
    return [
        f"A {PRICED[key]} is taken to cost {getattr(battery, key):g}. Set {key} under [[battery]]."
        for battery in batteries
        for key in keys
        if key not in battery.model_fields_set
    ]


@dataclass(frozen=True)
class Holding:
    """One battery's place at the site, as its owner pays for it."""

    battery: Battery
    replaced_on: Sequence[int] = ()
    """The days, counted from 1, at whose end its cells are replaced."""
    life_at_start: float = 1.0
    life_at_end: float = 1.0
    """The shares of the cells' life that their health leaves."""

    @property
    def cells_price(self) -> float:
        return self.battery.replacement_cost_per_kwh * self.battery.capacity_kwh

    @property
    def inverter_price(self) -> float:
        return self.battery.cost_per_kw * self.battery.power_kw


@dataclass(frozen=True)
class Finance:
    settings: LifeSettings
    holdings: Sequence[Holding]
    savings: Floats
    """What each day saves at today's tariff."""

    def investment(self, price_factor: float = 1.0, tariff_factor: float = 1.0) -> Investment:
        """Return the cash flows. Prices move once a year, and the first year has today's."""
        settings, days = self.settings, len(self.savings)
        year, service_days = np.arange(days) // YEAR_DAYS, settings.service_days
        price_index = price_factor * (1 - settings.battery_price_decline) ** year
        capacity_kwh = sum(holding.battery.capacity_kwh for holding in self.holdings)
        expenses = np.full(days, settings.upkeep_per_kwh_year * capacity_kwh / YEAR_DAYS)
        equipment = sum(h.cells_price * h.life_at_start + h.inverter_price for h in self.holdings)
        purchase = price_factor * (settings.installation_cost + equipment)
        grant = min(settings.grant, purchase)
        tax_credit = settings.tax_credit * (purchase - grant)
        # Were subsidised equipment valued at its full price, buying it and doing nothing would pay.
        paid_share, residual = 1 - (grant + tax_credit) / (purchase or 1), 0.0
        for holding in self.holdings:
            for price, replaced_on, life_left in (
                (holding.cells_price, holding.replaced_on, holding.life_at_end),
                (holding.inverter_price, range(service_days, days, service_days), 1.0),
            ):
                rows = np.array(replaced_on, dtype=int) - 1
                expenses[rows] += price * price_index[rows]
                age_days = days - max(replaced_on, default=0)
                share_left = max(min(life_left, 1 - age_days / service_days), 0)
                residual += price * price_index[-1] * share_left * (1 if replaced_on else paid_share)
        savings = tariff_factor * self.savings * (1 + settings.tariff_escalation) ** year
        return Investment(purchase, savings, expenses, residual, grant, tax_credit)

    def npv(self, price_factor: float = 1.0, tariff_factor: float = 1.0) -> float:
        return self.investment(price_factor, tariff_factor).npv(self.settings.discount_rate)

    def break_even_cost(self) -> float | None:
        """Return the installed price at which the NPV is zero, if all of the battery's prices move alike."""
        if not self.npv(0) > 0 > self.npv(MOST_PRICE_FACTOR):
            return None
        return self.investment(brentq(self.npv, 0, MOST_PRICE_FACTOR)).purchase

    def sensitivity(self) -> dict[str, list[dict[str, float]]]:
        """Return the NPV with one assumption lower and higher, and the battery run as before."""
        factors, rate = (1 - PRICE_SWING, 1 + PRICE_SWING), self.settings.discount_rate
        rates = max(rate - RATE_SWING, 0.0), rate + RATE_SWING
        return {
            "battery_price": [{"value": f, "npv": self.npv(price_factor=f)} for f in factors],
            "tariff": [{"value": f, "npv": self.npv(tariff_factor=f)} for f in factors],
            "discount_rate": [{"value": r, "npv": self.investment().npv(r)} for r in rates],
        }

    def figures(self) -> dict[str, Any]:
        """Return plain data, as in summary.json."""
        investment, rate = self.investment(), self.settings.discount_rate
        return {
            "first_year_saving": investment.savings[:YEAR_DAYS].mean() * YEAR_DAYS,
            "saving_per_year": investment.savings.mean() * YEAR_DAYS,
            "purchase": investment.purchase,
            "grant": investment.grant,
            "tax_credit": investment.tax_credit,
            "residual_value": investment.residual,
            "npv": investment.npv(rate),
            "annual_value": investment.annual_value(rate),
            "irr": investment.irr(),
            "payback_years": investment.payback_years(),
            "break_even_cost": self.break_even_cost(),
            "sensitivity": self.sensitivity(),
            "cash_flows": investment.by_year().reset_index().to_dict("records"),
        }
