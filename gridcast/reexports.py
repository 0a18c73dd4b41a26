"""The public names that live in gridcast's other packages. The lazy loader takes only relative imports."""

from gridcast_core.errors import UserError
from gridcast_mcu.emulator import emulate
from gridcast_scheduler.ageing import age_log
from gridcast_scheduler.controller import Readings, control
from gridcast_scheduler.state import State

__all__ = ["Readings", "State", "UserError", "age_log", "control", "emulate"]
