"""Which recorded days stand for a year."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

from gridcast import Site
from gridcast.inputs import load_inputs
from gridcast.studies.period import recorded_period, repeated_days

SITE = {"timezone": "Europe/Berlin", "tariff": {"import_price": 0.2}, "forecast": {"model": "seasonal_naive"}}


def inputs_from(start):
    """Up to the end of 2025, with a daily cycle and 10 kW more in December."""
    index = pd.date_range(start, "2025-12-31 23:00", freq="h", tz="Europe/Berlin")
    load_kw = 50 + np.sin(2 * np.pi * index.hour / 24) + 10 * (index.month == 12)
    return load_inputs(Site.parse(SITE, "site"), pd.DataFrame({"load_kw": load_kw}, index))


@pytest.mark.parametrize(
    ("start", "days"),
    [
        ("2025-01-01", (date(2025, 1, 1), 365)),
        ("2024-11-20", (date(2025, 1, 1), 365)),
        ("2025-01-20", (date(2025, 3, 1), 306)),
    ],
)
def test_a_history_of_one_year_is_studied_whole(start, days):
    assert repeated_days(inputs_from(start), most_years=1) == days


def test_its_first_days_are_forecast_from_its_last_weeks():
    days = recorded_period(inputs_from("2025-01-01"), date(2025, 1, 1), 23, 365, None).days
    assert [day[0].actual.index[0].day for day in days] == list(range(1, 24))
    assert [day[0].actual.load_kw.mean() for day in days] == pytest.approx([50] * 23)
    expected_kw = [day[0].outlook.frame.load_kw.mean() for day in days]
    assert (expected_kw[0], expected_kw[-1]) == pytest.approx((60, 50), abs=0.5)
