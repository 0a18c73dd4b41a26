"""A connection to the broker, with its TLS, its password and a last will."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from itertools import compress

import aiomqtt

from gridcast.link_settings.mqtt import MqttSettings
from gridcast.service.links.base import LinkError, keeping_cancellation
from gridcast_core.errors import UserError

KEEPALIVE_S = 15
"""The broker sends the last will after half as long again without a word."""
ANSWER_S = 4
MOST_QUEUED = 1000


class Connection:
    """Under a fixed `identifier`, the broker ends a dead run's connection before it takes the next one's."""

    def __init__(self, settings: MqttSettings, identifier: str, will: aiomqtt.Will) -> None:
        self.settings, self.identifier, self.will = settings, identifier, will
        self._password, self._tls = _password(settings), _tls_context(settings)
        self._client: aiomqtt.Client | None = None
        self._is_open = asyncio.Event()
        self.refused_topics: list[str] = []

    @asynccontextmanager
    async def opened(self, topics: Sequence[str] = ()) -> AsyncIterator[aiomqtt.Client]:
        settings = self.settings
        port = settings.port or (8883 if self._tls else 1883)
        client = aiomqtt.Client(
            settings.host,
            port,
            username=settings.username,
            password=self._password,
            identifier=self.identifier,
            will=self.will,
            tls_context=self._tls,
            keepalive=KEEPALIVE_S,
            timeout=ANSWER_S,
            max_queued_incoming_messages=MOST_QUEUED,
        )
        try:
            with keeping_cancellation():
                async with client:
                    with keeping_cancellation():
                        grants = await client.subscribe([(topic, 1) for topic in topics]) if topics else []
                    failed = (getattr(grant, "is_failure", False) for grant in grants)
                    self.refused_topics = list(compress(topics, failed))
                    self._client = client
                    self._is_open.set()
                    yield client
        except aiomqtt.MqttError as error:
            problem = "closed the connection." if self._client else f"took no connection: {self._why(error)}"
            raise LinkError(f"The broker at {settings.host}:{port} {problem}") from None
        finally:
            self._client = None
            self._is_open.clear()

    async def send(self, topic: str, payload: str, qos: int = 0, retain: bool = False) -> None:
        """Nothing is kept for a later connection, when it would be stale."""
        try:
            async with asyncio.timeout(ANSWER_S):
                while not self._client:
                    await self._is_open.wait()
                with keeping_cancellation():
                    await self._client.publish(topic, payload, qos, retain)
        except (TimeoutError, aiomqtt.MqttError):
            raise LinkError("There is no connection to the broker.") from None

    def _why(self, error: aiomqtt.MqttError) -> str:
        if isinstance(error, aiomqtt.MqttCodeError):
            return f"{error}. Check username and password_env."
        if "CERTIFICATE" in str(error):
            return f"{error}. Check that host is the name in its certificate, and name its signer in ca_file."
        return f"{error}." + " If it has no TLS, set tls = false." * bool(self._tls)


def _password(settings: MqttSettings) -> str | None:
    password = os.environ.get(settings.password_env or "", "").strip("\r\n")
    # The variable is not named, since a password is easily typed in its place.
    if settings.password_env and not (password and password.isprintable()):
        raise UserError("The environment variable that service.mqtt.password_env names holds no password.")
    return password or None


def _tls_context(settings: MqttSettings) -> ssl.SSLContext | None:
    if not settings.uses_tls:
        return None
    try:
        context = ssl.create_default_context(cafile=settings.ca_file)
        if settings.cert_file:
            context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        files = ", ".join(str(f) for f in (settings.ca_file, settings.cert_file, settings.key_file) if f)
        raise UserError(
            f"Cannot load {files} for MQTT: {error.strerror}. Give unencrypted PEM files."
        ) from None
    return context
