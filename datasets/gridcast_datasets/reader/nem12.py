"""The Australian market's NEM12 records: a 200 line names a channel, and each 300 line is a day of it."""

import pandas as pd

from gridcast_datasets.reader.context import Context, Table

DIRECTIONS = {"E": "import", "B": "export"}
MARKET_TIME = "+10:00"


def table(lines: list[str], context: Context) -> Table:
    """Return the records in long form."""
    rows, numbers = [], []
    channel = None
    for number, line in enumerate(lines, start=1):
        fields = line.split(",")
        try:
            if fields[0] == "200":
                meter, suffix, unit, minutes = fields[1], fields[4], fields[7], int(fields[8])
                channel = (
                    f"{DIRECTIONS.get(suffix[0], 'channel')} {suffix} {meter}",
                    unit,
                    minutes,
                    1440 // minutes,
                )
            elif fields[0] == "300" and channel:
                name, unit, minutes, count = channel
                day, quality = pd.Timestamp(fields[1]).date(), fields[2 + count]
                for slot, value in enumerate(fields[2 : 2 + count]):
                    hour, minute = divmod(slot * minutes, 60)
                    stamp = f"{day} {hour:02}:{minute:02}{MARKET_TIME}"
                    rows.append((stamp, name, "" if quality == "N" else value, unit))
                numbers += [number] * count
        except (IndexError, ValueError, ZeroDivisionError):
            raise context.error("this NEM12 record is incomplete. Export the file again.", number) from None
    if not rows:
        raise context.error("this NEM12 file holds no readings. Export it again.")
    context.note("It is a NEM12 file, on market time (UTC+10). E channels are import and B channels export.")
    return Table(
        pd.DataFrame(rows, index=numbers, columns=["start", "register", "value", "unit"], dtype="str")
    )
