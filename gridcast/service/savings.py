"""What the batteries have taken off the running month's bill."""

from typing import Any

from gridcast.service.history import JoinedHistory
from gridcast_core.days import day_start
from gridcast_core.names import column_name
from gridcast_scheduler.tariff import bill
from gridcast_scheduler.tariff.periods import BillingPeriod


def saving_so_far(history: JoinedHistory) -> dict[str, Any] | None:
    """Bill the metered exchange with and without the batteries' power and standby. Wear is not counted."""
    site, tariff = history.site, history.site.required_tariff()
    period = BillingPeriod.around(history.start.date(), 1, tariff.billing_day)
    since = day_start(period.first_day, site.timezone)
    month = history.frame.loc[since : history.start - history.step]
    columns = [battery.column for battery in site.battery]
    battery_kw = history.means.reindex(index=month.index, columns=columns).sum(axis=1, min_count=1)
    prices = month.reindex(columns=list(map(column_name, tariff.columns))).ffill().bfill()
    if "grid_kw" not in month or len(month) < 2 or battery_kw.isna().all() or prices.isna().any(axis=None):
        return None
    rates, grid_kw = tariff.rates(prices), month["grid_kw"]
    paid = bill(rates, grid_kw.fillna(0))
    unaided = bill(rates, (grid_kw + (battery_kw - site.standby_kw).fillna(0)).fillna(0))
    return {
        "since": battery_kw.first_valid_index(),
        "saving": unaided.total - paid.total,
        "energy": unaided.energy - paid.energy,
        "demand": unaided.demand - paid.demand,
    }
