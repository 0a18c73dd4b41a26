"""A cable or a fuse that several vehicles and loads share."""

from collections.abc import Iterator, Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from gridcast_core.settings import OneOrMore, Settings
from gridcast_scheduler.assets.base import SLACK, Asset, Load, Name, Record, Violation

LEAST_PRESENT = 1e-6
"""Keeps the division by a device's share of a step finite while it is away."""


class Circuit(Settings):
    name: Name | None = None
    """Names the circuit in messages. By default it goes by its devices."""
    limit_kw: float = Field(gt=0, le=1e8)
    """The most that its devices may draw together, and the most that they may feed back."""
    devices: Annotated[tuple[Name, ...], OneOrMore, Field(min_length=1)]
    """The names of its vehicles and loads. A device may be on several circuits, as behind a sub-panel."""

    @property
    def title(self) -> str:
        named = ", ".join(self.devices[:3]) + (" and others" if self.devices[3:] else "")
        return f"circuit {self.name}" if self.name else f"the circuit of {named}"

    def feeds(self, asset: Asset) -> bool:
        return asset.name.lower() in map(str.lower, self.devices)

    def require_devices(self, assets: Sequence[Asset]) -> None:
        """Refuse a name that is no load of the site, and a load that could never run on this circuit."""
        loads = {asset.name.lower(): asset for asset in assets if isinstance(asset, Load)}
        for name in self.devices:
            if (load := loads.get(name.lower())) is None:
                known = ", ".join(load.name for load in loads.values()) or "none"
                raise ValueError(
                    f"circuit.devices has '{name}', which is not the name of an ev, a flexible_load, a "
                    f"sheddable_load or a thermal. The site has: {known}."
                )
            if (key := load.least_power_key) and getattr(load, key) > self.limit_kw:
                raise ValueError(
                    f"{load.name}'s {key} is {getattr(load, key):g}, above its circuit's limit_kw "
                    f"({self.limit_kw:g}), so it could never run. Correct one of them."
                )

    def check(self, assets: Sequence[Asset], record: Record) -> Iterator[Violation]:
        loads = [load for load in assets if isinstance(load, Load) and self.feeds(load)]
        shares = np.maximum([load.presence(record) for load in loads], LEAST_PRESENT)
        powers_kw = np.array([record.table[load.column] for load in loads]) / shares
        either_way_kw = np.maximum(powers_kw.clip(min=0).sum(axis=0), -powers_kw.clip(max=0).sum(axis=0))
        yield Violation(f"the limit_kw of {self.title}", either_way_kw > self.limit_kw + SLACK)
