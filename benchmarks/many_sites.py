"""One `gridcast plan` command for many sites: its time on the clock, its CPU time and its memory.

    GRIDCAST_DATA=FOLDER python benchmarks/many_sites.py [--sites 1000] [--weeks 8] [--pv]

Each site has its own file of quarter hours, from 27 buildings in turn. The first day trains
the models, and the second loads them.
"""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from example_site import readings, write_site

BUILDINGS = 27


def watched(command):
    """Return the seconds that a command takes, and the most megabytes that it and its workers held."""
    started, most_mb = time.monotonic(), 0
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            family = (process, *process.children(recursive=True))
            most_mb = max(most_mb, sum(each.memory_info().rss for each in family) / 2**20)
        time.sleep(1)
    if process.returncode:
        sys.exit("Some sites have no plan.")
    return time.monotonic() - started, most_mb


def children_cpu_s():
    times = psutil.Process().cpu_times()
    return times.children_user + times.children_system


def main(options, folder):
    columns, table = ["load_kw", "pv_kw"][: 1 + options.pv], cache(readings)
    sites = [
        write_site(folder / f"site-{k}", table(options.weeks, k % BUILDINGS)[columns])
        for k in range(options.sites)
    ]
    command = [Path(sys.executable).with_name("gridcast"), "plan", *sites, "--soc", "0.5"]
    for day in ("2016-12-19", "2016-12-20"):
        before = children_cpu_s()
        seconds, most_mb = watched([*command, "--day", day, "--out", folder / "plans"])
        cost = f"{seconds:.0f} s, {children_cpu_s() - before:.0f} CPU s and at most {most_mb:.0f} MB"
        print(f"{day}: {options.sites} sites in {cost}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sites", type=int, default=1000)
    parser.add_argument("--weeks", type=int, default=8, help="The length of each history.")
    parser.add_argument("--pv", action="store_true", help="Give each site PV, which has a model of its own.")
    with TemporaryDirectory() as scratch:
        main(parser.parse_args(), Path(scratch))
