"""Follow a plan with the controller, as a building's own control loop would.

    python examples/follow_plan.py out/demo/site.toml out/demo/plan.csv

The meter and the battery are simulated here, and the load runs a tenth above its forecast. In a building,
read both from the devices, and send the set-point to the inverter.
"""

import sys

import pandas as pd

import gridcast

site = gridcast.load_site(sys.argv[1])
orders = pd.read_csv(sys.argv[2])
(battery,) = site.battery
hours = pd.to_datetime(orders["timestamp"], utc=True).diff().iloc[-1] / pd.Timedelta(hours=1)

soc = 0.5
for order in orders.to_dict("records"):
    readings = gridcast.Readings(
        load_kw=1.1 * order["load_kw"], pv_kw=order["pv_kw"], hours=hours, levels={battery.name: soc}
    )
    set_points = gridcast.control(site, order, readings)
    power_kw = set_points.power_kw[battery.name]

    from_cells_kw = (
        power_kw / battery.discharge_efficiency if power_kw > 0 else power_kw * battery.charge_efficiency
    )
    soc -= from_cells_kw * hours / battery.capacity_kwh
    print(
        f"{order['timestamp']}  {order['mode']:9}  planned {order['battery_kw']:6.1f} kW, "
        f"set {power_kw:6.1f} kW, grid {set_points.grid_kw:6.1f} kW, charge {soc:.0%}"
    )
