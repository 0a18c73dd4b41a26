"""The manual's examples run, its links lead somewhere, and its references match the code."""

import re
import runpy
import shlex
import sys
import tomllib
from datetime import date
from functools import partial
from pathlib import Path

import pytest
from typer.main import get_command

import gridcast
from docs.reference.generate import pages
from gridcast import times
from gridcast.cli.app import app
from gridcast.forecast import fitting
from gridcast_core.files import csv_text
from tests.jobs.office import at, history, run, settings, write_site

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md")), *sorted(ROOT.glob("examples/**/*.md"))]
GUIDES = sorted(ROOT.glob("docs/guides/*.md"))
each = partial(pytest.mark.parametrize, "page", ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, text) for language, text in found if language in languages]


def commands(text):
    lines = (line.removeprefix("$ ") for line in text.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("gridcast ")]


def having(*languages):
    return [page for page in PAGES if blocks(page, *languages)]


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    """A folder with an office's export, at noon on its last day. Networks train for a moment only."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(times, "now", lambda zone: at("2025-06-17 12:00").tz_convert(zone))
    monkeypatch.setattr(fitting, "train_member", partial(briefly, fitting.train_member))
    frame = history(date(2025, 5, 1), date(2025, 6, 17)).loc[:"2025-06-17 11:00"]
    (tmp_path / "export.csv").write_text(csv_text(frame.drop(columns="price_per_kwh")))
    return frame


def briefly(train_member, samples, settings):
    return train_member(samples, settings.model_copy(update={"epochs": 1, "epoch_batches": 2, "trees": 5}))


@each(GUIDES)
def test_a_guide_can_be_followed_from_top_to_bottom(page, workplace):
    names = {}
    for language, text in blocks(page, "console", "python"):
        if language == "python":
            exec(text, names)
        for arguments in commands(text):
            assert run(*arguments) == 0, arguments


@each([page for page in having("python") if page not in GUIDES])
def test_python_examples_run(page, workplace, tmp_path):
    write_site(tmp_path, workplace, tariff={"import_price": 0.2})
    names = {}
    for _, text in blocks(page, "python"):
        exec(text, names)


@each(having("console"))
def test_commands_take_the_options_shown(page):
    for arguments in (line for _, text in blocks(page, "console") for line in commands(text)):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[arguments.pop(0)]
        command.make_context("gridcast", arguments)


@each(having("toml"))
def test_site_file_examples_are_valid(page):
    for _, text in blocks(page, "toml"):
        gridcast.Site.parse(settings() | tomllib.loads(text), page.name)


@each(PAGES)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_references_are_up_to_date():
    for name, text in pages().items():
        assert (ROOT / "docs/reference" / name).read_text("utf-8") == text, "run docs/reference/generate.py"


def test_the_demo_and_the_examples_run(workplace, monkeypatch, capsys):
    assert run("demo") == 0
    assert "simulated" in Path("out/demo/report.html").read_text("utf-8")
    monkeypatch.setattr(sys, "argv", ["follow_plan.py", "out/demo/site.toml", "out/demo/plan.csv"])
    for example in sorted(ROOT.glob("examples/*.py")):
        capsys.readouterr()
        runpy.run_path(str(example), run_name="__main__")
        assert capsys.readouterr().out
