import numpy as np
import pandas as pd

from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.state import State

ZONE = "Europe/Berlin"


def ideal_battery(capacity_kwh=10, power_kw=None, **changes):
    """No losses, no wear, the whole range, and no worth in what is left. None takes a key's default."""
    power_kw = power_kw or capacity_kwh
    battery = {
        "name": "store",
        "capacity_kwh": capacity_kwh,
        "charge_kw": power_kw,
        "discharge_kw": power_kw,
        "charge_efficiency": 1,
        "discharge_efficiency": 1,
        "soc_min": 0,
        "soc_max": 1,
        "wear_cost_per_kwh": 0,
        "end_value_per_kwh": 0,
    }
    return {key: value for key, value in (battery | changes).items() if value is not None}


def site(tariff=None, **tables):
    """A site that buys at the column `buy` and sells at the column `sell`."""
    tariff = {"import_price": "buy", "export_price": "sell"} | (tariff or {})
    return Microgrid.parse({"timezone": ZONE, "tariff": tariff, **tables}, "site")


def frame(start="2025-06-02 00:00", minutes=60, steps=None, **columns):
    """Steps from a Monday's midnight. A column is a list, or one number for all steps."""
    columns = {"load_kw": 0, "buy": 0.1, "sell": 0} | columns
    steps = steps or max(np.size(values) for values in columns.values())
    index = pd.date_range(start, periods=steps, freq=f"{minutes}min", tz=ZONE, name="timestamp")
    return pd.DataFrame(columns, index=index, dtype=float)


def state(soc=None, peak_kw=None, **entries):
    if soc is not None:
        entries["batteries"] = {"store": {"soc": soc}}
    if peak_kw is not None:
        entries["peaks"] = {"all_hours": {"2025-06": peak_kw}}
    return State.parse(entries, "state")


def plan(microgrid, outlook, start=None, **options):
    return Scheduler(microgrid).plan(Outlook(outlook, **options), start)
