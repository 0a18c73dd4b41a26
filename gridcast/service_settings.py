"""The site file's `[service]` table."""

from typing import Annotated

from pydantic import Field

from gridcast.link_settings.modbus import ModbusSettings, SunSpecSettings
from gridcast.link_settings.mqtt import MqttSettings
from gridcast.link_settings.node import NodeLinkSettings
from gridcast_core.settings import OneOrMore, Settings


class ServeSettings(Settings):
    """How `gridcast serve` runs the site, and its links to meters and devices."""

    control_seconds: float = Field(default=2, ge=0.1, le=300)
    """Set-points are renewed this often, and with every reading."""
    valid_seconds: float = Field(default=60, ge=1, le=3600)
    """A set-point expires this long after it was made."""
    max_age_seconds: float = Field(default=60, ge=1, le=3600)
    """An older reading of power is not acted on. A charge or a temperature may be five times as old."""
    replan_minutes: float = Field(default=15, ge=1, le=1440)
    """Plans are renewed this often, counted from local midnight, and on events."""
    replan_soc_gap: float = Field(default=0.2, gt=0, le=1)
    """A battery's charge this far from the planned one is such an event."""
    keep_days: float = Field(default=35, ge=1, le=36500)
    """How long the archive keeps each reading, set-point and plan. Means and events stay for good."""
    mqtt: MqttSettings | None = None
    """Take readings and give set-points through an MQTT broker."""
    modbus: Annotated[tuple[ModbusSettings, ...], OneOrMore] = ()
    """Modbus TCP devices, by their registers."""
    sunspec: Annotated[tuple[SunSpecSettings, ...], OneOrMore] = ()
    """Modbus TCP devices that follow SunSpec."""
    node: Annotated[tuple[NodeLinkSettings, ...], OneOrMore] = ()
    """Forecasting nodes on serial ports."""
