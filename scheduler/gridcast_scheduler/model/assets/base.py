"""What every kind of device provides to the model and to a rollout."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.base import Asset
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.block import Block, BlockSolution, ModelBlock


class AssetBlock(ModelBlock):
    """One device over one horizon. Its block has `draws`: an expression for each step in which it can run.

    A level is what a controller would measure: a state of charge, the energy still needed, a temperature.
    """

    asset: Asset
    horizon: Horizon
    least_kw: Floats
    most_kw: Floats
    start_level: float = 0.0
    kwh_per_level: Floats | float = 1.0

    @property
    def shape(self) -> Hashable:
        return self.asset

    @abstractmethod
    def draw_kw(self, solved: BlockSolution) -> Floats: ...

    @abstractmethod
    def unmanaged_kw(self, room_kw: Floats) -> Floats:
        """Return what the device would draw with no plan, where its circuits leave it `room_kw`."""

    def consumption(self, block: Block) -> Mapping[int, Any]:
        """Return the part of its block's draws that it takes from the site."""
        return block.draws if self.asset.sign > 0 else {}

    def supply(self, block: Block) -> Mapping[int, Any]:
        """Return what a load feeds back."""
        return {}

    @property
    def presence(self) -> Floats:
        return np.array([self.present(step) for step in range(self.horizon.steps)])

    def present(self, step: int) -> float:
        return 1.0

    def level_before(self, step: int, level: float) -> float:
        """Return the level as a step begins, given the level at which the last one ended."""
        return level

    def level_after(self, step: int, level: float, draw_kw: float) -> float:
        return level

    def levels(self, draw_kw: Floats) -> Floats:
        """Return the level at the end of each step."""
        level, path = self.start_level, []
        for step, power in enumerate(draw_kw.tolist()):
            level = self.level_after(step, self.level_before(step, level), power)
            path.append(level)
        return np.array(path)

    def slack(self, draw_kw: Floats, extra_kw: Floats) -> Floats:
        """Return how far behind it may be after each step, if it can draw `extra_kw` more than planned."""
        return np.zeros(len(draw_kw))

    def lead(self, draw_kw: Floats, extra_kw: Floats) -> Floats:
        """Likewise, return how its level after each step would change by doing later work early."""
        return np.zeros(len(draw_kw))

    def columns(self, draw_kw: Floats) -> Table:
        return {self.asset.column: self.asset.sign * draw_kw}

    def worth_after(self, draw_kw: Floats) -> float:
        """Return the worth of what these first steps leave behind: energy in store, or less, work put off."""
        return 0.0

    def worth_unmanaged(self, draw_kw: Floats) -> float:
        """Return the same for the baseline's draws."""
        return self.worth_after(draw_kw)
