"""The whole model for one horizon: its blocks, and the objective that joins them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC

from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.assets.catalogue import asset_blocks, hardware_blocks
from gridcast_scheduler.model.assets.inverter import ClippingBlock
from gridcast_scheduler.model.backend.compiler import CompiledModel
from gridcast_scheduler.model.block import Block, ModelBlock
from gridcast_scheduler.model.grid import GridBlock
from gridcast_scheduler.model.import_targets import import_target_blocks
from gridcast_scheduler.model.scenarios import ScenarioBlock
from gridcast_scheduler.model.stability import StabilityBlock


class ModelBuilder:
    """An elastic model minimises the excess over the grid's limits instead of the cost.

    A central one leaves the scenarios out.
    """

    def __init__(self, horizon: Horizon, elastic: bool = False, central: bool = False) -> None:
        self.horizon, self.elastic = horizon, elastic
        self.assets = asset_blocks(horizon)
        self.batteries = [block for block in self.assets if isinstance(block, BatteryBlock)]
        self.grid = GridBlock(horizon, self.assets, elastic)
        self.blocks: dict[str, ModelBlock] = {f"asset{k}": block for k, block in enumerate(self.assets)}
        if horizon.microgrid.pv.inverter_kw:
            self.blocks["clipping"] = ClippingBlock(horizon)
        self.blocks |= {"grid": self.grid, **hardware_blocks(horizon, self.assets)}
        if not elastic:
            self.blocks |= {f"target{k}": block for k, block in enumerate(import_target_blocks(horizon))}
            if horizon.outlook.scenario_count and not central:
                self.blocks["scenarios"] = ScenarioBlock(horizon, self.grid, self.batteries)
            if (stability := StabilityBlock(horizon, self.assets)).was_planned.any():
                self.blocks["stability"] = stability
        self._keys = {id(model_block): key for key, model_block in self.blocks.items()}
        self.data = {
            f"{key}.{name}": np.asarray(values, dtype=float)
            for key, model_block in self.blocks.items()
            for name, values in model_block.data.items()
        }

    @property
    def shape(self) -> Hashable:
        """Builders that have the same shape can share a model."""
        sizes = tuple((name, values.shape) for name, values in self.data.items())
        shapes = tuple(model_block.shape for model_block in self.blocks.values())
        return self.horizon.hours, self.horizon.microgrid.planning, sizes, shapes

    def compile(self) -> CompiledModel:
        with PauseGC():
            model = self.build()
            blocks = list(model.component_objects(pyo.Block))
            guards, regions, switches = (
                [binary for block in blocks for binary in getattr(block, kind)]
                for kind in ("guards", "regions", "switches")
            )
            return CompiledModel(model, guards, regions, switches)

    def build(self) -> pyo.ConcreteModel:
        model = pyo.ConcreteModel()
        model.assets = []
        costs = []
        for key, model_block in self.blocks.items():
            block = pyo.Block(concrete=True)
            model.add_component(key, block)
            block.costs, block.guards, block.regions, block.switches = [], [], [], []
            for name, values in model_block.data.items():
                block.add_component(
                    name, pyo.Param(*map(range, np.shape(values)), mutable=True, initialize=0.0)
                )
            model_block.build(block)
            costs += block.costs
            model.assets += [block] if key.startswith("asset") else []
        cost = model.grid.repair if self.elastic else sum(costs) + self._bill(model)
        model.objective = pyo.Objective(expr=cost)
        return model

    def _bill(self, model: Block) -> Any:
        """The mean bill of the central outlook and the scenarios, blended with the mean of the worst ones.

        That is the conditional value at risk, in the linear form of Rockafellar and Uryasev (2000).
        """
        bills = [model.grid.bill, *(model.scenarios.bills if "scenarios" in self.blocks else ())]
        planning, mean = self.horizon.microgrid.planning, sum(bills) * (1 / len(bills))
        if len(bills) == 1 or not planning.cvar_weight:
            return mean
        model.threshold = pyo.Var()
        model.excess = pyo.Var(range(len(bills)), bounds=(0, None))
        model.tail = pyo.Constraint(
            range(len(bills)), rule=lambda m, s: bills[s] - m.threshold <= m.excess[s]
        )
        worst = model.threshold + sum(model.excess.values()) * (1 / (len(bills) * (1 - planning.cvar_level)))
        return (1 - planning.cvar_weight) * mean + planning.cvar_weight * worst

    def key_of(self, model_block: ModelBlock) -> str:
        return self._keys[id(model_block)]
