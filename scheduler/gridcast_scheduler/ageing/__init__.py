"""How a battery ages, and what that costs a plan."""

from gridcast_scheduler.ageing.cells import CELLS, Cell, Datasheet
from gridcast_scheduler.ageing.damage import Ageing
from gridcast_scheduler.ageing.log import AgedLog, age_log
from gridcast_scheduler.ageing.settings import WearSettings
from gridcast_scheduler.ageing.wear import WearPrices

__all__ = ["CELLS", "AgedLog", "Ageing", "Cell", "Datasheet", "WearPrices", "WearSettings", "age_log"]
