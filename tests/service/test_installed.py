"""An installed gridcast runs outside any checkout, with its weights and its pages."""

import site
import subprocess
import sysconfig
import tomllib
import venv
from pathlib import Path

import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder

from tests.service.helpers import ZONE, command, write_site

ROOT = Path(__file__).parents[2]


def run(*words, folder=None):
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wheel(folder):
    return next(WheelBuilder(str(ROOT)).build(directory=str(folder), versions=["standard"]))


def git_url(folder):
    """A repository of the working tree's sources, so that what git ignores is left out."""
    build = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["build"]
    git = ["git", f"--git-dir={folder}", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    run("git", "init", "--bare", folder)
    run(*git, "add", "pyproject.toml", "README.md", *build["targets"]["wheel"]["packages"], folder=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--message", "Sources")
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_service_and_a_report_work_from_an_installation(source, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    home, folder = tmp_path / "venv", tmp_path / "site"
    venv.create(home)
    libraries = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    # The dependencies are borrowed. An editable gridcast is not, since their own .pth files are not read.
    (libraries / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    python, gridcast = home / "bin/python", home / "bin/gridcast"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(python, "-m", "pip", "install", *offline, source(tmp_path / "source"), folder=tmp_path)
    for package in ("gridcast", "gridcast_core", "gridcast_datasets", "gridcast_mcu", "gridcast_scheduler"):
        found = run(python, "-c", f"import {package}; print({package}.__file__)", folder=tmp_path)
        assert Path(found).is_relative_to(libraries)

    folder.mkdir()
    file = write_site(folder, pd.Timestamp.now(ZONE)).file
    file.write_text(file.read_text().replace("seasonal_naive", "rbagcn_pretrained"))
    with command("serve", file, "--out", "live", folder=folder, program=[gridcast]) as (_, client):
        reading = {"grid_kw": 30, "batteries": {"store": {"power_kw": 0, "soc": 0.5}}}
        client.post("/api/v1/readings", json=reading).raise_for_status()
        assert client.post("/api/v1/replan").json()["steps"]
        assert "function drawChart" in client.get("/").text
    assert "rbagcn_pretrained" in next(folder.rglob("model.json")).read_text()

    run(gridcast, "plan", file, "--soc", "0.5", "--out", "plan", folder=folder)
    assert "What the battery does" in (folder / "plan/report.html").read_text("utf-8")
