"""The block of each kind of device, and of each term of the hardware."""

from collections.abc import Callable, Sequence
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
from gridcast_scheduler.model.assets.circuit import CircuitBlock
from gridcast_scheduler.model.assets.cycles import CycleLimitBlock
from gridcast_scheduler.model.assets.ev import EvBlock
from gridcast_scheduler.model.assets.flexible_load import FlexibleLoadBlock
from gridcast_scheduler.model.assets.generator import GeneratorBlock
from gridcast_scheduler.model.assets.inverter import ThroughputBlock
from gridcast_scheduler.model.assets.own_generation import OwnGenerationBlock
from gridcast_scheduler.model.assets.sheddable_load import SheddableLoadBlock
from gridcast_scheduler.model.assets.taper import TaperBlock
from gridcast_scheduler.model.assets.thermal import ThermalBlock
from gridcast_scheduler.model.block import ModelBlock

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


def hardware_blocks(horizon: Horizon, assets: Sequence[AssetBlock]) -> dict[str, ModelBlock]:
    """Return the blocks that bind the assets, by key. They are built after the assets and the grid."""
    microgrid = horizon.microgrid
    blocks: dict[str, ModelBlock] = {
        f"circuit{number}": CircuitBlock(circuit, assets) for number, circuit in enumerate(microgrid.circuit)
    }
    if microgrid.dc_coupled:
        blocks["inverter"] = ThroughputBlock(horizon)
    if not all(battery.grid_charging for battery in microgrid.battery):
        blocks["own_generation"] = OwnGenerationBlock(horizon, assets)
    for number, battery in enumerate(block for block in assets if isinstance(block, BatteryBlock)):
        if battery.asset.charge_taper:
            blocks[f"taper{number}"] = TaperBlock(number, battery)
        if battery.asset.max_cycles_per_day:
            blocks[f"cycles{number}"] = CycleLimitBlock(number, battery)
    return blocks
