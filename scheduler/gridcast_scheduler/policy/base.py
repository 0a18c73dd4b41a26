"""What every policy provides."""

from typing import NamedTuple, Protocol

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.controller import Controller
from gridcast_scheduler.costs import Cost
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.solved import SolvedModel


class Decision(NamedTuple):
    """What a policy makes of one horizon, look-ahead included."""

    source: str
    """Reported as the plan's `orders_from`."""
    table: Table
    """The powers on the central forecast, which have passed the check, and the orders."""
    cost: Cost
    stored_prices: dict[str, Floats]
    """What one more kWh in each battery's cells would save, in each step."""
    controller: Controller


class Policy(Protocol):
    """From a plan's inputs to orders, and through its decision's controller, from readings to set-points."""

    def needs_scenarios(self, horizon: Horizon) -> bool:
        """Whether the linear program is to carry the scenarios. Without them it is solved far sooner."""

    def decide(self, solved: SolvedModel) -> Decision:
        """Choose the orders, once the linear program has planned the devices and shown the day feasible."""
