"""A hybrid inverter in the model: the AC limit that PV shares with batteries, and the PV that it clips."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from pyomo.core import Binary, Constraint, Var

from gridcast_scheduler.findings import amount
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.block import Block, Limit, ModelBlock, Parameters


class _InverterBlock(ModelBlock):
    def __init__(self, horizon: Horizon) -> None:
        self.horizon, self.pv = horizon, horizon.microgrid.pv
        self.coupled = tuple(k for k, battery in enumerate(horizon.microgrid.battery) if battery.dc_coupled)
        self.words = f"pv.inverter_kw of {amount(self.pv.inverter_kw or 0)} kW"

    @property
    def shape(self) -> Hashable:
        return self.coupled

    def total(self, block: Block, flow: str) -> list[Any]:
        """Return the charge or the discharge of all the inverter's batteries, in each step."""
        flows = [block.model().assets[k].component(flow) for k in self.coupled]
        return [sum(each[t] for each in flows) for t in range(self.horizon.steps)]


class ClippingBlock(_InverterBlock):
    """Its block is `model.clipping`. The net load leaves the excess out, so what is stored is a supply."""

    def numbers(self) -> Parameters:
        excess_kw, batteries = self.horizon.clipped_kw, self.horizon.microgrid.battery
        return {
            "excess_kw": excess_kw,
            "over_limit_kw": excess_kw,  # the same numbers, but only these fall as the inverter grows
            "beyond_reach_kw": 1 + sum(batteries[k].charge_kw for k in self.coupled),
            "tie_price": self.horizon.tie_price,
        }

    def build(self, block: Block) -> None:
        """lost = max(PV - inverter - charge, 0)."""
        steps, charge = range(self.horizon.steps), self.total(block, "charge")
        block.lost = Var(steps, bounds=lambda b, t: (0, b.excess_kw[t]))
        block.draws = {t: block.lost[t] - block.excess_kw[t] for t in steps}
        block.limit = Constraint(steps, rule=lambda b, t: b.lost[t] + charge[t] >= b.over_limit_kw[t])
        block.clips = Var(steps, domain=Binary)
        block.guards.append(block.clips)
        block.only_then = Constraint(steps, rule=lambda b, t: b.lost[t] <= b.excess_kw[t] * b.clips[t])
        block.no_more = Constraint(
            steps,
            rule=lambda b, t: (
                b.lost[t] + charge[t] <= b.over_limit_kw[t] + b.beyond_reach_kw * (1 - b.clips[t])
            ),
        )
        # Between plans of equal cost, store the excess early, since the sun may not last.
        urgency = np.linspace(600, 500, len(steps)).tolist()
        block.costs.append(
            block.tie_price * self.horizon.hours * sum(urgency[t] * block.lost[t] for t in steps)
        )

    def limits(self) -> Iterator[Limit]:
        horizon, clips = self.horizon, self.horizon.clipped_kw > 0
        # Without re-export, the surplus bounds what is sold.
        sells_more = horizon.exportable_kw(horizon.net_kw - 1) > horizon.exportable_kw(horizon.net_kw)
        yield Limit(self.words, "kW", {"over_limit_kw": -1.0 * clips, "grid.sell_kw": clips & sells_more})


class ThroughputBlock(_InverterBlock):
    """PV goes first. Batteries discharge through what it leaves, and charge from it and the AC side."""

    def numbers(self) -> Parameters:
        horizon = self.horizon
        return {
            "spare_kw": self.pv.spare_kw(horizon.pv_kw),
            "intake_kw": self.pv.intake_kw(horizon.pv_kw),
            "other_curtailable_kw": horizon.curtailable_of(horizon.flows | {"pv_kw": 0 * horizon.pv_kw}),
        }

    def build(self, block: Block) -> None:
        steps, curtailed = range(self.horizon.steps), block.model().grid.curtailed
        charge, discharge = self.total(block, "charge"), self.total(block, "discharge")
        block.outward = Constraint(steps, rule=lambda b, t: discharge[t] <= b.spare_kw[t])
        block.inward = Constraint(steps, rule=lambda b, t: charge[t] <= b.intake_kw[t])
        block.inward_while_curtailed = Constraint(
            steps, rule=lambda b, t: charge[t] + curtailed[t] <= b.intake_kw[t] + b.other_curtailable_kw[t]
        )

    def limits(self) -> Iterator[Limit]:
        yield Limit(self.words, "kW", {"spare_kw": self.horizon.clipped_kw == 0, "intake_kw": 1})
