"""Plan a day from DataFrames, with no site file. The office is simulated.

python examples/first_plan.py
"""

from datetime import date

import gridcast
from gridcast_datasets.demo import TIMEZONE, simulate_office

office = simulate_office(date(2025, 4, 1), date(2025, 6, 18))
history = office.loc[:"2025-06-17 11:00"]
weather_forecast = office.loc["2025-06-17 12:00":, ["temp_c", "ghi_wm2"]]

site = gridcast.Site.parse(
    {
        "name": "Office (simulated)",
        "timezone": TIMEZONE,
        "country": "US",
        "tariff": {
            "currency": "USD",
            "import_price": 0.09,
            "demand_charge_per_kw": 14,
            "period": [{"start": "16:00", "end": "21:00", "import_price": 0.28}],
        },
        "battery": [{"capacity_kwh": 200, "charge_kw": 100, "discharge_kw": 100}],
        "forecast": {"folder": "out/first-plan/models"},
    },
    "the example",
)

day = gridcast.plan(site, issued_at="2025-06-17T12:00", soc=0.5, history=history, future=weather_forecast)
day.save("out/first-plan")
for reason in day.plan.reasons:
    print(reason.sentence)
print(f"On the forecast, the plan saves {day.saving:.2f} USD. Open out/first-plan/report.html.")
