"""A site's signals: their names and ranges, their latest values, and the load that follows from them."""

from collections.abc import Mapping
from typing import NamedTuple

from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION
from gridcast_scheduler.controller import SOC_TOLERANCE
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.plan import Plan

LARGEST_KW = 1e6
FAR_BEYOND = 50
"""No load grows by this factor, and a reading in watts is a thousand times too large."""
SLOW = 5
"""A signal that is not a power changes slowly, and may be this many times as old."""
CLOCK_SKEW_S = 60
"""A sender's clock may be ahead by this much."""


class Range(NamedTuple):
    least: float
    most: float
    advice: str


def signal_ranges(site: Microgrid) -> dict[str, Range]:
    """Return every signal that the site can have, with the values that a working sensor can give."""

    def power(*ratings_kw: float) -> Range:
        most_kw = min(3 * max(ratings_kw) + 5, LARGEST_KW)
        return Range(-most_kw, most_kw, "Give it in kW.")

    temperature, grid = Range(-90, 400, "Give it in °C."), site.grid
    connection_kw = max(grid.import_limit_kw or LARGEST_KW, grid.export_limit_kw or 0)
    ranges = {name: power(10 * connection_kw) for name in ("grid_kw", *GENERATION)}
    ranges["grid_kw"] = ranges["grid_kw"]._replace(most=power(grid.import_limit_kw or LARGEST_KW).most)
    ranges |= {"temp_c": temperature, "ghi_wm2": Range(-50, 2500, "Give it in W/m².")}
    ranges |= {device.column: power(LARGEST_KW) for device in site.devices}
    for battery in site.battery:
        ranges[battery.column] = power(battery.charge_kw, battery.discharge_kw)
        ranges[f"{battery.name}_soc"] = Range(
            -SOC_TOLERANCE, 1 + SOC_TOLERANCE, "Give a fraction: 0.5 is half full."
        )
        ranges[f"{battery.name}_c"] = temperature
    for ev in site.ev:
        ranges[ev.column] = power(ev.max_kw, ev.discharge_kw)
        ranges[f"{ev.name}_needed_kwh"] = Range(-1e7, 1e7, "Give it in kWh.")
        ranges[f"{ev.name}_connected"] = Range(0, 1, "Give 1 or 0.")
    return ranges | {f"{store.name}_c": temperature for store in site.thermal}


def is_power(signal: str) -> bool:
    return signal.endswith("_kw")


class Sample(NamedTuple):
    value: float
    at: float
    fresh_until: float


class Signals:
    """The newest sample of each signal that has ever been reported."""

    def __init__(self, site: Microgrid) -> None:
        self.ranges = signal_ranges(site)
        self.latest: dict[str, Sample] = {}

    def learn_size(self, plan: Plan) -> None:
        """Refuse an import far beyond the site's record. One such reading would become the month's peak."""
        site, past = plan.microgrid, plan.horizon.outlook.past
        record_kw = max(plan.columns["load_kw"].max(), 0.0 if past is None else past["load_kw"].max())
        most_kw = FAR_BEYOND * (record_kw + sum(battery.charge_kw for battery in site.battery) + 1)
        rated = signal_ranges(site)["grid_kw"]
        self.ranges["grid_kw"] = rated._replace(most=min(rated.most, most_kw))

    def check(self, name: str, value: float) -> None:
        if name not in self.ranges:
            raise UserError(f"The site has no signal {name!r:.100}. It has: {', '.join(self.ranges)}.")
        least, most, advice = self.ranges[name]
        if not least <= value <= most:
            raise UserError(f"{name} is {value:g}, outside {least:g} to {most:g}. {advice}")

    def take(self, values: Mapping[str, float], at: float, max_age_s: float, now: float) -> None:
        """A sample that arrives late replaces no newer one, unless the clock has been set back since."""
        for name, value in values.items():
            if name not in self.latest or not at < self.latest[name].at <= now:
                self.latest[name] = Sample(value, at, at + max_age_s * (1 if is_power(name) else SLOW))

    @property
    def read_at(self) -> float:
        """The time of the newest power."""
        return max((sample.at for name, sample in self.latest.items() if is_power(name)), default=0.0)

    def last(self, name: str) -> float | None:
        """Return a signal's newest value, however old."""
        return self.latest[name].value if name in self.latest else None

    def fresh(self, now: float) -> dict[str, float]:
        return {
            name: sample.value
            for name, sample in self.latest.items()
            if sample.at - CLOCK_SKEW_S <= now <= sample.fresh_until
        }


def load_kw(site: Microgrid, values: Mapping[str, float]) -> float:
    """Return the load without the managed devices and the batteries' standby. A missing term counts as 0."""
    metered_kw = sum(values.get(name, 0.0) for name in ("grid_kw", *GENERATION))
    return metered_kw + supplied_kw(site, values) - site.standby_kw


def supplied_kw(site: Microgrid, values: Mapping[str, float]) -> float:
    """Return what the batteries and devices give the building, less what they draw."""
    return -sum(asset.sign * values.get(asset.column, 0.0) for asset in site.assets)
