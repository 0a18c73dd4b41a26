"""Deciding which channel is the load, which the PV, and so on, and in which unit."""

import re
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np

from gridcast_core.names import column_name
from gridcast_datasets.reader.context import Context, option, quoted
from gridcast_datasets.reader.series.channels import Channel
from gridcast_datasets.reader.spelling import vocabulary
from gridcast_datasets.reader.spelling.vocabulary import Match
from gridcast_datasets.settings import ROLES
from gridcast_datasets.units import Unit, parse_unit, split_unit

OPTIONS = {name: role for role, name in ROLES.items()}
AS_IS = Unit("as it is", "share")

_POWER = ("power", "energy")
_KINDS = {
    "_kw": (_POWER, "kW", "kWh"),
    "_per_kwh": (("price",), "EUR/kWh", "EUR/MWh"),
    "temp_c": (("temperature",), "C", "F"),
    "ghi_wm2": (("irradiance", "irradiation"), "W/m2", "Wh/m2"),
}
"""The kinds of unit that fit a column with this ending, and two examples."""
_RP = dict.fromkeys(("Europe/Zurich", "Europe/Vaduz", "Europe/Busingen"), "rappen") | dict.fromkeys(
    ("Asia/Jakarta", "Asia/Pontianak", "Asia/Makassar", "Asia/Jayapura"), "rupiah"
)


@dataclass(frozen=True, eq=False)
class Term:
    """A channel as it enters a column."""

    channel: Channel
    unit: Unit
    sign: int = 1
    counter: bool | None = None


def assign(channels: list[Channel], context: Context) -> dict[str, list[Term]]:
    """Return the terms of each column: by the options, the site file and the headers, then the rest as is."""
    ignored = [_find("ignore", header, channels, context) for header in context.options.ignore]
    columns = _named(channels, context)
    used = [*ignored, *(term.channel for terms in columns.values() for term in terms)]
    sub_meters = set(map(column_name, context.sub_meters))
    wanted = {*map(column_name, context.wanted), *sub_meters} - {*OPTIONS, *columns}
    for channel in channels:
        if (name := column_name(channel.name)) in wanted and channel not in ignored:
            in_kw = name in sub_meters and (channel.unit or _general_unit("_kw", context))
            unit = _unit("_kw", channel, channel.unit, context) if in_kw else _price_unit(channel, context)
            columns[name] = [Term(channel, unit or AS_IS)]
            used.append(channel)
    rest = [channel for channel in channels if channel not in used]
    # Naming one of several series under one header says that the header does not tell their roles.
    told = {channel.description for channel in used if channel not in ignored}
    untold = [channel for channel in rest if channel.description not in told]
    recognised, repeats = _recognise(untold, set(columns), context)
    for name, found in recognised.items():
        columns[name] = [Term(channel, _unit(name, channel, channel.unit, context)) for channel in found]
        rest = [channel for channel in rest if channel not in found]
    # Where a meter's header has no unit, another header without one may be a meter too.
    bare = any(not found[0].unit for name, found in recognised.items() if name.endswith("_kw"))
    _keep_others(rest, repeats, bare, columns, context)
    return columns


def _keep_others(
    rest: list[Channel], repeats: list[Channel], bare: bool, columns: dict[str, list[Term]], context: Context
) -> None:
    """Add the channels that have no role to `columns`, and name the meters among them."""
    set_aside = []
    for channel in filter(_has_values, rest):
        priced = _price_unit(channel, context)
        name = column_name(channel.name)
        if priced and priced.factor != 1:
            name = f"{column_name(split_unit(channel.name)[0])}_per_kwh"
        unit = priced or AS_IS
        if _kind(channel) in (None, "share") and (battery := vocabulary.whose_charge(channel.name)):
            name, unit = f"{battery}_soc", _unit("soc", channel, channel.unit, context)
        while name in columns or name in OPTIONS or name in ("", "timestamp"):
            name += "_other"
        if priced or context.options.other_columns:
            columns[name] = [Term(channel, unit)]
        if channel.unit is None and vocabulary.is_temperature(channel.name):
            context.note(f"'{channel.name}' has no unit, so it is not temp_c. Add (C) or (F) to its header.")
        may_be_meter = bare and not channel.unit and vocabulary.may_be_power(channel.name)
        is_meter = may_be_meter or _kind(channel) in _POWER
        if is_meter and not re.search(r"_kw_q\d+$", name):  # a quantile belongs to its flow
            set_aside.append(channel.name)
            if channel not in repeats and not vocabulary.is_part_of_a_flow(channel.name):
                context.unplaced[name] = channel.name
    if set_aside:
        context.note(
            f"Not counted as load, generation or grid exchange: {quoted(set_aside, 12)}. "
            f"To count one, name its role, as with {option('pv', 'COLUMN')}."
        )


def _kind(channel: Channel) -> str | None:
    return channel.unit.kind if channel.unit else None


def _price_unit(channel: Channel, context: Context) -> Unit | None:
    return _unit("_per_kwh", channel, channel.unit, context) if _kind(channel) == "price" else None


def _has_values(channel: Channel) -> bool:
    return not np.isnan(channel.values).all()


def _named(channels: list[Channel], context: Context) -> dict[str, list[Term]]:
    wanted = []
    for name, column in context.options.named.items():
        for header in column.column:
            reverse = header.startswith("-") and all(header != channel.name for channel in channels)
            channel = _find(OPTIONS.get(name, name), header[reverse:].strip(), channels, context)
            wanted.append((name, column, channel, -1 if reverse else 1))
    columns: dict[str, list[Term]] = {}
    for name, column, channel, sign in wanted:
        unit = parse_unit(column.unit or "") or channel.unit
        if len(channels) == 1 or (len(wanted) == 1 and all(other.unit for other in channels)):
            # There is no other column that `unit` could be meant for, so it corrects the header.
            unit = parse_unit(column.unit or "") or _general_unit(name, context) or unit
        term = Term(channel, _unit(name, channel, unit, context), sign, column.counter)
        columns.setdefault(name, []).append(term)
    return columns


def _find(role: str, header: str, channels: list[Channel], context: Context) -> Channel:
    """Return the channel with this header: exactly, or in other letter case, or without its unit."""
    for spell in (str, column_name, lambda text: column_name(split_unit(text)[0])):
        wanted = {header, column_name(header)}
        found = [
            channel for channel in channels if wanted & set(map(spell, (channel.name, *channel.aliases)))
        ]
        if len(found) == 1:
            return found[0]
    if within := [channel.name for channel in channels if column_name(channel.header) == column_name(header)]:
        raise context.error(
            f"'{header}' holds the series {quoted(within, 100)}. Leave `{role}` out, or name one of these."
        )
    names = [channel.name for channel in channels]
    close = "".join(f" Did you mean '{name}'?" for name in get_close_matches(header, names, n=1))
    raise context.error(
        f"`{role}` names '{header}', which is not one of its numeric columns.{close} "
        f"They are: {quoted(names, 100)}."
    )


def _general_unit(name: str, context: Context) -> Unit | None:
    kinds = next((kinds for ending, (kinds, *_) in _KINDS.items() if name.endswith(ending)), ())
    return next((unit for unit in map(parse_unit, context.options.unit) if unit and unit.kind in kinds), None)


def _unit(name: str, channel: Channel, own: Unit | None, context: Context) -> Unit:
    """Return the unit in which `channel` gives the column `name`. It is never guessed."""
    if name == "soc" or name.endswith("_soc"):
        is_percent = _has_values(channel) and np.nanmedian(channel.values) > 1.5
        return own or (Unit("%", "share", 0.01) if is_percent else Unit("0 to 1", "share"))
    ending = next((ending for ending in _KINDS if name.endswith(ending)), None)
    if ending is None:
        return AS_IS
    kinds, usual, other = _KINDS[ending]
    if own and own.is_in_doubt:
        own = _general_unit(name, context) or _local_money(own, channel, context)
    unit = own or _general_unit(name, context) or (parse_unit(usual) if name == "ghi_wm2" else None)
    if unit is None or unit.kind not in kinds:
        has = f"is in {unit.label}, which does not fit {name}" if unit else "has no unit"
        raise context.error(f"'{channel.name}' {has}. Set {option('unit', usual)}, \"{other}\" or another.")
    return unit


def _local_money(unit: Unit, channel: Channel, context: Context) -> Unit | None:
    """Return the unit of a price in "Rp", where the site's place tells the Rappen from the rupiah."""
    money, per = unit.label.split("/")
    if money == "rp" and context.timezone in _RP:
        return parse_unit(f"{_RP[context.timezone]}/{per}")
    raise context.error(
        f"'{channel.name}' is in '{money}', which may be a currency or a part of one. Set "
        f'{option("unit", f"per {per}")} to take its values as they are, or "ct/{per}" for hundredths.'
    )


def _recognise(
    channels: list[Channel], taken: set[str], context: Context
) -> tuple[dict[str, list[Channel]], list[Channel]]:
    """Return the channels whose headers leave no doubt about what they are, and those that repeat one."""
    ranked: dict[str, dict[Match, list[Channel]]] = {}
    for channel in channels:
        said = vocabulary.meaning(channel.description, channel.unit)
        if said and said[0] not in taken and (said[1] == Match.BY_NAME or _has_values(channel)):
            ranked.setdefault(said[0], {}).setdefault(said[1], []).append(channel)
    if Match.BY_NAME in ranked.get("load_kw", ()):  # beside it, a bare "export" or "feed_in" is a price
        ranked = {
            name: found
            for name, found in ranked.items()
            if name not in ("import_kw", "export_kw", "grid_kw") or any(c.unit for c in found[min(found)])
        }
    powers = [channel for channel in channels if _kind(channel) in _POWER and _has_values(channel)]
    recognised, repeats = {}, []
    for name, candidates in ranked.items():
        sureness = min(candidates)
        if name == "load_kw" and sureness == Match.IN_PART and len(powers) > 1:
            continue  # "Chiller load" beside other meters
        found = _best_form(candidates[sureness])
        if len(found) == 1 or (name.endswith("_kw") and vocabulary.are_registers([c.name for c in found])):
            recognised[name] = found
            repeats += [channel for channel in candidates[sureness] if channel not in found]
        elif name in ("load_kw", "pv_kw"):
            raise context.error(
                f"{', '.join(map(_with_range, found[:12]))} could each be {name}. Name the right one, or "
                f"several to add up, with {option(OPTIONS[name], 'COLUMN')}. If they are the grid's two "
                f"directions, use {option('grid_import', 'COLUMN')} and {option('grid_export', 'COLUMN')}."
            )
    flows = {name for name in [*taken, *recognised] if name.endswith("_kw")}
    if flows <= {"export_kw"}:
        # A file's only meter is the load, or beside an export the import, unless its header says more.
        powers = [channel for channel in powers if channel not in recognised.get("export_kw", ())]
        only = _best_form([channel for channel in powers if vocabulary.says_nothing(channel.name)])
        whole = len(only) == 1 or vocabulary.are_registers([channel.name for channel in only])
        if whole and all(vocabulary.says_nothing(channel.name) for channel in powers):
            recognised["import_kw" if flows else "load_kw"] = only
        elif len(channels) == 1 and not (taken or recognised or channels[0].unit):
            recognised |= {
                name: channels for name in ("load_kw", "price_per_kwh") if _general_unit(name, context)
            }
    return recognised, repeats


def _with_range(channel: Channel) -> str:
    return f"'{channel.name}' ({np.fmin.reduce(channel.values):g} to {np.fmax.reduce(channel.values):g})"


def _best_form(found: list[Channel]) -> list[Channel]:
    """Of one quantity given twice, take the finer, or else the energy: a power may be a peak."""
    if len(found) != 2 or vocabulary.are_registers([channel.name for channel in found]):
        return found
    coarse, fine = sorted(found, key=lambda channel: np.isfinite(channel.values).sum())
    is_finer = np.isfinite(fine.values).sum() > 1.9 * np.isfinite(coarse.values).sum()
    energies = [channel for channel in found if _kind(channel) == "energy"]
    if len(energies) == 1:
        return [fine] if is_finer else energies
    size = np.nansum if energies or not fine.unit else np.nanmean
    sizes = [size(channel.values) * (channel.unit or AS_IS).factor for channel in found]
    return [fine] if is_finer and np.isclose(sizes[0], sizes[1], rtol=0.05) else found
