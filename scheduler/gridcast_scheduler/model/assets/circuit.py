"""A shared circuit in the model."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np
from pyomo.core import ConstraintList

from gridcast_scheduler.assets.circuit import LEAST_PRESENT, Circuit
from gridcast_scheduler.findings import amount
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.model.block import Block, Limit, ModelBlock, Parameters


class CircuitBlock(ModelBlock):
    def __init__(self, circuit: Circuit, assets: Sequence[AssetBlock]) -> None:
        self.circuit, self.steps = circuit, range(assets[0].horizon.steps)
        self.members = {k: block for k, block in enumerate(assets) if circuit.feeds(block.asset)}
        self.presence = np.array([block.presence for block in self.members.values()])

    @property
    def shape(self) -> Hashable:
        return tuple(self.members), self.presence.tobytes()

    def numbers(self) -> Parameters:
        return {"limit_kw": self.circuit.limit_kw}

    def build(self, block: Block) -> None:
        """Each way, the powers add up to at most the limit. They are those while a device is there."""
        built = [(member, block.model().assets[k]) for k, member in self.members.items()]
        drawn = [member.consumption(its) for member, its in built]
        fed = [member.supply(its) for member, its in built]
        weights = (1 / np.maximum(self.presence, LEAST_PRESENT)).tolist()
        block.limit = ConstraintList()
        for flows in (drawn, fed):
            for t in self.steps:
                if powers := [weights[m][t] * flow[t] for m, flow in enumerate(flows) if t in flow]:
                    block.limit.add(sum(powers) <= block.limit_kw)

    def limits(self) -> Iterator[Limit]:
        words = f"limit_kw of {amount(self.circuit.limit_kw)} kW on {self.circuit.title}"
        yield Limit(words, "kW", {"limit_kw": 1})
