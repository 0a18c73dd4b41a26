"""A threshold policy for a lone battery, found by simulation-based policy search.

The linear program plans powers, which a controller can only bend. Here the rule's own thresholds and cap are
the decision. The program's orders are rolled out beside the candidates, and stay where none beats them.
The constants were set by hand, on the development data that docs/benchmarks/studies.md names.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Table
from gridcast_scheduler.assets.base import SLACK, Record
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.battery_rule import GridBounds, Thresholds, battery_step, headroom
from gridcast_scheduler.check import check_physics
from gridcast_scheduler.controller import OrderController
from gridcast_scheduler.costs import cost_of
from gridcast_scheduler.errors import PlanRejected
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.builder import ModelBuilder
from gridcast_scheduler.model.solved import SolvedModel
from gridcast_scheduler.model.stability import change_price, rows_in_force
from gridcast_scheduler.model.tables import with_orders
from gridcast_scheduler.order import Order, modes_of, orders_in
from gridcast_scheduler.policy.base import Decision
from gridcast_scheduler.policy.lp_orders import LpOrderPolicy
from gridcast_scheduler.policy.threshold_dp import design_thresholds, soc_grid
from gridcast_scheduler.simulation.execution import rollout
from gridcast_scheduler.simulation.meter import CycleMeter
from gridcast_scheduler.simulation.scenario_rollout import ScenarioRollout
from gridcast_scheduler.valuation.peaks import lowest_peaks, peak_prices

DESIGNED_CAPS = np.array([0, 1 / 3, 2 / 3]) ** 2
TRIED_CAPS = np.linspace(0, 1, 20) ** 2
"""Places between the lowest and the highest cap that could make sense. Thresholds are designed for a few."""
SURE_CHANCE, LOWEST_QUANTILE = 0.02, 0.1
"""The lowest cap is one that the month passes but for this chance, or that this share of scenarios holds."""
HEADROOM, NARROWEST_RANGE = 0.2, 0.3
"""As shares of the discharge power: the highest cap's distance from the worst scenario's and the lowest."""
EXCESS_HOURS = 1.0
"""Energy above a cap is taken to raise the peak as if it were spread over this long."""


class ThresholdPolicy:
    """On a site that it does not suit, it gives the linear program's orders."""

    def needs_scenarios(self, horizon: Horizon) -> bool:
        microgrid = horizon.microgrid
        return bool(microgrid.devices or microgrid.planning.cvar_weight) or not _suits(horizon)

    def decide(self, solved: SolvedModel) -> Decision:
        builder, horizon, planned = solved.builder, solved.builder.horizon, LpOrderPolicy().decide(solved)
        if not _suits(horizon):
            return planned
        devices_kw = sum(
            (d.sign * planned.table[d.column] for d in horizon.microgrid.devices), np.zeros(horizon.steps)
        )
        scenarios = ScenarioRollout(builder.batteries[0], devices_kw)
        if (found := optimise_thresholds(scenarios, planned.controller.orders)) is None:
            return planned
        return _checked(builder, planned.table, *_as_orders(scenarios, *found)) or planned


def _suits(horizon: Horizon) -> bool:
    """Whether the scenario rollout knows all that the site asks of its battery."""
    microgrid = horizon.microgrid
    if len(microgrid.battery) != 1 or not horizon.outlook.scenario_count:
        return False
    battery = microgrid.battery[0]
    return (
        battery.soc_end is None
        and battery.floor_soc < battery.soc_max
        and battery.floor_soc - 1e-9 <= horizon.state.battery(battery.name).soc <= battery.soc_max + 1e-9
        and not horizon.outage.any()
        and microgrid.import_band is None
        and not any(window.touches(horizon.timeline).any() for window in microgrid.demand_response)
    )


def optimise_thresholds(
    scenarios: ScenarioRollout, planned: Sequence[Order]
) -> tuple[Floats, Floats, Floats] | None:
    """Return the thresholds, caps and costs to go of a policy that beats these orders, if there is one."""
    horizon, planning = scenarios.horizon, scenarios.horizon.microgrid.planning
    designed, tried = (DESIGNED_CAPS, TRIED_CAPS) if horizon.rates.demand else (np.zeros(1), np.zeros(1))
    ranges, wear = _cap_ranges(scenarios), _wear_curves(scenarios.block)
    places = np.tile(designed, len(wear))
    designed_kw, excess_price = _caps(scenarios, ranges, places)
    designs = design_thresholds(
        scenarios, designed_kw, excess_price, np.repeat(wear, len(designed), axis=0).T
    )

    # Each cap is tried with the thresholds of the two designed caps nearest to it.
    nearest = np.argsort(np.abs(tried[:, None] - places), axis=1, kind="stable")[:, : 2 * len(wear)]
    design, tried_kw = nearest.ravel(), _caps(scenarios, ranges, np.repeat(tried, nearest.shape[1]))[0]
    # The program plans nothing for the next day, so there it borrows every design in turn.
    borrowed, borrowed_kw = designs.thresholds.copy(), designed_kw.copy()
    borrowed[: horizon.steps] = _thresholds_of(scenarios.battery, planned)[:, :, None]
    borrowed_kw[: horizon.steps] = [[order.import_cap_kw] for order in planned]
    candidates = designs.thresholds[:, :, design]
    costs = scenarios.costs(np.dstack([candidates, borrowed]), np.hstack([tried_kw, borrowed_kw]))
    risks = planning.risk_adjusted(costs)
    best = int(risks[: len(design)].argmin())
    chosen = candidates[:, :, best], tried_kw[:, best]
    standing = _still_good(scenarios, *chosen, float(risks.min()))
    if standing is None and risks[best] >= risks[len(design) :].min() - horizon.tie_price:
        return None
    return *(standing or chosen), designs.cost_to_go[:, :, design[best]]


def _still_good(
    scenarios: ScenarioRollout, thresholds: Floats, cap_kw: Floats, to_beat: float
) -> tuple[Floats, Floats] | None:
    """Return the thresholds and caps in force, and these after them, unless changing gains enough."""
    horizon, battery, rows = scenarios.horizon, scenarios.battery, rows_in_force(scenarios.horizon)
    in_force = horizon.state.plan.orders(horizon.microgrid) if horizon.state.plan and len(rows) else []
    if not in_force:
        return None
    orders, kept = [in_force[row] for row in rows], slice(len(rows))
    thresholds, cap_kw = thresholds.copy(), cap_kw.copy()
    thresholds[kept] = _thresholds_of(battery, orders)
    # A cap from before a higher peak, or from a site without one, gives way.
    kept_kw = np.where(np.isinf(cap_kw[kept]), np.inf, [order.import_cap_kw for order in orders])
    cap_kw[kept] = np.clip(
        kept_kw, np.minimum(horizon.free_peak_kw[kept], cap_kw[kept]), horizon.connection_kw
    )
    (cost,) = horizon.microgrid.planning.risk_adjusted(
        scenarios.costs(thresholds[:, :, None], cap_kw[:, None])
    )
    # A change is charged as if it moved one whole cycle.
    cycle_kwh = 2 * (battery.soc_max - battery.floor_soc) * scenarios.block.capacity_kwh
    return (thresholds, cap_kw) if cost <= to_beat + change_price(horizon) * cycle_kwh else None


def _cap_ranges(scenarios: ScenarioRollout) -> list[tuple[float, float]]:
    """For each charge: from what is lost anyway, to more than any scenario needs."""
    horizon, power_kw, ranges = scenarios.horizon, scenarios.battery.discharge_kw, []
    for charge, free_kw in zip(horizon.rates.demand, peak_prices(horizon).free_kw(SURE_CHANCE), strict=True):
        counted_kw = np.where(charge.covers, scenarios.net_kw[: horizon.steps, 0].T, -np.inf)
        held_kw = lowest_peaks(horizon, counted_kw, horizon.hours)
        low = max(free_kw, float(np.quantile(held_kw, LOWEST_QUANTILE)))
        ranges.append((low, max(held_kw.max() + HEADROOM * power_kw, low + NARROWEST_RANGE * power_kw)))
    return ranges


def _caps(
    scenarios: ScenarioRollout, ranges: list[tuple[float, float]], places: Floats
) -> tuple[Floats, Floats]:
    """Return the caps at these places in the ranges, and the price of a kWh above, as [step, place]."""
    cap_kw = np.full((scenarios.steps, len(places)), scenarios.horizon.connection_kw, dtype=float)
    excess_price, rise_kw = np.zeros_like(cap_kw), HEADROOM * scenarios.battery.discharge_kw + TINY_KW
    expected = peak_prices(scenarios.horizon).expected
    for charge, alone, (low, high) in zip(
        scenarios.horizon.rates.demand, np.eye(len(ranges)), ranges, strict=True
    ):
        level_kw, covers = low + (high - low) * places, charge.covers[scenarios.like]
        peaks_kw = np.outer(level_kw, alone)
        cap_kw[covers] = np.minimum(cap_kw[covers], level_kw)
        excess_price[covers] += (expected(peaks_kw + rise_kw * alone) - expected(peaks_kw)) / rise_kw
    return cap_kw, excess_price / EXCESS_HOURS


def _wear_curves(block: BatteryBlock) -> Floats:
    """Thresholds cannot see a cycle's depth. So try the prices of cycles from the floor, and their mean."""
    wear, depth_kwh = block.wear, (soc_grid(block.asset) - block.asset.floor_soc) * block.capacity_kwh
    knees_kwh, knee_costs = (
        np.append(0, values.cumsum()) for values in (wear.store_kwh, wear.store_kwh * wear.store_price)
    )
    from_floor = np.interp(depth_kwh, knees_kwh, knee_costs)
    at_mean_price = from_floor[-1] * depth_kwh / depth_kwh[-1]
    return np.array([from_floor, at_mean_price][: len(wear.store_price)])


def _thresholds_of(battery: Battery, orders: Sequence[Order]) -> Floats:
    return np.clip(
        [order.batteries[battery.name].thresholds for order in orders], battery.floor_soc, battery.soc_max
    )


def _as_orders(
    scenarios: ScenarioRollout, thresholds: Floats, cap_kw: Floats, to_go: Floats
) -> tuple[Table, Floats]:
    """Return the orders, and the worth of a stored kWh. Modes are named on the central forecast."""
    horizon, battery, capacity_kwh = scenarios.horizon, scenarios.battery, scenarios.block.capacity_kwh
    steps, net_kw = horizon.steps, scenarios.central_kw
    path, power_kw = [scenarios.block.start_level], np.empty(steps)
    captured_kw, cycles = np.empty(steps), CycleMeter(battery, horizon.state)
    for step, export_kw in enumerate(horizon.exportable_kw(net_kw)):
        to, bounds = (
            Thresholds(*thresholds[step]),
            GridBounds(-export_kw, cap_kw[step], horizon.connection_kw),
        )
        left = (
            battery.cycles_left(cycles.used(horizon.timeline.days[step]))
            if battery.max_cycles_per_day
            else inf
        )
        room = headroom(horizon.microgrid, battery, horizon.pv_kw[step], -net_kw[step], left)
        rested = battery.rested(path[-1], horizon.hours)
        power_kw[step], soc = battery_step(
            battery, to, bounds, net_kw[step], rested, horizon.hours / capacity_kwh, room
        )
        if battery.max_cycles_per_day:
            cycles.read(horizon.timeline.days[step], power_kw[step], horizon.hours)
        captured_kw[step] = room.captured_kw(power_kw[step])
        path.append(soc)
    before, after, grid_kw = np.array(path[:-1]), np.array(path[1:]), net_kw - power_kw - captured_kw
    buy_to, serve_to, store_to, sell_to = thresholds[:steps].T
    store_to = np.where(power_kw < -TINY_KW, np.maximum(store_to, after), store_to)
    buys = (power_kw + captured_kw < -TINY_KW) & (grid_kw > TINY_KW)
    heads_for_sale = (power_kw > TINY_KW) & (before > sell_to) & (after >= sell_to - 1e-11)
    sells = heads_for_sale & ((grid_kw < -TINY_KW) | (serve_to > sell_to))
    serves, stores = serve_to < battery.soc_max, store_to > battery.floor_soc
    orders: Table = {
        "import_cap_kw": cap_kw[:steps],
        "fixed_cap_kw": horizon.import_limit_kw,
        "grid_floor_kw": horizon.grid_floor_kw,
        f"{battery.name}_mode": modes_of(buys, sells, serves, stores),
        f"{battery.name}_reserve_soc": np.select(
            [buys, sells, serves], [buy_to, sell_to, serve_to], buy_to
        ).round(10),
        f"{battery.name}_ceiling_soc": store_to.round(10),
        f"{battery.name}_refill_soc": buy_to.round(10),
    }
    grid = soc_grid(battery)
    slopes = -np.gradient(to_go[:steps], grid * capacity_kwh, axis=1)
    return orders, np.array([np.interp(soc, grid, slope) for soc, slope in zip(after, slopes, strict=True)])


def _checked(builder: ModelBuilder, planned: Table, orders: Table, stored_price: Floats) -> Decision | None:
    """Return what the controller makes of the orders on the central forecast, if that breaks nothing."""
    horizon, microgrid, (block,) = builder.horizon, builder.horizon.microgrid, builder.batteries
    nothing_lost = dict.fromkeys(("curtailed_kw", "pv_clipped_kw"), np.zeros(horizon.steps))
    given = orders_in(microgrid, planned | orders | nothing_lost)
    table = rollout(horizon, builder.assets, OrderController(given))
    moved = any(np.abs(table[d.column] - planned[d.column]).max() > SLACK for d in microgrid.devices)
    if moved or table["soc"].min() < (block.asset.backup_soc or 0) - 1e-9:
        return None
    try:
        check_physics(microgrid, Record(table, horizon.timeline, horizon.state))
    except PlanRejected:  # thresholds only weigh a limit, where the program's own plan is bound to keep it
        return None
    cap_kw = np.maximum(orders["import_cap_kw"], table["grid_kw"])
    table = with_orders(table, orders | {"import_cap_kw": cap_kw}, [block])
    controller = OrderController(orders_in(microgrid, table))
    return Decision("trial", table, cost_of(horizon, table), {block.asset.name: stored_price}, controller)
