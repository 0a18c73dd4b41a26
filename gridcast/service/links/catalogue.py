"""From the site file's tables to links. A protocol's library is imported only where a site uses it."""

from collections.abc import Iterator
from pathlib import Path

from gridcast.service.links.base import PV, Link
from gridcast.service.links.sources import SignalSources
from gridcast.site import Site
from gridcast_core.errors import UserError


def declared_links(site: Site, folder: Path, control: bool) -> list[Link]:
    """Return the links under `[service]`, not yet connected. They may keep small files in `folder`."""
    links = list(_links(site, folder))
    known = [asset.name for asset in site.assets] + [PV] * site.pv.curtailable
    written = [device for link in links for device in link.devices]
    for device in written:
        if device == PV and PV not in known:
            raise UserError("A link limits PV, but the plan never would. Set curtailable = true under [pv].")
        if device not in known:
            raise UserError(f"A link writes to '{device}', which the site lacks. It has: {', '.join(known)}.")
        if written.count(device) > 1:
            raise UserError(f"Two links write to {device}, and each would give it the whole power. Keep one.")
    names = [link.name for link in links]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise UserError(f"{twice} is declared twice. Put all of it in one table.")
    return [link for link in links if control or not link.only_writes]


def _links(site: Site, folder: Path) -> Iterator[Link]:
    service, sources = site.service, SignalSources(site)
    if service.mqtt:
        from gridcast.service.links.mqtt.link import mqtt_links

        yield from mqtt_links(site, service.mqtt, sources)
    for modbus in service.modbus:
        from gridcast.service.links.modbus.link import DeclaredModbus

        yield DeclaredModbus(modbus, site, sources, folder)
    for sunspec in service.sunspec:
        from gridcast.service.links.modbus.sunspec import SunSpec

        yield SunSpec(sunspec, sources, folder)
    for node in service.node:
        from gridcast.service.links.node import NodeLink

        yield NodeLink(node, site)
