"""A battery's prices, as rows of a page's assumptions."""

from collections.abc import Iterable

from gridcast.report.page import money
from gridcast_scheduler.assets.battery import Battery


def price_rows(batteries: Iterable[Battery], currency: str) -> list[tuple[str, str]]:
    rows = []
    for battery in batteries:
        cells = f"Cells ({battery.cell_model.name}), for each kWh"
        rows.append((cells, money(battery.replacement_cost_per_kwh, currency, 0)))
        rows.append(("Inverter, for each kW", money(battery.cost_per_kw, currency, 0)))
    return list(dict.fromkeys(rows))
