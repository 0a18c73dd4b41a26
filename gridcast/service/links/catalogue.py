"""From the site file's tables to links. A protocol's library is imported only where a site uses it."""

from pathlib import Path

from gridcast.service.links.base import Link
from gridcast.site import Site


def declared_links(site: Site, folder: Path, control: bool) -> list[Link]:
    """Return the links under `[service]`, not yet connected. They may keep small files in `folder`."""
    return []
