"""A Pyomo model compiled to matrices whose entries follow its mutable parameters.

Pyomo's persistent solvers refresh one coefficient at a time, which takes ten times longer than
solving a day. Here every bound, cost and coefficient is an affine function of the parameters, so
one sparse product refreshes them all.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyomo.core as pyo
from numpy.typing import ArrayLike
from pyomo.core.expr import numeric_expr
from pyomo.repn import generate_standard_repn
from scipy import sparse

from gridcast_scheduler.arrays import Flags, Floats, Indices
from gridcast_scheduler.errors import PlanningFailed

NUMBER = int | float


@dataclass(frozen=True)
class MatrixProblem:
    """Minimise `cost @ x + offset` with `lower <= x <= upper` and `row_lower <= matrix @ x <= row_upper`."""

    cost: Floats
    offset: float
    lower: Floats
    upper: Floats
    matrix: sparse.csr_array
    row_lower: Floats
    row_upper: Floats
    binary: Flags
    guard: Flags
    """The binaries whose rows can be left out until a solution breaks them."""
    family: Indices
    """The number of the Pyomo variable that each column belongs to."""
    regions: tuple[Indices, ...] = ()
    """Families of guards that say on which side of a kink a continuous curve lies."""
    switches: tuple[Indices, ...] = ()
    """Families of guards, in order of time, that it pays to switch back and forth."""


class CompiledModel:
    """The matrix form of one model. Its components are found by their Pyomo names."""

    def __init__(
        self,
        model: pyo.ConcreteModel,
        guards: Sequence[pyo.Var] = (),
        regions: Sequence[pyo.Var] = (),
        switches: Sequence[pyo.Var] = (),
    ) -> None:
        self.model = model
        self.columns, variables = _number(model, pyo.Var)
        self.rows, constraints = _number(model, pyo.Constraint)
        self._slots, self._parameters = _number(model, pyo.Param)
        self.size = len(variables)
        self._slot_of = {id(parameter): slot for slot, parameter in enumerate(self._parameters)}
        self._column_of = {id(variable): column for column, variable in enumerate(variables)}
        self._binary = np.array([variable.is_binary() for variable in variables])
        self._guard = np.zeros(len(variables), dtype=bool)
        for guard in guards:
            self._guard[self.columns[guard.name]] = True
        self._regions = tuple(self.columns[region.name] for region in regions)
        self._switches = tuple(self.columns[switch.name] for switch in switches)
        self._family = np.repeat(
            np.arange(len(self.columns)), [len(found) for found in self.columns.values()]
        )

        starts, columns, coefficients, row_lower, row_upper = [0], [], [], [], []
        for constraint in constraints:
            lower, body, upper = constraint.to_bounded_expression()
            terms = generate_standard_repn(body, compute_values=False, quadratic=False)
            columns += [self._column_of[id(variable)] for variable in terms.linear_vars]
            coefficients += terms.linear_coefs
            starts.append(len(columns))
            row_lower.append(-np.inf if lower is None else lower - terms.constant)
            row_upper.append(np.inf if upper is None else upper - terms.constant)
        self._pattern = np.array(columns, dtype=np.int32), np.array(starts, dtype=np.int32)

        objective = generate_standard_repn(model.objective.expr, compute_values=False, quadratic=False)
        cost: list[Any] = [0.0] * len(variables)
        for variable, coefficient in zip(objective.linear_vars, objective.linear_coefs, strict=True):
            cost[self._column_of[id(variable)]] = coefficient
        lower = [-np.inf if variable.lower is None else variable.lower for variable in variables]
        upper = [np.inf if variable.upper is None else variable.upper for variable in variables]

        pieces = [cost, [objective.constant], lower, upper, coefficients, row_lower, row_upper]
        self._cuts = np.cumsum([len(piece) for piece in pieces])[:-1]
        self._entries = self._affine_map([entry for piece in pieces for entry in piece])

    def problem(self, data: Mapping[str, ArrayLike]) -> MatrixProblem:
        """Return the matrices for these values of the parameters, given by name."""
        entries = self._entries @ np.append(self._vector(data), 1.0)
        if np.isnan(entries).any():
            raise PlanningFailed("A number in the optimization model is undefined. Please report this fault.")
        cost, offset, lower, upper, values, row_lower, row_upper = np.split(entries, self._cuts)
        matrix = sparse.csr_array((values, *self._pattern), shape=(len(row_lower), len(cost)))
        return MatrixProblem(
            cost,
            float(offset[0]),
            lower,
            upper,
            matrix,
            row_lower,
            row_upper,
            self._binary,
            self._guard,
            self._family,
            self._regions,
            self._switches,
        )

    def sensitivities(self, values: Floats, column_duals: Floats, row_duals: Floats) -> dict[str, Floats]:
        """Return how fast the optimal cost rises with each parameter, through bounds and rows."""
        columns, starts = self._pattern
        by_entry = np.concatenate(
            [
                np.zeros(len(values) + 1),
                np.maximum(column_duals, 0),
                np.minimum(column_duals, 0),
                -np.repeat(row_duals, np.diff(starts)) * values[columns],
                np.maximum(row_duals, 0),
                np.minimum(row_duals, 0),
            ]
        )
        by_slot = by_entry @ self._entries
        return {name: by_slot[slots] for name, slots in self._slots.items()}

    def filled_model(self, data: Mapping[str, ArrayLike]) -> pyo.ConcreteModel:
        """Return the Pyomo model holding these values, to print, export or hand to another solver."""
        for parameter, value in zip(self._parameters, self._vector(data), strict=True):
            parameter.set_value(float(value))
        return self.model

    def _vector(self, data: Mapping[str, ArrayLike]) -> Floats:
        return np.concatenate([np.ravel(data[name]) for name in self._slots], dtype=float)

    def _affine_map(self, expressions: list[Any]) -> sparse.csr_array:
        # Most entries are plain numbers, which need no walk.
        rows = [row for row, expression in enumerate(expressions) if isinstance(expression, NUMBER)]
        slots, weights = [len(self._parameters)] * len(rows), [expressions[row] for row in rows]
        for row, expression in enumerate(expressions):
            if not isinstance(expression, NUMBER):
                for slot, weight in self._terms(expression):
                    rows.append(row)
                    slots.append(slot)
                    weights.append(weight)
        shape = len(expressions), len(self._parameters) + 1
        return sparse.csr_array((np.array(weights, float), (np.array(rows), np.array(slots))), shape=shape)

    def _terms(self, expression: Any) -> Iterator[tuple[int, float]]:
        """Yield an expression as (parameter, weight) pairs. The slot after the last parameter holds 1.

        Pyomo nests a sum of parameters one level for each term, which is too deep for recursion.
        """
        pending = [(expression, 1.0)]
        while pending:
            node, weight = pending.pop()
            if isinstance(node, NUMBER):
                yield len(self._parameters), weight * node
            elif id(node) in self._slot_of:
                yield self._slot_of[id(node)], weight
            elif isinstance(node, numeric_expr.SumExpression):
                pending += [(term, weight) for term in reversed(node.args)]
            elif isinstance(node, numeric_expr.NegationExpression):
                pending.append((node.args[0], -weight))
            elif isinstance(node, numeric_expr.DivisionExpression):
                pending.append((node.args[0], weight / _number_in(node.args[1])))
            elif isinstance(node, numeric_expr.ProductExpression):
                left, right = node.args
                factor, rest = (left, right) if isinstance(left, NUMBER) else (right, left)
                pending.append((rest, weight * _number_in(factor)))
            else:
                yield len(self._parameters), weight * _number_in(node)


def _number_in(node: Any) -> float:
    if not pyo.is_constant(node):
        raise TypeError(f"{node} makes the model non-linear in its parameters. Pass the result as data.")
    return float(pyo.value(node))


def _number(model: pyo.ConcreteModel, kind: type) -> tuple[dict[str, Indices], list[Any]]:
    """Give each member of each component of one kind a position."""
    positions: dict[str, Indices] = {}
    members: list[Any] = []
    for component in model.component_objects(kind):
        positions[component.name] = np.arange(len(members), len(members) + len(component))
        members += component.values()
    return positions, members
