"""From a reading to its set-point over HTTP, while the worker plans without a break.

python benchmarks/service_latency.py
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import httpx
import numpy as np
import psutil

from gridcast.times import now
from gridcast_core.files import write_files
from gridcast_datasets.demo import TIMEZONE, demo_files

READINGS, PAUSE_S = 2000, 0.02


def measure(url):
    def keep_planning():
        with httpx.Client(**options) as planner:
            while not done.is_set():
                plans.append(planner.post("/api/v1/replan").raise_for_status())

    options = {
        "base_url": url,
        "headers": {"Authorization": "Bearer benchmark"},
        "timeout": 600,
        "trust_env": False,
    }
    done, plans, milliseconds = Event(), [], []
    with httpx.Client(**options) as client:
        client.post("/api/v1/replan").raise_for_status()
        (thread := Thread(target=keep_planning)).start()
        power_kw = 0
        for load_kw in 80 + np.random.default_rng(0).normal(0, 3, READINGS):
            reading = {
                "grid_kw": load_kw - power_kw,
                "batteries": {"store": {"power_kw": power_kw, "soc": 0.5}},
            }
            began = time.perf_counter()
            command = client.post("/api/v1/readings", json=reading).raise_for_status().json()
            milliseconds.append(1000 * (time.perf_counter() - began))
            assert command["source"] == "plan", command
            power_kw = command["power_kw"]["store"]
            time.sleep(PAUSE_S)
        done.set()
        thread.join()
    median, high, highest = np.percentile(milliseconds, [50, 99, 100])
    print(
        f"{len(plans)} plans. Median {median:.1f} ms, 99th percentile {high:.1f} ms, longest {highest:.1f} ms"
    )
    print(f"The machine's load average was {os.getloadavg()[0]:.1f}, on {os.cpu_count()} cores")


with TemporaryDirectory() as folder:
    write_files(Path(folder), demo_files(now(TIMEZONE).date()))
    command = [sys.executable, "-c", "from gridcast.cli.app import main; main()"]
    command += ["serve", "site.toml", "--port", "0", "--control"]
    environment = os.environ | {"GRIDCAST_TOKEN": "benchmark"}
    with subprocess.Popen(command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True) as service:
        try:
            measure(re.search(r"http://\S+", service.stderr.readline())[0])
            process = psutil.Process(service.pid)
            worker_mb = max(child.memory_info().rss for child in process.children()) / 1e6
            print(
                f"Memory: {process.memory_info().rss / 1e6:.0f} MB controlling, {worker_mb:.0f} MB planning"
            )
        finally:
            service.terminate()
