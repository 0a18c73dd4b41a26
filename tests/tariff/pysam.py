"""NREL's PySAM as an independent judge of URDB bills."""

import json

import numpy as np
import pandas as pd
from PySAM import Utilityrate5
from PySAM.UtilityRateTools import URDBv8_to_ElectricityRates

from gridcast_scheduler.tariff import Tariff, bill

ACCEPTED = [
    *("entergy_arkansas_lps_tou", "peco_gs_ht", "pge_e19_secondary"),
    *("psco_residential_demand", "sce_gs2_tou_b", "south_central_ppd_lp1"),
]


def real_year(data_folder):
    """A measured year on SAM's calendar, which begins on a Monday and has no clock change."""
    year = pd.read_csv(data_folder / "sites/aew_aargau_b.csv.gz", nrows=35_040)[["load_kw", "pv_kw"]].ffill()
    return year.set_index(pd.date_range("2018-01-01", periods=len(year), freq="15min", tz="Etc/GMT+8"))


def gridcast_bill(path, load_kw, pv_kw):
    return bill(Tariff(urdb=path).rates(load_kw.to_frame()), load_kw - pv_kw).total


def pysam_bill(path, load_kw, pv_kw):
    record = json.loads(path.read_text())
    if "fixedmonthlycharge" in record:  # PySAM's converter reads only the newer names
        record |= {"fixedchargefirstmeter": record["fixedmonthlycharge"], "fixedchargeunits": "$/month"}
    if "coincidentratestructure" in record:  # it passes over these, so they go in as time-of-use demand
        record["demandratestructure"] = record["coincidentratestructure"]
        for days in ("weekday", "weekend"):
            record[f"demand{days}schedule"] = [list(row) for row in record["coincidentschedule"]]
    net_metering = record.get("usenetmetering") or record.get("dgrules") == "Net Metering"
    model = Utilityrate5.new()
    rates = URDBv8_to_ElectricityRates(record)
    rates["ur_yearzero_usage_peaks"] = [0] * 12
    for month in rates.get("ur_billing_demand_lookback_percentages", []):
        month[1] = 1  # the month's own peak counts too, which the converter leaves off
    if net_metering:  # credits at the retail price: the last column is the sell rate
        rates["ur_ec_tou_mat"] = [[*row[:-1], row[-2]] for row in rates["ur_ec_tou_mat"]]
    # Option 1 is net metering with credits in money; option 2 is net billing.
    rates |= {
        "ur_metering_option": 1 if net_metering else 2,
        "rate_escalation": [0],
        "en_electricity_rates": 1,
    }
    model.assign(
        {
            "ElectricityRates": rates,
            "Lifetime": {"analysis_period": 1, "inflation_rate": 0, "system_use_lifetime_output": 0},
            "SystemOutput": {"gen": np.asarray(pv_kw).tolist(), "degradation": [0]},
            "Load": {"load": load_kw.tolist()},
        }
    )
    model.execute()
    return model.Outputs.utility_bill_w_sys_year1
