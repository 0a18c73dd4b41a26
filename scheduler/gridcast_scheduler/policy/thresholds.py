"""Choosing a battery's orders by running its real-time rule through the scenarios.

The linear program plans powers, and a controller can only bend them. Here the rule's own levels and cap are
the decision. The program's orders enter the same trial, and stay where nothing beats them.
"""

from math import ceil
from typing import NamedTuple

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Table
from gridcast_scheduler.battery_rule import ABSORBING, SUPPLYING
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.stability import change_price, rows_in_force
from gridcast_scheduler.policy.threshold_dp import best_levels, charge_grid
from gridcast_scheduler.simulation.scenario_rollout import ScenarioRollout
from gridcast_scheduler.state import KEPT_ORDERS
from gridcast_scheduler.valuation.peaks import lowest_peaks, peak_prices

DESIGNED = np.array([0, 1 / 3, 2 / 3]) ** 2
TRIED = np.linspace(0, 1, 20) ** 2
"""Caps between the lowest and the highest that could make sense. Levels are worked out for a few of them."""
EXCESS_HOURS = 1.0
"""Energy above a cap is taken to raise the peak as if it were spread over this long."""


class Steering(NamedTuple):
    orders: Table
    worth: Floats
    """What one more kWh in the cells would save, in each step of the central forecast."""


def can_steer(horizon: Horizon) -> bool:
    """Whether the trial knows all that the site asks of its battery."""
    microgrid = horizon.microgrid
    if len(microgrid.battery) != 1 or not horizon.outlook.scenario_count:
        return False
    battery = microgrid.battery[0]
    low_soc = battery.floor_soc
    return (
        battery.soc_end is None
        and low_soc < battery.soc_max
        and low_soc - 1e-9 <= horizon.state.battery(battery.name).soc <= battery.soc_max + 1e-9
        and not horizon.outage.any()
        and microgrid.import_band is None
        and not any(window.touches(horizon.timeline).any() for window in microgrid.demand_response)
    )


def optimise_thresholds(block: BatteryBlock, table: Table) -> Steering | None:
    """Return better orders than those in the program's table, if there are any. Devices keep their plan."""
    horizon = block.horizon
    devices_kw = sum((d.sign * table[d.column] for d in horizon.microgrid.devices), np.zeros(horizon.steps))
    rollout = ScenarioRollout(block, devices_kw)
    designed, tried = (DESIGNED, TRIED) if horizon.rates.demand else (np.zeros(1), np.zeros(1))
    ranges, wear = _cap_ranges(rollout), _wear_curves(rollout)
    designs = np.tile(designed, len(wear))
    cap_kw, excess_price = _caps(rollout, ranges, designs)
    levels = best_levels(rollout, cap_kw, excess_price, np.repeat(wear, len(designed), axis=0))

    # Each cap is tried with the levels of the two designed caps nearest to it.
    nearest = np.argsort(np.abs(tried[:, None] - designs), axis=1, kind="stable")[:, : 2 * len(wear)]
    design, tried_kw = nearest.ravel(), _caps(rollout, ranges, np.repeat(tried, nearest.shape[1]))[0]
    # The program plans nothing for the next day, so there it borrows every design in turn.
    borrowed, borrowed_kw = levels.kwh.copy(), cap_kw.copy()
    borrowed[: horizon.steps] = _levels_in(rollout, table)[:, :, None]
    borrowed_kw[: horizon.steps] = table["import_cap_kw"][:, None]
    costs = rollout.costs(np.dstack([levels.kwh[:, :, design], borrowed]), np.hstack([tried_kw, borrowed_kw]))
    risks = _risk(horizon, costs)
    best = int(risks[: len(design)].argmin())
    chosen_kwh, chosen_kw = levels.kwh[:, :, design[best]], tried_kw[:, best]
    if standing := _still_good(rollout, chosen_kwh, chosen_kw, float(risks.min())):
        chosen_kwh, chosen_kw = standing
    elif risks[best] >= risks[len(design) :].min() - horizon.tie_price:
        return None
    return _steering(rollout, devices_kw, chosen_kwh, chosen_kw, levels.to_go[:, design[best]])


def _still_good(
    rollout: ScenarioRollout, levels: Floats, cap_kw: Floats, to_beat: float
) -> tuple[Floats, Floats] | None:
    """Return the levels and caps of the plan in force, and these after it, unless changing gains enough."""
    horizon, plan = rollout.horizon, rollout.horizon.state.plan
    rows = rows_in_force(horizon)
    if plan is None or not plan.modes or not len(rows):
        return None
    orders = {name: np.array(plan.orders[name])[rows] for name in KEPT_ORDERS}
    levels, cap_kw = levels.copy(), cap_kw.copy()
    levels[: len(rows)] = _levels_in(rollout, orders | {"mode": np.array(plan.modes)[rows]})
    # A cap from before a higher peak, or from a site without one, gives way.
    kept_kw = np.where(np.isinf(cap_kw[: len(rows)]), np.inf, orders["import_cap_kw"])
    cap_kw[: len(rows)] = np.clip(
        kept_kw, horizon.free_peak_kw[: len(rows)].clip(max=cap_kw[: len(rows)]), horizon.connection_kw
    )
    cost = _risk(horizon, rollout.costs(levels[:, :, None], cap_kw[:, None]))[0]
    # A change is charged as if it moved one whole cycle.
    return (levels, cap_kw) if cost <= to_beat + 2 * change_price(horizon) * rollout.usable_kwh else None


def _cap_ranges(rollout: ScenarioRollout) -> list[tuple[float, float]]:
    """For each charge: from what is lost anyway, to more than any scenario needs."""
    horizon, power_kw, ranges = rollout.horizon, rollout.battery.discharge_kw, []
    for charge, free_kw in zip(horizon.rates.demand, peak_prices(horizon).free_kw(0.02), strict=True):
        counted_kw = np.where(charge.covers, rollout.net_kw[: horizon.steps].T, -np.inf)
        held_kw = lowest_peaks(horizon, counted_kw, horizon.hours)
        low = max(free_kw, float(np.quantile(held_kw, 0.1)))
        ranges.append((low, max(held_kw.max() + 0.2 * power_kw, low + 0.3 * power_kw)))
    return ranges


def _caps(
    rollout: ScenarioRollout, ranges: list[tuple[float, float]], places: Floats
) -> tuple[Floats, Floats]:
    """Return the caps at these places in the ranges, and the price of a kWh above, as [step, place]."""
    cap_kw = np.full((rollout.steps, len(places)), rollout.horizon.connection_kw, dtype=float)
    excess_price, rise_kw = np.zeros_like(cap_kw), 0.2 * rollout.battery.discharge_kw + TINY_KW
    expected = peak_prices(rollout.horizon).expected
    for covers, alone, (low, high) in zip(rollout.covers, np.eye(len(ranges)), ranges, strict=True):
        level_kw = low + (high - low) * places
        peaks_kw = np.outer(level_kw, alone)
        cap_kw[covers] = np.minimum(cap_kw[covers], level_kw)
        excess_price[covers] += (expected(peaks_kw + rise_kw * alone) - expected(peaks_kw)) / rise_kw
    return cap_kw, excess_price / EXCESS_HOURS


def _wear_curves(rollout: ScenarioRollout) -> Floats:
    """Levels cannot see a cycle's depth. So try the prices of cycles from the floor, and their mean."""
    wear, stored = rollout.block.wear, charge_grid(rollout)
    from_floor = np.interp(
        stored,
        np.append(0, wear.store_kwh.cumsum()),
        np.append(0, (wear.store_kwh * wear.store_price).cumsum()),
    )
    return np.array([from_floor, from_floor[-1] * stored / stored[-1]][: min(len(wear.store_price), 2)])


def _risk(horizon: Horizon, costs: Floats) -> Floats:
    planning = horizon.microgrid.planning
    worst = np.sort(costs)[:, -ceil(costs.shape[1] * (1 - planning.cvar_level) - 1e-9) :]
    return np.asarray((1 - planning.cvar_weight) * costs.mean(1) + planning.cvar_weight * worst.mean(1))


def _levels_in(rollout: ScenarioRollout, table: Table) -> Floats:
    """Return the levels that act as a table's modes do, as [step, 4]."""
    mode, full = table["mode"], rollout.usable_kwh
    reserve, ceiling, refill = (
        (table[f"{key}_soc"] - rollout.low_soc) * rollout.block.capacity_kwh
        for key in ("reserve", "ceiling", "refill")
    )
    levels = [
        np.where(mode == "charge", reserve, refill.clip(0)),
        np.where(np.isin(mode, SUPPLYING), reserve, full),
        np.where(np.isin(mode, ABSORBING), ceiling, 0),
        np.where(mode == "discharge", reserve, full),
    ]
    return np.array(levels).T


def _steering(
    rollout: ScenarioRollout, devices_kw: Floats, levels: Floats, cap_kw: Floats, to_go: Floats
) -> Steering:
    """Name each step's mode by what the levels do on the central forecast."""
    horizon, steps, full = rollout.horizon, rollout.horizon.steps, rollout.usable_kwh
    net_kw = horizon.net_kw + devices_kw
    export_kw = horizon.exportable_kw(net_kw)
    stored, grid_kw = np.full(steps + 1, rollout.start_kwh), np.empty(steps)
    for step in range(steps):
        stored[step + 1], grid_kw[step] = rollout.step(
            step, stored[step], net_kw[step], export_kw[step], levels[step], cap_kw[step]
        )
    refill, reserve, ceiling, sell_to = levels[:steps].T
    charging, discharging = grid_kw > net_kw + TINY_KW, grid_kw < net_kw - TINY_KW
    ceiling = np.where(charging, np.maximum(ceiling, stored[1:]), ceiling)
    buys, sells = (
        charging & (grid_kw > TINY_KW),
        discharging & (stored[:-1] > sell_to) & (stored[1:] >= sell_to - 1e-9),
    )
    sells &= (grid_kw < -TINY_KW) | (reserve > sell_to)
    supplies, absorbs = reserve < full, ceiling > 0
    mode = np.select(
        [buys, sells, supplies & absorbs, supplies, absorbs],
        ["charge", "discharge", "follow", "serve", "store"],
        "hold",
    )
    kept = np.select([buys, sells, supplies], [refill, sell_to, reserve], refill)

    def soc(kwh: Floats) -> Floats:
        return np.asarray(np.round(rollout.low_soc + kwh / rollout.block.capacity_kwh, 10))

    name, grid = rollout.battery.name, charge_grid(rollout)
    orders: Table = {
        "import_cap_kw": cap_kw[:steps],
        "fixed_cap_kw": horizon.import_limit_kw,
        "grid_floor_kw": horizon.grid_floor_kw,
        f"{name}_mode": mode,
        f"{name}_reserve_soc": soc(kept),
        f"{name}_ceiling_soc": soc(ceiling),
        f"{name}_refill_soc": soc(refill),
    }
    slopes = -np.gradient(to_go[:steps], grid, axis=1)
    return Steering(
        orders, np.array([np.interp(kwh, grid, slope) for kwh, slope in zip(stored[1:], slopes, strict=True)])
    )
