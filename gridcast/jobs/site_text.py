"""The commented site file that `init` and `datasets fetch` write."""

import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tomli_w

from gridcast.site import FORMAT_VERSION
from gridcast_core.errors import UserError
from gridcast_datasets.currencies import PER_EURO, currency_code

EXAMPLE = "# an example: enter yours"
EXAMPLE_REMARK = """\
# Reports repeat this. Delete it once the examples are gone.
remarks = ["The battery or the tariff is an example. Enter the real ones before acting on a plan."]
"""


@dataclass(frozen=True)
class SiteDraft:
    """What is known about a new site. What is None gets a labelled example, or a line to fill in."""

    name: str
    timezone: str | None
    history: Sequence[Mapping[str, Any]]
    example_battery_kwh: float
    has_prices: bool = False
    country: str | None = None
    latitude: float | None = None
    longitude: float | None = None
    currency: str | None = None
    import_price: float | None = None
    export_price: float | None = None
    battery_kwh: float | None = None
    battery_kw: float | None = None
    battery_cost_per_kwh: float | None = None
    comments: Sequence[str] = ()

    def text(self) -> str:
        parts = (self._place(), self._data(), _OPTIONAL, self._tariff(), self._battery(), _DEVICE)
        return "".join(map(_comment, self.comments)) + "\n".join(parts)

    def _money(self, key: str, given: float | None, euros: float) -> str:
        """Return the line for an amount. An example is sized for the currency, or else asked for."""
        if given is not None:
            return f"{key} = {_toml(given)}"
        if (per_euro := PER_EURO.get(currency_code(self.currency or "EUR"))) is None:
            raise UserError(
                f"gridcast has no example prices in '{self.currency}'. Give its ISO code, such as INR, "
                "or give --import-price, --export-price and --battery-cost-per-kwh."
            )
        return _given_or_example(key, None, float(f"{euros * per_euro:.2g}"))

    def _place(self) -> str:
        return f"""
format_version = {FORMAT_VERSION}
name = {_toml(self.name)}  # shown in reports; give each of your sites its own
{_line("timezone", self.timezone, "Europe/Berlin")}  # required: the site's own clock
{_line("country", self.country, "DE")}  # for public holidays; a region may follow, as in "DE-HE"
{_line("latitude", self.latitude, 50.09)}  # for the sun and the weather
{_line("longitude", self.longitude, 8.84)}
""".lstrip("" if self.comments else "\n")

    def _data(self) -> str:
        sources = "".join(
            f"    {_toml(source if len(source) > 1 else source['path'])},\n" for source in self.history
        )
        return f"""\
[data]
# Paths are relative to this file. "meter-*.csv" reads every export that matches.
history = [
{sources}]
# future = "tomorrow.csv"  # known ahead: prices, and a forecast of temp_c and ghi_wm2
"""

    def _tariff(self) -> str:
        if self.import_price is None and self.has_prices:
            fees = self._money("import_adder_per_kwh", None, 0.12)
            buying = f'import_price = "price_per_kwh"  # the column of that name, plus these fees\n{fees}'
        else:
            buying = self._money("import_price", self.import_price, 0.16)
        example_hours = self.import_price is None and not self.has_prices
        peak_price = self._money("import_price", self.import_price and round(2 * self.import_price, 6), 0.30)
        period = f'[[tariff.period]]\ndays = "mon-fri"\nstart = "07:00"\nend = "20:00"\n{peak_price}\n'
        stated = self.import_price, self.export_price, self.battery_kwh, self.battery_cost_per_kwh
        remark = EXAMPLE_REMARK if None in stated else ""
        return f"""\
[tariff]
{_line("currency", self.currency, "EUR")}
{buying}
{self._money("export_price", self.export_price, 0.06)}
# import_factor = 1.19  # VAT, if you pay it and the prices above leave it out
# reexport = false  # if energy bought from the grid may not be sold back to it
# demand_charge_per_kw = 12  # on each calendar month's peak
{remark}
# Time of use: this price replaces import_price in these hours.
{period if example_hours else textwrap.indent(period, "# ")}"""

    def _battery(self) -> str:
        power_kw = (self.battery_kwh or self.example_battery_kwh) / 2
        return f"""\
[[battery]]
name = "store"
{_given_or_example("capacity_kwh", self.battery_kwh, self.example_battery_kwh)}
{_given_or_example("charge_kw", self.battery_kw, power_kw)}
{_given_or_example("discharge_kw", self.battery_kw, power_kw)}
# The rest is typical of a lithium iron phosphate system. Check it against the data sheet.
charge_efficiency = 0.95
discharge_efficiency = 0.95
soc_min = 0.1
soc_max = 0.9
# dc_coupled = true  # on a hybrid inverter, whose pv.inverter_kw it shares with the PV
# grid_charging = false  # if it may charge from your own surplus only
cell = "lfp_naumann"
# The price of a new battery, in the tariff's currency, sets the price of wear.
{self._money("replacement_cost_per_kwh", self.battery_cost_per_kwh, 300)}
"""


_OPTIONAL = """\
# [weather]  # fetch forecasts and past weather from Open-Meteo, which then learns the coordinates

# [prices]  # fetch day-ahead prices; then set import_price = "price_per_kwh" and its adder under [tariff]
# source = "energy_charts"  # or entsoe, awattar, octopus, tibber
# zone = "DE-LU"

# [grid]
# import_limit_kw = 250
# export_limit_kw = 250

# [pv]
# curtailable = true
# inverter_kw = 80  # its AC limit. For a hybrid inverter, also set dc_coupled in [[battery]]
# size_kwp = 100  # with tilt and azimuth, only for a new array that has no history
# tilt_deg = 30
# azimuth_deg = 180
"""

_DEVICE = """\
# [[ev]]  # a vehicle whose charging the plan may move
# name = "van"
# max_kw = 11
# arrive = "08:00"
# depart = "17:00"
# energy_kwh = 30
# days = "workdays"  # leaves out weekends, public holidays and closures
"""


def _comment(text: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    return textwrap.fill(printable, 110, initial_indent="# ", subsequent_indent="#   ") + "\n"


def _toml(value: Any) -> str:
    """Format a value on one line, which `tomli_w` does only for the simple ones."""
    if isinstance(value, Mapping):
        keys = [key if key.isidentifier() and key.isascii() else json.dumps(key) for key in value]
        pairs = [f"{key} = {_toml(item)}" for key, item in zip(keys, value.values(), strict=True)]
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list | tuple):
        return _toml(value[0]) if len(value) == 1 else f"[{', '.join(map(_toml, value))}]"
    whole = isinstance(value, float) and value.is_integer()
    return tomli_w.dumps({"_": int(value) if whole else value}).removeprefix("_ = ").strip()


def _line(key: str, value: Any, example: Any) -> str:
    return f"# {key} = {_toml(example)}" if value is None else f"{key} = {_toml(value)}"


def _given_or_example(key: str, value: float | None, example: float) -> str:
    return f"{key} = {_toml(example)}  {EXAMPLE}" if value is None else f"{key} = {_toml(value)}"
