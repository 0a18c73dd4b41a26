"""Finding the stretches of a history that a forecaster must not learn from or be scored on."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gridcast_core.days import DAY, HOUR, step_of
from gridcast_core.names import GENERATION
from gridcast_datasets.steps import DAY_US, Values, microseconds

Kind = Literal["gap", "stuck", "spike", "stale", "sun"]
Fault = tuple[Kind, int, int, str]
"""A kind, the first step, the step after the last, and what is wrong."""
Positions = NDArray[np.intp]

# These limits are judgements, not fits: set wide, so that a real peak or a quiet weekend stays in.
POSSIBLE_WEATHER = {"temp_c": (-80, 65), "ghi_wm2": (-50, 1600)}
STUCK_HOURS = {"load_kw": 6, "pv_kw": 10, "wind_kw": 24, "temp_c": 24, "ghi_wm2": 10}
SILENT_PV_HOURS = 72
SPIKE_FACTOR = 5
ABSURD_FACTOR = 50
STALE_AFTER = DAY
SUN_TOLERANCE_MINUTES = 40
SUN_BLOCK_DAYS = 30


@dataclass(frozen=True)
class Finding:
    """Something wrong with `column` over [start, end). `message` is a whole sentence."""

    column: str
    kind: Kind
    start: pd.Timestamp
    end: pd.Timestamp
    message: str


def screen(
    frame: pd.DataFrame,
    latitude: float | None = None,
    longitude: float | None = None,
    issued_at: pd.Timestamp | None = None,
) -> tuple[pd.DataFrame, list[Finding]]:
    """Return a copy of a history with stuck and impossible values as NaN, and all that was found.

    Load, generation and weather are judged, each against its own habits within `frame`. Prices and
    sensors are left alone. The sun is checked where there are coordinates, and the history's age where
    there is an issue time.
    """
    clean, findings = frame.copy(), list[Finding]()
    if len(frame) < 2:
        return clean, findings
    index, step = pd.DatetimeIndex(frame.index), step_of(frame.index)
    per_hour = HOUR / step
    net_metered = _is_net_metered(frame)
    for name in ("load_kw", *GENERATION, *POSSIBLE_WEATHER):
        if name not in frame or np.isnan(values := frame[name].to_numpy(float, copy=True)).all():
            continue
        faults = list(_gaps(values))
        bad = [*_stuck(name, values, per_hour), *_spikes(name, values, per_hour)]
        if net_metered:  # the load then rests at zero through sunny days, and PV through dull ones
            bad = [fault for fault in bad if values[fault[1]] != 0 or fault[2] - fault[1] > 20 * per_hour]
        elif name == "pv_kw" and latitude is not None:
            frost = frame["temp_c"].to_numpy() < 1 if "temp_c" in frame else np.zeros(len(frame), bool)
            silent = _silent_array(values, index, per_hour, latitude)
            bad += [fault for fault in silent if frost[fault[1] : fault[2]].mean() < 0.25]  # or it is snow
        for _, first, stop, _ in bad:
            values[first:stop] = np.nan
        clean[name] = values
        if name in (("ghi_wm2",) if net_metered else ("pv_kw", "ghi_wm2")) and longitude is not None:
            faults += _off_the_sun(values, index, per_hour, longitude)
        for kind, first, stop, what in sorted(faults + bad, key=lambda fault: fault[1]):
            start, end = index[first], index[stop - 1] + step
            message = f"{name} {what.format(when=f'from {start:%Y-%m-%d %H:%M} to {end:%Y-%m-%d %H:%M}')}"
            findings.append(Finding(name, kind, start, end, message))
        if issued_at is not None and name not in POSSIBLE_WEATHER:
            findings += _stale(name, index[np.flatnonzero(~np.isnan(values))[-1:]], step, issued_at)
    return clean, findings


def summarise(findings: Iterable[Finding], each: int = 3) -> list[str]:
    """Return the messages of the latest few findings of each column and kind, and a count of the rest."""
    lines = []
    ordered = sorted(findings, key=lambda finding: (finding.column, finding.kind, finding.start))
    for (column, kind), group in groupby(ordered, lambda finding: (finding.column, finding.kind)):
        found = list(group)
        lines += [finding.message for finding in found[-each:]]
        if earlier := found[:-each]:
            hours = sum((finding.end - finding.start) / HOUR for finding in earlier)
            lines.append(f"{column} has {len(earlier)} earlier '{kind}' findings, {hours:,.4g} h in all.")
    return lines


def _is_net_metered(frame: pd.DataFrame) -> bool:
    """Whether pv_kw is only the surplus that was fed in, as where no generation is metered."""
    if "pv_kw" not in frame or not {"export_kw", "grid_kw"} & set(frame):
        return False
    fed_in = frame["export_kw"] if "export_kw" in frame else (-frame["grid_kw"]).clip(lower=0)
    return not ((frame["pv_kw"] - fed_in).abs() > 1e-6).any()


def _stretches(mask: NDArray[np.bool_]) -> Iterator[tuple[int, int]]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False)).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def _gaps(values: Values) -> Iterator[Fault]:
    for first, stop in _stretches(np.isnan(values)):
        if first > 0 and stop < len(values):  # a column may begin later or end sooner than the others
            yield "gap", first, stop, "has no values {when}."


def _repeats(values: Values) -> tuple[Positions, Positions]:
    """Return where each run of one value begins, and its length."""
    same = np.abs(np.diff(values)) <= 1e-8 * np.abs(values[1:])
    firsts = np.flatnonzero(np.append(True, ~same))
    return firsts, np.diff(firsts, append=len(values))


def _stuck(name: str, values: Values, per_hour: float) -> Iterator[Fault]:
    """Yield runs of one value that are long in themselves, and twice what this meter does most weeks.

    A coarse meter repeats itself every night, and a clipping inverter every clear noon.
    """
    if name not in STUCK_HOURS:
        return
    firsts, lengths = _repeats(values)
    if name not in ("load_kw", "temp_c"):  # these rest at zero or at a standby draw
        busy = values[firsts] > 0.02 * np.nanmax(values)
        firsts, lengths = firsts[busy], lengths[busy]
    rank = max(2, int(np.isfinite(values).sum() / (24 * per_hour) / 10) + 1)
    if len(lengths) < rank:
        return
    usual = np.partition(lengths, -rank)[-rank]
    long = lengths >= STUCK_HOURS[name] * per_hour
    for run in np.flatnonzero(long & (lengths > 2 * usual)):
        first = int(firsts[run])
        if values[first] != 0 and np.sum(values[firsts[long]] == values[first]) > rank:
            continue  # a shutdown, at the level of every night
        others = np.delete(values, np.s_[first : first + lengths[run]])
        if name == "load_kw" and 0 < values[first] < np.nanquantile(others, 0.01):
            continue  # a shutdown too, since a meter that sticks repeats an ordinary reading
        what = f"is stuck at {values[first]:.6g} {{when}}. That stretch is left out."
        yield "stuck", first, first + int(lengths[run]), what


def _silent_array(values: Values, index: pd.DatetimeIndex, per_hour: float, latitude: float) -> list[Fault]:
    """Return the days without PV output under a high sun. The declination is Cooper's (1969)."""
    faults: list[Fault] = []
    for first, stop in _stretches(values <= 0) if np.nanmax(values) > 0 else ():
        if stop - first >= SILENT_PV_HOURS * per_hour:
            declination = 23.45 * np.sin(2 * np.pi * (index[first:stop].day_of_year.to_numpy() - 81) / 365)
            if np.mean(90 - np.abs(latitude - declination)) > 30:
                what = "shows no output {when}. That stretch is left out; check the inverter and its meter."
                faults.append(("stuck", first, stop, what))
    return faults


def _spikes(name: str, values: Values, per_hour: float) -> Iterator[Fault]:
    if name in POSSIBLE_WEATHER:
        low, high = POSSIBLE_WEATHER[name]
        impossible = (values < low) | (values > high)
    else:
        impossible = impossible_power(name, values, per_hour)
    for first, stop in _stretches(impossible):
        worst = max(values[first:stop], key=abs)
        yield "spike", first, stop, f"jumps to {worst:.6g} {{when}}, which is implausible. It is left out."


def impossible_power(name: str, values: Values, per_hour: float) -> NDArray[np.bool_]:
    """Mark what is far beyond the peak of a busy day. A real peak sets a demand charge, so it stays."""
    size = np.nan_to_num(np.abs(values))
    daily = np.maximum.reduceat(size, np.arange(0, len(size), round(24 * per_hour)))
    daily = np.sort(daily[daily > 0])
    if len(daily) < 3:
        return np.zeros(len(values), bool)
    busy_peak = daily[min(int(0.9 * len(daily)), len(daily) - 2)]
    impossible = np.zeros(len(values), bool)
    for first, stop in _stretches(size > 2 * busy_peak):
        brief = stop - first <= max(2, per_hour / 4)
        if brief or name == "load_kw":  # an array may be enlarged, or come out from under snow
            impossible[first:stop] = size[first:stop] > (SPIKE_FACTOR if brief else ABSURD_FACTOR) * busy_peak
    backwards = values < (-0.02 if name == "load_kw" else -0.5) * busy_peak
    return impossible | backwards if backwards.mean() < 0.01 else impossible


def _off_the_sun(values: Values, index: pd.DatetimeIndex, per_hour: float, longitude: float) -> list[Fault]:
    """Return the months whose hours of output are not centred on solar noon.

    Output counts fully from a twentieth of the peak on, so that the centre follows dawn and dusk
    rather than the way the array faces.
    """
    faults: list[Fault] = []
    days = (microseconds(index) / DAY_US) + 0.5 / (24 * per_hour)
    # The equation of time in minutes, by its usual three-term fit, and then the solar hour angle.
    season = 2 * np.pi * ((days - 80) / 365.2422).astype(np.float32)
    equation_of_time = 9.87 * np.sin(2 * season) - 7.53 * np.cos(season) - 1.5 * np.sin(season)
    time_of_day = (days - np.floor(days)).astype(np.float32)  # NumPy's sines are far quicker in float32
    from_noon = 2 * np.pi * (time_of_day - 0.5 + float(longitude) / 360 + equation_of_time / 1440)
    blocks = max(1, round(len(values) / (SUN_BLOCK_DAYS * 24 * per_hour)))
    for rows in np.array_split(np.arange(len(values)), blocks):
        output = np.nan_to_num(values[rows]).clip(min=0)
        weight = np.minimum(output / max(0.05 * np.quantile(output, 0.99), 1e-9), 1)
        if weight.mean() < 0.25 or weight.sum() < 24 * per_hour:
            continue  # short days, gaps and snow say little
        circular_mean = float(np.arctan2(weight @ np.sin(from_noon[rows]), weight @ np.cos(from_noon[rows])))
        late = circular_mean * 1440 / (2 * np.pi)
        if abs(late) > SUN_TOLERANCE_MINUTES:
            first = faults.pop()[1] if faults and faults[-1][2] == rows[0] else int(rows[0])
            what = (
                f"runs about {abs(late):.0f} minutes {'behind' if late > 0 else 'ahead of'} the sun "
                "{when}. Check timezone and longitude, and the file's options `clock` and `stamp`."
            )
            faults.append(("sun", first, int(rows[-1]) + 1, what))
    return faults


def _stale(
    name: str, last: pd.DatetimeIndex, step: pd.Timedelta, issued_at: pd.Timestamp
) -> Iterator[Finding]:
    if len(last) and (age := issued_at - (end := last[0] + step)) > STALE_AFTER:
        message = (
            f"{name} has no good values after {end:%Y-%m-%d %H:%M}, {age / STALE_AFTER:.1f} days before the "
            "issue time, so the forecast cannot follow recent changes. Export the newest readings."
        )
        yield Finding(name, "stale", end, issued_at, message)
