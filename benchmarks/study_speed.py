"""The CPU time of `gridcast size`, and of a 15-year life beside planning every day and beside gridcast 0.1.0.

    GRIDCAST_DATA=FOLDER python benchmarks/study_speed.py size
    GRIDCAST_DATA=FOLDER python benchmarks/study_speed.py lives --released old-env/bin/python

`old-env` has gridcast 0.1.0 installed. Each life is kept in --out, so a run resumes.
"""

import argparse
import os
import pickle
import subprocess
import sys
from functools import partial
from pathlib import Path
from shutil import copy, rmtree
from time import process_time

from life import SITE, honda
from replay_sites import history_of, kept

import gridcast
from gridcast.inputs import load_inputs
from gridcast.studies.cases import Case
from gridcast.studies.life import run_case
from gridcast.studies.period import repeated_days
from gridcast.studies.recorded_days import recorded_days

OFFICE = """
name = "UCSD Student Services"
timezone = "America/Los_Angeles"
country = "US-CA"
[data]
history = "ucsd_student_services.csv.gz"
[tariff]
urdb = "sce_gs2_tou_b.json"
[[battery]]
capacity_kwh = {capacity_kwh}
charge_kw = {power_kw}
discharge_kw = {power_kw}
replacement_cost_per_kwh = 300
cost_per_kw = 300
[life]
installation_cost = 5000
upkeep_per_kwh_year = 3
tax_credit = 0.3
battery_price_decline = 0.03
history_years = 1
"""
RELEASED_YEARS = 3
"""0.1.0 plans every day of a life alike, so it is timed over these years and the time is scaled."""


def office(folder, capacity_kwh=310, power_kw=45):
    """Write its site file and data, with a battery of this size."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("sites/ucsd_student_services.csv.gz", "tariffs/sce_gs2_tou_b.json"):
        copy(Path(os.environ["GRIDCAST_DATA"], name), folder)
    (folder / "site.toml").write_text(OFFICE.format(capacity_kwh=capacity_kwh, power_kw=power_kw))
    return folder / "site.toml"


def time_size(options):
    site, out = office(options.out / "size", 100, 50), options.out / "size/out"
    rmtree(out, ignore_errors=True)  # with the forecasts and replays that it keeps
    command = [Path(sys.executable).with_name("gridcast"), "size", site, "--out", out]
    _, status, usage = os.wait4(subprocess.Popen(command).pid, 0)
    if status:
        sys.exit("gridcast size failed")
    print(
        f"\n{usage.ru_utime + usage.ru_stime:.0f} CPU s, and {usage.ru_maxrss / 2**20:.2f} GB in one process"
    )


def lived(site, days, every_day):
    started = process_time()
    figures = run_case(site, days, Case(), site.life.model_copy(update={"plan_every_day": every_day})).figures
    keys = ("npv", "saving_per_year", "days_to_80", "projected_days_to_80")
    return {"cpu_s": process_time() - started} | {key: figures[key] for key in keys}


def released(python, site, days):
    """Hand 0.1.0 the same site, days and forecasts, as plain data."""
    keys = {"timezone", "pv", "tariff", "battery"}
    content = site.model_dump(include=keys, exclude_defaults=True, exclude={"battery": {0: {"cost_per_kw"}}})
    stretches = [(vars(stretch.outlook), stretch.actual) for (stretch,) in days]
    worker = Path(__file__).with_name("study_speed_worker.py")
    job = pickle.dumps((content, stretches, RELEASED_YEARS))
    cpu_s = float(subprocess.run([python, worker], input=job, stdout=subprocess.PIPE, check=True).stdout)
    return {"cpu_s": cpu_s * site.life.years / RELEASED_YEARS}


def time_lives(options):
    sites = {
        "honda": (honda(), history_of(SITE)),
        "office": (gridcast.load_site(office(options.out / "office")), None),
    }
    for name in options.sites:
        site, history = sites[name]
        inputs, cache = load_inputs(site, history), options.out / "cache"
        span = repeated_days(inputs, site.life.history_years)
        days = recorded_days(inputs, *span, site.life.retrain_days, cache=cache).days
        ways = {"projected": partial(lived, site, days, False)}
        ways |= {"released": partial(released, options.released, site, days)} if options.released else {}
        for way, compute in (ways | {"every_day": partial(lived, site, days, True)}).items():
            figures = kept(options.out / f"results/{name}-{way}.json", compute)
            print(name, way, *(f"{key}={value:,.0f}" for key, value in figures.items() if value), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    studies = {"size": time_size, "lives": time_lives}
    parser.add_argument("study", choices=studies)
    parser.add_argument("--sites", nargs="+", choices=["honda", "office"], default=["honda", "office"])
    parser.add_argument("--released", help="A Python that has gridcast 0.1.0")
    parser.add_argument("--out", type=Path, default=Path("out/life-benchmark"))
    options = parser.parse_args()
    studies[options.study](options)
