"""A solved model, read back as a table and held against the independent check."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gridcast_scheduler.arrays import Table
from gridcast_scheduler.assets.base import Record
from gridcast_scheduler.check import check_money, check_physics
from gridcast_scheduler.costs import Cost, cost_of
from gridcast_scheduler.findings import Shortfall
from gridcast_scheduler.model.assembly import Assembly
from gridcast_scheduler.model.piece import Limit, Piece, Solved
from gridcast_scheduler.model.program import Program
from gridcast_scheduler.model.solver import Solution
from gridcast_scheduler.tables import flow_table
from gridcast_scheduler.tariff.billing import YEAR_HOURS


@dataclass(frozen=True)
class Answer:
    assembly: Assembly
    program: Program
    solution: Solution

    def of(self, piece: Piece) -> Solved:
        solution, program = self.solution, self.program
        return Solved(
            self.assembly.key_of(piece), solution.values, solution.row_duals, program.columns, program.rows
        )

    def table(self) -> Table:
        assembly, grid = self.assembly, self.of(self.assembly.connection)
        site = grid["buy"] - grid["sell"], grid["curtailed"], assembly.connection.unserved_kw(grid)
        draws = [np.round(part.draw_kw(self.of(part)), 9) for part in assembly.parts]
        return flow_table(assembly.horizon, assembly.parts, draws, *np.round(site, 9))

    def checked_cost(self, table: Table) -> Cost:
        """Check the table, price it from its powers alone, and hold the model's own count against that."""
        horizon, grid = self.assembly.horizon, self.of(self.assembly.connection)
        record = Record(table, horizon.timeline, horizon.state)
        check_physics(horizon.microgrid, record)
        cost, rates, scale = cost_of(horizon, table), horizon.rates, horizon.price_scale * horizon.steps
        if rates.surplus_price is None or horizon.timeline.length < YEAR_HOURS:  # net metering settles yearly
            energy = horizon.hours * (rates.import_price @ grid["buy"] - rates.export_price @ grid["sell"])
            check_money("energy", float(energy), cost.energy, scale)
        for charge, peak_kw in zip(rates.demand, grid["peak"], strict=True):
            # The model's peak may be the higher one: up to some level it pays nothing.
            check_money(
                f"the peak '{charge.name}'", peak_kw, max(charge.peak_kw(table["grid_kw"]), peak_kw), 1
            )
        wear = sum(part.modelled_wear(self.of(part)) for part in self.assembly.batteries)
        check_money(
            "wear", wear + sum(ev.spending(record).wear for ev in horizon.microgrid.ev), cost.wear, scale
        )
        return cost

    def shortfalls(self) -> Iterator[Shortfall]:
        for piece in self.assembly.pieces.values():
            yield from piece.shortfalls(self.of(piece))

    def limit_gains(self) -> Iterator[tuple[Limit, float]]:
        """Yield the most that one unit of slack in each limit takes off the objective, which is convex."""
        solution = self.solution
        slopes = self.program.sensitivities(solution.values, solution.column_duals, solution.row_duals)
        for key, piece in self.assembly.pieces.items():
            for limit in piece.limits():
                rises = [
                    np.sum(slopes[f"{key}.{name}"] * np.asarray(by)) for name, by in limit.looser.items()
                ]
                yield limit, -float(np.sum(rises))
