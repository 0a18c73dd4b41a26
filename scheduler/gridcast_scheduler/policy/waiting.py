"""How much the devices that can wait should draw now, under a demand charge.

On a day that runs high, waiting at the peak so far would use up their slack in the quiet hours, and force
them into the busiest. So they keep to the lowest level under which their work still fits. It is found by
water-filling, on the forecast as the day's errors have corrected it. Under that level they leave for later
only the work that is sure to fit into cheaper hours.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridcast_scheduler.arrays import LARGEST, TINY_KW, Flags, Floats, Table, hat_weights
from gridcast_scheduler.assets.base import Offer
from gridcast_scheduler.controller import net_load_kw
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.offers import device_offers, waiting
from gridcast_scheduler.order import Order
from gridcast_scheduler.policy.error_model import SCORES
from gridcast_scheduler.policy.slack import spare_power
from gridcast_scheduler.policy.stages import Stages
from gridcast_scheduler.readings import NO_PROGRESS, Readings
from gridcast_scheduler.valuation.peaks import peak_prices

EXPECTED, CAUTIOUS, SURE, HOPEFUL = 0.0, 0.5, 2.0, -0.5
"""Standard deviations above the expected net load. The load's own peak is as expected, and the level
cautious. Room that is counted on must be sure, while a surplus that fails costs nothing."""


@dataclass(frozen=True)
class Waiting:
    """Arrays are by step. Devices that can wait are pooled."""

    horizon: Horizon
    stages: Stages
    covers: Flags
    """As [step, demand charge]."""
    sure_kw: Floats
    """The import that the month passes in every outcome."""
    planned_kw: Floats
    """The net load with all devices. They wait only for what comes on top of it."""
    patient_kw: Floats
    most_kw: Floats
    slack_kwh: Floats
    leeway: Mapping[str, tuple[Floats, Floats]]
    """Each one's slack and lead. The level below answers for peaks, so only fixed caps limit them."""

    @classmethod
    def of(cls, horizon: Horizon, blocks: Sequence[AssetBlock], table: Table, stages: Stages) -> Self:
        patient_kw, most_kw, slack_kwh = np.zeros((3, horizon.steps))
        leeway = {}
        for block, draw_kw, extra_kw in spare_power(horizon, blocks, table, table["fixed_cap_kw"]):
            leeway[block.asset.name] = block.slack(draw_kw, extra_kw), block.lead(draw_kw, extra_kw)
            patient_kw += draw_kw.clip(0)
            most_kw += block.most_kw
            slack_kwh += leeway[block.asset.name][0] * block.kwh_per_level
        covers = np.reshape([charge.covers for charge in horizon.rates.demand], (-1, horizon.steps)).T
        sure_kw = np.where(covers, peak_prices(horizon).free_kw(0.0) if leeway else 0.0, np.inf).min(
            axis=1, initial=np.inf
        )
        planned_kw = horizon.net_kw + stages.devices_kw[: horizon.steps]
        return cls(horizon, stages, covers, sure_kw, planned_kw, patient_kw, most_kw, slack_kwh, leeway)

    def offers(
        self, microgrid: Microgrid, order: Order, readings: Readings, step: int, error: float, peak_kw: float
    ) -> Mapping[str, Offer]:
        """Return the devices' offers, given the next step's expected error and the peak so far."""
        if not order.devices:
            return {}
        offers = device_offers(microgrid, self._loosened(order, readings, step, False), readings, np.inf)
        net_kw, due_kw = net_load_kw(microgrid, readings), sum(offer.due_kw for offer in offers.values())
        free_kw = (readings.progress or NO_PROGRESS).allowed_kw(max(peak_kw, self.sure_kw.item(step)))
        level_kw = max(min(free_kw, order.fixed_cap_kw), self.planned_kw.item(step))
        if self.most_kw[step] and self.horizon.rates.demand:
            # A battery would pay for their haste, or lose its surplus to them.
            if is_alone := not microgrid.battery:
                offers = device_offers(
                    microgrid, self._loosened(order, readings, step, True), readings, np.inf
                )
            lump_kw = max(offer.minimum_kw for offer in offers.values())
            work = _Work(self, step, net_kw, error, readings.hours, due_kw, lump_kw)
            level_kw = max(level_kw, min(work.level_kw, order.fixed_cap_kw))
            level_kw = min(level_kw, work.cheapest_kw(free_kw)) if is_alone else level_kw
        return waiting(offers, net_kw + sum(offer.wanted_kw for offer in offers.values()) - level_kw)

    def _loosened(self, order: Order, readings: Readings, step: int, is_early: bool) -> Order:
        devices = dict(order.devices)
        for name in self.leeway.keys() & (readings.levels.keys() - readings.assumed):
            slack, lead = (values.item(step) for values in self.leeway[name])
            entry, lead = devices[name], lead * is_early
            devices[name] = replace(entry, level=entry.level + lead, slack=slack + abs(lead))
        return replace(order, devices=devices)


class _Work:
    """What the devices that can wait have to do in the next 24 hours, and the net load without them."""

    def __init__(
        self,
        pool: Waiting,
        step: int,
        net_kw: float,
        error: float,
        hours: float,
        due_kw: float,
        lump_kw: float,
    ) -> None:
        horizon, stages = pool.horizon, pool.stages
        self.pool, self.ahead = pool, slice(step, min(step + round(24 / horizon.hours) + 1, horizon.steps))
        patient_kw, self.most_kw = pool.patient_kw[self.ahead], pool.most_kw[self.ahead]
        self.hours = np.append(hours, [horizon.hours] * (len(patient_kw) - 1))
        self.due_kwh = (
            hours * due_kw
            + horizon.hours * (patient_kw.cumsum() - patient_kw[0])
            - pool.slack_kwh[self.ahead]
        )
        """By the end of each step."""

        scores = error * stages.filters[step].kept ** np.arange(-1, len(patient_kw) - 1)
        weights = hat_weights(SCORES, np.add.outer([EXPECTED, CAUTIOUS, SURE, HOPEFUL], scores).ravel())
        loads_kw = (weights.T.reshape(4, len(scores), -1) * stages.quantiles_kw[self.ahead]).sum(axis=2)
        loads_kw[:, 0] = net_kw
        expected_kw, cautious_kw, self.sure_kw, self.hopeful_kw = (
            loads_kw + stages.devices_kw[self.ahead] - patient_kw
        )

        is_counted = pool.covers[self.ahead, pool.covers[step]].all(axis=1)
        shaved_kw = sum(battery.discharge_kw for battery in horizon.microgrid.battery)
        self.lump_kw = lump_kw
        """The largest power that runs whole or not at all. The level leaves room for all of it."""
        fitting_kw = self._fitting_kw(np.where(is_counted, cautious_kw, -LARGEST)) + self.lump_kw
        self.level_kw = max(fitting_kw, expected_kw[is_counted].max() - shaved_kw)
        """The lowest peak that is within reach."""

    def _fitting_kw(self, base_kw: Floats) -> float:
        levels_kw = np.sort(np.array([base_kw, base_kw + self.most_kw])[:, self.most_kw > 0], axis=None)
        done_kwh = (np.clip(levels_kw[:, None] - base_kw, 0, self.most_kw) * self.hours).cumsum(axis=1)
        return float(np.interp(-TINY_KW, (done_kwh - self.due_kwh).min(axis=1), levels_kw))

    def cheapest_kw(self, free_kw: float) -> float:
        """Return the exchange at which they do now what would not fit into cheaper hours."""
        pool, horizon, ahead = self.pool, self.pool.horizon, self.ahead
        covers, planned_kw = pool.covers[ahead], pool.planned_kw[ahead] * (pool.patient_kw[ahead] > TINY_KW)
        peaks_kw = np.maximum(
            (planned_kw[:, None] * covers).max(axis=0),
            np.where(covers[0], max(free_kw, self.level_kw), horizon.paid_peaks_kw),
        )
        room_kw = (np.where(covers, peaks_kw, np.inf).min(axis=1) - self.sure_kw).clip(0, self.most_kw)
        room_kw *= room_kw >= self.lump_kw - TINY_KW
        buy, sell = horizon.buy_price[ahead], horizon.rates.export_price[ahead]
        prices = np.array([[buy[0]], [min(sell[0], buy[0])]]) - horizon.tie_price
        cheaper_kw = np.where(buy < prices, room_kw, (sell < prices) * (-self.hopeful_kw).clip(0, room_kw))
        cheaper_kw[:, 0] = 0
        bought_kw, own_kw = (self.due_kwh - (cheaper_kw * self.hours).cumsum(axis=1)).max(
            axis=1
        ) / self.hours[0]
        bought_kw = max(bought_kw, self.lump_kw * (bought_kw > TINY_KW))
        return float(max(self.sure_kw[0] + bought_kw, min(self.sure_kw[0] + own_kw, 0)))
