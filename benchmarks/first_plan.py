"""CPU time and memory of `gridcast plan` as an operator runs it: with training, then with the saved models.

python benchmarks/first_plan.py
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import gridcast

DAYS = {
    "honda_offenbach": ("2023-08-14", "2023-08-15"),
    "aew_aargau_b": ("2019-08-12", "2019-08-13"),
    "rye_microgrid": ("2020-09-07", "2020-09-08"),
}


def cost_of_plan(site: Path, day: str) -> str:
    command = [Path(sys.executable).with_name("gridcast"), "plan", site, "--day", day, "--soc", "0.5"]
    process = subprocess.Popen([*command, "--out", site.parent / day], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{site} has no plan for {day}")
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 2**20:.2f} GB"


if __name__ == "__main__":
    print("| Site | First plan | Next day |\n|---|---|---|")
    for name, days in DAYS.items():
        with TemporaryDirectory() as folder:
            site = gridcast.fetch_dataset(name, Path(os.environ["GRIDCAST_DATA"], "originals")).save(folder)
            print(f"| `{name}` | {' | '.join(cost_of_plan(site, day) for day in days)} |", flush=True)
