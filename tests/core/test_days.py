from datetime import date

import pandas as pd
import pytest

from gridcast_core.days import day_start, day_steps, step_of

QUARTER = pd.Timedelta(minutes=15)


@pytest.mark.parametrize(
    ("day", "timezone", "steps"),
    [
        (date(2025, 6, 1), "Europe/Berlin", 96),
        (date(2025, 3, 30), "Europe/Berlin", 92),
        (date(2025, 10, 26), "Europe/Berlin", 100),
        (date(2025, 6, 1), "Asia/Kolkata", 96),
        (date(2025, 10, 5), "Australia/Lord_Howe", 94),  # its clocks move by half an hour
        (date(2024, 9, 8), "America/Santiago", 92),  # midnight is skipped
        (date(2024, 11, 3), "America/Havana", 100),  # midnight comes twice
    ],
)
def test_a_local_day_has_the_steps_that_its_clock_gives(day, timezone, steps):
    index = day_steps(day, timezone, QUARTER)
    assert len(index) == steps
    assert set(index.date) == {day}


def test_a_day_without_a_midnight_starts_at_one():
    assert day_start(date(2024, 9, 8), "America/Santiago").isoformat() == "2024-09-08T01:00:00-03:00"


def test_a_single_row_keeps_its_step():
    assert step_of(day_steps(date(2025, 6, 1), "UTC", QUARTER)[:1]) == QUARTER
