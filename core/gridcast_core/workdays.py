"""Which days a site works: its weekend, its country's public holidays, and its own closures."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gridcast_core.errors import UserError

Days = NDArray[np.datetime64]
Flags = NDArray[np.bool_]

MOST_REGIONS = 0.6
"""A country given without a region takes the holidays that more than this share of its regions keep.
That adds Easter Monday in GB and CH, and leaves out Reformation Day, which half of Germany keeps."""


@dataclass(frozen=True)
class WorkCalendar:
    """A site's working days. Its methods take local days as an array of `datetime64[D]`."""

    country: str | None = None
    """An ISO 3166 code in any letter case, with a region if wanted, as `DE-HE`."""
    days_off: tuple[int, ...] | None = None
    """The weekdays on which the site rests, with Monday as 0. By default the country's weekend."""
    closures: tuple[tuple[date, date], ...] = ()
    """The first and the last day of each time that the site is shut."""

    def is_workday(self, days: Days) -> Flags:
        """Flag the days that are neither weekend, public holiday nor closure."""
        return ~(self.is_weekend(days) | self.is_closed(days))

    def is_weekend(self, days: Days) -> Flags:
        """Flag the weekly days of rest, less those worked by decree to bridge a holiday, as in China."""
        public = _public_calendars(self.country, days)
        national = public[-1].weekend if public else (5, 6)
        weekend = national if self.days_off is None else self.days_off
        worked = [day for year in public for day in year.weekend_workdays]
        weekdays = (days.astype(np.int64) + 3) % 7  # 1970 began on a Thursday
        return np.isin(weekdays, weekend) & ~np.isin(days, np.array(worked, "datetime64[D]"))

    def is_closed(self, days: Days) -> Flags:
        """Flag public holidays and closures, on whichever weekday they fall."""
        public = [day for year in _public_calendars(self.country, days) for day in year.holidays]
        closed = np.isin(days, np.array(public, "datetime64[D]"))
        for first, last in self.closures:
            closed |= (days >= np.datetime64(first)) & (days <= np.datetime64(last))
        return closed


@dataclass(frozen=True)
class _PublicYear:
    holidays: frozenset[date]
    weekend: tuple[int, ...]
    weekend_workdays: frozenset[date]


def _public_calendars(country: str | None, days: Days) -> list[_PublicYear]:
    years = np.unique(days.astype("datetime64[Y]")).astype(np.int64) + 1970
    return [_public_year(country, int(year)) for year in years] if country else []


@cache
def _public_year(country: str, year: int) -> _PublicYear:
    import holidays  # 50 ms, which a site without a country need not pay

    nation, region = split_country(country)
    calendar = holidays.country_holidays(nation, region, year)
    kept = set(calendar)
    if region is None:
        regions = calendar.subdivisions
        keepers = Counter(day for each in regions for day in holidays.country_holidays(nation, each, year))
        kept |= {day for day, count in keepers.items() if count > MOST_REGIONS * len(regions)}
    return _PublicYear(frozenset(kept), tuple(calendar.weekend), frozenset(calendar.weekend_workdays))


def split_country(country: str) -> tuple[str, str | None]:
    """Return the nation and the region of a code such as `de-augsburg`, as the holiday tables spell them."""
    import holidays

    nation, _, region = (part.strip() for part in country.partition("-"))
    try:
        calendar = holidays.country_holidays(nation.upper())
    except NotImplementedError:
        raise UserError(
            f"country is '{country}', for which no public holidays are known. "
            "Use an ISO 3166 code such as DE or DE-HE, or leave it out."
        ) from None
    spellings = {name.casefold(): name for name in (*calendar.subdivisions, *calendar.subdivisions_aliases)}
    if region and region.casefold() not in spellings:
        raise UserError(
            f"country is '{country}', but no public holidays are known for the region '{region}'. "
            f"The regions of {nation.upper()} are: {', '.join(calendar.subdivisions) or 'none'}."
        )
    return nation.upper(), spellings.get(region.casefold())
