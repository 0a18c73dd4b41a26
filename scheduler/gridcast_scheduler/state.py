"""What carries over from one plan to the next: the contents of state.json."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import AwareDatetime, Field, model_validator

from gridcast_core.errors import UserError
from gridcast_core.files import json_text, read_text
from gridcast_core.settings import Settings
from gridcast_scheduler.assets.base import Asset
from gridcast_scheduler.assets.states import BatteryState, DeviceStates
from gridcast_scheduler.measured import Measured
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import Mode, Order, orders_in

FORMAT_VERSION = 2
Charges = float | Mapping[str, float]
"""The charge of a site's one battery, or of each by its name."""


class PlanInForce(Settings):
    """The plan being followed. A new plan stays close to it, and can take its state from any time in it."""

    start: AwareDatetime
    """When its first step begins."""
    step_minutes: float = Field(gt=0)
    """The length of a step."""
    columns: dict[str, tuple[float, ...]] = Field(min_length=1)
    """Its powers, levels and caps, as in plan.csv."""
    modes: dict[str, tuple[Mode, ...]] = Field(default_factory=dict)
    """Each battery's modes, by name."""
    before: State
    """The state that it started from."""

    @model_validator(mode="before")
    @classmethod
    def _from_version_1(cls, given: Any) -> Any:
        """It had the modes of a site's only battery as a list, and that battery's levels under `orders`."""
        if not isinstance(given, dict) or not isinstance(given.get("orders"), dict):
            return given
        plan = dict(given)
        orders, modes, columns = plan.pop("orders"), plan.pop("modes", None), plan.get("columns")
        if modes and isinstance(columns, dict):
            name = next((key.removesuffix("_soc") for key in columns if key.endswith("_soc")), "")
            orders = {f"{name}_{key}" if key.endswith("_soc") else key: kept for key, kept in orders.items()}
            plan |= {"modes": {name: modes}, "columns": columns | orders}
        return plan

    @model_validator(mode="after")
    def _is_a_table(self) -> Self:
        lengths = {len(column) for column in (*self.columns.values(), *self.modes.values())}
        if len(lengths) > 1 or not self.steps:
            raise ValueError("its columns are missing or differ in length. Remove 'plan' from the state.")
        return self

    @property
    def steps(self) -> int:
        return len(next(iter(self.columns.values())))

    def orders(self, microgrid: Microgrid) -> list[Order]:
        """Return each step's order, or none at all if the plan has no orders for one of the batteries."""
        if any(battery.name not in self.modes for battery in microgrid.battery):
            return []
        columns = {**self.columns, **{f"{name}_mode": modes for name, modes in self.modes.items()}}
        return orders_in(microgrid, {name: np.array(column) for name, column in columns.items()})


class State(DeviceStates):
    format_version: int = FORMAT_VERSION
    """The version of this format."""
    at: AwareDatetime | None = None
    """The time that it describes. By default the start of the plan that it is given to."""
    peaks: dict[str, dict[str, Annotated[float, Field(ge=0)]]] = Field(default_factory=dict)
    """The highest import so far in kW, by demand charge and then by billing month.

    In a month in which the meter has been read, it leaves out what the plan only expects.
    """
    measured: Measured = Measured()
    """Whose state it is, and what the meters have shown."""
    plan: PlanInForce | None = None
    """The plan in force."""

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            content = json.loads(read_text(path))
        except (ValueError, RecursionError) as error:
            raise UserError(
                f"{path} is not valid JSON: {error}. Use the state.json that a plan wrote."
            ) from None
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(
                f"{path} has format_version {version}, and this gridcast reads up to {FORMAT_VERSION}. "
                "Upgrade gridcast."
            )
        return cls.parse(content, path)

    @property
    def is_first(self) -> bool:
        """Whether it comes from a plan that carried on from no earlier state, and so holds no past."""
        if self.plan is None or self.plan.before.at is not None:
            return False
        return not any(battery.ageing for battery in self.plan.before.batteries.values())

    def text(self) -> str:
        return json_text(self.model_dump(mode="json", exclude_none=True) | {"format_version": FORMAT_VERSION})

    def with_soc(self, microgrid: Microgrid, soc: Charges) -> Self:
        """Return the state with a fresh reading of the one battery's charge, or of several by name."""
        state = self
        for name, charge in charges_by_name(microgrid, soc).items():
            ageing = self.batteries[name].ageing if name in self.batteries else None
            state = state.with_entry("batteries", name, BatteryState(soc=charge, ageing=ageing))
        return state

    def unknown_assets(self, microgrid: Microgrid) -> list[str]:
        """Return the names in the state that no device of the right kind has."""
        tables: list[tuple[Mapping[str, Any], Sequence[Asset]]] = [
            (self.batteries, microgrid.battery),
            (self.cycles, microgrid.battery),
            (self.evs, microgrid.ev),
            (self.jobs, (*microgrid.flexible_load, *microgrid.sheddable_load)),
            (self.temperatures_c, microgrid.thermal),
            (self.generators_on, microgrid.generator),
        ]
        unknown = (sorted(set(named) - {asset.name for asset in assets}) for named, assets in tables)
        return list(dict.fromkeys(name for names in unknown for name in names))


PlanInForce.model_rebuild()


def charges_by_name(microgrid: Microgrid, soc: Charges | None) -> dict[str, float]:
    """Return the charges that a user gave, or say what is wrong with them."""
    if soc is None:
        return {}
    if not (names := [battery.name for battery in microgrid.battery]):
        raise UserError("A state of charge was given, and the site has no battery. Leave it out.")
    if not isinstance(soc, Mapping) and len(names) > 1:
        raise UserError(
            f"One state of charge suits one battery, and the site has {len(names)}. Give each its own, as "
            f"in --soc {names[0]}=0.5 --soc {names[1]}=0.4."
        )
    charges = dict(soc) if isinstance(soc, Mapping) else {names[0]: soc}
    for name, charge in charges.items():
        if name not in names:
            raise UserError(f"The site has no battery '{name}'. Choose from: {', '.join(names)}.")
        if not 0 <= charge <= 1:
            raise UserError(f"The state of charge is {charge:g}. Give it as a fraction: 0.5 is half full.")
    return charges
