"""What a plan asks of the site in one step. Each row of plan.csv holds one."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from math import inf, nan
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, PlainValidator

from gridcast_core.errors import UserError
from gridcast_core.files import json_text
from gridcast_core.settings import AnyCase, Settings
from gridcast_scheduler.arrays import LARGEST, Flags, Table
from gridcast_scheduler.assets.base import Asset, DeviceOrder, Quantity
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.states import Fraction
from gridcast_scheduler.battery_rule import Thresholds
from gridcast_scheduler.microgrid import Microgrid


class Mode(StrEnum):
    """What a battery does while no cap or limit is at stake."""

    CHARGE = "charge"
    """Buy up to the reserve, and store any larger surplus."""
    DISCHARGE = "discharge"
    """Sell down to the reserve."""
    FOLLOW = "follow"
    """Cover a deficit and store a surplus."""
    SERVE = "serve"
    STORE = "store"
    HOLD = "hold"


def modes_of(buys: Flags, sells: Flags, serves: Flags, stores: Flags) -> NDArray[np.str_]:
    """Name each step's mode by what the battery is to do in it."""
    modes = [Mode.CHARGE, Mode.DISCHARGE, Mode.FOLLOW, Mode.SERVE, Mode.STORE]
    return np.select([buys, sells, serves & stores, serves, stores], modes, Mode.HOLD)


def _bound(unbounded: float) -> PlainValidator:
    """JSON has no infinity, so a bound that is empty is no bound."""

    def parse(given: Any) -> float:
        bound = nan if given is None or given == "" else float(str(given))
        if bound == -unbounded:
            raise ValueError(f"{bound} cannot be kept. Give a power, or leave it empty.")
        return bound if abs(bound) < LARGEST else unbounded

    return PlainValidator(parse)


@dataclass(slots=True)
class BatteryOrder:
    mode: Annotated[Mode, AnyCase]
    reserve_soc: Fraction
    """Charge below this is spent only to defend the import cap."""
    ceiling_soc: Fraction
    """Room above this is filled only with what cannot be exported."""
    refill_soc: Fraction = 0.0
    """In any mode, charge below this is bought back as soon as the import cap allows."""
    power_kw: Quantity = 0.0
    """The planned discharge, from which several batteries start to share the net load."""

    @property
    def thresholds(self) -> Thresholds:
        mode, reserve = self.mode, self.reserve_soc
        return Thresholds(
            max(reserve, self.refill_soc) if mode == "charge" else self.refill_soc,
            reserve if mode in ("serve", "follow") else 1.0,
            self.ceiling_soc if mode in ("charge", "store", "follow") else 0.0,
            reserve if mode == "discharge" else 1.0,
        )


@dataclass(slots=True)
class Order:
    """One step's orders, by the name of each battery and device. A device with no entry is left to itself."""

    batteries: dict[str, BatteryOrder]
    devices: dict[str, DeviceOrder] = field(default_factory=dict)
    import_cap_kw: Annotated[float, _bound(inf)] = inf
    """The import to stay below, until a higher peak has been set."""
    fixed_cap_kw: Annotated[float, _bound(inf)] = inf
    """The cap never rises above this."""
    grid_floor_kw: Annotated[float, _bound(-inf)] = -inf
    """Generation is held back to keep the grid exchange above this."""
    curtailed_kw: Quantity = 0.0
    outage: bool = False
    pv_clipped_kw: Quantity = 0.0
    """The part of `curtailed_kw` that is lost to the inverter's limit."""
    charge_cap_kw: Annotated[float, _bound(inf)] = inf
    """Charging stops, and devices with slack wait, at this import or at the peak so far."""
    cap_hours: Annotated[float, _bound(inf), Field(gt=0)] = inf
    """How long the fixed cap lasts, if it ends within the step. The batteries need only last that long."""

    @classmethod
    def parse(cls, microgrid: Microgrid, given: Any) -> "Order":
        """Return a valid order for the site from a row of plan.csv, an order, or either as JSON."""
        content = given if isinstance(given, Order) else _as_dict(given)
        if isinstance(content, dict) and not isinstance(content.get("batteries"), Mapping):
            content = _from_row(microgrid, content)
        order = _OrderInput.parse({"order": content}, "The controller").order
        for battery in microgrid.battery:
            if battery.name not in order.batteries:
                raise UserError(f"The order has no entry for '{battery.name}'. Use a plan of this site.")
        return order

    def to_json(self) -> str:
        """Return the order as strict JSON, which `parse` reads back."""
        return json_text(asdict(self))


class _OrderInput(Settings, revalidate_instances="always"):
    order: Order


SITE_COLUMNS = (
    "import_cap_kw",
    "fixed_cap_kw",
    "grid_floor_kw",
    "curtailed_kw",
    "outage",
    "pv_clipped_kw",
    "charge_cap_kw",
)
BATTERY_COLUMNS = ("mode", "reserve_soc", "ceiling_soc", "refill_soc", "kw")
_ABSENT = (inf, inf, -inf, 0.0, False, 0.0, inf)


def orders_in(microgrid: Microgrid, table: Table) -> list[Order]:
    """Return each step's order from a plan's own columns. They are not validated again."""
    steps = len(next(iter(table.values())))

    def column(name: str, absent: Any = 0.0) -> list[Any]:
        return list(table[name].tolist()) if name in table else [absent] * steps

    site = map(column, SITE_COLUMNS, _ABSENT)
    orders = [Order({}, {}, *values) for values in zip(*site, strict=True)]
    for battery in microgrid.battery:
        modes, *levels = (column(f"{battery.name}_{key}") for key in BATTERY_COLUMNS)
        for order, entry in zip(orders, map(BatteryOrder, map(Mode, modes), *levels), strict=True):
            order.batteries[battery.name] = entry
    for device in (device for device in microgrid.devices if device.column in table):
        planned, cops = column(f"{device.name}_{device.level_suffix}"), column(f"{device.name}_cop", None)
        entries = map(
            DeviceOrder, column(device.column), planned, cops, column(f"{device.name}_{device.slack_suffix}")
        )
        for order, device_entry in zip(orders, entries, strict=True):
            order.devices[device.name] = device_entry
    return orders


def _as_dict(given: Any) -> dict[str, Any]:
    """A spreadsheet would take a name such as `-20C freezer` for a formula, so plan.csv quotes it."""
    try:
        row = json.loads(given) if isinstance(given, str | bytes) else given
        row = row._asdict() if hasattr(row, "_asdict") else row
        return {str(key).removeprefix("'"): value for key, value in row.items()} | dict(row)
    except (ValueError, AttributeError, RecursionError):
        raise UserError(
            f"An order is one row of plan.csv or an Order, and {given!r:.60} is neither."
        ) from None


def _from_row(microgrid: Microgrid, row: dict[str, Any]) -> dict[str, Any]:
    def cell(name: str) -> Any:
        if name not in row:
            raise UserError(f"The order has no column '{name}'. Give a whole row of this site's plan.csv.")
        return row[name]

    def battery_entry(battery: Battery) -> dict[str, Any]:
        prefix = f"{battery.name}_" if len(microgrid.battery) > 1 else ""
        entry = {key: cell(prefix + key) for key in ("mode", "reserve_soc", "ceiling_soc")}
        power_kw = cell(battery.column) if prefix else row.get("battery_kw", 0.0)
        return entry | {"refill_soc": row.get(f"{prefix}refill_soc", 0.0), "power_kw": power_kw}

    def device_entry(device: Asset) -> dict[str, Any]:
        column = f"{device.name}_{device.level_suffix}"
        level = cell(column) if device.needs_reading else row.get(column, 0.0)
        cop, slack = row.get(f"{device.name}_cop"), row.get(f"{device.name}_{device.slack_suffix}", 0.0)
        return {"power_kw": cell(device.column), "level": level, "cop": cop, "slack": slack}

    return {
        "batteries": {battery.name: battery_entry(battery) for battery in microgrid.battery},
        "devices": {device.name: device_entry(device) for device in microgrid.devices},
        **{
            name: cell(name)
            for name in SITE_COLUMNS
            if name not in ("outage", "pv_clipped_kw", "charge_cap_kw") or name in row
        },
    }
