"""A checked plan, with all that a report, a controller and the next plan need."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

import pandas as pd

from gridcast_core.days import step_of
from gridcast_scheduler.advance import expected_state
from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.controller import Controller
from gridcast_scheduler.costs import Cost
from gridcast_scheduler.findings import LimitCost, Reason, Shortfall
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import BATTERY_COLUMNS, Order
from gridcast_scheduler.state import State

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Risk:
    """The cost when the controller follows the plan through each scenario, adjusted as the saving is."""

    scenarios: int
    mean: float
    best: float
    worst: float
    cvar: float
    """The mean of the scenarios beyond `planning.cvar_level`."""
    mean_saving: float


@dataclass(frozen=True)
class Plan:
    """A checked plan: its table, its orders, what it costs and why."""

    microgrid: Microgrid = field(repr=False)
    state: State = field(repr=False)
    """The state that it starts from."""
    index: pd.DatetimeIndex = field(repr=False)
    columns: Table = field(repr=False)
    controller: Controller = field(repr=False)
    """Turns readings into set-points, as the policy that made the plan would."""
    horizon: Horizon = field(repr=False)
    status: str
    """optimal within `gap`, or time_limit for the best plan that was found in time."""
    gap: float
    """No solution of the program is better by more than this much money."""
    objective: float
    """What was minimised: the cost over scenarios and look-ahead, with soft constraints and end values."""
    orders_from: str
    """value_function for the default policy's, or program for the linear program's own orders."""
    cost: Cost
    baseline: Cost
    """The cost with no battery, and every device left to itself."""
    baseline_grid_kw: Floats = field(repr=False)
    stored_value: float
    """The worth of what the plan leaves in store, less the work that it puts off, against the baseline."""
    passing_saving: float = 0.0
    """The part of its saving in demand charges that higher peaks later in the month are likely to undo."""
    ratchet_saving: float = 0.0
    """What its peaks save in the later months that a ratchet binds. Negative where it raises them."""
    shortfalls: tuple[Shortfall, ...] = ()
    notes: tuple[str, ...] = ()
    reasons: tuple[Reason, ...] = ()
    limits: tuple[LimitCost, ...] = ()
    risk: Risk | None = None

    @property
    def saving(self) -> float:
        later = self.stored_value - self.passing_saving + self.ratchet_saving
        return self.baseline.total - self.cost.total + later

    @property
    def expected_saving(self) -> float:
        """The mean saving over the scenarios, where there are any. `saving` takes the forecast as true."""
        return self.risk.mean_saving if self.risk else self.saving

    @cached_property
    def table(self) -> pd.DataFrame:
        """The contents of plan.csv."""
        return as_frame(self.columns, self.index, self.microgrid)

    @property
    def orders(self) -> Sequence[Order]:
        return self.controller.orders[: len(self.index)]

    def step_at(self, time: datetime) -> int | None:
        """Return the number of the step that a time with a zone falls in, or None outside the plan."""
        step = (pd.Timestamp(time) - self.index[0]) // step_of(self.index)
        return step if 0 <= step < len(self.index) else None

    def order_at(self, time: datetime) -> Order | None:
        step = self.step_at(time)
        return None if step is None else self.controller.orders[step]

    @cached_property
    def next_state(self) -> State:
        """The state expected at the plan's end. It holds the plan, so it serves an earlier re-plan too."""
        return expected_state(self.microgrid, self.state, self.index, self.columns)

    def summary(self) -> dict[str, Any]:
        """Return the contents of plan.json."""
        return {
            "format_version": FORMAT_VERSION,
            "status": self.status,
            "gap": self.gap,
            "orders_from": self.orders_from,
            "start": self.index[0],
            "end": self.next_state.at,
            "currency": self.microgrid.required_tariff().currency,
            "cost": self.cost.summary(),
            "baseline": self.baseline.summary(),
            "stored_value": self.stored_value,
            "passing_saving": self.passing_saving,
            "ratchet_saving": self.ratchet_saving,
            "saving": self.saving,
            "expected_saving": self.expected_saving,
            "risk": self.risk and vars(self.risk),
            "shortfalls": [vars(shortfall) for shortfall in self.shortfalls],
            "reasons": [vars(reason) for reason in self.reasons],
            "limits": [vars(limit) for limit in self.limits],
            "notes": list(self.notes),
        }


def as_frame(table: Table, index: pd.Index, microgrid: Microgrid) -> pd.DataFrame:
    """Return the table for users. A site's only battery needs no columns under its own name."""
    repeated: set[str] = set()
    if len(microgrid.battery) == 1:
        name = microgrid.battery[0].name
        repeated = {f"{name}_{column}" for column in ("soc", *BATTERY_COLUMNS)} - {"battery_kw"}
    columns = {name: column for name, column in table.items() if name not in repeated}
    return pd.DataFrame(columns, index=index.rename("timestamp"))
