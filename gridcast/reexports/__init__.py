"""The public names that live in gridcast's other packages. The lazy loader takes only relative imports."""

from gridcast_core.errors import UserError
from gridcast_scheduler.ageing import age_log
from gridcast_scheduler.controller import Readings, SetPoints, control
from gridcast_scheduler.errors import PlanningFailed
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import Mode, Order
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.plan import Plan
from gridcast_scheduler.state import State

__all__ = [
    "Microgrid",
    "Mode",
    "Order",
    "Outlook",
    "Plan",
    "PlanningFailed",
    "Readings",
    "SetPoints",
    "State",
    "UserError",
    "age_log",
    "control",
]
