"""A battery's later years, from the replay of its first."""

from collections.abc import Callable
from math import ceil

import numpy as np
import pandas as pd

from gridcast.life_settings import LifeSettings
from gridcast.studies.finance import Finance, Holding
from gridcast_scheduler.ageing.damage import Damage
from gridcast_scheduler.ageing.wear import growth_until
from gridcast_scheduler.assets.battery import Battery


def projected(
    battery: Battery, daily: pd.DataFrame, settings: LifeSettings, bound_at: Callable[[float], float]
) -> Finance:
    """Repeat a new battery's replayed days while both of its damages grow at the pace that they had.

    The saving shrinks with the health as `bound_at(health)` does, the saving under perfect foresight.
    """
    cell, worn_on = battery.cell_model, int(daily["soh"].to_numpy().argmin()) + 1
    calendar_loss, cycle_loss = daily[["calendar_loss", "cycle_loss"]].to_numpy()[worn_on - 1]
    a, b = cell.calendar_exponent, cell.cycle_exponent
    damage = Damage(calendar_loss ** (1 / a), cycle_loss ** (1 / b))
    life_days = worn_on * growth_until(cell, damage, 1 - settings.replace_at_health)
    kept_days = ceil(min(life_days, settings.service_days))
    age_days = np.arange(settings.days) % kept_days + 1
    health = 1 - calendar_loss * (age_days / worn_on) ** a - cycle_loss * (age_days / worn_on) ** b

    healths = [settings.replace_at_health, 1.0]
    bounds = [bound_at(each) for each in healths] if bound_at(1.0) > 0 else healths
    unfaded = daily["saving"].to_numpy() / np.interp(daily["soh"], healths, bounds)
    savings = np.resize(unfaded, settings.days) * np.interp(health, healths, bounds)
    replaced_on = range(kept_days, settings.days, kept_days)
    return Finance(settings, [Holding(battery, replaced_on, 1.0, 1 - age_days[-1] / life_days)], savings)
