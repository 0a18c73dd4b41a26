"""Why a battery charges and discharges when it does."""

from collections.abc import Iterator

import numpy as np

from gridcast_scheduler.arrays import TINY_KW, Flags, Floats, held_back_kw, runs
from gridcast_scheduler.explain.ledger import LONGEST_PAUSE_HOURS, Ledger
from gridcast_scheduler.findings import Reason, amount
from gridcast_scheduler.model.assets.battery import BatteryBlock
from gridcast_scheduler.model.tables import captured_kw
from gridcast_scheduler.policy.error_model import HIGH, net_quantiles


def battery_reasons(block: BatteryBlock, ledger: Ledger) -> Iterator[Reason]:
    draw_kw, worth = ledger.draw_of(block), ledger.stored_price[block.asset.name]
    soc = np.append(block.start_level, block.levels(draw_kw))
    cycled = np.cumsum(soc[1:] - block.asset.rested(soc[:-1], ledger.horizon.hours))
    wear = block.wear.cycle_costs(block.capacity_kwh * np.append(0.0, cycled))
    for period in _one_way(ledger, draw_kw):
        yield _charging(block, ledger, period, draw_kw, worth)
    for period in _one_way(ledger, -draw_kw):
        yield _discharging(block, ledger, period, -draw_kw, wear, worth)


def _one_way(ledger: Ledger, power_kw: Floats) -> Iterator[slice]:
    """Yield the periods of one direction. A short rest does not end a period, but a turn does."""
    for stretch in runs(power_kw > -10 * TINY_KW):
        yield from ledger.periods(ledger.only(stretch, power_kw), LONGEST_PAUSE_HOURS)


def _charging(block: BatteryBlock, ledger: Ledger, period: slice, draw_kw: Floats, worth: Floats) -> Reason:
    horizon, table = ledger.horizon, ledger.table
    power_kw = ledger.only(period, draw_kw)
    energy_kwh = power_kw.sum() * horizon.hours
    rescued_kw = ledger.only(period, captured_kw(horizon, table, block.asset))
    bought = np.minimum(power_kw - rescued_kw, table["grid_kw"].clip(0)).sum() / power_kw.sum()
    source = (
        "from the grid" if bought > 0.9 else "of surplus" if bought < 0.1 else "of surplus and grid energy"
    )
    if (rescued_kwh := rescued_kw.sum() * horizon.hours) > 0.99 * energy_kwh:
        source = "that the inverter would clip"
    elif rescued_kwh > 0.01 * energy_kwh:
        source += f" ({amount(rescued_kwh)} kWh that the inverter would clip)"
    change = ledger.difference(rescued_kw - power_kw)
    price = ledger.rate(-change.energy / energy_kwh, period)
    if change.energy > 0.005:
        deal = f"gaining {ledger.money(change.energy)} at {price}"
    elif bought < 0.1:
        deal = f"giving up {ledger.money(-change.energy)} of export at {price}"
        deal = deal if change.energy < -0.005 else "which would earn nothing otherwise"
    else:
        deal = f"paying {ledger.money(-change.energy)} at {price}"
    if change.demand <= -0.005:
        deal += f" and {ledger.money(-change.demand)} for a higher peak"
    purpose = _purpose(block, ledger, period, draw_kw, worth, paid=-change.energy / energy_kwh)
    words = f"charges {amount(energy_kwh)} kWh {source}, {deal}, {purpose}"
    return ledger.reason(block, "charge", period, energy_kwh, change.total, words)


def _purpose(
    block: BatteryBlock, ledger: Ledger, period: slice, draw_kw: Floats, worth: Floats, paid: float
) -> str:
    """Name what a charge is for. A use that brings less than the price `paid` is not the reason for it."""
    horizon, battery = ledger.horizon, block.asset
    soc = ledger.table[f"{battery.name}_soc"]
    if soc[period.stop - 1] <= battery.floor_soc + 1e-6:
        return "to get back to its reserve"
    # The use is all discharge until the next charge, or until the charge of this period is spent.
    later_kw = np.where(np.arange(horizon.steps) >= period.stop, -draw_kw, 0).clip(0)
    round_trip = battery.charge_efficiency * battery.discharge_efficiency
    delivered_kwh = draw_kw[period].sum() * round_trip
    use_kw = np.diff(np.minimum(later_kw.cumsum(), delivered_kwh), prepend=0.0)
    if use_kw.sum() > 0.2 * delivered_kwh:
        first = int((use_kw > TINY_KW).argmax())
        use, when = ledger.difference(use_kw * ~horizon.outage), horizon.timeline.clock(first)
        if use_kw[horizon.outage].sum() > use_kw.sum() / 2:
            return "to be ready for the outage"
        if use.why:
            return f"to hold import down from {when}" + (
                f", where it saves {ledger.money(use.total)}" * (use.total > 0)
            )
        use_price = use.total / (use_kw.sum() * horizon.hours)
        if use_price * round_trip >= paid - 1e-6:
            return f"for use from {when} at {ledger.rate(use_price, use_kw > TINY_KW)}"
    cap_kw = _cap_at_risk(ledger, period) if horizon.outlook.scenario_count else None
    if battery.soc_end is not None and (cap_kw is None or soc[period.stop - 1] <= battery.soc_end + 1e-3):
        return f"to end at {battery.soc_end:.0%}"
    if cap_kw is not None:
        return f"as a reserve to hold import at {amount(cap_kw)} kW if the load runs above its forecast"
    price = ledger.price(worth[period].mean() * battery.charge_efficiency)
    purpose = "to have in hand for later" if horizon.outlook.scenario_count else "to keep for the next day"
    return f"{purpose}, when a kWh is worth {price}"


def _cap_at_risk(ledger: Ledger, period: slice) -> float | None:
    """Return the later import cap that a high load would pass by most, without the batteries."""
    horizon, table = ledger.horizon, ledger.table
    error_kw = net_quantiles(horizon)[: horizon.steps, HIGH] - horizon.net_kw
    unaided_kw = table["grid_kw"] - held_back_kw(table) + table["battery_kw"] + error_kw
    over_kw = (unaided_kw - table["import_cap_kw"])[period.stop :]
    return float(table["import_cap_kw"][period.stop + over_kw.argmax()]) if (over_kw > 0).any() else None


def _discharging(
    block: BatteryBlock, ledger: Ledger, period: slice, supply_kw: Floats, wear: Floats, worth: Floats
) -> Reason:
    hours, power_kw = ledger.horizon.hours, ledger.only(period, supply_kw)
    energy_kwh = power_kw.sum() * hours
    sold = np.minimum(power_kw, (-ledger.table["grid_kw"]).clip(0)).sum() / power_kw.sum()
    target = (
        "to the grid" if sold > 0.9 else "to the building" if sold < 0.1 else "to the building and the grid"
    )
    change = ledger.difference(power_kw)
    words = f"discharges {amount(energy_kwh)} kWh {target}"
    if not change.why:
        words += f" at {ledger.rate(change.energy / energy_kwh, period)}"
    words += ledger.gain(change, float(ledger.marginal_price @ power_kw) * hours)
    if wear[period].sum() >= 0.005:
        words += f", for {ledger.money(wear[period].sum())} of wear"
    kept_price = (
        np.average(worth[period], weights=power_kw[period].clip(0)) / block.asset.discharge_efficiency
    )
    if kept_price < 0:
        words += "; it makes room for energy that the site is paid to take"
    elif not change.why and (cap_kw := _cap_held(ledger, power_kw > 10 * TINY_KW)) is not None:
        words += f"; it holds import at {amount(cap_kw)} kW, in case no later day is higher"
    elif block.asset.soc_end is not None and period.stop == ledger.horizon.plan_steps:
        words += f"; it is to end at {block.asset.soc_end:.0%}"
    return ledger.reason(block, "discharge", period, energy_kwh, change.total - wear[period].sum(), words)


def _cap_held(ledger: Ledger, steps: Flags) -> float | None:
    """Return a demand charge's cap, if these steps discharge no more than it takes."""
    grid_kw, cap_kw = (ledger.table[name][steps] for name in ("grid_kw", "import_cap_kw"))
    is_held = ledger.horizon.rates.demand and (grid_kw > np.maximum(cap_kw - TINY_KW, TINY_KW)).all()
    return float(cap_kw.max()) if is_held else None
