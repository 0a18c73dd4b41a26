"""A simulated building as a link, with a lagging meter, a charge in whole percent, and revert timers."""

from collections.abc import Callable, Collection, Mapping
from math import inf

from gridcast.service.links.base import PV, Hub, Link, set_points_of
from gridcast.service.messages import Command
from gridcast.service.overrides import is_due
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.microgrid import Microgrid


class SimulatedBuilding(Link):
    """Batteries, vehicles and PV. Left to themselves the batteries rest, and the vehicles charge at once.

    `flows` gives the load and the PV power at a time. With `lag`, the grid meter is one sample behind.
    """

    name = "The simulated building"

    def __init__(
        self,
        site: Microgrid,
        flows: Callable[[float], tuple[float, float]],
        soc: float = 0.5,
        sample_s: float = 2,
        lag: bool = True,
    ) -> None:
        self.site, self.flows, self.sample_s, self.lag = site, flows, sample_s, lag
        self.devices = (*(asset.name for asset in (*site.battery, *site.ev)), PV)
        self.soc = {battery.name: soc for battery in site.battery}
        self.needed_kwh: dict[str, float] = {}
        """Of the vehicles that are here."""
        self.set_points: dict[str, tuple[float, float]] = {}
        """Each device's kW, and when its timer runs out."""
        self.powers: dict[str, float] = {}
        """The true powers since the last sample."""
        self._at: float | None = None

    async def run(self, hub: Hub) -> None:
        while True:
            await hub.report(self.sample(now := hub.clock.now()))
            await hub.clock.sleep(max(now + self.sample_s - hub.clock.now(), 0))

    async def write(self, command: Command) -> Mapping[str, float]:
        asked = set_points_of(command)
        self.set_points |= {name: (kw, command.valid_until.timestamp()) for name, kw in asked.items()}
        return asked

    async def release(self, devices: Collection[str]) -> None:
        self.set_points = {name: held for name, held in self.set_points.items() if name not in devices}

    def sample(self, now: float) -> dict[str, float]:
        """Run on to a time, and return what the meters then show."""
        hours, self._at = (now - (self._at or now)) / 3600, now
        self.set_points = {name: held for name, held in self.set_points.items() if held[1] >= now}
        asked = {name: kw for name, (kw, _) in self.set_points.items()}
        load_kw, pv_kw = self.flows(now)
        powers = {"pv_kw": min(pv_kw, asked.get(PV, inf))}
        powers |= {b.column: self._run_battery(b, asked.get(b.name, 0.0), hours) for b in self.site.battery}
        self._move_vehicles(now)
        for ev in self.site.ev:
            most_kw = min(self.needed_kwh.get(ev.name, 0.0) / max(hours, 1e-9), ev.max_kw)
            powers[ev.column] = max(min(asked.get(ev.name, inf), most_kw), 0.0)
            if ev.name in self.needed_kwh:
                self.needed_kwh[ev.name] -= powers[ev.column] * hours
        draws_kw = sum(asset.sign * powers[asset.column] for asset in (*self.site.battery, *self.site.ev))
        powers["grid_kw"] = load_kw - powers["pv_kw"] + draws_kw
        shown = powers | ({"grid_kw": self.powers["grid_kw"]} if self.lag and self.powers else {})
        self.powers = powers
        return (
            {name: round(kw, 3) for name, kw in shown.items()}
            | {f"{name}_soc": round(soc, 2) for name, soc in self.soc.items()}
            | {f"{ev.name}_connected": float(ev.name in self.needed_kwh) for ev in self.site.ev}
        )

    def _run_battery(self, battery: Battery, asked_kw: float, hours: float) -> float:
        """It stops only at empty and at full, so that a controller that passes its limits is found out."""
        soc = self.soc[battery.name]
        soc_per_kw = max(hours, 1e-9) / (battery.capacity_kwh * battery.initial_health)
        filled, drained = soc_per_kw * battery.charge_efficiency, soc_per_kw / battery.discharge_efficiency
        least_kw = max(-battery.charge_kw, (soc - 1) / filled)
        power_kw = min(max(asked_kw, least_kw), battery.discharge_kw, soc / drained)
        self.soc[battery.name] -= power_kw * (drained if power_kw > 0 else filled)
        return power_kw

    def _move_vehicles(self, now: float) -> None:
        for ev in self.site.ev:
            if is_due(ev, self.site, now):
                self.needed_kwh.setdefault(ev.name, ev.energy_kwh)
            else:
                self.needed_kwh.pop(ev.name, None)
