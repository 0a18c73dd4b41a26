"""The command that pretrains the graph network."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from gridcast.cli.options import Seed
from gridcast.cli.terminal import say

app = typer.Typer()


@app.command()
def pretrain(
    corpus: Annotated[
        Path,
        Argument(metavar="CORPUS", help="A folder with buildings.csv, or a long table.", show_default=False),
    ],
    out: Annotated[
        Path, Option(metavar="FILE", help="The weights file to write, or a folder for it.")
    ] = Path("out/pretrain/weights.safetensors"),
    start_from: Annotated[
        str | None,
        Option(
            metavar="FILE", help="Train these weights further: `shipped`, or a file.", show_default="none"
        ),
    ] = None,
    steps: Annotated[
        int | None,
        Option(
            min=1, help="Gradient steps.", show_default="those of the shipped weights; 1000 with --start-from"
        ),
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The buildings' time zone, where the corpus gives none.")
    ] = None,
    country: Annotated[
        str | None, Option(metavar="CODE", help="Whose holidays they keep, where the corpus does not say.")
    ] = None,
    seed: Seed = 0,
    licence: Annotated[str | None, Option(metavar="TEXT", help="A licence to record in the file.")] = None,
) -> None:
    """Train the graph network on many buildings. Run it again to resume."""
    from gridcast.jobs.pretrain import pretrain as run

    settings = {"seed": seed} | ({"steps": steps} if steps else {})
    result = run(corpus, out, timezone, country, start_from, settings, licence)
    resumed = f", resumed at step {result.resumed_at:,}" if result.resumed_at else ""
    minutes, path = result.cpu_seconds / 60, result.weights.resolve().as_posix()
    say(f"{result.steps:,} steps on {result.buildings} buildings in {minutes:.1f} CPU minutes{resumed}.")
    say(f"Training loss: {result.losses[0]:.4f} at first, {result.losses[-1]:.4f} at the end.")
    say(f'Wrote {result.weights}. To use it, set weights = "{path}" under [forecast].')
