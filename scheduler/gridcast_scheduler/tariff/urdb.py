"""Records of the OpenEI Utility Rate Database (URDB), translated into `[tariff]` settings.

Every field is modelled, known to be descriptive, or refused by name. None is dropped.
"""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

from gridcast_core.files import read_text
from gridcast_scheduler.tariff.hours import MONTHS

Record = dict[str, Any]

DESCRIPTIVE = {
    *("label", "uri", "name", "utility", "eiaid", "sector", "country", "description", "servicetype"),
    *("source", "sourceparent", "supersedes", "supercedes", "revisions", "approved", "is_default"),
    *("startdate", "enddate", "latest_update", "phasewiring", "voltagecategory"),
    *("voltageminimum", "voltagemaximum", "basicinformationcomments", "energycomments", "demandcomments"),
    *(f"peak{kind}{bound}" for kind in ("kwcapacity", "kwhusage") for bound in ("min", "max", "history")),
    # These qualify a field that is refused itself.
    *("coincidentrateunit", "coincidentschedule", "coincidentrateschedule", "minchargeunits"),
    "fixedchargeeaaddl",  # for further meters; a site has one
}
FREE_TEXT = ("energyattrs", "demandattrs", "fixedattrs")
DEMAND_UNITS = ("flatdemandunit", "demandrateunit", "demandunits")
REFUSED = {
    "coincidentratestructure": "a charge on demand at the time of the utility's own peak",
    "demandreactivepowercharge": "a charge on reactive power",
    "demandratchetpercentage": "a ratchet that differs by month",
    "fueladjustmentsmonthly": "a monthly fuel adjustment",
    "mincharge": "a minimum charge",
    "minmonthlycharge": "a minimum charge",
    "annualmincharge": "a minimum charge",
}


def urdb_settings(path: Path) -> Record:
    """Return the `[tariff]` keys that bill as the record in a JSON file does."""
    record = _read(path)
    refused: list[str] = []
    try:
        settings = {
            "currency": "USD" if record.get("country", "USA") == "USA" else "",
            "period": list(_periods(record, refused)),
            "demand": [*_flat_demand(record, refused), *_timed_demand(record, refused)],
            "net_metering": _net_metering(record, refused),
            "remarks": list(_remarks(record)),
            **_fixed(record, refused),
        }
        if minutes := record.pop("demandwindow", None):
            settings["demand_interval_minutes"] = minutes
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is not a whole URDB record ({cause}). Download it again.") from None
    units = {key: record.pop(key, "kW") for key in DEMAND_UNITS}
    refused += [
        f"{key} (demand in {unit})" for key, unit in units.items() if unit != "kW" and settings["demand"]
    ]
    refused += [
        f"{key} ({REFUSED.get(key, 'an unknown field')})"
        for key, value in record.items()
        if key not in DESCRIPTIVE and _has_effect(value)
    ]
    if refused:
        raise ValueError(
            f"{path} has charges that gridcast does not model: {'; '.join(dict.fromkeys(refused))}. "
            "Enter the prices that apply to your site under [tariff] instead."
        )
    return settings


def _read(path: Path) -> Record:
    try:
        content = json.loads(read_text(path))
    except ValueError as error:
        raise ValueError(f"{path} is not JSON ({error}). Download the record as JSON.") from None
    records = content.get("items", [content]) if isinstance(content, dict) else content
    if not isinstance(records, list) or len(records) != 1 or not isinstance(records[0], dict):
        raise ValueError(f"{path} must hold exactly one URDB record. Keep only your own rate.")
    return {key.lower(): value for key, value in records[0].items() if value is not None}


def _has_effect(value: Any) -> bool:
    return any(map(_has_effect, value)) if isinstance(value, list) else bool(value)


def _tiers(record: Record, key: str, refused: list[str]) -> list[Record]:
    """Take a rate structure out of the record, and return each period's one tier with its whole `price`."""
    periods = []
    for tiers in record.pop(key):
        prices = [{"price": t.get("rate", 0) + t.get("adj", 0), "sell": t.get("sell")} for t in tiers]
        if any(price != prices[0] for price in prices):
            refused.append(f"{key} (tiers in {tiers[0].get('unit', 'kW' if 'demand' in key else 'kWh')})")
        unknown = {name for tier in tiers for name in tier} - {"rate", "adj", "sell", "unit", "max"}
        refused += [f"{key}.{name} (an unknown field)" for name in sorted(unknown)]
        periods.append(prices[0])
    return periods


def _blocks(record: Record, kind: str) -> Iterator[tuple[int, Record]]:
    """Take the two 12 x 24 schedules out of the record, and yield each run of hours with its period."""
    for days, key in (("mon-fri", f"{kind}weekdayschedule"), ("sat-sun", f"{kind}weekendschedule")):
        rows = record.pop(key)
        if [len(row) for row in rows] != [24] * len(MONTHS):
            raise ValueError(f"{key} is not 12 months of 24 hours")
        for row in dict.fromkeys(map(tuple, rows)):
            months = [month for month, other in enumerate(rows, 1) if tuple(other) == row]
            for period, run in groupby(range(24), key=row.__getitem__):
                hours = list(run)
                yield int(period), {"months": months, "days": days, "start": hours[0], "end": hours[-1] + 1}


def _periods(record: Record, refused: list[str]) -> Iterator[Record]:
    tiers = _tiers(record, "energyratestructure", refused)
    for period, hours in _blocks(record, "energy"):
        yield {**hours, "import_price": tiers[period]["price"], "export_price": tiers[period]["sell"]}


def _ratchet(record: Record) -> Record:
    """Take the lookback out of the record, so that only the first charge to ask has it."""
    ratchet = {
        "ratchet": record.pop("lookbackpercent", 0),
        "ratchet_months": record.pop("lookbackrange", 0) or 11,
    }
    if set_in := [month for month, counts in enumerate(record.pop("lookbackmonths", ()), 1) if counts]:
        ratchet["ratchet_set_in"] = set_in
    return ratchet


def _flat_demand(record: Record, refused: list[str]) -> Iterator[Record]:
    if not record.get("flatdemandstructure"):
        record.pop("flatdemandmonths", None)
        return
    tiers = _tiers(record, "flatdemandstructure", refused)
    seasons = [int(season) for season in record.pop("flatdemandmonths")]
    if len(seasons) != len(MONTHS):
        raise ValueError("flatdemandmonths is not 12 months long")
    ratchet = _ratchet(record)
    for season in sorted(set(seasons)):
        months = [month for month, other in enumerate(seasons, 1) if other == season]
        yield {"months": months, "charge_per_kw": tiers[season]["price"], **ratchet}


def _timed_demand(record: Record, refused: list[str]) -> Iterator[Record]:
    if not record.get("demandratestructure"):
        record.pop("demandweekdayschedule", None)
        record.pop("demandweekendschedule", None)
        return
    tiers = _tiers(record, "demandratestructure", refused)
    blocks = [(period, hours) for period, hours in _blocks(record, "demand") if tiers[period]["price"]]
    ratchet = _ratchet(record)
    if not ratchet["ratchet"]:
        for period, hours in blocks:
            yield {**hours, "name": f"period_{period + 1}", "charge_per_kw": tiers[period]["price"]}
        return
    # With a lookback, SAM bills every period of a month on one demand: the ratcheted peak of all hours.
    for month in range(1, len(MONTHS) + 1):
        periods = {period for period, hours in blocks if month in hours["months"]}
        yield {"months": [month], "charge_per_kw": sum(tiers[k]["price"] for k in periods), **ratchet}


def _net_metering(record: Record, refused: list[str]) -> bool:
    implied = "Net Metering" if record.pop("usenetmetering", False) else "Net Billing Instantaneous"
    rule = record.pop("dgrules", implied)
    if rule not in ("Net Metering", "Net Billing Instantaneous"):
        refused.append(f"dgrules ({rule})")
    return bool(rule == "Net Metering")


def _fixed(record: Record, refused: list[str]) -> Mapping[str, float]:
    monthly = record.pop("fixedmonthlycharge", 0)
    unit = record.pop("fixedchargeunits", "$/month")
    if "fixedchargefirstmeter" not in record:
        return {"fixed_per_month": monthly}
    charge = record.pop("fixedchargefirstmeter")
    if unit not in ("$/day", "$/month", "$/year"):
        refused.append(f"fixedchargeunits ({unit})")
    return (
        {"fixed_per_day": charge}
        if unit == "$/day"
        else {"fixed_per_month": charge / (12 if unit == "$/year" else 1)}
    )


def _remarks(record: Record) -> Iterator[str]:
    """Yield the terms that a record gives only in words, such as discounts for a higher voltage."""
    for key in FREE_TEXT:
        terms = [f"{name.strip()}: {text}" for term in record.pop(key, ()) for name, text in term.items()]
        if terms:
            yield f"The tariff's {key} are free text and are not billed ({'; '.join(terms)})."
