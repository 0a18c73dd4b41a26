import os
import struct
import subprocess
import zlib
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest

from gridcast_mcu.blob import pack
from gridcast_mcu.emulator import missing_tools
from gridcast_mcu.inputs import scaled_windows
from gridcast_mcu.model import Affine, NodeModel, SeriesSpec, Shape
from gridcast_mcu.quantise import quantise

SIGNAL = SeriesSpec("load_kw", 900, 3, centre=50.0, half_range=50.0, lowest=-150.0, highest=250.0)
RECENT_SIGNAL = replace(SIGNAL, lowest=-(2.0**45), highest=2.0**45, least_scale=1.5, usual_rate=0.25)


def require(missing):
    """Skip for want of a tool, except in CI, which must have them all."""
    if missing:
        (pytest.fail if os.environ.get("CI", "").lower() in ("true", "1") else pytest.skip)(
            f"not installed: {', '.join(missing)}"
        )


def require_port(port):
    require(missing_tools(port))


def signal_for(shape):
    return RECENT_SIGNAL if shape.recent else SIGNAL


def usual_days_for(shape):
    return np.float32(np.random.default_rng(0).uniform(20, 80, (3, 96))) if shape.recent else None


def full_windows(readings, shape):
    rows = np.arange(shape.lags - 1, len(readings))
    return scaled_windows(readings, rows, shape, signal_for(shape), usual_days_for(shape))


def random_model(shape, seed=0, signal=None, gain=1.0):
    rng = np.random.default_rng(seed)
    maps = [
        Affine(
            np.float32(rng.normal(0, gain / np.sqrt(columns + 1), (rows, columns))),
            np.float32(rng.normal(0, 0.2, rows)),
        )
        for rows, columns in shape.maps
    ]
    return NodeModel(shape, signal or signal_for(shape), tuple(maps), usual_days=usual_days_for(shape))


def integer_blob(shape, seed=0, signal=None):
    return pack(quantise(random_model(shape, seed, signal)))


def resealed(blob):
    """Mend an altered blob's checksum, so that the checks behind it are reached."""
    return bytes(blob[:-4]) + struct.pack("<I", zlib.crc32(blob[:-4]))


def simulated_load(steps, start="2024-03-30 20:00", seed=0, freq="15min"):
    """A daily wave from about 10 to 90, with noise. By default it runs through a clock change."""
    index = pd.date_range(start, periods=steps, freq=freq, tz="Europe/Berlin", name="timestamp")
    wave = 50 - 35 * np.cos(2 * np.pi * (index.hour + index.minute / 60) / 24)
    return pd.Series(wave + np.random.default_rng(seed).normal(0, 2, steps), index, name="load_kw")


BUILT_IN = integer_blob(Shape("gru", (12,), lags=3))
SANITIZE = "-g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all"


def update_lines(blob):
    data = [f"data {at} {blob[at : at + 64].hex()}" for at in range(0, len(blob), 64)]
    return [f"begin {len(blob)}", *data, "commit"]


def fixed_band(band_kw, lags=1, **signal):
    """Return the update to a model whose median is the last reading, with a band above it of this width.

    With one lag, and a usual day that is flat or unknown, the scale is the least scale.
    """
    shape = Shape("rnn", (1,), lags, horizon=4, scaling="recent")
    maps = [Affine(np.zeros(size), np.zeros(size[0])) for size in shape.maps]
    maps[-1].bias[1] = 1
    signal = replace(RECENT_SIGNAL, least_scale=band_kw, **signal)
    return update_lines(pack(NodeModel(shape, signal, tuple(maps))))


def fields(info):
    return dict(field.split("=") for field in info.split()[1:])


class Board:
    """The host firmware and its flash. Each call powers it up, types some lines, and cuts the power."""

    def __init__(self, program, flash):
        self.program, self.flash = program, flash

    def type(self, typed):
        run = subprocess.run([self.program, self.flash], input=typed, capture_output=True, timeout=120)
        assert run.returncode == 0, run.stderr.decode()
        self.pin = run.stderr.decode().split()[1::2]
        banner, *replies, rest = run.stdout.decode(errors="replace").split("\r\n")
        assert banner.startswith("ready")
        assert not rest
        return replies

    def __call__(self, *lines):
        return self.type("".join(f"{line}\n" for line in lines).encode())

    def running(self):
        return fields(self("info")[0])["checksum"]


def require_tflite():
    require([name for name in ("tensorflow", "tflite_micro") if not find_spec(name)])


def write_site(folder, readings):
    readings.to_csv(folder / "meter.csv")
    (folder / "site.toml").write_text('timezone = "Europe/Berlin"\n[data]\nhistory = "meter.csv"\n')
    return folder / "site.toml"
