import numpy as np
import pandas as pd
from typer.testing import CliRunner

from gridcast.cli.app import app
from gridcast.studies.operators import Stretch
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook

ZONE = "Europe/Berlin"
DEAR_EVENINGS = {"import_price": 0.1, "period": [{"start": "16:00", "end": "20:00", "import_price": 0.4}]}
IDEAL = {
    "capacity_kwh": 10,
    "charge_kw": 5,
    "discharge_kw": 5,
    "charge_efficiency": 1,
    "discharge_efficiency": 1,
    "soc_min": 0,
    "soc_max": 1,
}


def microgrid(tariff=DEAR_EVENINGS, tables=None, **battery):
    return Microgrid.parse(
        {"timezone": ZONE, "tariff": tariff, "battery": [IDEAL | battery], **(tables or {})}, "site"
    )


def day_of(actual, forecast=None, scenarios=None, past=None):
    forecast = actual if forecast is None else actual.assign(load_kw=forecast)
    return [
        Stretch(Outlook(forecast, {} if scenarios is None else {"load_kw": scenarios}, past=past), actual)
    ]


def steady_days(count, load_kw=5.0, start="2025-06-01", hours=1, forecast=None):
    index = pd.date_range(start, periods=count * 24 // hours, freq=f"{hours}h", tz=ZONE)
    frame = pd.DataFrame({"load_kw": np.resize(load_kw, len(index)).astype(float)}, index)
    return [day_of(frame.iloc[k : k + 24 // hours], forecast) for k in range(0, len(index), 24 // hours)]


def office(days=40, start="2025-03-03", seed=0):
    """A simulated hourly history. By default it crosses the spring clock change on 30 March."""
    index = pd.date_range(start, periods=24 * days, freq="h", tz=ZONE, name="timestamp")
    random, hour = np.random.default_rng(seed), index.hour.to_numpy()
    working = (index.day_of_week < 5) & (hour >= 8) & (hour < 19)
    sun = np.sin((hour - 6) / 12 * np.pi).clip(0) * random.uniform(0.2, 1, days).repeat(24)
    return pd.DataFrame(
        {"load_kw": 4 + 8 * working + random.uniform(0, 2, len(index)), "pv_kw": 12 * sun}, index
    )


SITE_FILE = """
name = "Office <b>"
timezone = "Europe/Berlin"
[data]
history = "meter.csv"
[forecast]
model = "seasonal_naive"
[planning]
scenarios = 5
[tariff]
currency = "EUR"
import_price = 0.12
export_price = 0.03
demand_charge_per_kw = 8
[[tariff.period]]
start = "16:00"
end = "20:00"
import_price = 0.4
[[battery]]
capacity_kwh = 20
charge_kw = 10
discharge_kw = 10
replacement_cost_per_kwh = 200
"""


def command(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def write_site(folder, history=None, extra=""):
    (office() if history is None else history).to_csv(folder / "meter.csv")
    (folder / "site.toml").write_text(SITE_FILE + extra)
    return folder / "site.toml"
