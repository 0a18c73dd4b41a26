"""The whole model for one horizon: its pieces, and the objective that joins them."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import pyomo.core as pyo
from pyomo.common.gc_manager import PauseGC

from gridcast_scheduler.assets.battery import BatteryPart
from gridcast_scheduler.demand_management import import_wishes
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.connection import Connection
from gridcast_scheduler.model.piece import Block, Piece
from gridcast_scheduler.model.program import Program
from gridcast_scheduler.model.scenarios import Scenarios
from gridcast_scheduler.model.stability import Stability


class Assembly:
    """An elastic assembly minimises the excess over the grid's limits instead of the cost.

    A central one leaves the scenarios out.
    """

    def __init__(self, horizon: Horizon, elastic: bool = False, central: bool = False) -> None:
        self.horizon, self.elastic = horizon, elastic
        self.parts = [asset.part(horizon) for asset in horizon.microgrid.assets]
        self.batteries = [part for part in self.parts if isinstance(part, BatteryPart)]
        self.connection = Connection(horizon, self.parts, elastic)
        self.pieces: dict[str, Piece] = {f"asset{number}": part for number, part in enumerate(self.parts)}
        self.pieces["grid"] = self.connection
        if not elastic:
            self.pieces |= {f"wish{number}": wish for number, wish in enumerate(import_wishes(horizon))}
            if horizon.outlook.scenario_count and not central:
                self.pieces["scenarios"] = Scenarios(horizon, self.connection, self.batteries)
            if (stability := Stability(horizon, self.parts)).was_planned.any():
                self.pieces["stability"] = stability
        self._keys = {id(piece): key for key, piece in self.pieces.items()}
        self.data = {
            f"{key}.{name}": np.asarray(values, dtype=float)
            for key, piece in self.pieces.items()
            for name, values in piece.data.items()
        }

    @property
    def shape(self) -> Hashable:
        """Assemblies that have the same shape can share a model."""
        sizes = tuple((name, values.shape) for name, values in self.data.items())
        planning = self.horizon.microgrid.planning
        return self.horizon.hours, planning, sizes, tuple(piece.shape for piece in self.pieces.values())

    def compile(self) -> Program:
        with PauseGC():
            model = self.build()
            return Program(
                model, [guard for block in model.component_objects(pyo.Block) for guard in block.guards]
            )

    def build(self) -> pyo.ConcreteModel:
        model = pyo.ConcreteModel()
        model.assets = []
        costs = []
        for key, piece in self.pieces.items():
            block = pyo.Block(concrete=True)
            model.add_component(key, block)
            block.costs, block.guards = [], []
            for name, values in piece.data.items():
                block.add_component(
                    name, pyo.Param(*map(range, np.shape(values)), mutable=True, initialize=0.0)
                )
            piece.build(block)
            costs += block.costs
            model.assets += [block] if key.startswith("asset") else []
        model.objective = pyo.Objective(
            expr=model.grid.repair if self.elastic else sum(costs) + self._bill(model)
        )
        return model

    def _bill(self, model: Block) -> Any:
        """The mean bill of the central outlook and the scenarios, blended with the mean of the worst ones.

        That is the conditional value at risk, in the linear form of Rockafellar and Uryasev (2000).
        """
        bills = [model.grid.bill, *(model.scenarios.bills if "scenarios" in self.pieces else ())]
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

    def key_of(self, piece: Piece) -> str:
        return self._keys[id(piece)]
