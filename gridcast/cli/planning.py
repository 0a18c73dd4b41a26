"""The commands that make a plan: demo, plan and schedule."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import gridcast
from gridcast.cli.options import Cluster, Day, Host, IssuedAt, Out, PeakKw, Port, SiteFile, Workers
from gridcast.cli.read_options import read_options, with_read_options
from gridcast.cli.service import show_log
from gridcast.cli.terminal import say, say_written
from gridcast_core.errors import UserError

app = typer.Typer()

MOST_REASONS = 12

Soc = Annotated[
    list[str] | None,
    Option(
        metavar="[NAME=]SOC", help="The battery's charge now, from 0 to 1. With several, repeat it by name."
    ),
]
StateFile = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="An earlier plan's state.json. For several sites, the earlier --out.",
        show_default="the one in --out",
    ),
]
Fresh = Annotated[
    bool, Option("--fresh", help="Give up the state in --out, with the battery's age and the peaks in it.")
]


@app.command()
def demo(
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="The folder to write to.", show_default="out/demo, or out/demo-live"),
    ] = None,
    live: Annotated[bool, Option("--live", help="Run the office under the service, until Ctrl+C.")] = False,
    speed: Annotated[
        float, Option(min=1, max=600, help="With --live, how many times as fast as the clock.")
    ] = 1,
    host: Host = "127.0.0.1",
    port: Port = 8470,
) -> None:
    """Plan tomorrow for a simulated office, or run it live. It needs no files and no network."""
    if live:
        from gridcast.service.demo import live_demo

        show_log()
        return live_demo(out or Path("out/demo-live"), host, port, speed)
    out = out or Path("out/demo")
    return _finish(gridcast.demo(out), out)


@app.command()
def plan(
    site_files: Annotated[list[Path], Argument(metavar="SITE...", help="One site file, or several.")],
    day: Day = None,
    issued_at: IssuedAt = None,
    soc: Soc = None,
    peak_kw: PeakKw = None,
    state: StateFile = None,
    fresh: Fresh = False,
    out: Out = Path("out/plan"),
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Forecast and plan from the issue time to the end of a day, training first if needed."""
    from gridcast.runtime.state_file import state_source

    charges = _charges(soc)
    if len(site_files) == 1 and not cluster:
        site = gridcast.load_site(site_files[0])
        saved = state_source(out, state, fresh)
        day_plan = gridcast.plan(site, day, issued_at=issued_at, soc=charges, peak_kw=peak_kw, state=saved)
        _finish(day_plan, out, fresh)
        return
    if peak_kw is not None:
        raise UserError("--peak-kw suits one site. Several take their peaks from their histories or states.")
    from gridcast.jobs.many_sites import planned_in_turn, site_jobs

    jobs = site_jobs(site_files, out, day, issued_at=issued_at, soc=charges, states=state, fresh=fresh)
    failed = []
    for name, result in planned_in_turn(jobs, workers, cluster):
        if isinstance(result, Exception):
            failed.append(name)
            say(f"{name}: {result if isinstance(result, UserError) else repr(result)}", error=True)
        else:
            _summarise(result, out / name, reasons=0)
    if failed:
        raise UserError(f"{len(failed)} of {len(jobs)} sites have no new plan: {', '.join(sorted(failed))}.")


@app.command()
@with_read_options
def schedule(
    site_file: SiteFile,
    outlook: Annotated[Path, Argument(help="A table of load_kw, any generation, and prices.")],
    soc: Soc = None,
    peak_kw: PeakKw = None,
    state: StateFile = None,
    fresh: Fresh = False,
    out: Out = Path("out/schedule"),
    **options: Any,
) -> None:
    """Plan for a load and generation that you give, with no forecast."""
    from gridcast.runtime.state_file import state_source

    site = gridcast.load_site(site_file)
    saved = state_source(out, state, fresh)
    result = gridcast.schedule(
        site, outlook, soc=_charges(soc), peak_kw=peak_kw, state=saved, options=read_options(options)
    )
    _finish(result, out, fresh)


def _charges(given: list[str] | None) -> float | dict[str, float] | None:
    try:
        charges = {name: float(soc) for name, _, soc in (text.rpartition("=") for text in given or ())}
    except ValueError:
        raise UserError("--soc takes a fraction such as 0.5, or a battery's own, as in store=0.5.") from None
    return charges[""] if list(charges) == [""] else charges or None


def _finish(result: "gridcast.DayPlan", out: Path, fresh: bool = False) -> None:
    result.save(out, fresh=fresh)
    _summarise(result, out, MOST_REASONS)


def _summarise(result: "gridcast.DayPlan", out: Path, reasons: int) -> None:
    from gridcast.pages.plan import headline, span

    plan = result.plan
    say(f"{result.site.name}, {span(plan)}", *headline(plan))
    for reason in plan.reasons[:reasons]:
        say(f"  {reason.sentence}")
    if 0 < reasons < len(plan.reasons):
        say(f"  The report gives {len(plan.reasons) - reasons} more.")
    for warning in (*(shortfall.sentence for shortfall in plan.shortfalls), *result.warnings):
        say(f"Warning: {warning}")
    say_written(out / "report.html", result.notes if reasons else ())
