"""The site file's `[tariff]` table."""

import re
from datetime import date
from itertools import combinations
from math import gcd
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, PlainValidator, TypeAdapter, ValidationInfo, model_validator

from gridcast_core.days import HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_core.names import column_name
from gridcast_core.settings import Settings, SitePath
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.tariff.demand import ALL_HOURS, MOST_RATCHET_MONTHS, Demand
from gridcast_scheduler.tariff.energy_tiers import EnergyTier, TierRates
from gridcast_scheduler.tariff.hours import Hours, Slots
from gridcast_scheduler.tariff.peaks import DemandCharge, Peaks, demand_charges
from gridcast_scheduler.tariff.periods import BillingPeriod, month_runs
from gridcast_scheduler.tariff.rates import Rates
from gridcast_scheduler.tariff.urdb import urdb_settings

USUAL_METER_MINUTES = 15
MOST_FACTOR = 3
"""No tax triples a price, so a larger factor is a percentage typed by mistake."""
MOST_TAX_RATE = 0.3
"""An import factor up to this is a rate of VAT, entered in its place."""
UNPAID_EXPORT = (
    "The tariff's record gives no price for export, so export earns nothing. "
    "Set export_price, or net_metering = true, under [tariff]."
)


def _number_or_column(given: Any) -> float | str:
    if isinstance(given, str) and re.fullmatch(r"\s*-?\d*[.,]?\d+\s*", given):
        return float(given.replace(",", "."))
    if isinstance(given, str) and given.strip():
        return given.strip()
    if isinstance(given, int | float) and not isinstance(given, bool) and np.isfinite(given):
        return float(given)
    raise ValueError(f"{given!r} is neither a number nor the name of a column.")


NumberOrColumn = Annotated[float | str, PlainValidator(_number_or_column)]


def column_named(frame: pd.DataFrame, name: str) -> Floats | None:
    """Return the column that a setting names, however its words are joined or capitalised."""
    found = (
        [name] if name in frame else [c for c in frame.columns if column_name(str(c)) == column_name(name)]
    )
    return frame[found[0]].to_numpy(dtype=float) if found else None


class Period(Hours):
    """Time-of-use prices. Where periods overlap, the later one in the file holds."""

    name: str | None = None
    """A label for the reader of the file."""
    import_price: NumberOrColumn | None = None
    """Replaces the tariff's `import_price` in these hours."""
    export_price: NumberOrColumn | None = None
    """Replaces the tariff's `export_price` in these hours."""
    import_adder_per_kwh: float | None = None
    """Replaces the tariff's adder in these hours, as for time-of-use network fees on a dynamic price."""

    @model_validator(mode="after")
    def _sets_a_price(self) -> Self:
        if self.import_price is self.export_price is self.import_adder_per_kwh is None:
            raise ValueError("it sets no price. Add import_price, export_price or import_adder_per_kwh.")
        return self


class Tariff(Settings):
    """What the site pays for its grid exchange."""

    currency: str = ""
    """Shown beside amounts of money."""
    urdb: Path | None = None
    """A JSON record of the OpenEI Utility Rate Database. Keys beside it replace its values or add periods."""
    import_price: NumberOrColumn | None = None
    """The price of a kWh bought: a number, or the name of a column. Needed unless periods cover all hours."""
    import_adder_per_kwh: float = 0
    """Fees and taxes on top of every import price."""
    import_factor: float = Field(default=1, gt=0, le=MOST_FACTOR)
    """Multiplies every import price and its adder: 1.25 for 25% VAT."""
    export_price: NumberOrColumn = 0.0
    """The price of a kWh sold: a number, or the name of a column."""
    export_adder_per_kwh: float = 0
    """Added to every export price. A fee is negative."""
    export_factor: float = Field(default=1, ge=0, le=MOST_FACTOR)
    """Multiplies every export price and its adder."""
    period: tuple[Period, ...] = ()
    """Time-of-use and seasonal prices."""
    tier: tuple[EnergyTier, ...] = ()
    """Other prices for what a billing month uses beyond some amount."""
    holidays: tuple[date, ...] = ()
    """Dates that are priced as Sundays."""
    net_metering: bool = False
    """Export is credited at the import price. A whole year's net export earns only `export_price`."""
    reexport: bool = True
    """Whether energy that was bought from the grid may be sold back to it."""
    demand_charge_per_kw: float = Field(default=0, ge=0)
    """The price of each kW of a billing month's highest import."""
    demand_ratchet: float = Field(default=0, ge=0, le=1)
    """That charge bills at least this share of the highest peak of the months before."""
    demand_ratchet_months: int = Field(default=11, ge=1, le=MOST_RATCHET_MONTHS)
    """How many months that ratchet looks back."""
    demand: tuple[Demand, ...] = ()
    """Demand charges for some hours or seasons, on top of `demand_charge_per_kw`."""
    demand_interval_minutes: int | None = Field(default=None, ge=1, le=1440)
    """The time over which the meter averages a peak. By default the data's step."""
    billing_day: int = Field(default=1, ge=1, le=28)
    """The day of the month on which a billing month begins."""
    fixed_per_month: float = 0
    """A standing charge for each month."""
    fixed_per_day: float = 0
    """A standing charge for each day."""
    minimum_per_month: float = Field(default=0, ge=0)
    """A month's bill, with its standing and demand charges, is at least this."""
    minimum_per_year: float = Field(default=0, ge=0)
    """A year's is at least this."""
    remarks: tuple[str, ...] = ()
    """Sentences that reports repeat, such as the terms that a URDB record gives only in words."""

    @model_validator(mode="before")
    @classmethod
    def _expand_urdb(cls, given: Any, info: ValidationInfo) -> Any:
        own = cls._match_keys(given)  # type: ignore[operator]
        if not isinstance(own, dict) or not isinstance(own.get("urdb"), str | Path):
            return own
        if own.get("import_price") is not None:
            raise ValueError("urdb and import_price both set the price of energy. Keep one.")
        record = urdb_settings(TypeAdapter(SitePath).validate_python(own.pop("urdb"), context=info.context))
        sells = record["net_metering"] or any(hours["export_price"] is not None for hours in record["period"])
        if not sells and not own.keys() & {"net_metering", "export_price"}:
            record["remarks"].insert(0, UNPAID_EXPORT)
        for key in ("period", "tier", "demand", "remarks"):
            if isinstance(own.get(key), list | tuple):
                own[key] = [*record[key], *own[key]]
        return record | own

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.import_price is None and all(period.import_price is None for period in self.period):
            raise ValueError("import_price is missing. Give a price a kWh, a column's name, or urdb.")
        if self.demand_ratchet and not self.demand_charge_per_kw:
            raise ValueError("demand_ratchet needs demand_charge_per_kw. [[tariff.demand]] takes 'ratchet'.")
        if self.import_factor <= MOST_TAX_RATE:
            raise ValueError(
                f"import_factor is {self.import_factor:g}, which multiplies the whole price. "
                f"For a tax of {100 * self.import_factor:g}%, write {1 + self.import_factor:g}."
            )
        if self.demand_interval_minutes and 1440 % self.demand_interval_minutes:
            raise ValueError(
                f"demand_interval_minutes is {self.demand_interval_minutes}, which does not divide a day. "
                "Meters commonly use 15, 30 or 60."
            )
        if len(units := sorted({tier.limit[0] for tier in self.tier})) > 1:
            raise ValueError(f"its tiers begin by both {units[0]} and {units[1]}. Use one for all.")
        for one, other in combinations(self._demand_entries(), 2):
            if one.label == other.label:
                one.require_same_peak(other)
        return self

    @property
    def columns(self) -> tuple[str, ...]:
        """The price columns that the data must have."""
        parts: list[Tariff | Period] = [self, *self.period]
        prices = [price for part in parts for price in (part.import_price, part.export_price)]
        return tuple(dict.fromkeys(price for price in prices if isinstance(price, str)))

    @property
    def has_demand_charge(self) -> bool:
        return bool(self._demand_entries())

    @property
    def has_yearly_charge(self) -> bool:
        return any(entry.period == "year" for entry in self.demand)

    def with_years_from(self, day: date) -> Self:
        """Return the tariff with its yearly charges' years beginning in the billing month of `day`."""
        begins = {"year_begins": BillingPeriod.around(day, 1, self.billing_day).first_day.month}
        demand = [each.model_copy(update=begins) if each.period == "year" else each for each in self.demand]
        return self.model_copy(update={"demand": tuple(demand)})

    @property
    def price_step(self) -> pd.Timedelta:
        """The longest step, up to an hour, on which every period begins and ends."""
        parts = (*self.period, *self.tier, *self.demand)
        return pd.Timedelta(seconds=gcd(3600, *(part.grain_seconds for part in parts)))

    def hidden_peaks(self, data_step: pd.Timedelta) -> list[str]:
        """Return a sentence if data of this step is too coarse to show the peaks that are billed."""
        minutes = self.demand_interval_minutes or USUAL_METER_MINUTES
        data_minutes = data_step / pd.Timedelta(minutes=1)
        if not self.has_demand_charge or data_minutes <= minutes:
            return []
        meter = "the meter bills" if self.demand_interval_minutes else "most meters bill"
        return [
            f"The data's {data_minutes:g}-minute steps hide the {minutes}-minute peaks that {meter}. "
            "Real demand charges will be higher, and the saving on them is uncertain. Use finer data"
            + ("." if self.demand_interval_minutes else ", or set tariff.demand_interval_minutes.")
        ]

    def rates(self, frame: pd.DataFrame, data_step: pd.Timedelta | None = None) -> Rates:
        """Return the rates on the frame's steps. A price that changes within a step is weighted by time.

        `data_step` is the meter data's step, where the frame has been cut finer than that.
        """
        index = pd.DatetimeIndex(frame.index)
        slots, meter = self._slots(index, data_step)
        held = [period.holds(slots) for period in self.period]

        def by_slot(key: str) -> Floats:
            values = _values(getattr(self, key), frame, slots)
            for period, hours in zip(self.period, held, strict=True):
                if getattr(period, key) is not None:
                    values = np.where(hours, _values(getattr(period, key), frame, slots), values)
            self._require_complete(values, index, key)
            return values

        energy_price = by_slot("import_price")
        import_price = self.import_factor * (energy_price + by_slot("import_adder_per_kwh")).mean(axis=1)
        export_price = self.export_factor * (by_slot("export_price").mean(axis=1) + self.export_adder_per_kwh)
        months = tuple(month_runs(slots, self.billing_day, self.fixed_per_month, self.fixed_per_day))
        return Rates(
            index,
            step_of(index) / HOUR,
            import_price,
            import_price if self.net_metering else export_price,
            self._demand_charges(index, slots, meter),
            fixed=sum(month.fixed for month in months),
            months=months,
            surplus_price=export_price if self.net_metering else None,
            tiers=TierRates.of(self.tier, slots, energy_price, self.import_factor) if self.tier else None,
            minimum_per_month=self.minimum_per_month,
            minimum_per_year=self.minimum_per_year,
        )

    def demand_charges(self, index: pd.DatetimeIndex) -> tuple[DemandCharge, ...]:
        """Return the demand charges on some steps. Unlike `rates`, this needs no prices."""
        return self._demand_charges(index, *self._slots(index, None))

    def peaks_from(self, grid_kw: "pd.Series[float]") -> Peaks:
        """Return the peaks in a regular history of grid exchange. A period with no reading has no entry."""
        peaks: Peaks = {}
        values = grid_kw.to_numpy(dtype=float)
        for charge in self.demand_charges(pd.DatetimeIndex(grid_kw.index)) if len(values) else ():
            if np.isfinite(values[charge.step]).any():
                peaks.setdefault(charge.name, {})[charge.period] = charge.peak_kw(values)
        return peaks

    def current_periods(self, time: pd.Timestamp) -> dict[str, list[str]]:
        """Return for each demand charge the keys in `Peaks` of the month or year that `time` is billed in."""
        entries = self._demand_entries()
        return {entry.label: self._period(entry, time).keys(entry.highest_days) for entry in entries}

    def peaks_at(self, time: pd.Timestamp, peak_kw: float, known: Peaks | None = None) -> Peaks:
        """Return peaks that say: up to `time`, the highest import of the billing period was `peak_kw`.

        A mean of daily peaks keeps the lower days that are `known`. With none known, all were this high.
        Beside a monthly charge, the figure is the month's, and only raises a yearly one.
        """
        entries, peaks = self._demand_entries(), Peaks()
        for entry in entries:
            keys = [key for key in self.current_periods(time)[entry.label] if key <= f"{time:%Y-%m-%d}"]
            recorded = {key: kw for key, kw in (known or {}).get(entry.label, {}).items() if key in keys}
            if entry.period == "year" and any(other.period == "month" for other in entries):
                highest_kw = max([peak_kw, *recorded.values()])
            else:
                highest_kw = peak_kw
            top_kw = min(max(recorded.values(), default=0), highest_kw)
            highest = [key for key, kw in recorded.items() if kw >= top_kw] or keys[: entry.highest_days]
            peaks[entry.label] = dict.fromkeys(highest, highest_kw)
        return peaks

    def peaks_since(self, time: pd.Timestamp) -> date:
        """Return the first day whose import can still bear on the demand charges at `time`."""
        periods = [
            self._period(entry, time).shifted(-entry.ratchet_months if entry.ratchet else 0)
            for entry in self._demand_entries()
        ]
        return min((period.first_day for period in periods), default=time.date())

    def _period(self, entry: Demand, time: pd.Timestamp) -> BillingPeriod:
        return BillingPeriod.around(time.date(), entry.period_months, self.billing_day, entry.year_begins)

    def _demand_entries(self) -> list[Demand]:
        entries = [entry for entry in self.demand if entry.curve.is_charged or entry.ratchet]
        # Tiers for each kW need the peak metered, even where it has no price of its own.
        has_tiers_per_kw = any(tier.from_kwh_per_kw for tier in self.tier)
        meters_tiers = has_tiers_per_kw and all(entry.label != ALL_HOURS for entry in entries)
        all_hours = Demand.model_construct(
            charge_per_kw=self.demand_charge_per_kw,
            ratchet=self.demand_ratchet,
            ratchet_months=self.demand_ratchet_months,
        )
        return [all_hours, *entries] if self.demand_charge_per_kw or meters_tiers else entries

    def _demand_charges(
        self, index: pd.DatetimeIndex, slots: Slots, meter: pd.Timedelta
    ) -> tuple[DemandCharge, ...]:
        charges = demand_charges(self._demand_entries(), index, slots, meter, self.billing_day)
        return tuple(sorted(charges, key=lambda charge: charge.fee.period.first_month))

    def _slots(self, index: pd.DatetimeIndex, data_step: pd.Timedelta | None) -> tuple[Slots, pd.Timedelta]:
        minutes = self.demand_interval_minutes
        meter = pd.Timedelta(minutes=minutes) if minutes else data_step or step_of(index)
        grain = round(self.price_step.total_seconds())
        if meter > step_of(index):
            grain = gcd(grain, round(meter.total_seconds()))
        return Slots.cut(index, grain, self.holidays), meter

    def _require_complete(self, values: Floats, index: pd.DatetimeIndex, key: str) -> None:
        if np.isfinite(values).all():
            return
        missing = index[np.flatnonzero(~np.isfinite(values).all(axis=1))]
        when = f"{missing[0]:%Y-%m-%d %H:%M}"
        if len(missing) > 1:
            when += f" and {len(missing) - 1} more steps, up to {missing[-1]:%Y-%m-%d %H:%M}"
        columns = [getattr(part, key) for part in (self, *self.period) if isinstance(getattr(part, key), str)]
        way_out = (
            f"Fill in the column '{columns[0]}' for that time; coming prices belong in the 'future' file."
            if columns
            else "No [[tariff.period]] covers that time: add one, or set tariff.import_price."
        )
        raise UserError(f"There is no {key.replace('_', ' ')} for {when}. {way_out}")


def _values(price: float | str | None, frame: pd.DataFrame, slots: Slots) -> Floats:
    if not isinstance(price, str):
        return np.full(slots.wall.shape, np.nan if price is None else float(price))
    column = column_named(frame, price)
    if column is None:
        raise UserError(
            f"The tariff takes a price from the column '{price}', but the data for "
            f"{frame.index[0]:%Y-%m-%d} has only: {', '.join(map(str, frame.columns))}. "
            "Add that column, or correct its name under [tariff]."
        )
    return np.broadcast_to(column[:, None], slots.wall.shape)
