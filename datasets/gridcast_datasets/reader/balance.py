"""The load of a site that meters only its grid connection, its generation and its battery."""

import re

import pandas as pd

from gridcast_core.errors import UserError
from gridcast_datasets.reader.context import option

GENERATION = ("pv_kw", "wind_kw", "other_generation_kw")
_UNPLACED = re.compile(
    r"(chp|bhkw|diesel|gen|hydro|fuel|batt|akku|stor|pv|solar|wind|grid|import|export).*_k?wh?$"
)
_PLACED = {
    *GENERATION,
    "grid_kw",
    "import_kw",
    "export_kw",
    "battery_kw",
    "battery_charge_kw",
    "battery_discharge_kw",
}


def with_load(frame: pd.DataFrame, source: str, stated: bool) -> tuple[pd.DataFrame, list[str]]:
    """Add load_kw = grid + generation + battery where there is none, and say how.

    `stated` means that options name the flows, so that a column which they leave out is not in doubt.
    """
    if "load_kw" in frame or not {"grid_kw", "import_kw"} & set(frame):
        return frame, []
    if not stated and (
        unplaced := [name for name in frame if name not in _PLACED and _UNPLACED.search(name)]
    ):
        raise UserError(
            f"{source}: the load must be derived from the other flows, and it is unclear whether '{unplaced[0]}' "
            f"is one. Name each flow, as with {option('grid', 'COLUMN')} and {option('other_generation', 'COLUMN')}."
        )
    signs = {"grid_kw": 1} if "grid_kw" in frame else {"import_kw": 1, "export_kw": -1}
    signs |= (
        {"battery_kw": 1} if "battery_kw" in frame else {"battery_discharge_kw": 1, "battery_charge_kw": -1}
    )
    signs = {name: sign for name, sign in (signs | dict.fromkeys(GENERATION, 1)).items() if name in frame}
    terms = frame[list(signs)] * pd.Series(signs)
    for one, other in (("import_kw", "export_kw"), ("battery_charge_kw", "battery_discharge_kw")):
        if one in terms and other in terms:  # a meter may leave the idle direction empty
            pair = terms[[one, other]]
            terms[[one, other]] = pair.mask(pair.isna().mul(pair.abs().sum(axis=1) > 0, axis=0), 0)
    if "pv_kw" in terms:
        terms["pv_kw"] = terms["pv_kw"].mask(_asleep(terms["pv_kw"]), 0)
    load = terms.sum(axis=1, skipna=False)
    formula = " ".join(f"{'+' if sign > 0 else '-'} {name}" for name, sign in signs.items()).removeprefix(
        "+ "
    )
    if any(name in frame for name in GENERATION):
        _check_signs(load, terms, formula, source)
        return frame.assign(load_kw=load), [f"load_kw is derived as {formula}."]
    if set(signs) == {"import_kw", "export_kw"}:
        load, surplus = (
            frame["import_kw"].fillna(terms["import_kw"]),
            frame["export_kw"].fillna(0 * frame["import_kw"]),
        )
    else:
        load, surplus = load.clip(lower=0), (-load).clip(lower=0)
    if not (surplus > 0).any():
        return frame.assign(load_kw=load), [f"load_kw is {formula}."]
    note = (
        "No generation is metered, so load_kw is what the site drew and pv_kw is the surplus that it fed in. "
        "Their difference is right, which is what a plan needs."
    )
    return frame.assign(load_kw=load, pv_kw=surplus), [note]


def _check_signs(load: "pd.Series[float]", terms: pd.DataFrame, formula: str, source: str) -> None:
    """A flow counted the wrong way round makes the load negative, or far more restless than it is."""
    if load.count() < 48:
        return
    negative = (load < -0.05 * load.abs().mean()).sum() / load.count()
    for name in {"grid_kw", "battery_kw"} & set(terms):
        other = load - 2 * terms[name]
        plausible = (other < -0.05 * other.abs().mean()).sum() / other.count() < 0.01
        if plausible and (negative > 0.05 or other.diff().abs().mean() < 0.6 * load.diff().abs().mean()):
            role, way = ("grid", "import") if name == "grid_kw" else ("battery", "discharge")
            raise UserError(
                f"{source}: {formula} gives a plausible load only with {name} reversed. It must be positive on "
                f"{way}: put a minus sign before its header, as in {option(role, '-COLUMN')}."
            )
    if negative > 0.05:
        raise UserError(
            f"{source}: the load, derived as {formula}, is negative {negative:.0%} of the time. "
            "Check each flow's unit, sign and time zone, and that none is missing."
        )


def _asleep(pv: "pd.Series[float]") -> "pd.Series[bool]":
    """Mark an inverter's silence at night: a gap of under a day between two readings of next to nothing."""
    dim = 0.05 * pv.max()
    seen = pd.Series(pv.index, index=pv.index).where(pv.notna())
    return (
        pv.isna()
        & (pv.ffill() <= dim)
        & (pv.bfill() <= dim)
        & (seen.bfill() - seen.ffill() < pd.Timedelta(hours=20))
    )
