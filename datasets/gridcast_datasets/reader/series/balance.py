"""The load of a site that meters only its grid connection, its generation and its battery."""

from collections.abc import Mapping, Sequence

import pandas as pd

from gridcast_core.days import DAY
from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION
from gridcast_datasets.flows import BATTERY, GRID, battery_kw, directions, signed_kw
from gridcast_datasets.reader.context import option, quoted
from gridcast_datasets.settings import ReadOptions

_BEHIND_METER = "|".join((*GENERATION, r"battery\w*_kw"))
SURPLUS = (
    "No generation is metered, so load_kw is what the site drew and pv_kw is the surplus that it fed in. "
    "Their difference is right, which is what a plan needs."
)


def with_load(
    frame: pd.DataFrame, source: str, unplaced: Mapping[str, str], options: Sequence[ReadOptions]
) -> tuple[pd.DataFrame, list[str]]:
    """Add load_kw = grid + generation + battery where there is none, and say how."""
    notes = []
    if "pv_kw" in frame and (asleep := _asleep(frame["pv_kw"])).any():
        frame = frame.assign(pv_kw=frame["pv_kw"].mask(asleep, 0))
        notes.append("The inverter is silent every night, and pv_kw was set to 0 then.")
    if _grid_is_import(frame):
        frame = frame.rename(columns={"grid_kw": "import_kw"})
        notes.append("The grid column is never negative though the site exports, so it is the import.")
    # A load that an option names keeps its values, as it does where nothing is metered behind it.
    named = any(given.load for given in options) and frame.columns.str.fullmatch(_BEHIND_METER).any()
    if not named and _load_is_import(frame):
        frame = frame.rename(columns={"load_kw": "import_kw"})
        notes.append("The consumption is nil whenever the site exports, so it is what the grid supplied.")
    # What runs while the load rests is no part of it, whatever language its header is in.
    beside_load = [name for name in unplaced if name in frame and "load_kw" in frame]
    if apart := [unplaced[name] for name in beside_load if _rests_during(frame, name)]:
        raise UserError(
            f"{source}: {quoted(apart)} is high while the load is nil, as a feed-in or a second register is. "
            f"Name its role, as with {option('grid_export', 'COLUMN')}, list it beside the other under "
            f"{option('load', 'COLUMN')}, or set {option('ignore', 'COLUMN')}."
        )
    if "load_kw" in frame or not {"grid_kw", "import_kw"} & set(frame):
        return frame, notes
    if unplaced and not any(given.grid or given.grid_import for given in options):
        raise UserError(
            f"{source}: no column is plainly the load, and to derive it the role of "
            f"{quoted(unplaced.values())} must be known. Set {option('load', 'COLUMN')}, or name each flow, "
            f"as with {option('grid_export', 'COLUMN')} or {option('other_generation', 'COLUMN')}. If it is "
            f"a device within the load, name only the grid's meter, with {option('grid', 'COLUMN')} or "
            f"{option('grid_import', 'COLUMN')}, and the device's column is kept beside it."
        )
    terms, formula = _terms(frame)
    load = terms.sum(axis=1, skipna=False)
    logged = frame[list(directions(frame, "battery_kw", BATTERY))].dropna(how="all").index
    if len(logged) and load.loc[: logged[0] - DAY].notna().any():
        notes.append(f"The battery's readings begin on {logged[0]:%Y-%m-%d}, so it is taken as idle before.")
    if set(GENERATION) & set(frame):
        _check_signs(load, frame.filter(items=["grid_kw", "battery_kw"]), formula, source)
        return frame.assign(load_kw=load), [*notes, f"load_kw is derived as {formula}."]
    if list(terms) == ["grid_kw"] and directions(frame, "grid_kw", GRID) == GRID:  # a step can hold both
        load = frame["import_kw"].fillna(0 * load)
        surplus = frame["export_kw"].fillna(0 * load)
    else:
        load, surplus = load.clip(lower=0), (0.0 - load).clip(lower=0)
    if (surplus > 0).any():
        return frame.assign(load_kw=load, pv_kw=surplus), [*notes, SURPLUS]
    return frame.assign(load_kw=load), [*notes, f"load_kw is {formula}."]


def _grid_is_import(frame: pd.DataFrame) -> bool:
    if not {"grid_kw", "export_kw"} <= set(frame) or {"load_kw", "import_kw"} & set(frame):
        return False
    return bool(frame["grid_kw"].min() >= 0 and frame["export_kw"].max() > 0)


def _load_is_import(frame: pd.DataFrame) -> bool:
    """A utility's "consumption" is what it sold, while a building uses power even as it exports."""
    if not {"load_kw", "export_kw"} <= set(frame) or {"grid_kw", "import_kw"} & set(frame):
        return False
    return _rests_during(frame, "export_kw", least_rows=0)


def _rests_during(frame: pd.DataFrame, other: str, least_rows: int = 24) -> bool:
    """Whether the load is nil or empty when another column is at over half its peak."""
    load, size = frame["load_kw"], frame[other].abs()
    metered = load.ffill().notna() & load.bfill().notna()
    during = load.fillna(0)[metered & (size > 0.5 * size.max())]
    return bool(load.count() >= least_rows and len(during) and during.median() < 0.02 * load.mean())


def _terms(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Return the flows, signed so that they add up to the load, and that sum in words."""
    grid, battery = directions(frame, "grid_kw", GRID), directions(frame, "battery_kw", BATTERY)
    terms = frame.filter(items=GENERATION).assign(grid_kw=signed_kw(frame, grid))
    signs = grid | dict.fromkeys(frame.filter(items=GENERATION), 1) | battery
    if (power_kw := battery_kw(frame)) is not None:  # before its first reading there was no battery
        terms["battery_kw"] = power_kw.mask(power_kw.ffill().isna(), 0.0)
    formula = " ".join(f"{'+' if sign > 0 else '-'} {name}" for name, sign in signs.items())
    return terms, formula.removeprefix("+ ")


def _check_signs(load: "pd.Series[float]", signed: pd.DataFrame, formula: str, source: str) -> None:
    """A flow counted the wrong way round makes the load negative, or far more restless than it is."""
    if load.count() < 48:
        return
    negative = _share_negative(load)
    for name, flow_kw in signed.items():
        if_reversed = load - 2 * flow_kw.fillna(0)
        is_smoother = if_reversed.diff().abs().mean() < 0.6 * load.diff().abs().mean()
        if _share_negative(if_reversed) < 0.01 and (negative > 0.05 or is_smoother):
            role, way = ("grid", "import") if name == "grid_kw" else ("battery", "discharge")
            raise UserError(
                f"{source}: {formula} gives a plausible load only with {name} reversed. It must be "
                f"positive on {way}: put a minus sign before its header, as in {option(role, '-COLUMN')}."
            )
    if negative > 0.05:
        raise UserError(
            f"{source}: the load, derived as {formula}, is negative {negative:.0%} of the time. "
            "Check each flow's unit, sign and time zone, and that none is missing."
        )


def _share_negative(load: "pd.Series[float]") -> float:
    return float((load < -0.05 * load.abs().mean()).sum() / load.count())


def _asleep(pv: "pd.Series[float]") -> "pd.Series[bool]":
    """Mark an inverter's nightly silence: a gap of under a day between two readings of next to nothing."""
    silent, times = pv.isna(), pd.DatetimeIndex(pv.index)
    if not silent.any():
        return silent
    seen = pd.Series(times, index=times).where(~silent)
    gap, dim = seen.bfill() - seen.ffill(), 0.15 * pv.max()
    by_hour = silent[gap.notna()].groupby(times.hour[gap.notna()]).mean()
    nightly = len(by_hour) == 24 and by_hour.max() > 0.9
    return silent & nightly & (pv.ffill() <= dim) & (pv.bfill() <= dim) & (gap < pd.Timedelta(hours=20))
