"""The public names that live in gridcast's other packages. The lazy loader takes only relative imports."""

from gridcast_core.errors import UserError as UserError
from gridcast_scheduler.ageing import age_log as age_log
from gridcast_scheduler.controller import Readings as Readings
from gridcast_scheduler.controller import SetPoints as SetPoints
from gridcast_scheduler.controller import control as control
from gridcast_scheduler.errors import PlanningFailed as PlanningFailed
from gridcast_scheduler.microgrid import Microgrid as Microgrid
from gridcast_scheduler.order import Mode as Mode
from gridcast_scheduler.order import Order as Order
from gridcast_scheduler.outlook import Outlook as Outlook
from gridcast_scheduler.plan import Plan as Plan
from gridcast_scheduler.state import State as State
