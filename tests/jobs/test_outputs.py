"""No command overwrites a file that it or a site reads, and nothing leaks or stays behind."""

import os
import subprocess
import sys

import psutil
import pytest

from gridcast_core.files import csv_text, write_files
from tests.jobs.office import DAY, history, run, write_site

NAIVE = {"forecast": {"model": "seasonal_naive"}}


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


COMMANDS = {
    "the outlook": ("plan.csv", {}, ["schedule", "site.toml", "plan.csv", "--soc", 0.5]),
    "a file that is read": ("history.csv", {}, ["read", "history.csv", "--timezone", "UTC"]),
    "a neighbour's history": (
        "history.csv",
        {"history": "history.csv"},
        ["read", "meter.csv", "--timezone", "UTC"],
    ),
    "a backtest's future": (
        "forecasts.csv",
        {"future": "forecasts.csv"},
        ["backtest", "site.toml", "--start", DAY, "--days", 1],
    ),
    "a forecast's future": (
        "forecast.csv",
        {"future": "forecast.csv"},
        ["forecast", "site.toml", "--day", DAY],
    ),
    "a pattern": ("s1.csv", {"future": "s*.csv"}, ["forecast", "site.toml", "--day", DAY]),
}


@pytest.mark.parametrize(("name", "data", "command"), COMMANDS.values(), ids=COMMANDS)
def test_an_input_is_never_overwritten(tmp_path, monkeypatch, capsys, name, data, command):
    write_site(tmp_path, data={"history": "meter.csv"} | data, **NAIVE)
    (tmp_path / name).write_text(csv_text(history().loc[DAY]))
    before = contents(tmp_path)
    monkeypatch.chdir(tmp_path)
    assert run(*command, "--out", ".") == 2
    assert "is an input of" in capsys.readouterr().err
    assert contents(tmp_path) == before


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    write_files(tmp_path, {"state.json": "old"})
    (tmp_path / "state.json").chmod(0o600)
    write_files(tmp_path, {"state.json": "new"})
    assert (tmp_path / "state.json").stat().st_mode & 0o777 == 0o600


def test_the_drafts_of_a_killed_write_are_cleared_and_those_of_a_running_one_are_not(tmp_path):
    killed = (
        "import os, pathlib, sys; from gridcast_core.files import write_files; "
        "os.fsync = lambda _: os.kill(os.getpid(), 9); write_files(pathlib.Path(sys.argv[1]), {'a': 'a'})"
    )
    subprocess.run([sys.executable, "-c", killed, tmp_path], check=False)
    assert len(list(tmp_path.glob(".writing-*"))) == 1
    running = tmp_path / f".writing-{os.getppid()}-x"
    running.mkdir()
    write_files(tmp_path, {"b": "b"})
    assert list(tmp_path.glob(".writing-*")) == [running]


def test_a_busy_worker_ends_when_its_command_is_killed():
    program = (
        "import os, time; from gridcast.executor import open_executor\n"
        "with open_executor(1) as pool:\n"
        "    print(pool.submit(os.getpid).result(), flush=True); pool.submit(time.sleep, 600).result()"
    )
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as command:
        worker = psutil.Process(int(command.stdout.readline()))
        command.kill()
        try:
            command.communicate(timeout=60)  # the pipe stays open while the worker lives
        except subprocess.TimeoutExpired:
            worker.kill()
            pytest.fail("The worker outlived its command.")


def test_escape_sequences_in_a_name_do_not_reach_the_terminal(tmp_path, capsys):
    site = write_site(tmp_path, **NAIVE)
    site.write_text(
        site.read_text().replace("Office", r"\u001b]0;Office\u0007").replace("store", r"\u001b[2J")
    )
    assert run("plan", site, "--day", DAY, "--soc", 0.05, "--out", tmp_path / "out") == 0
    printed = capsys.readouterr().out
    assert r"\x1b]0;Office\x07" in printed and "\x1b" not in printed
