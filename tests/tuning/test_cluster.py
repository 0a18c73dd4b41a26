"""A real Dask scheduler and two workers, on the loopback address only."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pytest
from pandas.testing import assert_frame_equal

import gridcast
from gridcast.executor import open_executor
from gridcast.tuning import minimize
from tests.jobs.office import DAY, write_site
from tests.tuning.helpers import SPACE, learner, lines, outcomes, wait_for

distributed = pytest.importorskip("distributed")

ROOT = Path(__file__).parents[2]
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and the two workers' processes."""
    processes = []

    def dask(*arguments):
        environment = os.environ | {"PYTHONPATH": str(ROOT), "DASK_TEMPORARY_DIRECTORY": str(tmp_path)}
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        processes.append(subprocess.Popen(command, env=environment, cwd=tmp_path))
        return processes[-1]

    card = tmp_path / "scheduler.json"
    try:
        dask("scheduler", "--port", "0", "--scheduler-file", card)
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        address = json.loads(card.read_text())["address"]
        workers = [dask("worker", address, "--nthreads", "1", "--no-nanny") for _ in range(2)]
        with distributed.Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_a_cluster_that_loses_a_worker_midway_gives_the_same_study(cluster, tmp_path):
    address, workers = cluster
    log = tmp_path / "log"

    def started_by(worker):
        return sum(line.startswith(f"{worker.pid} ") for line in lines(log))

    with open_executor(cluster=address) as executor, ThreadPoolExecutor(1) as driver:
        objective = partial(learner, log=log, pause=0.02)
        running = driver.submit(minimize, objective, SPACE, executor=executor, store=tmp_path / "study.db")
        wait_for(lambda: running.done() or min(map(started_by, workers)) >= 4)
        assert not running.done()
        workers[0].kill()
        search = running.result(timeout=120)
    assert_frame_equal(outcomes(search), outcomes(minimize(learner, SPACE)))


def test_sites_are_all_planned_though_a_worker_is_lost(cluster, tmp_path):
    address, workers = cluster
    sites = [write_site(tmp_path / name, forecast={"model": "seasonal_naive"}) for name in "abcdef"]
    with ThreadPoolExecutor(1) as driver:
        running = driver.submit(gridcast.plan_sites, sites, tmp_path / "plans", DAY, soc=0.5, cluster=address)
        wait_for(lambda: running.done() or any(tmp_path.glob("*/models")))
        assert not running.done()
        workers[0].kill()
        plans = running.result(timeout=240)
    assert len({made.cost.total for made in plans.values()}) == 1
    assert len(list(tmp_path.glob("plans/*/plan.csv"))) == 6
