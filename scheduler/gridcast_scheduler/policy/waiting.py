"""When a device should wait under a demand charge: only if the hours that are left to it look lower than now.

On a day that runs high, waiting at the peak so far would use up its slack in the quiet hours, and force it
into the busiest. So the level at which it waits is found by water-filling, on the forecast as the day's
errors have corrected it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from gridcast_scheduler.arrays import LARGEST, TINY_KW, Flags, Floats, Indices, Table, hat_weights
from gridcast_scheduler.assets.base import Offer
from gridcast_scheduler.controller import SetPoints, dispatch, net_load_kw
from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.model.assets.base import AssetBlock
from gridcast_scheduler.offers import device_offers, waiting
from gridcast_scheduler.order import Order
from gridcast_scheduler.policy.error_model import SCORES, ErrorFilter
from gridcast_scheduler.readings import NO_PROGRESS, Readings
from gridcast_scheduler.valuation.peaks import peak_prices


@dataclass(frozen=True)
class Waiting:
    """Arrays are by step. Devices that can wait are pooled."""

    hours: float
    quantiles_kw: Floats
    errors: ErrorFilter
    covers: Flags
    """As [step, demand charge]."""
    planned_kw: Floats
    """The net load with all devices. They wait only for what comes on top of it."""
    fixed_kw: Floats
    """The draw of the devices that cannot wait."""
    patient_kw: Floats
    most_kw: Floats
    caught_up: Indices
    """The first step from each on after which none may be behind its plan."""
    shaved_kw: float

    @classmethod
    def of(cls, horizon: Horizon, blocks: Sequence[AssetBlock], table: Table, quantiles_kw: Floats) -> Self:
        nothing, patient = np.zeros(horizon.steps), [block for block in blocks if block.asset.slack_suffix]
        devices_kw = sum((d.sign * table[d.column] for d in horizon.microgrid.devices), nothing)
        patient_kw = sum((table[block.asset.column].clip(0) for block in patient), nothing)
        slack = sum((table[f"{block.asset.name}_{block.asset.slack_suffix}"] for block in patient), nothing)
        due = np.append(np.flatnonzero(slack == 0), horizon.steps - 1)
        return cls(
            horizon.hours,
            quantiles_kw[: horizon.steps],
            ErrorFilter.for_steps_of(horizon.hours),
            np.reshape([charge.covers for charge in horizon.rates.demand], (-1, horizon.steps)).T,
            horizon.net_kw + devices_kw,
            devices_kw - patient_kw,
            patient_kw,
            sum((block.most_kw for block in patient), nothing),
            due[np.searchsorted(due, np.arange(horizon.steps))],
            sum(battery.discharge_kw for battery in horizon.microgrid.battery),
        )

    def offers(
        self, microgrid: Microgrid, order: Order, readings: Readings, step: int, error: float, free_kw: float
    ) -> Mapping[str, Offer]:
        """Return the devices' offers, given the next step's expected error and the import that is free."""
        if not order.devices:
            return {}
        offers, net_kw = device_offers(microgrid, order, readings, np.inf), net_load_kw(microgrid, readings)
        used_kw = net_kw + sum(offer.wanted_kw for offer in offers.values())
        if used_kw > max(free_kw, self.planned_kw[step]) + TINY_KW:
            due_kwh = readings.hours * sum(offer.due_kw for offer in offers.values())
            free_kw = max(free_kw, self._level_kw(step, net_kw, error, readings.hours, due_kwh))
        return waiting(offers, used_kw - max(min(free_kw, order.fixed_cap_kw), self.planned_kw[step]))

    def _level_kw(self, step: int, net_kw: float, error: float, hours: float, due_kwh: float) -> float:
        """Return the lowest level under which their work fits, or the peak that the load will set anyway."""
        later = slice(step + 1, None)
        scores = error * self.errors.kept ** np.arange(len(self.covers) - step - 1)
        expected_kw = (self.quantiles_kw[later] * hat_weights(SCORES, scores).T).sum(axis=1)
        base_kw = np.append(net_kw, expected_kw) + self.fixed_kw[step:]
        base_kw[~self.covers[step:, self.covers[step]].all(axis=1)] = -LARGEST

        count = self.caught_up[step] + 1 - step
        floor_kw, most_kw = base_kw[:count], self.most_kw[step:][:count]
        levels_kw = np.sort(np.append(floor_kw, floor_kw + most_kw))
        fits_kwh = np.clip(levels_kw[:, None] - floor_kw, 0, most_kw) @ np.append(
            hours, [self.hours] * (count - 1)
        )
        work_kwh = due_kwh + self.hours * self.patient_kw[later][: count - 1].sum()
        return float(max(np.interp(work_kwh, fits_kwh, levels_kw), base_kw.max() - self.shaved_kw))


@dataclass(frozen=True)
class WaitingController:
    """For a site that has a demand charge and no battery."""

    orders: Sequence[Order]
    waiting: Waiting
    sure_kw: Floats
    """The import in each step that the month passes in every outcome."""

    @classmethod
    def of(cls, horizon: Horizon, orders: Sequence[Order], waiting: Waiting) -> Self:
        sure_kw = np.where(waiting.covers, peak_prices(horizon).free_kw(0.0), np.inf)
        return cls(orders, waiting, sure_kw.min(axis=1))

    def set_points(self, microgrid: Microgrid, step: int, readings: Readings) -> SetPoints:
        order, progress = self.orders[step], readings.progress or NO_PROGRESS
        error = self.error_after(
            step, progress.error, progress.step_mean_kw(net_load_kw(microgrid, readings))
        )
        free_kw = progress.allowed_kw(max(float(self.sure_kw[step]), readings.peak_kw))
        offers = self.waiting.offers(microgrid, order, readings, step, error, free_kw)
        return dispatch(microgrid, replace(order, import_cap_kw=np.inf), readings, offers)

    def error_after(self, step: int, error: float, net_kw: float) -> float:
        return self.waiting.errors.updated(error, self.waiting.quantiles_kw[step], net_kw)
