"""What electricity costs: the tariff's settings, its rates on a grid of steps, and the one bill."""

from gridcast_scheduler.tariff.billing import Bill, DemandLine, bill
from gridcast_scheduler.tariff.peaks import DemandCharge, DemandFee, Peaks
from gridcast_scheduler.tariff.rates import Rates
from gridcast_scheduler.tariff.settings import Tariff

__all__ = ["Bill", "DemandCharge", "DemandFee", "DemandLine", "Peaks", "Rates", "Tariff", "bill"]
