"""A meter's power in one signed series, however its two directions were logged."""

import pandas as pd

GRID = {"import_kw": 1, "export_kw": -1}
BATTERY = {"battery_discharge_kw": 1, "battery_charge_kw": -1}


def directions(frame: pd.DataFrame, signed: str, one_way: dict[str, int]) -> dict[str, int]:
    """Return the columns that hold a meter's power, each with its sign."""
    return {signed: 1} if signed in frame else {name: sign for name, sign in one_way.items() if name in frame}


def signed_kw(frame: pd.DataFrame, signs: dict[str, int]) -> "pd.Series[float]":
    """Add the directions up. A meter may leave the idle one empty."""
    flows = frame[list(signs)] * pd.Series(signs, dtype=float)
    is_known = flows.notna().all(axis=1) | (flows.abs().sum(axis=1) > 0)
    return flows.sum(axis=1).where(is_known)


def battery_kw(frame: pd.DataFrame) -> "pd.Series[float] | None":
    """Return the battery's logged power, positive on discharge, if the table has any."""
    signs = directions(frame, "battery_kw", BATTERY)
    logged = frame[list(signs)]
    if not logged.notna().any(axis=None):
        return None
    power_kw = signed_kw(frame, signs)
    leaves_rest_empty = len(signs) == 2 and not (logged == 0).any(axis=None) and logged.dropna().empty
    if leaves_rest_empty:
        return power_kw.mask(power_kw.isna() & power_kw.ffill().notna(), 0.0)
    return power_kw
