"""When a replay's plans are made, and what has reached the planner by then."""

from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from itertools import pairwise

import pandas as pd

from gridcast.inputs import Inputs
from gridcast.times import METER_LAG
from gridcast_core.days import DAY, HOUR, day_end, day_start, steps_between
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_datasets.quality import Finding
from gridcast_datasets.steps import onto
from gridcast_scheduler.outlook import Outlook

PRICES_PUBLISHED = time(13)
"""On the site's clock. Europe's day-ahead auction publishes shortly before."""


@dataclass(frozen=True)
class IssueTimes:
    """By default one plan at each midnight, on readings that are up to date."""

    replan_hours: float | None = None
    issue_time: time | None = None
    """Each day's plan is made at this time, and runs to the end of the next day."""
    meter_delay_hours: float = 0

    def __post_init__(self) -> None:
        if self.replan_hours is not None and not 0 < self.replan_hours <= 24:
            raise UserError(
                f"Plans cannot be renewed every {self.replan_hours:g} hours. Give more than 0, up to 24."
            )
        if not 0 <= self.meter_delay_hours <= METER_LAG / HOUR:
            raise UserError(
                f"The meter's delay is {self.meter_delay_hours:g} hours. Give 0 to {METER_LAG / HOUR:g}."
            )

    def between(self, first: date, count: int, inputs: Inputs) -> list[pd.Timestamp]:
        """Return the times at which plans are made over some days. The first is always their start."""
        zone, step = inputs.site.timezone, inputs.step
        start, end = day_start(first, zone), day_end(first + timedelta(days=count - 1), zone)
        daily = [self._on(first + timedelta(days=number), inputs) for number in range(-1, count + 1)]
        times = daily
        if self.replan_hours:
            every = max(round(self.replan_hours * HOUR / step), 1) * step
            times = [t for day in pairwise(daily) for t in steps_between(*day, every)]
        return [start, *(each for each in times if start < each < end)]

    def end_of_plan(self, issued_at: pd.Timestamp, last: date, inputs: Inputs) -> pd.Timestamp:
        """One plan a day at midnight covers that day. All others take in tomorrow, as the service's do."""
        is_daily = self.issue_time in (None, time(0)) and self.replan_hours in (None, 24)
        day = issued_at.date() + timedelta(days=not is_daily)
        return day_end(min(day, last), inputs.site.timezone)

    def _on(self, day: date, inputs: Inputs) -> pd.Timestamp:
        zone = inputs.site.timezone
        clock = pd.Timestamp(datetime.combine(day, self.issue_time or time(0)))
        issued_at = clock.tz_localize(zone, ambiguous=True, nonexistent="shift_forward")
        return issued_at - (issued_at - day_start(day, zone)) % inputs.step


def parse_clock(given: time | str | None) -> time | None:
    """In ISO 8601, 14.30 would be 14:00 and a fraction."""
    try:
        clock = (
            time.fromisoformat(given.strip().replace(".", ":").zfill(5)) if isinstance(given, str) else given
        )
    except ValueError:
        raise UserError(f"'{given}' is not a time of day. Write it as 14:00.") from None
    if clock and clock.tzinfo:
        raise UserError(f"The issue time is on the site's clock. Write '{given}' without an offset.")
    return clock


def with_published_prices(outlook: Outlook, inputs: Inputs) -> Outlook:
    """Before tomorrow's market prices are out, a plan takes them to be today's."""
    frame, issued_at = outlook.frame, outlook.frame.index[0]
    names = [name for name in map(column_name, inputs.site.required_tariff().columns) if name in frame]
    unpublished = frame.index >= day_end(issued_at.date(), inputs.site.timezone)
    if issued_at.time() >= PRICES_PUBLISHED or not names or not unpublished.any():
        return outlook
    today = inputs.history.reindex(columns=names).loc[day_start(issued_at.date(), inputs.site.timezone) :]
    today = today.loc[today.index < frame.index[unpublished][0]]
    guess = onto(today.shift(freq=DAY), pd.DatetimeIndex(frame.index)).ffill().bfill()
    prices = {name: frame[name].mask(unpublished, guess[name]) for name in names}
    return replace(outlook, frame=frame.assign(**prices))


class LateInputs(Inputs):
    """Inputs whose readings arrive some time after they were taken, as from a utility's portal."""

    def __init__(self, inputs: Inputs, delay: pd.Timedelta) -> None:
        vars(self).update(vars(inputs))
        self.delay = delay

    def screened(self, time: pd.Timestamp, days: int | None = None) -> tuple[pd.DataFrame, list[Finding]]:
        read, findings = super().screened(time - self.delay, days)
        since = self.history.loc[: time - self.step].filter(items=self.known_ahead)
        return pd.concat([read, since.loc[since.index > time - self.delay - self.step]]), findings
