"""One battery's cost to go, by stochastic dynamic programming.

The state is its charge, its place on the peak ladder, and the estimate of the forecast's error. A stage sees
its net load before it acts. It picks a rung to hold, and under that cap the battery's own rule runs, with
thresholds at which the slope of the cost to go meets each price.

Each of several batteries is scaled up to face the whole site alone, and then counts by its share.
"""

from dataclasses import dataclass
from math import inf, sqrt

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Floats, Indices, Numbers, extremes
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.battery_rule import GridBounds, Thresholds, battery_step, headroom
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.scenarios import OVERLOAD_PRICES
from gridcast_scheduler.model.stability import change_price
from gridcast_scheduler.policy.error_model import ESTIMATES, EXPECTATION, HIGH, SCORES
from gridcast_scheduler.policy.peak_ladder import PeakLadder
from gridcast_scheduler.policy.readiness import readiness
from gridcast_scheduler.policy.stages import Span, Stages
from gridcast_scheduler.valuation.end_value import last_value

POINTS, POINTS_WITHOUT_PEAKS = 12, 41
"""The size of the grid of charges. Time grows in proportion, and thresholds are as fine as its steps."""
CALM_HOURS, NEXT_DAY_HOURS = 1.0, 3.0
"""What the recursion takes at once where even the 99% quantile is under every cap, and on the next day."""


@dataclass(frozen=True)
class ValueFunction:
    battery: Battery
    """Scaled up by its share, as are all sums of money here."""
    share: float
    capacity_kwh: float
    soc: Floats
    """The grid of charges."""
    wear: Floats
    """The wear of a discharge from each point of the grid to the lowest, as [stage, point]."""
    action_costs: Floats
    """What ending a stage at each point costs by each action, as [stage, threshold, point]."""
    to_go: Floats
    """The cost after each stage, as [stage, point, rung, estimate]. It leaves out the rung's own."""

    def thresholds(self, stage: int, to_go: Floats) -> Thresholds:
        """Return where each action stops paying, given costs as [..., point]."""
        best = self.soc[(to_go[..., None, :] + self.action_costs[stage]).argmin(axis=-1)]
        buy_to, serve_to, store_to, sell_to = (
            best.tolist() if best.ndim == 1 else [best[..., k] for k in range(4)]
        )
        _, greater = extremes(buy_to)
        if self.soc[0] < self.battery.floor_soc:
            buy_to, store_to = (greater(to, self.battery.floor_soc) for to in (buy_to, store_to))
        # It never discharges below what it buys up to.
        return Thresholds(buy_to, greater(serve_to, buy_to), store_to, greater(sell_to, buy_to))

    def act(
        self,
        microgrid: Microgrid,
        to: Thresholds,
        bounds: GridBounds,
        net_kw: Numbers,
        soc: Numbers,
        hours: float,
        pv_kw: Numbers,
        cycles_left: float = inf,
    ) -> tuple[Numbers, Numbers]:
        """Return the grid exchange and the charge that the battery's rule leads to."""
        battery = self.battery
        room = headroom(microgrid, battery, pv_kw, -net_kw, cycles_left)
        rested, soc_per_kw = battery.rested(soc, hours), hours / self.capacity_kwh
        power_kw, after = battery_step(battery, to, bounds, net_kw, rested, soc_per_kw, room)
        grid_kw = net_kw - power_kw
        return grid_kw - room.captured_kw(power_kw) if battery.dc_coupled else grid_kw, after

    def locate(self, soc: Floats) -> tuple[Indices, Floats]:
        """Return the point below each charge, and the share of the way to the next. It extrapolates."""
        position = (soc - self.soc[0]) * (1 / (self.soc[1] - self.soc[0]))
        point = np.floor(position.clip(0, len(self.soc) - 2))
        return point.astype(np.intp), position - point

    def wear_to(self, stage: int, before: Numbers, point: Indices, share: Floats) -> Floats:
        """Return the wear of a move from the wear curve's value `before` to a located charge."""
        return np.asarray((before - _between(self.wear[stage], point, share, 1)).clip(0.0, inf))


def battery_shares(blocks: list[BatteryBlock]) -> list[float]:
    """Share the site by the geometric mean of each battery's usable energy and its power."""
    sizes = [
        sqrt(
            b.capacity_kwh
            * (b.asset.soc_max - b.asset.floor_soc)
            * (b.asset.charge_kw + b.asset.discharge_kw)
        )
        for b in blocks
    ]
    sizes = [size + 1e-6 * max(*sizes, 1.0) for size in sizes]
    return [size / sum(sizes) for size in sizes]


def value_function(
    block: BatteryBlock, share: float, stages: Stages, ladder: PeakLadder | None, cycle_price: Floats | float
) -> ValueFunction:
    """Work backwards from the end of the next day, or of the horizon where the site file values that."""
    horizon, battery = block.horizon, block.asset
    soc = _grid(block, POINTS if ladder else POINTS_WITHOUT_PEAKS)
    stored_kwh, count = soc * block.capacity_kwh / share, len(stages.each)
    if (end_value := battery.end_value_per_kwh) is not None:
        count = horizon.steps
    elif battery.soc_end is not None and horizon.plan_steps == horizon.steps:
        count, end_value = horizon.steps, 0.0
    else:
        buy, sell = np.transpose([(stage.buy, stage.sell) for stage in stages.each[-24:]])
        end_value = last_value(battery, buy, sell, block.wear.store_price[0])

    cycle_prices = np.broadcast_to(cycle_price, horizon.steps)[stages.like[:count], None]
    wear = _wear_from_floor(block, soc) / share + cycle_prices * stored_kwh
    values = ValueFunction(
        battery if share == 1 else battery.resized(1 / share, 1 / share),
        share,
        block.capacity_kwh / share,
        soc,
        wear,
        _action_prices(block, share, stages)[:count, :, None] * stored_kwh
        - np.array([[0], [1], [0], [1]]) * wear[:, None],
        np.empty((count, len(soc), len(ladder.rungs) if ladder else 1, len(ESTIMATES))),
    )
    held = np.outer(
        [stage.hours for stage in stages.each], block.wear.hold_costs(soc * block.capacity_kwh) / share
    )
    held -= readiness(horizon, stages, stored_kwh - stored_kwh[0], values.battery.discharge_kw)
    if battery.soc_end is not None:
        off_kwh = np.abs(soc - battery.soc_end) * values.capacity_kwh
        held[horizon.plan_steps - 1] += OVERLOAD_PRICES * horizon.price_scale * off_kwh

    to_go = -end_value * stored_kwh[:, None, None]
    for first, last in reversed(_spans(horizon, stages, ladder, count)):
        if ladder and ladder.restarts[last]:
            to_go = to_go[:, :1]
        values.to_go[last] = after = to_go + (last + 1 - first) * held[last, :, None, None]
        if last:
            to_go = _a_stage_earlier(values, horizon.microgrid, stages.joined(first, last), ladder, last)
        if first < last:
            shares = np.arange(1, last - first + 1)[:, None, None, None] / (last - first + 1)
            values.to_go[first:last] = to_go + shares * (after - to_go)
    return values


def _spans(horizon: Horizon, stages: Stages, ladder: PeakLadder | None, count: int) -> list[tuple[int, int]]:
    """Return the first and last stage of each step of the recursion. It joins those with equal terms."""
    highs_kw = (stages.quantiles_kw[:, HIGH] + stages.devices_kw).tolist()
    alike_price = change_price(horizon)  # or a trifling change of price would redraw the spans, and the plan
    spans, before, hours, most_hours = [(0, 0)], None, 0.0, 0.0
    for number, stage in enumerate(stages.each[1:count], 1):
        cap_kw = min(stage.cap_kw, ladder.caps_kw.item(number, 0) if ladder else inf)
        terms, leader = (stage.penalties, stage.rewards, cap_kw), stages.each[spans[-1][0]]
        is_priced_alike = max(abs(stage.buy - leader.buy), abs(stage.sell - leader.sell)) <= alike_price
        own_hours = CALM_HOURS * (highs_kw[number] < cap_kw) if number < horizon.steps else NEXT_DAY_HOURS
        hours, most_hours = hours + stage.hours, min(most_hours, own_hours)
        if terms == before and is_priced_alike and hours < most_hours + 1e-9:
            spans[-1] = spans[-1][0], number
        else:
            spans.append((number, number))
            hours, most_hours = stage.hours, own_hours
        restarts = ladder and ladder.restarts[number] and ladder.caps_kw[number, 0] < inf
        before = None if restarts or number + 1 in (horizon.plan_steps, horizon.steps) else terms
    return spans


def _a_stage_earlier(
    values: ValueFunction, microgrid: Microgrid, span: Span, ladder: PeakLadder | None, number: int
) -> Floats:
    """One step of the Bellman recursion, on arrays of [point, rung, outcome]."""
    (stage, errors, quantiles_kw, devices_kw), soc = span, values.soc[:, None, None]
    after_stage = values.to_go[number]
    net_kw = quantiles_kw @ errors.placing + devices_kw
    pv_kw = stage.pv_kw
    if values.battery.dc_coupled:  # a high net load is put down to clouds first
        pv_kw = (pv_kw - ((quantiles_kw - quantiles_kw[SCORES == 0]) @ errors.placing).clip(0)).clip(0)
    to = Thresholds(*np.array(values.thresholds(number, after_stage.transpose(1, 2, 0))) @ errors.following)
    ladder = ladder if ladder and ladder.caps_kw[number, 0] < inf else None
    bounds = stage.bounds(net_kw, ladder.caps_kw[number, :, None] if ladder else inf)
    grid_kw, after = values.act(microgrid, to, bounds, net_kw, soc, stage.hours, pv_kw)

    to_go = _times(after_stage + ladder.costs[number, :, None] if ladder else after_stage, errors.following)
    (point, share), (_, rungs, outcomes) = values.locate(after), to_go.shape
    below = point * (rungs * outcomes) + np.arange(rungs * outcomes).reshape(rungs, outcomes)
    own_cost = stage.cost(grid_kw, net_kw)
    own_cost += values.wear_to(number, values.wear[number, :, None, None], point, share)
    cost = own_cost + _between(to_go, below, share, rungs * outcomes)
    if not ladder:
        return _times(cost, EXPECTATION)

    caps_kw, rung_costs, least_kw = ladder.caps_kw[number], ladder.costs[number], grid_kw[:, 0]
    if least_kw.max() > caps_kw[0] + TINY_KW:  # a rung that cannot be held gives way to the lowest that can
        position = np.interp(least_kw, caps_kw, np.arange(rungs))
        rung = np.minimum(position.astype(np.intp), rungs - 2)
        lower = below[:, 0] + rung * outcomes
        low, high = _between(to_go, np.array([lower, lower + outcomes]), share[:, 0], rungs * outcomes)
        top_price = (rung_costs[-1] - rung_costs[-2]) / (caps_kw[-1] - caps_kw[-2])
        forced = low + (position - rung) * (high - low) + top_price * np.maximum(least_kw - caps_kw[-1], 0)
        is_passed = least_kw[:, None] > caps_kw[:, None] + TINY_KW
        np.copyto(cost, (own_cost[:, 0] + forced)[:, None], where=is_passed)
    by_rung = list(cost := cost.transpose(1, 0, 2).copy())
    for lower_rung, higher_rung in zip(by_rung[-2::-1], by_rung[::-1], strict=False):
        np.minimum(lower_rung, higher_rung, out=lower_rung)
    return np.asarray(_times(cost, EXPECTATION).transpose(1, 0, 2) - rung_costs[:, None])


def _times(values: Floats, matrix: Floats) -> Floats:
    """Multiply along the last axis in one call of BLAS, which a stack of small matrices would not be."""
    return (values.reshape(-1, len(matrix)) @ matrix).reshape(*values.shape[:-1], -1)


def _between(values: Floats, below: Indices, share: Floats, stride: int) -> Floats:
    """Return the values a share of the way from these flat indices to the next point of the grid."""
    flat = values.ravel()
    low = flat.take(below)
    return np.asarray(low + share * (flat[stride:].take(below) - low))


def _grid(block: BatteryBlock, points: int) -> Floats:
    battery = block.asset
    spends_backup = block.horizon.outage.any() or battery.floor_soc >= battery.soc_max
    return np.linspace(battery.soc_min if spends_backup else battery.floor_soc, battery.soc_max, points)


def _wear_from_floor(block: BatteryBlock, soc: Floats) -> Floats:
    """The state holds no depth, so each cycle is priced as if it began at the lowest charge."""
    wear = block.wear
    knees_kwh, costs = (
        np.append(0, each.cumsum()) for each in (wear.store_kwh, wear.store_kwh * wear.store_price)
    )
    return np.asarray(np.interp((soc - soc[0]) * block.capacity_kwh, knees_kwh, costs))


def _action_prices(block: BatteryBlock, share: float, stages: Stages) -> Floats:
    """Return what each action pays or earns for a kWh in the cells, as [stage, threshold].

    At equal cost, the battery neither buys nor sells, but does store a surplus and serve the load.
    """
    battery, tie = block.asset, 100 * block.horizon.tie_price
    buy, sell, spills = np.transpose([(s.marginal_buy, s.sell, s.curtailable_kw > 0) for s in stages.each])
    # Where export pays more than import costs, a purchase first forgoes the surplus, and a sale the deficit.
    net_kw = share * (stages.quantiles_kw[:, SCORES == 0][:, 0] + stages.devices_kw)
    premium = np.maximum(sell - buy, 0)
    bought = buy + premium * np.clip(-net_kw / (battery.charge_kw + TINY_KW), 0, 1)
    sold = sell - premium * np.clip(net_kw / (battery.discharge_kw + TINY_KW), 0, 1)
    surplus = np.asarray(np.where(spills > 0, np.maximum(sell, 0), sell))
    into, out = battery.charge_efficiency, battery.discharge_efficiency
    return np.transpose([bought / into + tie, buy * out + tie, surplus / into - tie, sold * out - tie])
