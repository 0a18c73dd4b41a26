"""The Australian market's NEM12 records: a 200 line names a channel, and each 300 line is a day of it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date

import pandas as pd

from gridcast_datasets.reader.context import Context, RawTable

DIRECTIONS = {"E": "import", "B": "export"}
MARKET_TIME = "+10:00"
OTHER_MARKETS = {"Australia/Perth": "+08:00", "Australia/Darwin": "+09:30"}
NULL_DATA = "N"


@dataclass(frozen=True)
class _Day:
    line: int
    channel: str
    unit: str
    date: date
    values: list[str]


def table(lines: list[str], context: Context) -> RawTable:
    """Return the records in long form."""
    days = _days(lines, context)
    if not days:
        raise context.error("this NEM12 file holds no readings. Export it again.")
    rows, numbers = [], []
    for day in [*days, *_days_out_of_service(days, context)]:
        for slot, value in enumerate(day.values):
            hour, minute = divmod(slot * 1440 // len(day.values), 60)
            rows.append((f"{day.date} {hour:02}:{minute:02}", day.channel, value, day.unit))
        numbers += [day.line] * len(day.values)
    context.note("It is a NEM12 file. E channels are import and B channels export.")
    cells = pd.DataFrame(rows, index=numbers, columns=["start", "register", "value", "unit"], dtype="str")
    return RawTable(cells, f"Time zone: {OTHER_MARKETS.get(context.timezone, MARKET_TIME)}")


def _days(lines: list[str], context: Context) -> list[_Day]:
    days: list[_Day] = []
    channel, unit, count = "", "", 0
    for number, line in enumerate(lines, start=1):
        record, *fields = line.split(",")
        try:
            if record == "200":
                meter, suffix, unit, count = fields[0], fields[3], fields[6], 1440 // int(fields[7])
                channel = f"{DIRECTIONS.get(suffix[0], 'channel')} {suffix} {meter}"
            elif record == "300" and count:
                values = [""] * count if fields[1 + count] == NULL_DATA else fields[1 : 1 + count]
                days.append(_Day(number, channel, unit, pd.Timestamp(fields[0]).date(), values))
            elif record == "400" and fields[2] == NULL_DATA:  # the quality of some of the day above
                for interval in range(int(fields[0]), int(fields[1]) + 1):
                    days[-1].values[interval - 1] = ""
        except (IndexError, ValueError, ZeroDivisionError):
            raise context.error("this NEM12 record is incomplete. Export the file again.", number) from None
    return days


def _days_out_of_service(days: list[_Day], context: Context) -> Iterator[_Day]:
    """Yield zeros for a channel's absent days. Only those amid a direction's main channel are gaps."""
    metered = {day.date for day in days if day.channel.startswith("import")}
    for direction in DIRECTIONS.values():
        channels: dict[str, dict[date, _Day]] = {}
        for day in days:
            if day.channel.startswith(direction):
                channels.setdefault(day.channel, {})[day.date] = day
        for name, own in channels.items():
            is_main, first, last = name == min(channels), min(own), max(own)
            for absent in sorted(metered - set(own)):
                if not (is_main and first < absent < last):
                    context.note(f"'{name}' exists on only some days, and counts as 0 on the others.")
                    yield replace(own[first], date=absent, values=["0"] * len(own[first].values))
