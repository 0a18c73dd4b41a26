"""How a battery ages, and what that costs a plan."""

from gridcast_scheduler.ageing.cells import CELLS, Cell, Datasheet
from gridcast_scheduler.ageing.damage import Ageing
from gridcast_scheduler.ageing.settings import WearSettings
from gridcast_scheduler.ageing.wear import WearPrices

__all__ = ["CELLS", "Ageing", "Cell", "Datasheet", "WearPrices", "WearSettings"]
