"""A solved model, read back as a table and held against the independent check."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridcast_scheduler.arrays import Floats, Table
from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.check import check_money, check_physics
from gridcast_scheduler.costs import Cost, cost_of
from gridcast_scheduler.findings import Shortfall
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.assets.cycles import CycleLimitBlock
from gridcast_scheduler.model.backend.compiler import CompiledModel
from gridcast_scheduler.model.backend.highs import Solution
from gridcast_scheduler.model.block import BlockSolution, Limit, ModelBlock
from gridcast_scheduler.model.builder import ModelBuilder
from gridcast_scheduler.model.tables import flow_table, lost_to_clipping
from gridcast_scheduler.tariff.billing import YEAR_HOURS, bill


@dataclass(frozen=True)
class SolvedModel:
    builder: ModelBuilder
    compiled: CompiledModel
    solution: Solution

    def of(self, model_block: ModelBlock) -> BlockSolution:
        key, solution, compiled = self.builder.key_of(model_block), self.solution, self.compiled
        return BlockSolution(key, solution.values, solution.row_duals, compiled.columns, compiled.rows)

    def table(self) -> Table:
        builder, grid = self.builder, self.of(self.builder.grid)
        draws = [np.round(block.draw_kw(self.of(block)), 9) for block in builder.assets]
        curtailed_kw = grid["curtailed"] + lost_to_clipping(builder.horizon, draws)
        site = grid["buy"] - grid["sell"], curtailed_kw, builder.grid.unserved_kw(grid)
        return flow_table(builder.horizon, builder.assets, draws, *np.round(site, 9))

    def checked_cost(self, table: Table) -> Cost:
        """Check the table, price it from its powers alone, and hold the model's own count against that."""
        horizon, grid = self.builder.horizon, self.of(self.builder.grid)
        record = Record(table, horizon.timeline, horizon.state)
        check_physics(horizon.microgrid, record)
        cost, rates, scale = cost_of(horizon, table), horizon.rates, horizon.price_scale * horizon.steps
        if rates.surplus_price is None or horizon.timeline.length < YEAR_HOURS:  # net metering settles yearly
            energy = horizon.hours * (rates.import_price @ grid["buy"] - rates.export_price @ grid["sell"])
            check_money("energy", float(energy), cost.energy, scale)
        for charge, peak_kw in zip(rates.demand, grid["peak"], strict=True):
            # The model's peak may be the higher one: up to some level it pays nothing.
            metered_kw = charge.peak_kw(table["grid_kw"])
            check_money(f"the peak '{charge.name}'", peak_kw, max(metered_kw, peak_kw), 1)
        if self.builder.grid.demand.is_nonlinear:
            self._check_fees(table, scale)
        wear = sum(block.modelled_wear(self.of(block)) for block in self.builder.batteries)
        wear += sum(ev.spending(record).wear for ev in horizon.microgrid.ev)
        check_money("wear", wear, cost.wear, scale)
        return cost

    def _check_fees(self, table: Table, scale: float) -> None:
        """The model may count a fee higher than the bill does, since it allows for the days to come."""
        horizon, grid = self.builder.horizon, self.builder.grid
        peaks = bill(horizon.rates, table["grid_kw"], horizon.state.peaks).peaks
        for fee, counted in zip(horizon.rates.fees, grid.demand.modelled_fees(self.of(grid)), strict=True):
            due = float(fee.curve(fee.billed_kw(peaks)))
            check_money(f"the demand charge '{fee.name}'", counted, max(due, counted), scale)

    def shortfalls(self) -> Iterator[Shortfall]:
        for model_block in self.builder.blocks.values():
            yield from model_block.shortfalls(self.of(model_block))

    def limit_gains(self) -> Iterator[tuple[Limit, float]]:
        """Yield the most that one unit of slack in each limit takes off the objective, which is convex."""
        solution = self.solution
        slopes = self.compiled.sensitivities(solution.values, solution.column_duals, solution.row_duals)
        gains: dict[str, tuple[Limit, float]] = {}
        for key, model_block in self.builder.blocks.items():
            for limit in model_block.limits():
                rises = [
                    np.sum(slopes[name if "." in name else f"{key}.{name}"] * np.asarray(by))
                    for name, by in limit.looser.items()
                ]
                _, elsewhere = gains.get(limit.words, (limit, 0.0))
                gains[limit.words] = limit, elsewhere - float(np.sum(rises))
        yield from gains.values()

    def cycle_price(self, battery: BatteryBlock) -> Floats | float:
        """Return what the daily limit on cycles adds to the cost of a kWh out of a battery's cells."""
        for block in self.builder.blocks.values():
            if isinstance(block, CycleLimitBlock) and block.battery is battery:
                return block.price(self.of(block))
        return 0.0
