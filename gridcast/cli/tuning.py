"""`tune` and `compare-optimizers`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import gridcast
from gridcast.cli.options import Cluster, Out, Seed, SiteFile, Target, Workers
from gridcast.cli.terminal import say

app = typer.Typer()

STORE = "study.db"
Model = Annotated[
    str | None, Option(metavar="NAME", help="The network to tune.", show_default="the site's, or rbagcn")
]
Population = Annotated[int, Option(min=4, max=1000, help="Trials in one generation, which run in parallel.")]
PaperSpace = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="A paper's ranges: building, green, nas or tinyml.",
        show_default="around the present settings",
    ),
]
TestStart = Annotated[
    str | None,
    Option(metavar="DATE", help="No trial sees this day or later ones.", show_default="the last days"),
]


@app.command()
def tune(
    site: SiteFile,
    target: Target = "load_kw",
    model: Model = None,
    optimizer: Annotated[
        str, Option(metavar="NAME", help="ggo, ihow, doavns, pdo, ga, pso, de, tpe, random and 16 more.")
    ] = "ggo",
    trials: Annotated[
        int | None, Option(min=1, help="Stop after this many trials.", show_default="30 without --minutes")
    ] = None,
    minutes: Annotated[float | None, Option(help="Stop searching after this long.")] = None,
    seed: Seed = 0,
    population: Population = 6,
    space: PaperSpace = None,
    tl_dss: Annotated[
        bool, Option("--tl-dss", help="Search a recurrent network's shape in stages, inheriting weights.")
    ] = False,
    test_start: TestStart = None,
    test_days: Annotated[
        int | None, Option(min=0, help="Days held back to score the result once.", show_default="28")
    ] = None,
    workers: Workers = None,
    cluster: Cluster = None,
    out: Out = Path("out/tune"),
) -> None:
    """Search for better forecast settings. Run it again to resume or extend the search."""
    tuning = gridcast.tune(
        gridcast.load_site(site),
        target,
        model,
        optimizer=optimizer,
        trials=trials,
        minutes=minutes,
        seed=seed,
        population=population,
        space=space,
        tl_dss=tl_dss,
        test_start=test_start,
        test_days=test_days,
        store=out / STORE,
        workers=workers,
        cluster=cluster,
    )
    tuning.save(out)
    search = tuning.search
    resumed = f", {search.resumed} of them from an earlier run" if search.resumed else ""
    say(f"Tuned {tuning.model} for {tuning.target} in {len(search.records)} trials{resumed}. Pinball loss:")
    line = "  {} {} to {}: {:.3f}% before, {:.3f}% tuned"
    say(line.format("validation", *tuning.validation, search.records[0].value, search.value))
    if tuning.test and tuning.test_scores is not None:
        say(line.format("test      ", *tuning.test, *tuning.test_scores["pinball_pct"]))
    say(*tuning.notes, f"Wrote trials.csv, best.toml and report.html to {out}.")


@app.command()
def compare_optimizers(
    site: SiteFile,
    target: Target = "load_kw",
    model: Model = None,
    optimizer: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Repeat it, or use commas.", show_default="ggo,tpe,random"),
    ] = None,
    seeds: Annotated[int, Option(min=3, max=1000, help="Searches with each optimizer.")] = 10,
    trials: Annotated[int, Option(min=1, help="Trials in each search.")] = 30,
    population: Population = 6,
    space: PaperSpace = None,
    test_start: TestStart = None,
    workers: Workers = None,
    cluster: Cluster = None,
    out: Out = Path("out/compare-optimizers"),
) -> None:
    """Tune with several optimizers over many seeds, and test whether they differ. It resumes."""
    comparison = gridcast.compare_optimizers(
        gridcast.load_site(site),
        ",".join(optimizer or ["ggo", "tpe", "random"]).split(","),
        target,
        model,
        seeds=seeds,
        trials=trials,
        population=population,
        space=space,
        test_start=test_start,
        store=out / STORE,
        workers=workers,
        cluster=cluster,
    )
    comparison.save(out)
    say(comparison.subject)
    say(comparison.tests.summary.drop(columns="shapiro_p").round(4).to_string(index_names=False))
    say(*comparison.tests.findings, f"Wrote report.html and its tables to {out}.")
