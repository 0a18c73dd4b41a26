"""The site file's `[service.mqtt]` table."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from gridcast.link_settings.fields import Host, Port, Scale
from gridcast_core.settings import Settings, SitePath

THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def _is_one_topic(given: str) -> str:
    if "+" in given or "#" in given or not given.isprintable():
        raise ValueError(f"{given!r} is not a single topic. Write it out, without + or #.")
    return given


Topic = Annotated[str, Field(min_length=1, max_length=500), AfterValidator(_is_one_topic)]


class MqttRead(Settings):
    """An existing topic that carries a signal. Several entries for one power are added."""

    signal: str
    """Such as `grid_kw`, `pv_kw`, or a battery's `<name>_kw` and `<name>_soc`."""
    topic: Topic
    field: str | tuple[str, ...] = ()
    """Where the number is in a JSON payload: "ENERGY.Power", or a list of keys if one holds a dot."""
    scale: Scale = 1
    """The signal is the number times this: 0.001 for watts, 0.01 for percent. A minus reverses the sign."""
    max_age_seconds: float | None = Field(default=None, ge=1, le=3600)
    """Replaces `service.max_age_seconds`, for a sender that is slow or sends only changes."""
    accept_retained: bool = False
    """Take the broker's retained value as fresh on connecting, although its age is unknown."""

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(self.field.split(".")) if isinstance(self.field, str) else self.field


class MqttWrite(Settings):
    """An existing topic on which a device takes its set-point."""

    device: str
    """A battery's or a device's name, or "pv" for the limit on PV."""
    topic: Topic
    field: str | None = None
    """Send a JSON object with the number under this key, and not the plain number."""
    scale: Scale = 1
    """The kW that 1 stands for, as in `read`."""
    release: str
    """The whole payload that hands the device back. The broker sends it too, if gridcast dies."""


class MqttSettings(Settings):
    """An MQTT broker."""

    host: Host
    port: Port | None = None
    """By default 8883 with TLS, and 1883 without."""
    tls: bool | None = None
    """By default it is on, unless the broker is on this machine and no certificate is named."""
    ca_file: SitePath | None = None
    """The authority that signed the broker's certificate. By default those that the system trusts."""
    cert_file: SitePath | None = None
    """A client certificate."""
    key_file: SitePath | None = None
    """Its unencrypted key, unless that is in the same file."""
    username: str | None = None
    password_env: str | None = None
    """The environment variable that holds the password."""
    prefix: Topic | None = None
    """Begins gridcast's own topics. By default they follow the site's name, as in `gridcast/town_hall`."""
    home_assistant: bool = True
    """Announce the site to Home Assistant."""
    discovery_prefix: Topic = "homeassistant"
    """Where Home Assistant listens for that."""
    read: tuple[MqttRead, ...] = ()
    """Topics to take signals from."""
    write: tuple[MqttWrite, ...] = ()
    """Topics to send set-points to."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.password_env and not self.username:
            raise ValueError("a password goes with a username. Add it.")
        if self.key_file and not self.cert_file:
            raise ValueError("key_file goes with cert_file. Add it.")
        if self.tls is False and (self.ca_file or self.cert_file):
            raise ValueError("a certificate is named, but tls is false. Remove one or the other.")
        return self

    @property
    def uses_tls(self) -> bool:
        by_default = self.host not in THIS_MACHINE or bool(self.ca_file or self.cert_file)
        return by_default if self.tls is None else self.tls
