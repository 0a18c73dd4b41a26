"""PV and wind. Their output comes with the outlook; a plan can only hold it back."""

from math import inf

from pydantic import Field

from gridcast_core.settings import Settings
from gridcast_scheduler.arrays import Numbers, extremes


class Pv(Settings):
    curtailable: bool = False
    """Whether the inverter can hold its output back, at a negative price or at the export limit."""
    inverter_kw: float | None = Field(default=None, gt=0, le=1e8)
    """The inverter's AC limit, which PV shares with each `dc_coupled` battery. PV above it is clipped."""

    def clipped_kw(self, pv_kw: Numbers) -> Numbers:
        """Return the PV that the inverter cannot pass."""
        _, greater = extremes(pv_kw)
        return 0.0 if self.inverter_kw is None else greater(pv_kw - self.inverter_kw, 0.0)

    def spare_kw(self, pv_kw: Numbers) -> Numbers:
        """Return the output that PV leaves to the inverter's batteries."""
        _, greater = extremes(pv_kw)
        return greater((self.inverter_kw or inf) - greater(pv_kw, 0.0), 0.0)

    def intake_kw(self, pv_kw: Numbers) -> Numbers:
        """Return the most that those batteries can take, from PV and through the inverter."""
        _, greater = extremes(pv_kw)
        return (self.inverter_kw or inf) + greater(pv_kw, 0.0)


class Wind(Settings):
    curtailable: bool = False
    """Whether the turbine can hold its output back."""
