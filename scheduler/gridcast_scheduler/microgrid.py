"""Everything behind one grid connection that a plan needs to know about."""

from math import ceil
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, field_validator, model_validator

from gridcast_core.errors import UserError
from gridcast_core.names import zone_name
from gridcast_core.settings import Settings
from gridcast_core.workdays import WorkCalendar
from gridcast_scheduler.arrays import Floats
from gridcast_scheduler.assets.base import Asset, Load
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.circuit import Circuit
from gridcast_scheduler.assets.demand_management import Carbon, DemandResponse, ImportBand
from gridcast_scheduler.assets.ev import Ev
from gridcast_scheduler.assets.flexible_load import FlexibleLoad
from gridcast_scheduler.assets.generator import Generator
from gridcast_scheduler.assets.outage import Outage
from gridcast_scheduler.assets.renewables import Pv, Wind
from gridcast_scheduler.assets.sheddable_load import SheddableLoad
from gridcast_scheduler.assets.thermal import Thermal
from gridcast_scheduler.tariff import Tariff
from gridcast_scheduler.tariff.settings import column_named

MOST_ASSETS = 2000
TAKEN_NAMES = (
    *("load", "pv", "wind", "other_generation", "curtailed", "unserved", "battery", "grid"),
    *("import_cap", "fixed_cap", "grid_floor", "refill", "reserve", "ceiling", "temp"),
    *("pv_clipped", "battery_standby", "charge_cap"),
)


class Grid(Settings):
    import_limit_kw: float | None = Field(default=None, ge=0)
    """The most that the connection can draw. By default there is no limit."""
    export_limit_kw: float | None = Field(default=None, ge=0)
    """The most that it can feed in: 0 forbids export. By default there is no limit."""


class Planning(Settings):
    scenarios: int = Field(default=20, ge=0, le=200)
    """How many of the forecaster's scenarios a plan is made over. 0 plans on the central forecast alone."""
    cvar_weight: float = Field(default=0, ge=0, le=1)
    """The weight of the worst scenarios' cost against the mean cost."""
    cvar_level: float = Field(default=0.8, ge=0, lt=1)
    """The worst scenarios are those beyond this quantile of cost."""
    look_ahead_hours: float = Field(default=0, ge=0, le=168)
    """How far past its end a plan looks, where prices are known that far."""
    change_cost_per_kwh: float | None = Field(default=None, ge=0)
    """What a new plan must gain for each kWh by which it departs from the plan in force. By default 0.5% of
    the mean import price."""
    gap: float | None = Field(default=None, ge=0, le=1)
    """The search stops once it is this close to the optimum, as a share of the saving. By default 0.0001, or
    0.009 over scenarios, and that widens while a hard search drags on."""
    time_limit_s: float = Field(default=60, gt=0)
    """After this long the best plan found is returned, with its gap."""

    def cvar(self, costs: Floats) -> Floats:
        """Return the conditional value at risk over the last axis: the mean cost of the worst scenarios."""
        worst = max(ceil(costs.shape[-1] * (1 - self.cvar_level) - 1e-9), 1)
        return np.asarray(np.sort(costs)[..., -worst:].mean(axis=-1))


class Microgrid(Settings):
    """The tables of a site file that a plan needs. A `Site` is one, and has its data too."""

    timezone: str
    """The site's time zone, such as "Europe/Berlin"."""
    country: str | None = None
    """Whose public holidays apply: a code such as "DE", or "DE-HE" with the region."""
    grid: Grid = Grid()
    """The connection's limits."""
    pv: Pv = Pv()
    """The PV inverter."""
    wind: Wind = Wind()
    """Whether wind power can be held back."""
    tariff: Tariff | None = None
    """The prices. Every plan needs them."""
    battery: tuple[Battery, ...] = ()
    """Stationary batteries."""
    ev: tuple[Ev, ...] = ()
    """Electric vehicles."""
    flexible_load: tuple[FlexibleLoad, ...] = ()
    """Jobs that can be moved in time."""
    sheddable_load: tuple[SheddableLoad, ...] = ()
    """Loads that can be left off, at a price."""
    thermal: tuple[Thermal, ...] = ()
    """Heating, cooling and hot water."""
    generator: tuple[Generator, ...] = ()
    """Generators that a plan may start."""
    circuit: tuple[Circuit, ...] = Field(default=(), max_length=MOST_ASSETS)
    """Limits that several vehicles and loads share."""
    outage: tuple[Outage, ...] = ()
    """Planned losses of the grid."""
    import_band: ImportBand | None = None
    """A band to keep import in."""
    demand_response: tuple[DemandResponse, ...] = ()
    """Windows with a cap on import, or a reward for lowering it."""
    carbon: Carbon | None = None
    """A price on emissions."""
    planning: Planning = Planning()
    """How plans are made."""

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, given: str) -> str:
        return zone_name(given)

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        if len(self.assets) > MOST_ASSETS:
            raise ValueError(f"there are {len(self.assets):,} devices. One site takes {MOST_ASSETS:,}.")
        names = [asset.name.lower() for asset in self.assets]
        taken = set(TAKEN_NAMES) - ({"battery"} if [b.name for b in self.battery] == ["battery"] else set())
        suffixes = ("free_heat", "start", "slack", "reserve", "ceiling", "refill")
        taken |= {f"{name}_{suffix}" for name in names for suffix in suffixes}
        for asset, name in zip(self.assets, names, strict=True):
            if names.count(name) > 1:
                raise ValueError(f"two devices are named '{asset.name}'. Give each its own name.")
            if name in taken:
                raise ValueError(
                    f"the name '{asset.name}' clashes with a column of the plan. Choose another."
                )
        return self

    @model_validator(mode="after")
    def _inverter_is_shared(self) -> Self:
        coupled = self.dc_coupled
        if coupled and self.pv.inverter_kw is None:
            raise ValueError(
                f"{coupled[0].name} is dc_coupled, but pv.inverter_kw is missing. Give the inverter's AC "
                "limit under [pv], or remove dc_coupled."
            )
        if len({battery.grid_charging for battery in coupled}) > 1:
            raise ValueError(
                "the dc_coupled batteries differ in grid_charging. They share one inverter, "
                "so give all the same."
            )
        return self

    @model_validator(mode="after")
    def _circuits_have_their_devices(self) -> Self:
        for circuit in self.circuit:
            circuit.require_devices(self.devices)
        return self

    @property
    def dc_coupled(self) -> list[Battery]:
        """The batteries on the PV's inverter."""
        return [battery for battery in self.battery if battery.dc_coupled]

    @property
    def standby_kw(self) -> float:
        return sum([battery.standby_kw for battery in self.battery], 0.0)

    @property
    def calendar(self) -> WorkCalendar:
        """What a device means by `days = "workdays"`."""
        return WorkCalendar(self.country)

    @property
    def devices(self) -> tuple[Asset, ...]:
        """Every asset but the batteries, in the order in which they give way to an overload."""
        return (*self.ev, *self.thermal, *self.sheddable_load, *self.generator, *self.flexible_load)

    @property
    def assets(self) -> tuple[Asset, ...]:
        return (*self.battery, *self.devices)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns besides load and generation that must be known for the time of a plan."""
        named = [
            *(self.tariff.columns if self.tariff else ()),
            *(column for asset in self.assets for column in asset.needs_columns),
            *(window.baseline_kw for window in self.demand_response),
            self.carbon.grid_kg_per_kwh if self.carbon else None,
        ]
        return tuple(dict.fromkeys(name for name in named if isinstance(name, str)))

    def required_tariff(self) -> Tariff:
        if self.tariff is None:
            raise UserError("A plan needs prices. Add a [tariff] table with import_price to the site file.")
        return self.tariff

    def without_managed_loads(self, history: pd.DataFrame) -> pd.DataFrame:
        """Take the metered devices out of `load_kw`, since a plan adds them to the forecast itself."""
        for load in self.assets:
            if isinstance(load, Load) and load.metered_as and "load_kw" in history:
                power_kw = column_named(history, load.metered_as)
                if power_kw is None:
                    raise UserError(
                        f"{load.name} is metered_as '{load.metered_as}', but the history has only: "
                        f"{', '.join(map(str, history.columns))}. Correct the name, or add that column."
                    )
                history = history.assign(load_kw=history["load_kw"] - power_kw)
        return history
