"""Fast (Resampled) Iterative Filtering: a signal as oscillating modes plus a trend.

FIF is from Cicone and Zhou (2021), FRIF from Barbarino and Cicone (arXiv:2111.02764). The mask here is a
self-convolved triangle in place of the authors' tabulated one. Its spectrum lies in [0, 1], so the
iteration converges. Periods are in samples.
"""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import scipy  # its submodules load on first use
from numpy.typing import NDArray

Signal = NDArray[np.floating[Any]]
Boundary = Literal["point", "mirror"]

MOST_MODES = 8
MOST_ITERATIONS = 200
TRAILING_SAMPLES = 256


def fif(signal: Signal, delta: float = 1e-3, boundary: Boundary = "point") -> Signal:
    """Return [mode, sample], fastest first and the trend last. The rows sum to the signal."""
    modes: list[Signal] = []
    rest, period = np.asarray(signal, float), 0.0
    while len(modes) < MOST_MODES and len(turns := _extrema(rest)) >= 3:
        measured = 2 * len(rest) / len(turns)
        period = measured if measured > period else 1.1 * period
        modes.append(_mode(rest, period, delta, boundary))
        rest = rest - modes[-1]
    return np.array([*modes, rest])


def frif(
    signal: Signal,
    periods: Sequence[Signal] | None = None,
    delta: float = 1e-3,
    boundary: Boundary = "point",
    most_modes: int = MOST_MODES,
) -> Signal:
    """Decompose like `fif`, following each mode's changing frequency.

    `periods` gives each mode's local period at every sample. By default it is read from the extrema.
    """
    modes: list[Signal] = []
    rest = np.asarray(signal, float)
    while (
        len(modes) < (most_modes if periods is None else len(periods)) and len(turns := _extrema(rest)) >= 3
    ):
        period = _local_period(turns, len(rest)) if periods is None else periods[len(modes)]
        modes.append(_resampled_mode(rest, period, delta, boundary))
        rest = rest - modes[-1]
    return np.array([*modes, rest])


def denoised_before(series: Signal, cut: int) -> Signal:
    """Return the 256 samples before row `cut` without gaps, spikes or their fastest mode.

    Filtering a whole series would carry later values into earlier ones, so each issue time is filtered alone.
    """
    window = np.concatenate([np.full(TRAILING_SAMPLES, np.nan), series[max(0, cut - TRAILING_SAMPLES) : cut]])
    window = window[-TRAILING_SAMPLES:]
    seen = np.flatnonzero(np.isfinite(window))
    if not len(seen):
        return window
    window = window[seen[(seen.searchsorted(np.arange(TRAILING_SAMPLES), "right") - 1).clip(0)]]
    median = np.median(window)
    if reach := 6 * 1.4826 * np.median(np.abs(window - median)):
        window = window.clip(median - reach, median + reach)
    # Point reflection would pin the newest sample, the one that matters most, to its noisy value.
    return np.asarray(frif(window, boundary="mirror", most_modes=1)[-1])


def _extrema(signal: Signal) -> NDArray[np.intp]:
    rises = np.diff(signal)
    moving = np.flatnonzero(np.abs(rises) > 1e-12 * np.abs(signal).max(initial=0))
    return np.asarray(moving[1:][np.diff(np.sign(rises[moving])) != 0])


def _local_period(turns: NDArray[np.intp], length: int) -> Signal:
    gaps = scipy.ndimage.uniform_filter1d(np.diff(turns).astype(float), 9, mode="nearest")
    return np.asarray(np.interp(np.arange(length), (turns[1:] + turns[:-1]) / 2, 2 * gaps).clip(2))


def _resampled_mode(signal: Signal, period: Signal, delta: float, boundary: Boundary) -> Signal:
    """Stretch time until the mode's frequency is constant, extract it there, and stretch back."""
    samples = np.arange(len(signal))
    cycles = np.concatenate([[0], np.cumsum((1 / period[1:] + 1 / period[:-1]) / 2)])
    count = int(np.ceil(cycles[-1] * max(8, np.ceil(period.max())))) + 1
    even = np.linspace(0, cycles[-1], count)
    stretched = scipy.interpolate.PchipInterpolator(samples, signal)(np.interp(even, cycles, samples))
    mode = _mode(stretched, (count - 1) / cycles[-1], delta, boundary)
    return np.asarray(scipy.interpolate.PchipInterpolator(even, mode)(cycles))


def _mode(signal: Signal, period: float, delta: float, boundary: Boundary) -> Signal:
    """Subtract the moving average again and again, which in the spectrum is a product."""
    extended = _extended(signal, boundary)
    spectrum = np.fft.rfft(extended)
    mask = np.sinc(np.fft.rfftfreq(len(extended)) * period) ** 4
    for _ in range(MOST_ITERATIONS):
        removed, energy = mask * spectrum, np.vdot(spectrum, spectrum).real
        spectrum = spectrum - removed
        if np.vdot(removed, removed).real <= delta * energy:
            break
    return np.fft.irfft(spectrum, len(extended))[len(signal) : -len(signal)]


def _extended(signal: Signal, boundary: Boundary) -> Signal:
    length = len(signal)
    padded = np.pad(
        signal - signal.mean(), length, "reflect", reflect_type="odd" if boundary == "point" else "even"
    )
    fade = (1 - np.cos(np.pi * np.arange(length) / length)) / 2
    return np.asarray(padded * np.concatenate([fade, np.ones(length), fade[::-1]]))
