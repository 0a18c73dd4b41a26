"""What a header says that its column is, in the languages of the portals that operators use."""

import re
from enum import IntEnum

from gridcast_core.names import column_name
from gridcast_datasets.reader.context import words
from gridcast_datasets.settings import ROLES
from gridcast_datasets.units import Unit, split_unit


class Match(IntEnum):
    """How plainly a header names a column. The lowest wins."""

    BY_NAME = 0
    IN_OTHER_WORDS = 1
    AS_A_FORECAST = 2
    IN_PART = 3


_BATTERY = r"(batt\w*|akku\w*|speicher\w*|storage|bess|powerwall)"
_FLOWS = {
    "battery_discharge_kw": rf"({_BATTERY} ?)?(discharg\w*|entlad\w*)|{_BATTERY} ?entnahme|from {_BATTERY}",
    "battery_charge_kw": rf"{_BATTERY} ?(charg\w*|(be)?lad\w*)|(to|stored in|charg\w*) {_BATTERY}",
    "export_kw": r"export\w*|\w*einspeis\w*|feed ?in|inject\w*|teruglever\w*|to grid|immess\w*|vertid\w*|sold"
    r"|returned|surplus( generation)?|oddan\w*|ruck(liefer|speis)\w*|injec\w*|inyec\w*|inmat\w*|eksport\w*"
    r"|excedent\w*|immission\w*|myynti|betaplal\w*|pretok\w*",
    "import_kw": r"import\w*|\w*bezug|afname|from grid|grid (supply|consum\w*|usage)|purchased?|prelev\w*"
    r"|soutir\w*|pobor|pobran\w*|levering|offtake|uttag|odber\w*|vetelez\w*",
    "wind_kw": r"wind( (generation|production|turbine))?",
    "pv_kw": r"(pv|solar|photovolta)\w*|\w*erzeugung|generat(ion|ed)|produc(tion|ed|cion)|produ[kz]\w+|yield"
    r"|\w*ertrag|opwek\w*|productie|producao|generacion|geracao|vyroba|tuotanto|termeles|fotovolta\w*",
    "battery_kw": _BATTERY,
    "grid_kw": r"(grid|net)( (consum\w*|usage|load|demand))?|netz\w*",
    "load_kw": r"load|consum\w*|\w*verbrauch|usage|demand|verbruik|consomm\w*|f[oø]rbru\w*|last(gang)?"
    r"|kulutus|spotreba|zuzycie|fogyasztas|tuketim|^(home|house|building)$",
}
"""The words for each flow of power. The first that a header holds decides."""
_REGISTER = (
    r"\b(t|tariff? ?|tarief ?|rate ?|l|phase ?|[eb])\d\b|\b(dag|nacht|day|night|ht|nt|hp|hc|piek|dal)\b"
    r"|\b(off ?|on )?peak\b|\b(normaa?l|laag|hoog|low|high|shoulder|hochtarif|niedertarif|f[123])\b"
)
_FILLER = (
    r"\b(power|energy|energie|energia|leistung|wirkleistung|strom|ele[ck]tri\w*|stroom|elec|usage|read|activa|attiva|active|real|ac|total"
    r"|overall|gesamt|site|building|house|home|main|meter|sensor|values?|valeur|valore?|waarde|wert|maara|menge"
    r"|state|volume|quantity|amount|mean|avg|average|calc|actual|reading|counter|cumulative|zahlerstand|grid"
    r"|energiemenge|wirk(energie|arbeit)|mængde|volum|puissance|poten(cia|za)|vermogen|effekt"
    r"|interval|in|of|the|de|a|p|e|15|30|60|\d{6,}|nmi\d+|(column|block) \d+)\b"
)
_FORECAST = r"\b(forecast\w*|predicted|expected|prognose)\b"
_BOUND = r"max\w*|min|limit|cap$|grid floor"
_OTHER_THING = (
    rf"react|blind|apparent|schein|eigen|direkt|warme|\b(k?var?h?|dc|{_BOUND}|set ?point|capacity|self"
    r"|direct\w*|(bio)?gas|heat\w*|thermal|water|hydro|chp|bhkw|diesel|curtail\w*|costs?|rad|radiation|irradia\w*)\b"
)
_OTHER_QUANTITY = r"temp|volt|curr|freq|humid|pri[cjsx]|preis|tarif|kost|stat|flag|qual|factor|co2|interval"
_STEP = r" #\d+$|(?i:(?<![a-z\d])(\d+[ _-]?min(ute)?s?|(quarter.|half.)?hourly)(?![a-z]))"
_OBIS = r"(?:\b1-\d+:)?(?<![\d.])([12])\.(?:5|8|9|29)\.(\d)(?:\*\d+)?"
_TEMPERATURE = r"(air |ambient |dry ?bulb |luft)?temp(erature?|eratura|eratuur)?( 2 ?m)?"
_OUTDOORS = r"\b(out(door|side)?|aussen\w*|außen\w*|ambient|exter\w*|buiten\w*)\b"
_IRRADIANCE = r"\bghi\b|global|shortwave|^(solar )?(irradia\w*|radiation|\w*strahlung)$"
_CHARGE = r"(batt\w* ?)?(soc|state of charge)|ladezustand|akku fullstand|battery level"


def meaning(header: str, unit: Unit | None) -> tuple[str, Match] | None:
    """Return the column that a header speaks of."""
    if (own := column_name(header)) in ROLES.values():
        return own, Match.BY_NAME
    kind, stem = unit.kind if unit else None, _stem(header)
    if unit and kind == "price":
        has_own_name = re.fullmatch(r"\w+_kwh", header.lower()) and unit.factor == 1
        is_paid_out = re.search(r"export|feed|sell|einspeis|inject", stem)
        return None if has_own_name or is_paid_out else ("price_per_kwh", Match.IN_PART)
    if kind == "temperature":
        name, fits = "temp_c", re.fullmatch(_TEMPERATURE, stem) or re.search(_OUTDOORS, stem)
    elif kind in ("irradiance", "irradiation") or stem == "ghi":
        name, fits = "ghi_wm2", None if re.search("tilt|clear|poa", stem) else re.search(_IRRADIANCE, stem)
    elif kind == "share" or re.fullmatch(_CHARGE, stem):
        name, fits = "soc", re.fullmatch(_CHARGE, stem)
    else:
        return _flow(stem, has_unit=unit is not None)
    return (name, Match.IN_OTHER_WORDS) if fits else None


def whose_charge(header: str) -> str | None:
    """Return the battery that a header such as "Hall SoC (%)" or "soc_hall" names."""
    found = re.fullmatch("(.+)_soc|soc_(.+)", column_name(split_unit(header)[0]))
    return found and (found[1] or found[2])


def is_temperature(header: str) -> bool:
    return re.fullmatch(_TEMPERATURE, _stem(header)) is not None


def says_nothing(header: str) -> bool:
    """Whether a header, such as "Value (kWh)", gives a unit and a register at most."""
    return not re.sub(f"{_FILLER}|{_FORECAST}|{_REGISTER}", "", _stem(header)).strip()


def may_be_power(header: str) -> bool:
    """Whether a header without a unit speaks of nothing else, such as a price or a voltage."""
    return re.search(f"{_OTHER_THING}|{_OTHER_QUANTITY}", _stem(header)) is None


def is_part_of_a_flow(header: str) -> bool:
    """Whether a header, such as "Self-consumption", repeats some of another column."""
    repeats = rf"self|eigen|dire[ck]t|\b(peak|{_BOUND})\b|react|blind|\d 7 0"
    return re.search(repeats, _stem(header)) is not None


def are_registers(headers: list[str]) -> bool:
    """Whether headers differ only in their tariff register or phase, so that they add up."""
    stems = [_stem(header) for header in headers]
    bare = {" ".join(re.sub(_REGISTER, "", stem).split()) for stem in stems}
    distinct = len(set(stems)) == len(stems)
    return len(bare) == 1 and distinct and all(re.search(_REGISTER, stem) for stem in stems)


def _stem(header: str) -> str:
    """Return a header's words without its unit and step. An OBIS code becomes a direction and register."""

    def direction(code: re.Match[str]) -> str:
        return f" {'import' if code[1] == '1' else 'export'} {'' if code[2] == '0' else f't{code[2]}'} "

    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", " ", re.sub(_OBIS, direction, re.sub(_STEP, " ", header)))
    return words(split_unit(spaced)[0])


def _flow(stem: str, has_unit: bool) -> tuple[str, Match] | None:
    """Without a unit, only a header that speaks of nothing else is a flow: "pv", but not "pv voltage"."""
    if has_unit and (name := f"{column_name(stem)}_kw") in ROLES.values():
        return name, Match.IN_OTHER_WORDS
    if re.search(_OTHER_THING, stem):
        return None
    for name, pattern in _FLOWS.items():
        if re.search(rf"\b({pattern})\b", stem):
            whole = says_nothing(re.sub(rf"\b({pattern})\b", "", stem))
            if whole and (has_unit or name != "wind_kw"):
                return name, Match.AS_A_FORECAST if re.search(_FORECAST, stem) else Match.IN_OTHER_WORDS
            # "Production line" is no PV, and "PV to battery" is only some of a flow.
            misleads = " to " in stem or (name == "pv_kw" and not re.search(r"\b(pv|solar|photovolta)", stem))
            return (name, Match.IN_PART) if has_unit and not misleads else None
    return None
