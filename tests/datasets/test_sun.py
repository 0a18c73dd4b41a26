import numpy as np
import pandas as pd
import pvlib
import pytest

from gridcast_datasets.sun import clear_sky_wm2


@pytest.mark.parametrize("start", ["1999-12-20 00:07", "2023-03-15 00:00"])
def test_the_clear_sky_of_any_span_is_pvlibs(start):
    step = pd.Timedelta(minutes=10)
    index = pd.date_range(start, periods=5000, freq=step, tz="Europe/Berlin")
    zenith = pvlib.solarposition.get_solarposition(index + step / 2, 48, 11)["zenith"]
    expected = pvlib.clearsky.haurwitz(zenith)["ghi"].to_numpy()
    assert np.abs(clear_sky_wm2(index, step, 48, 11) - expected).max() < 12  # a step's shift gives 30
