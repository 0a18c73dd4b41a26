"""Caps that begin or end within a step. A plan holds them all through it, and a live site for their time."""

from dataclasses import replace
from math import floor, inf

from gridcast_scheduler.horizon import Horizon
from gridcast_scheduler.order import Mode, Order


def order_around_cap(horizon: Horizon, order: Order, now: float) -> Order | None:
    """Return the order for some hours into a horizon, or None if no cap begins or ends within that step."""
    microgrid, step = horizon.microgrid, floor(now / horizon.hours + 1e-9)
    start, end = step * horizon.hours + 1e-3, (step + 1) * horizon.hours - 1e-3
    caps = [
        (span, window.cap_kw if window.penalty_per_kwh is None else order.fixed_cap_kw)
        for window in microgrid.demand_response
        if window.cap_kw is not None
        for span in horizon.timeline.spans(window.start, window.end, window.days)
    ]
    edges = [edge for span, _ in caps for edge in span if start < edge < end]
    if not edges or order.outage:
        return None
    band_kw = microgrid.import_band.max_kw if microgrid.import_band else None
    held_kw = [kw for span, kw in caps if span.start <= now + 1e-9 < span.end]
    order = replace(
        order,
        fixed_cap_kw=min(horizon.connection_kw, inf if band_kw is None else band_kw, *held_kw),
        cap_hours=min((edge - now for edge in edges if edge > now + 1e-9 and held_kw), default=inf),
    )
    if horizon.free_peak_kw[step] == inf:
        order = replace(order, import_cap_kw=inf, charge_cap_kw=inf)
    if any(now + 1e-9 < span.start < end for span, _ in caps):  # the charge is kept for it
        saving = {
            name: replace(entry, mode=Mode.STORE)
            for name, entry in order.batteries.items()
            if entry.mode != Mode.CHARGE
        }
        order = replace(order, batteries=order.batteries | saving)
    return order
