"""What the devices would draw at one moment: by their orders, within their circuits, and under the cap."""

from collections.abc import Collection, Mapping
from math import inf, nan

from gridcast_scheduler.arrays import TINY_KW
from gridcast_scheduler.assets.base import SLACK, Offer
from gridcast_scheduler.assets.circuit import LEAST_PRESENT, Circuit
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.order import Order
from gridcast_scheduler.readings import Readings


def device_offers(microgrid: Microgrid, order: Order, readings: Readings, room_kw: float) -> dict[str, Offer]:
    """Return the offer of each device that has an order. Beyond `room_kw`, those with slack wait."""
    if not order.devices:
        return {}
    devices, offers = [device for device in microgrid.devices if device.name in order.devices], {}
    for device in devices:
        level, present = readings.levels.get(device.name, nan), readings.present.get(device.name, 1.0)
        offers[device.name] = device.offer(
            order.devices[device.name], level, readings.hours, present, order.outage
        )
        if device.name in readings.assumed:
            offers[device.name] = offers[device.name]._replace(urgent_kw=inf)
    for circuit in microgrid.circuit:
        fed = {device.name: offers[device.name] for device in devices if circuit.feeds(device)}
        offers |= _feeding_within(circuit, _drawing_within(circuit, fed, order, readings), readings)
    return waiting(offers, sum(offer.wanted_kw for offer in offers.values()) - room_kw)


def waiting(offers: Mapping[str, Offer], by_kw: float) -> dict[str, Offer]:
    """Lower the draws by some power, as far as their slack goes. The least urgent device waits first."""
    offers = dict(offers)
    for name, offer in sorted(offers.items(), key=lambda entry: -entry[1].slack_hours):
        if by_kw > SLACK and offer.wanted_kw > offer.urgent_kw:
            draw_kw = max(offer.wanted_kw - by_kw, offer.urgent_kw)
            if draw_kw < offer.minimum_kw:
                draw_kw = min(offer.minimum_kw, offer.wanted_kw) if offer.urgent_kw > TINY_KW else 0.0
            by_kw -= offer.wanted_kw - draw_kw
            offers[name] = offer._replace(wanted_kw=draw_kw)
    return offers


def _drawing_within(
    circuit: Circuit, offers: Mapping[str, Offer], order: Order, readings: Readings
) -> dict[str, Offer]:
    """Lower the draws in turn until the circuit holds: first what is above the plan, and then the rest."""
    offers, present = dict(offers), _presence(offers, readings)
    drawn_kw = sum(max(offer.wanted_kw, 0.0) / present[name] for name, offer in offers.items())
    over_kw = drawn_kw - circuit.limit_kw
    for planned_share in (1.0, 0.0):
        for name, offer in offers.items():
            kept_kw = max(planned_share * order.devices[name].power_kw, 0.0)
            if over_kw > TINY_KW and offer.wanted_kw > kept_kw:
                draw_kw = lowered(offer, min(over_kw * present[name], offer.wanted_kw - kept_kw))
                over_kw -= (offer.wanted_kw - draw_kw) / present[name]
                offers[name] = offer._replace(wanted_kw=draw_kw)
    return offers


def _feeding_within(circuit: Circuit, offers: Mapping[str, Offer], readings: Readings) -> dict[str, Offer]:
    """Share the circuit among vehicles that feed the building, and then among those that could."""
    present, spare_kw, shared = _presence(offers, readings), circuit.limit_kw, {}
    for name, offer in offers.items():
        shared[name] = offer._replace(wanted_kw=max(offer.wanted_kw, -spare_kw * present[name]))
        spare_kw += min(shared[name].wanted_kw, 0.0) / present[name]
    for name, offer in shared.items():
        feeding_kw = min(offer.wanted_kw, 0.0)
        shared[name] = offer._replace(least_kw=max(offer.least_kw, feeding_kw - spare_kw * present[name]))
        spare_kw += (min(shared[name].least_kw, 0.0) - feeding_kw) / present[name]
    return shared


def _presence(names: Collection[str], readings: Readings) -> dict[str, float]:
    return {name: max(readings.present.get(name, 1.0), LEAST_PRESENT) for name in names}


def lowered(offer: Offer, by_kw: float) -> float:
    """Return a lower draw that the device can run at: past a minimum power it stops, or starts at that."""
    draw_kw = max(offer.wanted_kw - by_kw, offer.least_kw)
    if min(offer.minimum_kw, 0) < draw_kw < max(offer.minimum_kw, 0):
        return min(offer.minimum_kw, 0.0)
    return draw_kw
