"""Records of the OpenEI Utility Rate Database (URDB), translated into `[tariff]` settings.

Every field is modelled, known to be descriptive, or refused by name. None is dropped.
"""

import json
from collections.abc import Iterator, Mapping
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any, NamedTuple

from gridcast_core.files import read_text
from gridcast_scheduler.tariff.hours import MONTHS

Record = dict[str, Any]

DESCRIPTIVE = {
    *("label", "uri", "name", "utility", "eiaid", "sector", "country", "description", "servicetype"),
    *("source", "sourceparent", "supersedes", "supercedes", "revisions", "approved", "is_default"),
    *("startdate", "enddate", "latest_update", "phasewiring", "voltagecategory"),
    *("voltageminimum", "voltagemaximum", "basicinformationcomments", "energycomments", "demandcomments"),
    *(f"peak{kind}{bound}" for kind in ("kwcapacity", "kwhusage") for bound in ("min", "max", "history")),
    "fixedchargeeaaddl",  # for further meters; a site has one
}
FREE_TEXT = ("energyattrs", "demandattrs", "fixedattrs")
DEMAND_UNITS = ("flatdemandunit", "demandrateunit", "demandunits", "coincidentrateunit")
REFUSED = {
    "demandreactivepowercharge": "a charge on reactive power",
    "demandratchetpercentage": "a ratchet that differs by month",
    "fueladjustmentsmonthly": "a monthly fuel adjustment",
}
TIER_LIMITS = {"kwh": "from_kwh", "kwh daily": "from_kwh_per_day", "kwh/kw": "from_kwh_per_kw"}
COINCIDENT = (
    "The tariff's coincident demand is billed on the site's own peak in its scheduled hours, which is the "
    "most that it can be. The utility bills the import at the time of its own peak."
)


def urdb_settings(path: Path) -> Record:
    """Return the `[tariff]` keys that bill as the record in a JSON file does."""
    record = _read(path)
    refused: list[str] = []
    try:
        remarks = [COINCIDENT] if record.get("coincidentratestructure") else []
        settings = {
            "currency": "USD" if record.get("country", "USA") == "USA" else "",
            **_energy(record, refused),
            "demand": [
                *_flat_demand(record, refused),
                *_timed_demand(record, refused),
                *_coincident_demand(record, refused),
            ],
            "net_metering": _net_metering(record, refused),
            "remarks": [*remarks, *_remarks(record)],
            **_fixed(record, refused),
            **_minimum(record, refused),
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


class Tier(NamedTuple):
    start: float
    unit: str
    price: float
    sell: float | None


def _structure(record: Record, key: str, refused: list[str]) -> list[list[Tier]]:
    """Take a rate structure out of the record, and return each period's tiers with their whole prices."""
    periods = []
    for given in record.pop(key):
        unknown = {name for tier in given for name in tier} - {"rate", "adj", "sell", "unit", "max"}
        refused += [f"{key}.{name} (an unknown field)" for name in sorted(unknown)]
        starts = [(0, ""), *((tier["max"], tier.get("unit", "kWh")) for tier in given[:-1])]
        tiers = [
            Tier(start, unit, tier.get("rate", 0) + tier.get("adj", 0), tier.get("sell"))
            for (start, unit), tier in zip(starts, given, strict=True)
        ]
        if any(tier.sell != tiers[0].sell for tier in tiers):
            refused.append(f"{key} (sell rates that differ by tier)")
        periods.append([tiers[0], *(tier for below, tier in pairwise(tiers) if tier.price != below.price)])
    return periods


def _blocks(record: Record, kind: str) -> Iterator[tuple[int, Record]]:
    """Take the two 12 x 24 schedules out of the record, and yield each run of hours with its period."""
    yield from _runs(record, f"{kind}weekdayschedule", "mon-fri")
    yield from _runs(record, f"{kind}weekendschedule", "sat-sun")


def _runs(record: Record, key: str, days: str) -> Iterator[tuple[int, Record]]:
    rows = record.pop(key)
    if [len(row) for row in rows] != [24] * len(MONTHS):
        raise ValueError(f"{key} is not 12 months of 24 hours")
    for row in dict.fromkeys(map(tuple, rows)):
        months = [month for month, other in enumerate(rows, 1) if tuple(other) == row]
        for period, run in groupby(range(24), key=row.__getitem__):
            hours = list(run)
            yield int(period), {"months": months, "days": days, "start": hours[0], "end": hours[-1] + 1}


def _energy(record: Record, refused: list[str]) -> Record:
    structure = _structure(record, "energyratestructure", refused)
    units = sorted({tier.unit for tiers in structure for tier in tiers[1:]})
    limit = TIER_LIMITS.get(" and ".join(units).lower(), "")
    if units and not limit:
        refused.append(f"energyratestructure (tiers in {' and '.join(units)})")
    periods, higher = [], []
    for period, hours in _blocks(record, "energy"):
        first, *others = structure[period]
        periods.append({**hours, "import_price": first.price, "export_price": first.sell})
        higher += [{**hours, limit: tier.start, "import_price": tier.price} for tier in others]
    return {"period": periods, "tier": higher}


def _demand_prices(tiers: list[Tier]) -> Record:
    higher = [{"from_kw": tier.start, "charge_per_kw": tier.price} for tier in tiers[1:]]
    return {"charge_per_kw": tiers[0].price, "tiers": higher}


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
    structure = _structure(record, "flatdemandstructure", refused)
    seasons = [int(season) for season in record.pop("flatdemandmonths")]
    if len(seasons) != len(MONTHS):
        raise ValueError("flatdemandmonths is not 12 months long")
    ratchet = _ratchet(record)
    for season in sorted(set(seasons)):
        months = [month for month, other in enumerate(seasons, 1) if other == season]
        yield {"months": months, **_demand_prices(structure[season]), **ratchet}


def _timed_demand(record: Record, refused: list[str]) -> Iterator[Record]:
    if not record.get("demandratestructure"):
        record.pop("demandweekdayschedule", None)
        record.pop("demandweekendschedule", None)
        return
    structure = _structure(record, "demandratestructure", refused)
    blocks, ratchet = list(_blocks(record, "demand")), _ratchet(record)
    if not ratchet["ratchet"]:
        for period, hours in blocks:
            yield {**hours, "name": f"period_{period + 1}", **_demand_prices(structure[period])}
        return
    # With a lookback, SAM bills every period of a month on one demand: the ratcheted peak of all hours.
    if any(len(tiers) > 1 for tiers in structure):
        refused.append("lookbackpercent (a ratchet on tiers of time-of-use demand)")
    for month in range(1, len(MONTHS) + 1):
        periods = {period for period, hours in blocks if month in hours["months"]}
        yield {"months": [month], "charge_per_kw": sum(structure[k][0].price for k in periods), **ratchet}


def _coincident_demand(record: Record, refused: list[str]) -> Iterator[Record]:
    key = "coincidentschedule" if "coincidentschedule" in record else "coincidentrateschedule"
    if not record.get("coincidentratestructure"):
        record.pop(key, None)
        return
    structure = _structure(record, "coincidentratestructure", refused)
    for period, hours in _runs(record, key, "mon-sun"):
        yield {**hours, "name": f"coincident_{period + 1}", **_demand_prices(structure[period])}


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
    if unit == "$/day":
        return {"fixed_per_day": charge}
    return {"fixed_per_month": charge / (12 if unit == "$/year" else 1)}


def _minimum(record: Record, refused: list[str]) -> Mapping[str, float]:
    monthly, yearly = record.pop("minmonthlycharge", 0), record.pop("annualmincharge", 0)
    charge, unit = record.pop("mincharge", 0), record.pop("minchargeunits", "$/month")
    if charge and unit not in ("$/day", "$/month", "$/year"):
        refused.append(f"minchargeunits ({unit})")
    if unit == "$/year":
        yearly = charge or yearly
    else:
        monthly = charge * (365 / 12 if unit == "$/day" else 1) or monthly
    return {"minimum_per_month": monthly, "minimum_per_year": yearly}


def _remarks(record: Record) -> Iterator[str]:
    """Yield the terms that a record gives only in words, such as discounts for a higher voltage."""
    if names := [name.strip() for key in FREE_TEXT for term in record.pop(key, ()) for name in term]:
        more = f" and {len(names) - 1} more" if len(names) > 1 else ""
        yield f"Terms that the tariff's record gives only in words are not billed: '{names[0]}'{more}."
