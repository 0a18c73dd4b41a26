"""The block of each kind of device."""

from collections.abc import Callable
from typing import Any

from gridcast_scheduler.assets.base import Asset
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.assets.ev import Ev
from gridcast_scheduler.assets.flexible_load import FlexibleLoad
from gridcast_scheduler.assets.generator import Generator
from gridcast_scheduler.assets.sheddable_load import SheddableLoad
from gridcast_scheduler.assets.thermal import Thermal
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.assets.ev import EvBlock
from gridcast_scheduler.model.assets.flexible_load import FlexibleLoadBlock
from gridcast_scheduler.model.assets.generator import GeneratorBlock
from gridcast_scheduler.model.assets.sheddable_load import SheddableLoadBlock
from gridcast_scheduler.model.assets.thermal import ThermalBlock

BLOCKS: dict[type[Asset], Callable[[Any, Horizon], AssetBlock]] = {
    Battery: BatteryBlock,
    Ev: EvBlock,
    FlexibleLoad: FlexibleLoadBlock,
    Generator: GeneratorBlock,
    SheddableLoad: SheddableLoadBlock,
    Thermal: ThermalBlock,
}


def asset_blocks(horizon: Horizon) -> list[AssetBlock]:
    """Return a block for each of the site's assets, batteries first."""
    return [BLOCKS[type(asset)](asset, horizon) for asset in horizon.microgrid.assets]
