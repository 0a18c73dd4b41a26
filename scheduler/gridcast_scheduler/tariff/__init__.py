"""What electricity costs: the tariff's settings, its rates on a grid of steps, and the one bill."""

from gridcast_scheduler.tariff.billing import Bill, DemandLine, bill
from gridcast_scheduler.tariff.rates import DemandCharge, Peaks, Rates
from gridcast_scheduler.tariff.settings import Tariff

__all__ = ["Bill", "DemandCharge", "DemandLine", "Peaks", "Rates", "Tariff", "bill"]
