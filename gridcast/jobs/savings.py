"""What the batteries took off one month's bill, and what they might have."""

import re
from datetime import date, timedelta
from pathlib import Path

import pandas as pd

from gridcast.inputs import Inputs
from gridcast.jobs.simulate import RETRAIN_DAYS
from gridcast.results.month_savings import MonthSavings
from gridcast.site import Site
from gridcast.studies.finance import assumed_prices
from gridcast.studies.metered import MeteredMonth, metered_month
from gridcast.studies.recorded_days import recorded_days
from gridcast.studies.replay import BASELINE, DEFAULT, FORESIGHT, compare
from gridcast_core.errors import UserError
from gridcast_scheduler.tariff.periods import BillingPeriod


def billing_month(site: Site, month: str | None, today: date) -> BillingPeriod:
    """Return the billing month that begins in a calendar month. By default it is the last that has ended."""
    billing_day = site.required_tariff().billing_day
    if month is None:
        return BillingPeriod.around(today, 1, billing_day).shifted(-1)
    if not (match := re.fullmatch(r"((?:19|2\d)\d\d)[-/](0?[1-9]|1[0-2])", month.strip())):
        raise UserError(f"'{month}' is not a month. Write it as 2026-12.")
    return BillingPeriod.around(date(int(match[1]), int(match[2]), billing_day), 1, billing_day)


def month_savings(
    inputs: Inputs, meter: pd.DataFrame, month: BillingPeriod, cache: Path | None
) -> MonthSavings:
    """Bill the meter's readings, and replay the same days on gridcast's plans and with perfect foresight."""
    site, tariff = inputs.site, inputs.site.required_tariff()
    metered = metered_month(inputs, meter, month)
    might_have, replay_notes = _might_have(inputs, metered, cache)
    notes = [*tariff.hidden_peaks(inputs.step), *tariff.remarks, *metered.notes, *replay_notes]
    by_cell_model = [battery for battery in site.battery if battery.wear_cost_per_kwh is None]
    notes += dict.fromkeys(assumed_prices(by_cell_model, "replacement_cost_per_kwh"))
    if metered.start.peaks:
        notes.append(
            "Earlier months' peaks bear on this one's demand charges. Both bills take them as metered."
        )
    if tariff.has_yearly_charge:
        notes.append(
            "A month pays all that it adds to the year's demand charge, and nothing if it adds none."
        )
    span = metered.first, metered.first + timedelta(days=metered.days - 1)
    return MonthSavings(
        site, month.name, span, metered.with_battery, metered.without_battery, might_have, notes
    )


def _might_have(
    inputs: Inputs, metered: MeteredMonth, cache: Path | None
) -> tuple[dict[str, dict[str, float]], list[str]]:
    try:
        recorded = recorded_days(inputs, metered.first, metered.days, RETRAIN_DAYS, cache=cache)
    except UserError as error:
        return {}, [f"The month could not be replayed on gridcast's plans. {error}"]
    runs = compare(inputs.site, recorded.days, metered.start, ("planned_devices", FORESIGHT))
    baseline = runs.get("planned_devices", runs[BASELINE]).totals
    saved = {
        name: {part: baseline[part] - runs[name].totals[part] for part in ("energy", "demand", "other")}
        | {"wear": runs[name].totals["wear"]}
        for name in (DEFAULT, FORESIGHT)
    }
    failed = len(runs[DEFAULT].failures)
    return saved, [*[f"In the replay, {failed} plans could not be made."] * bool(failed), *recorded.notes]
