"""Deciding which channel is the load, which the PV, and so on."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from gridcast_core.names import column_name
from gridcast_datasets.reader.channels import Channel
from gridcast_datasets.reader.context import Context, listed, option, words
from gridcast_datasets.settings import ROLES, Column
from gridcast_datasets.units import Unit, parse_unit, split_unit

OPTIONS = {name: role for role, name in ROLES.items()}
AS_IS = Unit("as it is", "share")

_BATTERY = r"(batt\w*|akku\w*|speicher\w*|storage|bess)"
FLOWS = {
    "battery_discharge_kw": rf"({_BATTERY} ?)?(discharg\w*|entlad\w*)|{_BATTERY} ?entnahme|from {_BATTERY}",
    "battery_charge_kw": rf"{_BATTERY} ?(charg\w*|(be)?lad\w*)|to {_BATTERY}|charg\w* {_BATTERY}",
    "export_kw": r"export\w*|\w*einspeis\w*|feed ?in|inject\w*|teruglever\w*|to grid|immess\w*|vertid\w*|sold",
    "import_kw": r"import\w*|\w*bezug|afname|from grid|grid (supply|consum\w*|usage)|purchased?|prelev\w*|soutir\w*",
    "wind_kw": r"wind( (generation|production|turbine))?",
    "pv_kw": r"(pv|solar|photovolta)\w*|\w*erzeugung|generat(ion|ed)|produc(tion|ed|cion)|produ[kz]\w+|yield|ertrag|opwek\w*",
    "load_kw": r"load|consum\w*|\w*verbrauch|usage|demand|verbruik|consomm\w*|f[oø]rbru\w*|last(gang)?|kulutus",
    "battery_kw": _BATTERY,
    "grid_kw": r"grid|net|netz\w*",
}
"""The words for each flow of power. The first that a header holds decides."""
_REGISTER = r"\b(t|tariff? ?|tarief ?|rate ?|l|phase ?|[eb])\d\b|\b(dag|nacht|day|night|ht|nt|hp|hc|(off ?|on )?peak|piek|dal)\b"
_FILLER = (
    r"\b(power|energy|energie|energia|leistung|wirkleistung|strom|electric\w*|elec|active|real|ac|total|overall|"
    r"gesamt|site|building|house|home|main|meter|sensor|value|state|volume|wert|mean|avg|average|calc|actual|"
    r"reading|counter|cumulative|zahlerstand|grid|in|of|the|de|p|e|\d{6,}|nmi\d+)\b"
)
_OTHER_THING = re.compile(
    r"react|blind|apparent|schein|\b(k?var?h?|dc|max\w*|min|limit|set ?point|capacity|self|direct|gas|heat\w*|"
    r"water|chp|bhkw|diesel|forecast|prognose|curtail\w*|cost)\b|eigen|direkt|warme"
)
_TEMPERATURE = r"(air |ambient |dry ?bulb |luft)?temp(erature?|eratura|eratuur)?( 2 ?m)?"
_OUTDOORS = r"\b(out(door|side)?|aussen\w*|außen\w*|ambient|exter\w*|buiten\w*)\b"
_IRRADIANCE = r"\bghi\b|global|shortwave|^(solar )?(irradia\w*|radiation|\w*strahlung)$"
_CHARGE = r"(batt\w* ?)?(soc|state of charge)|ladezustand|akku fullstand|battery level"
_KINDS = {
    "_kw": ("power", "energy"),
    "_per_kwh": ("price",),
    "temp_c": ("temperature",),
    "ghi_wm2": ("irradiance", "irradiation"),
}
_EXAMPLES = {
    "power": ("kW", "kWh"),
    "price": ("EUR/kWh", "EUR/MWh"),
    "temperature": ("C", "F"),
    "irradiance": ("W/m2", "Wh/m2"),
}


@dataclass(frozen=True)
class Part:
    """A channel as it enters a column."""

    channel: Channel
    unit: Unit
    sign: int = 1
    counter: bool | None = None


def assign(channels: list[Channel], context: Context) -> dict[str, list[Part]]:
    """Return the parts of each column: as the options say, then as the headers say, then the rest as is."""
    columns = {
        name: [_named_part(name, column, header, channels, context) for header in column.column]
        for name, column in context.options.named.items()
    }
    ignored = set(map(column_name, context.options.ignore))
    if unknown := ignored - {column_name(channel.name) for channel in channels}:
        context.note(f"`ignore` names {listed(sorted(unknown))}, which is not one of its numeric columns.")
    channels = [channel for channel in channels if column_name(channel.name) not in ignored]
    rest = [
        channel
        for channel in channels
        if all(channel is not part.channel for parts in columns.values() for part in parts)
    ]
    for name, found in _recognise(rest, set(columns), len(channels) == 1, context).items():
        columns[name] = [Part(channel, _unit(name, channel, None, context)) for channel in found]
        rest = [channel for channel in rest if channel not in found]
    for channel in rest:
        priced = channel.unit if channel.unit and channel.unit.kind == "price" else None
        name = column_name(channel.name)
        if priced and priced.factor != 1:
            name = f"{column_name(split_unit(channel.name)[0])}_per_kwh"
        while name in columns or name in OPTIONS or name in ("", "timestamp"):
            name += "_other"
        if priced or (context.options.other_columns and not np.isnan(channel.values).all()):
            columns[name] = [Part(channel, priced or AS_IS)]
    return columns


def _named_part(name: str, column: Column, header: str, channels: list[Channel], context: Context) -> Part:
    reverse = header.startswith("-") and all(header != channel.name for channel in channels)
    wanted = header[1:].strip() if reverse else header
    for spell in (str, column_name, lambda text: column_name(split_unit(text)[0])):
        found = [
            c
            for c in channels
            if any(spell(text) in (wanted, column_name(wanted)) for text in (c.name, *c.aliases))
        ]
        if len(found) == 1:
            return Part(
                found[0], _unit(name, found[0], column.unit, context), -1 if reverse else 1, column.counter
            )
    names = [channel.name for channel in channels]
    close = get_close_matches(wanted, names, n=1)
    raise context.error(
        f"`{OPTIONS.get(name, name)}` names '{wanted}', which is not one of its numeric columns."
        + (f" Did you mean '{close[0]}'?" if close else "")
        + f" They are: {listed(names, 100)}."
    )


def _unit(name: str, channel: Channel, stated: str | None, context: Context) -> Unit:
    """Return the unit in which `channel` gives the column `name`. It is never guessed."""
    if name == "soc":
        known = channel.values[~np.isnan(channel.values)]
        percent = len(known) and np.median(known) > 1.5
        return parse_unit(stated or "") or channel.unit or (Unit("%", "share", 0.01) if percent else AS_IS)
    kinds = next((kinds for ending, kinds in _KINDS.items() if name.endswith(ending)), None)
    if kinds is None:
        return AS_IS
    general = parse_unit(context.options.unit or "")
    unit = (
        parse_unit(stated or "") or channel.unit or (general if general and general.kind in kinds else None)
    )
    if unit is None and name == "ghi_wm2":
        return Unit("W/m²", "irradiance")
    if unit is None or unit.kind not in kinds:
        first, second = _EXAMPLES[kinds[0]]
        has = f"is in {unit.label}, which does not fit {name}" if unit else "has no unit"
        raise context.error(
            f"'{channel.name}' {has}. Put one in its header, or set {option('unit', first)}, \"{second}\" or another."
        )
    if not stated and general and unit is channel.unit and general.kind in kinds and general != unit:
        context.note(
            f"'{channel.name}' is in {unit.label} as the file says; `unit` is for columns without one."
        )
    return unit


def _recognise(
    channels: list[Channel], taken: set[str], alone: bool, context: Context
) -> dict[str, list[Channel]]:
    """Return the channels whose headers leave no doubt about what they are."""
    ranked: dict[str, dict[int, list[Channel]]] = {}
    for channel in channels:
        if (meaning := _meaning(channel, context)) and meaning[0] not in taken:
            ranked.setdefault(meaning[0], {}).setdefault(meaning[1], []).append(channel)
    powers = [channel for channel in channels if channel.unit and channel.unit.kind in _KINDS["_kw"]]
    recognised = {}
    for name, by_rank in ranked.items():
        rank = min(by_rank)
        found = by_rank[rank]
        if name == "load_kw" and rank == 2 and len(powers) > 1:
            continue  # "Chiller load" beside other meters
        if (
            len(found) > 1
            and len(kinds := {c.unit and c.unit.kind for c in found}) == len(found)
            and rank < 2
        ):
            found = [
                c for c in found if c.unit and c.unit.kind == ("energy" if "energy" in kinds else "power")
            ] or found
        if len(found) == 1 or (name.endswith("_kw") and _are_registers(found)):
            recognised[name] = found
        elif name in ("load_kw", "pv_kw"):
            raise context.error(
                f"{listed(channel.name for channel in found)} could each be {name}. Name the right one, or "
                f"several to add up, with {option(OPTIONS[name], 'COLUMN')}."
            )
    unmetered = not any(name.endswith("_kw") for name in [*taken, *recognised])
    only = powers or (
        channels
        if alone and (unit := parse_unit(context.options.unit or "")) and unit.kind in _KINDS["_kw"]
        else []
    )
    if (
        unmetered
        and len(only) == 1
        and not re.sub(_FILLER + r"|column \d+|forecast|\W", "", _stem(only[0].name))
    ):
        recognised["load_kw"] = only
    return recognised


def _stem(header: str) -> str:
    return words(split_unit(" ".join(re.split(r"(?<=[a-z]{2})(?=[A-Z][a-z])", header)))[0])


def _meaning(channel: Channel, context: Context) -> tuple[str, int] | None:
    """Return the column that a header speaks of, and how surely: 0 by name, 1 in other words, 2 in part."""
    if (own := column_name(channel.name)) in OPTIONS:
        return own, 0
    kind = channel.unit.kind if channel.unit else None
    stem = " ".join(_stem(text) for text in dict.fromkeys((channel.name, *channel.aliases[1:])))
    if kind == "price":
        keeps_name = (
            re.fullmatch(r"\w+_kwh", channel.name.lower()) and channel.unit and channel.unit.factor == 1
        )
        elsewhere = re.search(r"export|feed|sell|einspeis|inject", stem)
        return None if keeps_name or elsewhere else ("price_per_kwh", 2)
    if kind == "temperature":
        outdoors = re.fullmatch(_TEMPERATURE, stem) or re.search(_OUTDOORS, stem)
        return ("temp_c", 1) if outdoors else None
    if kind in ("irradiance", "irradiation") or stem == "ghi":
        return (
            ("ghi_wm2", 1) if re.search(_IRRADIANCE, stem) and not re.search("tilt|clear|poa", stem) else None
        )
    if re.fullmatch(_CHARGE, stem) and kind in ("share", None):
        return "soc", 1
    if kind is None and re.fullmatch(_TEMPERATURE, stem):
        context.note(
            f"'{channel.name}' has no unit, so it is not used as temp_c. Add (C) or (F) to its header."
        )
    if kind == "share" or _OTHER_THING.search(stem.replace("forecast", "") if "load" in stem else stem):
        return None
    if kind and f"{column_name(stem)}_kw" in OPTIONS:
        return f"{column_name(stem)}_kw", 1
    for name, pattern in FLOWS.items():
        if re.search(rf"\b({pattern})\b", stem):
            whole = not re.sub(_FILLER, "", re.sub(rf"\b({pattern})\b|{_REGISTER}", "", stem)).strip()
            if kind or (whole and name != "wind_kw"):
                return name, 1 if whole else 2
    return None


def _are_registers(channels: list[Channel]) -> bool:
    """Whether headers differ only in their tariff register or phase, so that they add up."""
    stems = [_stem(channel.name) for channel in channels]
    bare = {" ".join(re.sub(_REGISTER, "", stem).split()) for stem in stems}
    return (
        len(bare) == 1 and len(set(stems)) == len(stems) and all(re.search(_REGISTER, stem) for stem in stems)
    )
