import runpy
import tomllib
from pathlib import Path

import pytest
from pytest import approx

import gridcast
from tests.jobs.office import run

FOLDER = Path(__file__).parents[2] / "examples" / "microgrid"


def test_the_full_microgrid_meets_every_wish_and_explains_every_device():
    site = gridcast.load_site(FOLDER / "site.toml")
    plan = gridcast.schedule(site, FOLDER / "outlook.csv", state=FOLDER / "state.json").plan
    assert (plan.status, plan.shortfalls) == ("optimal", ())
    assert plan.table.between_time("17:00", "18:45")["grid_kw"].max() <= 30 + 1e-6
    assert plan.table.between_time("01:00", "05:30")["grid_kw"].to_numpy() == approx(0)
    assert {reason.asset for reason in plan.reasons} == {asset.name for asset in site.assets}


@pytest.mark.real_data
def test_its_staff_cars_follow_the_real_sessions(data_folder, capsys):
    runpy.run_path(FOLDER / "ev_patterns.py")["main"](
        data_folder / "ev/us_workplace.csv.gz", "staff", 6, 10, 12, 15, 17
    )
    cars = tomllib.loads((FOLDER / "site.toml").read_text("utf-8"))["ev"]
    measured = [car | {"days": "workdays"} for car in tomllib.loads(capsys.readouterr().out)["ev"]]
    assert measured == [car for car in cars if "staff" in car["name"]]


def test_with_a_connection_too_small_the_command_fails_and_writes_nothing(tmp_path, capsys):
    text = (FOLDER / "site.toml").read_text("utf-8").split("[[battery]]")[0]
    (tmp_path / "site.toml").write_text(
        text.replace("import_limit_kw = 180", "import_limit_kw = 50"), "utf-8"
    )
    arguments = tmp_path / "site.toml", FOLDER / "outlook.csv", "--peak-kw", 50, "--out", tmp_path / "out"
    assert run("schedule", *arguments) == 2
    assert "smallest repair" in " ".join(capsys.readouterr().err.split())
    assert not (tmp_path / "out").exists()
