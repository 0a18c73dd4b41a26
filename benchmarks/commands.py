"""CPU time and memory of every command and public call, each in a new process, imports included.

    GRIDCAST_DATA=FOLDER python benchmarks/commands.py [NAME ...]
    GRIDCAST_DATA=FOLDER python benchmarks/commands.py --against CHECKOUT

The small input is five weeks of quarter hours, and the large one fifty. `--against` runs a plan and a replay
in turn with another checkout of gridcast, which must work with the same libraries. Results are kept in --out,
so a run resumes. `serve` and `plan` for many sites have their own benchmarks, and `node push`, `node check`
and `datasets fetch` wait on other machines.
"""

import argparse
import os
import shlex
import subprocess
import sys
from compileall import compile_dir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from example_site import ZONE, readings, write_extras, write_site
from replay_sites import kept

ROOT = Path(__file__).parents[1]
WEEKS = {"small": 5, "large": 50}
COMMANDS = {
    "help": "--help",
    "demo": "demo",
    "datasets list": "datasets list",
    "read": f"read meter.csv --timezone {ZONE}",
    "init": f"init meter.csv --timezone {ZONE} --out new",
    "schedule": "schedule site.toml outlook.csv --soc 0.5 --peak-kw 60",
    "first plan": "plan site.toml --day 2016-12-19 --soc 0.5 --out first",
    "later plan": "plan site.toml --day 2016-12-20 --soc 0.5 --out later",
    "train": "train site.toml --until 2016-12-19",
    "forecast": "forecast site.toml --day 2016-12-20",
    "explain": "explain site.toml --day 2016-12-20",
    "backtest": "backtest site.toml --start {start} --days {days}",
    "simulate": "simulate site.toml --start {start} --days {days}",
    "savings": "savings metered/site.toml --month 2016-12",
    "compare-tariffs": "compare-tariffs site.toml flat.toml --start {start} --days {days}",
    "life": "life site.toml --workers 1",
    "size": "size site.toml --workers 1",
    "age": f"age log.csv --timezone {ZONE}",
    "tune": "tune site.toml --trials 6 --test-days 7 --workers 1",
    "compare-optimizers": "compare-optimizers site.toml --seeds 3 --trials 2 --workers 1",
    "pretrain": f"pretrain long.csv --timezone {ZONE} --start-from shipped --steps 50",
    "node export": "node export site.toml",
}
CALLS = {
    "import gridcast": "",
    "control": """
site, order = gridcast.load_site("site.toml"), pd.read_csv("first/plan.csv").iloc[0]
gridcast.control(site, order, gridcast.Readings(load_kw=50, hours=0.25, levels={"store": 0.5}))""",
    "SiteRuntime": """
site = gridcast.load_site("site.toml")
plan = gridcast.schedule(site, "outlook.csv", soc=0.5, peak_kw=60).plan
now = plan.index[0].timestamp()
runtime = gridcast.SiteRuntime(site, clock=lambda: now)
runtime.follow(plan)
for number in range(200 * WEEKS):
    now += 10
    runtime.observe(gridcast.Readings(load_kw=50 + number % 7, levels={"store": 0.5}))
    runtime.control()""",
    "fit and predict": f"""
history = gridcast.read("meter.csv", "{ZONE}").frame
gridcast.fit(history, "load_kw").predict(history, 96)""",
    "forecast_many": f"""
gridcast.forecast_many(pd.read_csv("long.csv"), timezone="{ZONE}")""",
    "minimize": """
gridcast.minimize(lambda x: (x["a"] - 0.3) ** 2, {"a": gridcast.Float(0, 1)}, trials=20 * WEEKS)""",
    "significance": """
from numpy.random import default_rng
gridcast.significance(pd.DataFrame(default_rng(0).random((2 * WEEKS, 3)), columns=["a", "b", "c"]))""",
    "emulate": """
with open("out/node/model.gcm", "rb") as file, gridcast.emulate(file.read(), "host") as node:
    for number in range(200 * WEEKS):
        node.reading(50.0 + number % 7)""",
}
"""The calls that no command stands for."""
COMPARED = {"first plan": 1 / 3, "later plan": 1 / 2, "simulate": 1 / 3}
"""With the share of 0.1.0's time that each is meant to take."""
LAUNCHER = """
import resource, subprocess, sys
subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)"""
"""A process's peak memory starts at its parent's, so a small one starts each command."""


def python_arguments(name, weeks):
    if name in CALLS:
        imports = "import gridcast" + ", pandas as pd" * ("pd." in CALLS[name])
        return ["-c", f"{imports}; WEEKS = {weeks}{CALLS[name]}"]
    days = 3 * weeks // 5
    line = COMMANDS[name].format(days=days, start=readings(weeks).index[-96 * days].date())
    return ["-c", "from gridcast.cli.app import main; main()", *shlex.split(line)]


def cost(name, weeks, folder, checkout=ROOT):
    """Return CPU seconds, with those of any workers, and the largest process's megabytes."""
    packages = [checkout / part for part in ("", "core", "datasets", "scheduler", "mcu")]
    for package in (path for part in packages for path in part.glob("gridcast*")):
        compile_dir(package, quiet=1)  # as pip does when it installs
    finished = subprocess.run(
        [sys.executable, "-c", LAUNCHER, sys.executable, *python_arguments(name, weeks)],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, packages))},
        stdout=subprocess.PIPE,
        check=False,
    )
    if finished.returncode:
        sys.exit(f"{name} failed on {weeks} weeks.")
    return tuple(map(float, finished.stdout.split()))


def every_command(options):
    print("| | Small, CPU s | MB | Large, CPU s | MB |\n|---|---|---|---|---|")
    for size, weeks in WEEKS.items():
        write_site(options.out / size, readings(weeks))
        write_extras(options.out / size, readings(weeks))
    for name in options.names:
        costs = (
            kept(options.out / f"{size}-{name}.json", partial(cost, name, weeks, options.out / size))
            for size, weeks in WEEKS.items()
        )
        print(
            f"| {name} |", *(f"{seconds:.1f} | {megabytes:.0f} |" for seconds, megabytes in costs), flush=True
        )


def against(checkout):
    print("| | The other, CPU s | This, CPU s | Share | Aim |\n|---|---|---|---|---|")
    with TemporaryDirectory() as theirs, TemporaryDirectory() as ours:
        for folder in (theirs, ours):
            write_site(Path(folder), readings(WEEKS["large"]))
        for name, aim in COMPARED.items():
            before, _ = cost(name, WEEKS["large"], theirs, checkout.absolute())
            after, _ = cost(name, WEEKS["large"], ours)
            print(f"| {name} | {before:.1f} | {after:.1f} | {after / before:.2f} | {aim:.2f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*COMMANDS, *CALLS])
    parser.add_argument("--against", type=Path)
    parser.add_argument("--out", type=Path, default=Path("out/commands"))
    options = parser.parse_args()
    against(options.against) if options.against else every_command(options)
