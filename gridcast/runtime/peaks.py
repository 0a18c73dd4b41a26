"""The billing periods' peaks so far. They come from the meter, and from plans only where it is silent."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridcast.inputs import Inputs
from gridcast.site import FLOWS
from gridcast.times import METER_LAG
from gridcast_core.days import DAY, steps_between
from gridcast_core.errors import UserError
from gridcast_scheduler.measured import Measured, MeasuredPeak, overlaid
from gridcast_scheduler.state import State
from gridcast_scheduler.tariff import Peaks, Tariff


@dataclass(frozen=True)
class PeaksSoFar:
    peaks: Peaks
    measured: tuple[MeasuredPeak, ...]
    warnings: tuple[str, ...]
    notes: tuple[str, ...]


def peaks_so_far(
    tariff: Tariff,
    saved: State,
    expected: Peaks,
    time: pd.Timestamp,
    inputs: Inputs | None,
    peak_kw: float | None,
) -> PeaksSoFar:
    """An expected peak counts only in a period with no reading, since plans charge up to it."""
    grid_kw, glitches = _grid_kw(tariff, inputs, time) if inputs else (pd.Series(dtype=float), {})
    last = grid_kw.last_valid_index()
    read_until = last + inputs.step if inputs and isinstance(last, pd.Timestamp) else None

    known = tuple(peak for peak in saved.measured.peaks if peak.at is None or peak.at <= time)
    if saved.plan and saved.measured == Measured():
        # Version 1 mixed read and expected peaks. One stands only if the history misses its period's start.
        known = tuple(_among(_listed(saved.plan.before.peaks), tariff.peaks_from(grid_kw)))
    typed, given = _typed_peaks(saved), Peaks()
    known = with_given(known, typed, read_until and min(read_until, pd.Timestamp(saved.at or time)))
    if peak_kw is not None:
        given = tariff.peaks_at(
            time, peak_kw, overlaid(overlaid(expected, typed), tariff.peaks_from(grid_kw))
        )
    known = with_given(known, given, read_until)
    known = read_peaks(tariff, grid_kw, known) if read_until else known
    peaks = overlaid(overlaid(overlaid(expected, typed), given), Measured(peaks=known).metered_peaks)

    this_month, warnings, notes = tariff.current_periods(time), list[str](), list[str]()
    if peak_kw is not None or tariff.current_periods(time - pd.Timedelta(seconds=1)) != this_month:
        return PeaksSoFar(peaks, known, (), ())
    so_far, is_late = _among(_listed(peaks), this_month), read_until is None or time - read_until > METER_LAG
    if not so_far:
        unknown = "This billing month's peak so far is not known"
        if inputs and tariff.current_periods(time - METER_LAG) == this_month:
            raise UserError(f"{unknown}: the history has no reading in it. Add them, or give --peak-kw.")
        (warnings if is_late else notes).append(f"{unknown}, and is taken as 0 kW. Give it with --peak-kw.")
    elif is_late and read_until and not _among(_listed(typed), this_month):
        warnings.append(
            f"The peak so far counts readings up to {read_until:%Y-%m-%d} only. "
            "Give a later one with --peak-kw."
        )
    glitch_kw = max((peak.kw for peak in _among(_listed(glitches), this_month)), default=0)
    is_overruled = any(peak.given for peak in _among(known, this_month))
    if read_until and not is_overruled:
        notes += _unread_start(tariff, grid_kw, time)
    if glitch_kw > max((peak.kw for peak in so_far), default=0) and not is_overruled:
        warnings.append(
            f"A reading of {glitch_kw:,.6g} kW this month was taken for a glitch. Give the true peak so far "
            "with --peak-kw, or correct the history."
        )
    return PeaksSoFar(peaks, known, tuple(warnings), tuple(notes))


def _unread_start(tariff: Tariff, grid_kw: "pd.Series[float]", time: pd.Timestamp) -> list[str]:
    """Say so if the history begins after the year whose peak is billed."""
    first = grid_kw.dropna().index[0]
    if not tariff.has_yearly_charge or (first - METER_LAG).date() <= tariff.peaks_since(time):
        return []
    return [f"The history begins on {first:%Y-%m-%d}. If this year had a higher peak before, give --peak-kw."]


def read_peaks(
    tariff: Tariff, grid_kw: "pd.Series[float]", known: Sequence[MeasuredPeak]
) -> tuple[MeasuredPeak, ...]:
    """Return the known peaks, brought up to date with a regular series of readings.

    A known peak stands unless its own time has been read again, so an export may drop old rows or
    correct them.
    """
    index, import_kw = pd.DatetimeIndex(grid_kw.index), grid_kw.to_numpy().clip(0)
    given = {(peak.charge, peak.period): peak for peak in known if peak.given}
    charges = tariff.demand_charges(index)
    steps = {(charge.name, charge.period): charge.step for charge in charges}

    def still_counts(peak: MeasuredPeak) -> bool:
        """An edit of the tariff can take a peak's time out of its hours or its billing period."""
        if peak.at is None or not index[0] <= peak.at <= index[-1]:
            return True
        return index.searchsorted(peak.at, "right") - 1 in steps.get((peak.charge, peak.period), ())

    read = {(peak.charge, peak.period): peak for peak in known if not peak.given and still_counts(peak)}
    for charge in charges:
        key, times = (charge.name, charge.period), index[charge.step]
        if np.isnan(readings_kw := import_kw[charge.step]).all():
            continue
        # What is missing of a metering window counts as nothing, which gives the least that it can be.
        counted_kw = np.nan_to_num(readings_kw)
        if key in given and (overruled_until := given[key].at):
            counted_kw[times < pd.Timestamp(overruled_until)] = 0
        means_kw = np.bincount(charge.window, charge.weight * counted_kw)
        at = times[int(np.searchsorted(charge.window, means_kw.argmax()))].tz_convert("UTC").to_pydatetime()
        before = read.get(key)
        stands = before and pd.isna(grid_kw.reindex([before.at or times[0]], method="ffill").iloc[0])
        if not (before and stands and before.kw > means_kw.max()):
            read[key] = MeasuredPeak(charge=charge.name, period=charge.period, kw=means_kw.max(), at=at)
    return (*read.values(), *given.values())


def with_given(
    known: Sequence[MeasuredPeak], given: Peaks, read_until: pd.Timestamp | None
) -> tuple[MeasuredPeak, ...]:
    """The user's figure overrules the readings that have arrived, and none that are still to come."""
    at = read_until.tz_convert("UTC").to_pydatetime() if read_until else None
    others = [peak for peak in known if peak.period not in given.get(peak.charge, {})]
    return (*others, *(peak.model_copy(update={"at": at, "given": True}) for peak in _listed(given)))


def _typed_peaks(saved: State) -> Peaks:
    """Return the peaks in a state that neither its meter nor its plan accounts for."""
    metered, typed = saved.measured.metered_peaks, Peaks()
    for peak in _listed(saved.peaks):
        if peak.kw != metered.get(peak.charge, {}).get(peak.period, peak.kw if saved.plan else None):
            typed.setdefault(peak.charge, {})[peak.period] = peak.kw
    return typed


def _grid_kw(tariff: Tariff, inputs: Inputs, time: pd.Timestamp) -> tuple["pd.Series[float]", Peaks]:
    """Return the readings that can still bear on a bill, and the peaks that were taken for glitches."""
    days = (time.date() - tariff.peaks_since(time)).days + 32
    end = time - (time - inputs.history.index[0]) % inputs.step
    grid_kw = inputs.meter.grid_kw.reindex(steps_between(end - days * DAY, end, inputs.step))
    # A logger's glitch must not pass for a peak, under which the battery would stop shaving.
    glitch = np.zeros(len(grid_kw), bool)
    for finding in inputs.screened(time, days + 90)[1]:
        if finding.kind == "spike" and finding.column in FLOWS:
            glitch |= (grid_kw.index >= finding.start) & (grid_kw.index < finding.end)
    return grid_kw.mask(glitch, 0.0), tariff.peaks_from(grid_kw.where(glitch)) if glitch.any() else {}


def _listed(peaks: Peaks) -> list[MeasuredPeak]:
    return [
        MeasuredPeak(charge=charge, period=period, kw=kw)
        for charge, periods in peaks.items()
        for period, kw in periods.items()
    ]


def _among(peaks: Iterable[MeasuredPeak], periods: Mapping[str, Collection[str]]) -> list[MeasuredPeak]:
    return [peak for peak in peaks if peak.period in periods.get(peak.charge, {})]
