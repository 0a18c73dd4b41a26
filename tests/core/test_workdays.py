from datetime import date

import numpy as np
import pytest

from gridcast_core.errors import UserError
from gridcast_core.workdays import WorkCalendar


def works(day, *settings, **named):
    return WorkCalendar(*settings, **named).is_workday(np.array([day], "datetime64[D]")).item()


@pytest.mark.parametrize(
    ("country", "day"),
    [
        ("DE-HE", "2026-01-01"),
        ("de-he", "2025-06-19"),  # Corpus Christi
        ("DE-Augsburg", "2025-08-08"),  # the city's Peace Festival
        ("DE-AUGSBURG", "2025-08-08"),
        ("gb-scotland", "2025-01-02"),
        ("GB", "2025-04-21"),  # Easter Monday
        ("GB", "2025-08-25"),  # the summer bank holiday
        ("CH", "2025-04-18"),  # Good Friday
        ("CH", "2025-12-26"),
        ("AU", "2025-01-27"),  # Australia Day, observed
        ("AU", "2025-06-09"),  # the King's Birthday
        ("CA", "2025-10-13"),  # Thanksgiving
    ],
)
def test_a_public_holiday_is_no_workday(country, day):
    assert works(day)
    assert not works(day, country)


@pytest.mark.parametrize("day", ["2025-06-19", "2025-08-08", "2025-10-31"])
def test_a_country_without_a_region_works_on_holidays_that_few_regions_keep(day):
    assert works(day, "DE")


@pytest.mark.parametrize(("country", "day"), [("CN", "2025-01-26"), ("HU", "2025-05-17")])
def test_a_weekend_day_worked_by_decree_is_a_workday(country, day):
    assert not works(day)
    assert works(day, country)


def test_the_weekend_is_the_countrys_unless_the_site_has_its_own():
    friday, sunday = "2025-02-07", "2025-02-09"
    assert (works(friday, "SA"), works(sunday, "SA")) == (False, True)
    assert (works(friday, "SA", days_off=(6,)), works(sunday, "SA", days_off=(6,))) == (True, False)


def test_a_closure_includes_its_first_and_last_day():
    week = np.arange("2025-08-04", "2025-08-09", dtype="datetime64[D]")
    calendar = WorkCalendar(closures=((date(2025, 8, 5), date(2025, 8, 7)),))
    assert calendar.is_workday(week).tolist() == [True, False, False, False, True]


@pytest.mark.parametrize(("country", "advice"), [("XX", "ISO 3166"), ("DE-XX", "regions of DE are: BB")])
def test_an_unknown_place_is_refused(country, advice):
    with pytest.raises(UserError, match=advice):
        works("2025-01-01", country)
