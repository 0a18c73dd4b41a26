"""PV and wind. Their output comes with the outlook; a plan can only hold it back."""

from gridcast_core.settings import Settings


class Pv(Settings):
    curtailable: bool = False
    """Whether the inverter can hold its output back, at a negative price or at the export limit."""


class Wind(Settings):
    curtailable: bool = False
    """Whether the turbine can hold its output back."""
