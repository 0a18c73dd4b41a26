import os
from pathlib import Path

import pytest

# Tests run side by side, one core each.
os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_data") and not os.environ.get("GRIDCAST_DATA"):
        pytest.skip("GRIDCAST_DATA is not set")


@pytest.fixture(scope="session")
def data_folder():
    """The folder of measured data, for tests marked `real_data`."""
    return Path(os.environ["GRIDCAST_DATA"]).resolve()
