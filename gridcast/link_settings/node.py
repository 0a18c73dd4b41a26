"""The site file's `[[service.node]]` tables."""

from pydantic import Field

from gridcast_core.settings import Settings, SitePath


class NodeLinkSettings(Settings):
    """A forecasting node on a serial port."""

    port: str
    """Such as "/dev/ttyUSB0" or "COM3"."""
    baud: int = Field(default=115_200, ge=300, le=10_000_000)
    model: SitePath | None = None
    """An export's folder, or a .gcm file. The node is sent it whenever it runs another."""
    cap_kw: float | None = Field(default=None, gt=0, le=1e6)
    """The power to warn of. By default the import that the service defends, or else the peak so far."""
    pulses_per_kwh: int | None = Field(default=None, ge=0, le=100_000)
    """The rate of a pulse meter on the node's input, or 0 for none. By default the node keeps what it has."""
