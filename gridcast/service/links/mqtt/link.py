"""gridcast's own topics and the user's existing ones, as links."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from math import inf
from typing import Any

import aiomqtt

from gridcast.link_settings.mqtt import MqttRead, MqttSettings, MqttWrite
from gridcast.service.links.base import Hub, Link, LinkError, set_points_of
from gridcast.service.links.mqtt.broker import Connection
from gridcast.service.links.mqtt.home_assistant import discovery
from gridcast.service.links.mqtt.payloads import content_of, field_of, number_of
from gridcast.service.links.sources import SignalSource, SignalSources
from gridcast.service.messages import Command, Event, EvSession, ImportCap, Pause, Reading, Replan, Status
from gridcast.site import Site
from gridcast.times import parse_time
from gridcast_core.errors import UserError
from gridcast_core.names import column_name

EVENTS: dict[str, type[Event]] = {
    "import-cap": ImportCap,
    "ev-sessions": EvSession,
    "pause": Pause,
    "replan": Replan,
}
REPEATS = 3
"""An unchanged set-point is sent this many times within its life, for a device with a watchdog."""


def mqtt_links(site: Site, settings: MqttSettings, sources: SignalSources) -> Iterator[Link]:
    prefix = (settings.prefix or f"gridcast/{column_name(site.name) or 'site'}").rstrip("/")
    yield Mqtt(site, settings, prefix, sources)
    for entry in settings.write:
        yield MqttDevice(settings, prefix, entry)


class Mqtt(Link):
    name = "MQTT"
    hub: Hub

    def __init__(self, site: Site, settings: MqttSettings, prefix: str, sources: SignalSources) -> None:
        self.site, self.settings, self.prefix, self.sources = site, settings, prefix, sources
        self._availability = f"{prefix}/availability"
        self._birth = f"{settings.discovery_prefix}/status"
        self._events = {f"{prefix}/{name}": kind for name, kind in EVENTS.items()}
        self._mapped = defaultdict[str, dict[SignalSource, MqttRead]](dict)
        for entry in settings.read:
            self._mapped[entry.topic][sources.add(entry.signal, entry.max_age_seconds)] = entry
        self._found = set[SignalSource]()
        self._plan: dict[str, Any] | None = None
        self.connection = Connection(settings, prefix, aiomqtt.Will(self._availability, "offline", 1, True))

    async def run(self, hub: Hub) -> None:
        self.hub = hub
        topics = list({f"{self.prefix}/readings", self._birth, *self._events, *self._mapped})
        async with self.connection.opened(topics) as client:
            refused = ", ".join(self.connection.refused_topics)
            hub.alarm("MQTT topics", f"The broker refuses to pass on {refused}." if refused else None)
            try:
                await self._announce()
                async for first in client.messages:
                    waiting = [await anext(client.messages) for _ in range(len(client.messages))]
                    await self._take_all([first, *waiting])
            finally:
                with suppress(aiomqtt.MqttError):  # a broken connection has the last will instead
                    await client.publish(self._availability, "offline", 1, retain=True, timeout=1)

    async def publish(self, status: Status) -> None:
        await self.connection.send(f"{self.prefix}/setpoints", status.command.model_dump_json())
        await self.connection.send(f"{self.prefix}/status", status.model_dump_json())
        if self.hub.plan() is not self._plan:
            await self._publish_plan()

    async def _announce(self) -> None:
        if self.settings.home_assistant:
            topic, config = discovery(self.site, self.prefix, self.settings.discovery_prefix)
            await self.connection.send(topic, config, 1, retain=True)
        await self._publish_plan()
        await self.connection.send(self._availability, "online", 1, retain=True)

    async def _publish_plan(self) -> None:
        plan = self.hub.plan()
        await self.connection.send(f"{self.prefix}/plan", json.dumps(plan or {"steps": []}), retain=True)
        self._plan = plan

    async def _take_all(self, messages: list[aiomqtt.Message]) -> None:
        """What arrives together is reported together, so that no backlog passes old readings off as fresh."""
        values = dict[SignalSource, float]()
        for message in messages:
            topic = message.topic.value
            try:
                # An empty message is how a retained one is cleared.
                if message.payload:
                    await self._take(topic, content_of(message.payload), message.retain, values)
                self.hub.alarm(f"MQTT {topic}", None)
            except UserError as error:
                self.hub.alarm(f"MQTT {topic}", f"A message on {topic} was ignored. {error!s:.300}")
        await self.sources.report(self.hub, values)

    async def _take(
        self, topic: str, content: Any, is_retained: bool, values: dict[SignalSource, float]
    ) -> None:
        if topic in self._mapped:
            self._take_mapped(self._mapped[topic], content, is_retained, values)
        elif topic == self._birth:
            if content == "online" and not is_retained:
                await self._announce()
        elif not isinstance(content, dict):
            raise UserError("Send a JSON object, as over HTTP.")
        elif topic in self._events:
            if is_retained:
                raise UserError("It is a retained request, of unknown age. Send requests without retain.")
            await self.hub.handle(self._events[topic].parse(content, "Its JSON"))
        elif topic == f"{self.prefix}/readings":
            reading = Reading.parse(content, "Its JSON")
            if reading.at:
                at = parse_time(reading.at, self.site.timezone).timestamp()
                await self.hub.report(reading.signals(), at)
            elif not is_retained:
                await self.hub.report(reading.signals())

    def _take_mapped(
        self,
        entries: Mapping[SignalSource, MqttRead],
        content: Any,
        is_retained: bool,
        values: dict[SignalSource, float],
    ) -> None:
        """One field's failure spares the others. A sender may leave out a field that it has sent before."""
        problems = []
        for source, entry in entries.items():
            try:
                number = number_of(field_of(content, entry.keys))
                self._found.add(source)
                if number is not None and (entry.accept_retained or not is_retained):
                    values[source] = number * entry.scale
            except LookupError:
                problems += [f"It has no field {'.'.join(entry.keys)}."] * (source not in self._found)
            except UserError as error:
                problems.append(str(error))
        if problems:
            raise UserError(problems[0])


class MqttDevice(Link):
    """One device's set-point. It has a connection of its own, whose last will is its release."""

    only_writes = True

    def __init__(self, settings: MqttSettings, prefix: str, entry: MqttWrite) -> None:
        self.name, self.devices, self.entry = f"MQTT to {entry.device}", [entry.device], entry
        will = aiomqtt.Will(entry.topic, entry.release, 1)
        self.connection = Connection(settings, f"{prefix}/{entry.device}", will)
        self._sent = "", -inf

    async def run(self, hub: Hub) -> None:
        async with self.connection.opened() as client:
            self._sent = "", -inf
            await anext(client.messages)  # it has subscribed to nothing, so this ends with the connection
        raise LinkError("The broker sent a message that was not asked for.")

    async def write(self, command: Command) -> Mapping[str, float]:
        entry, (last, sent_at) = self.entry, self._sent
        number = round(set_points_of(command)[entry.device] / entry.scale, 3)
        number = int(number) if number.is_integer() else number
        payload, now = json.dumps({entry.field: number} if entry.field else number), command.at.timestamp()
        if payload != last or not 0 <= now - sent_at < (command.valid_until.timestamp() - now) / REPEATS:
            await self._send(payload, now)
        return {}

    async def release(self, devices: Collection[str]) -> None:
        await self._send(self.entry.release, -inf)

    async def _send(self, payload: str, at: float) -> None:
        self._sent = "", -inf
        await self.connection.send(self.entry.topic, payload, qos=1)
        self._sent = payload, at
