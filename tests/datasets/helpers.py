"""Small exports written in the shapes that portals use."""

import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

import numpy as np
import pandas as pd

from gridcast_datasets.reader import read_table
from gridcast_datasets.settings import ReadOptions

BERLIN = "Europe/Berlin"
QUARTER = pd.Timedelta(minutes=15)
HOUR = pd.Timedelta(hours=1)
SPRING, SUMMER, AUTUMN = "2025-03-29", "2025-06-13", "2025-10-25"


def load(start=SUMMER, days=3, step=QUARTER, zone=BERLIN):
    """Whole local days of a load whose values are all different multiples of 0.04 kW."""
    first = pd.Timestamp(start, tz=zone)
    index = pd.date_range(
        first, first + pd.DateOffset(days=days), freq=step, inclusive="left", name="timestamp"
    )
    values = 4 + np.random.default_rng(1).permutation(len(index)) * 0.04
    return pd.Series(values.round(2), index, name="load_kw")


def rows(series, line):
    """Format each interval with `line(start, kw)`."""
    return "".join(line(start, kw) + "\n" for start, kw in series.items())


def comma(value):
    return f"{value:.2f}".replace(".", ",")


def read(folder, content, zone=BERLIN, name="export.csv", **options):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, zone, ReadOptions(**options))


def assert_same(found, expected):
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found.to_numpy(), expected.to_numpy(), atol=1e-6)


@contextmanager
def serving(handler):
    """Yield the address of a server on loopback."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()
        server.server_close()
