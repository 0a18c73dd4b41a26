"""EMHASS's side of `scheduler_emhass.py`. It runs in EMHASS's own environment, and needs no Home Assistant.

It reads one job as JSON from standard input, and prints each day's cost and CPU time as JSON.
"""

import asyncio
import json
import logging
import sys
from pathlib import Path
from time import process_time

import emhass
import numpy as np
import pandas as pd
from emhass import utils
from emhass.optimization import Optimization
from scheduler_days import FEES_PER_KWH, PLAIN_SITE, STEPS, real_days

WATTS = 1000
(BATTERY,) = PLAIN_SITE["battery"]


def settings_for(loads, gap, package):
    """Return EMHASS's defaults, changed to describe the same site."""
    settings = json.loads((package / "data" / "config_defaults.json").read_text())
    per_load = [key for key in settings if "deferrable" in key or key.startswith(("def_", "is_electric"))]
    for key in per_load:
        if isinstance(settings[key], list) and settings[key]:
            settings[key] = settings[key][:1] * len(loads)
    return settings | {
        "optimization_time_step": 15,
        "num_threads": 1,
        "lp_solver_mip_rel_gap": gap or settings["lp_solver_mip_rel_gap"],
        "maximum_power_from_grid": PLAIN_SITE["grid"]["import_limit_kw"] * WATTS,
        "maximum_power_to_grid": PLAIN_SITE["grid"]["export_limit_kw"] * WATTS,
        "set_use_pv": True,
        "compute_curtailment": True,
        "set_use_battery": True,
        "set_nodischarge_to_grid": False,
        "battery_nominal_energy_capacity": BATTERY["capacity_kwh"] * WATTS,
        "battery_charge_power_max": BATTERY["charge_kw"] * WATTS,
        "battery_discharge_power_max": BATTERY["discharge_kw"] * WATTS,
        "battery_charge_efficiency": BATTERY["charge_efficiency"],
        "battery_discharge_efficiency": BATTERY["discharge_efficiency"],
        "battery_minimum_state_of_charge": BATTERY["soc_min"],
        "battery_maximum_state_of_charge": BATTERY["soc_max"],
        "battery_target_state_of_charge": BATTERY["soc_end"],
        "weight_battery_discharge": BATTERY["wear_cost_per_kwh"],
        "number_of_deferrable_loads": len(loads),
        "nominal_power_of_deferrable_loads": [load["power_kw"] * WATTS for load in loads],
        "operating_hours_of_each_deferrable_load": [load["hours"] for load in loads],
        "set_deferrable_load_single_constant": [not load["interruptible"] for load in loads],
    }


def optimizer_for(loads, gap):
    package, log = Path(emhass.__file__).parent, logging.getLogger("emhass")
    paths = {
        "root_path": package,
        "data_path": Path.cwd(),
        "associations_path": package / "data" / "associations.csv",
    }
    place = {"time_zone": "UTC", "Latitude": 0.0, "Longitude": 0.0, "Altitude": 0.0}
    parameters = asyncio.run(utils.build_params(paths, place, settings_for(loads, gap, package), log))
    tables = utils.get_yaml_parse(parameters, log)
    return Optimization(*tables, "buy", "sell", "profit", paths, log, num_timesteps=STEPS)


def run(loads, gap):
    optimizer, half = optimizer_for(loads, gap), BATTERY["soc_end"]
    for day in real_days():
        day = day.tz_convert("UTC")
        prices = pd.DataFrame({"buy": day["price"] + FEES_PER_KWH, "sell": day["price"]})
        inputs = prices.copy(), day["pv_kw"] * WATTS, day["load_kw"] * WATTS
        started = process_time()
        plan = optimizer.perform_dayahead_forecast_optim(*inputs, soc_init=half, soc_final=half)
        cpu_s = process_time() - started
        grid_kw, battery_kw = plan["P_grid"].to_numpy() / WATTS, plan["P_batt"].to_numpy() / WATTS
        energy = np.where(grid_kw > 0, prices["buy"], prices["sell"]) @ grid_kw
        yield {"cost": (energy + BATTERY["wear_cost_per_kwh"] * battery_kw.clip(0).sum()) / 4, "cpu_s": cpu_s}


if __name__ == "__main__":
    print(json.dumps(list(run(**json.load(sys.stdin)))))
