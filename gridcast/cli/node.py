"""`gridcast node`: export a model for a microcontroller, send it to one, and check its answers."""

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from gridcast.cli.options import Cluster, Out, Seed, SiteFile, Target, Workers
from gridcast.cli.terminal import say

if TYPE_CHECKING:
    from gridcast.results.node import NodeExport

app = typer.Typer()
node = typer.Typer(help="Run a compact forecaster on an ESP32.", no_args_is_help=True)
app.add_typer(node, name="node")

EXPORT_FOLDER = Path("out/node")
MODEL_HELP = "A .gcm file, or an export's folder."
SerialPort = Annotated[
    str,
    Option(
        "--port", metavar="PORT", help="As /dev/ttyUSB0, COM3 or socket://127.0.0.1:5555.", show_default=False
    ),
]
Baud = Annotated[int, Option(min=1, help="The port's speed.")]


@node.command()
def export(
    site: SiteFile,
    target: Target = "load_kw",
    cell: Annotated[str, Option(help="gru, rnn or lstm.")] = "gru",
    units: Annotated[str, Option(help="The width of each of 1 to 4 layers, from 12 to 36.")] = "32",
    lags: Annotated[int, Option(help="How many readings a forecast is made from.")] = 12,
    horizon: Annotated[int, Option(help="How many steps ahead to forecast.")] = 4,
    scaling: Annotated[
        str, Option(help="recent follows the latest readings; fixed is the paper's.")
    ] = "recent",
    time_of_day: Annotated[
        bool, Option("--time-of-day", help="With fixed scaling, feed the time too.")
    ] = False,
    pretrained: Annotated[bool, Option(help="Start a GRU 32 from the shipped weights.")] = True,
    max_gap: Annotated[int, Option(help="Missing readings in a row that the node bridges.")] = 3,
    epochs: Annotated[int, Option(help="The most epochs, of up to 4,096 windows each.")] = 60,
    learning_rate: Annotated[float, Option(help="Adam's rate at the start.")] = 0.01,
    dropout: Annotated[float, Option(help="The share of outputs dropped in training.")] = 0.0,
    optimizer: Annotated[
        str | None, Option(help="Search for the network with this optimizer, such as doavns.")
    ] = None,
    trials: Annotated[
        int | None, Option(min=1, help="Networks to try in a search.", show_default="20")
    ] = None,
    flash_kb: Annotated[float | None, Option(help="The most that the model may take in flash.")] = None,
    ram_kb: Annotated[float | None, Option(help="The most that a forecast may take in RAM.")] = None,
    tflite: Annotated[
        bool | None, Option(help="Write a TensorFlow Lite model.", show_default="if that extra is installed")
    ] = None,
    tflite_16x8: Annotated[bool, Option("--tflite-16x8", help="Write a 16x8 one too.")] = False,
    seed: Seed = 0,
    workers: Workers = None,
    cluster: Cluster = None,
    out: Out = EXPORT_FOLDER,
) -> None:
    """Train a compact network, and write its model, its firmware and the proof that they match."""
    from gridcast.executor import open_executor
    from gridcast.jobs.node import export_node
    from gridcast.site import load_site

    parallel = (optimizer or trials) and (cluster or workers != 1)
    with open_executor(workers, cluster) if parallel else nullcontext() as executor:
        result = export_node(
            load_site(site),
            target,
            optimizer=optimizer,
            trials=trials,
            with_tflite=tflite,
            tflite_16x8=tflite_16x8,
            executor=executor,
            store=out / "search.db",
            cell=cell,
            units=units,
            lags=lags,
            horizon=horizon,
            scaling=scaling,
            time_of_day=time_of_day,
            pretrained=pretrained,
            max_gap=max_gap,
            epochs=epochs,
            learning_rate=learning_rate,
            dropout=dropout,
            flash_kb=flash_kb,
            ram_kb=ram_kb,
            seed=seed,
        )
    result.save(out)
    say(_summary(result))
    say(f"Wrote {out}. {out / 'firmware' / 'README.md'} says how to build and run it.")


@node.command()
def push(
    port: SerialPort,
    model: Annotated[Path, Argument(metavar="MODEL", help=MODEL_HELP)] = EXPORT_FOLDER,
    baud: Baud = 115_200,
    force: Annotated[bool, Option("--force", help="Even if the node is fed something else now.")] = False,
) -> None:
    """Send a model to a running node. If that fails, the node keeps its old one."""
    from gridcast.jobs.node_link import push_node

    info = push_node(model, port, baud=baud, force=force)
    say(
        f"The node on {port} now forecasts {info['target']} with model {info['checksum']} "
        f"({info['cell'].upper()} {info['units']}, {info['kernel']}), from slot {info['slot']}."
    )


@node.command()
def check(
    site: SiteFile,
    port: SerialPort,
    model: Annotated[Path, Option("--model", metavar="MODEL", help=MODEL_HELP)] = EXPORT_FOLDER,
    readings: Annotated[int, Option(min=1, help="How many of the latest readings to send.")] = 200,
    baud: Baud = 115_200,
    out: Out = Path("out/check"),
) -> None:
    """Stream history through a node and compare its answers with this machine's. Exits with 1 if they differ.

    The node forgets the readings that it had, and its clock is set.
    """
    from gridcast.jobs.node_link import check_node
    from gridcast.site import load_site

    result = check_node(load_site(site), model, port, readings=readings, baud=baud)
    result.save(out)
    table = out / "check.csv"
    if not result.agrees:
        say(f"The node DIFFERS on {result.mismatches} of {len(result.table)} readings. See {table}.")
        raise typer.Exit(1)
    how = f"to within {result.largest_difference:.2g}" if result.largest_difference else "bit for bit"
    say(f"The node matches this machine {how}, on all {result.forecasts} forecasts. Wrote {table}.")


def _summary(result: "NodeExport") -> str:
    manifest = result.manifest
    test, shape = manifest["periods"]["test"], result.settings.shape
    lines = [
        f"{shape} for {manifest['target']}: {shape.lags} readings in, {shape.horizon} out, "
        f"{shape.parameters:,} parameters, {shape.ram_bytes:,} bytes of RAM.",
        f"On {test['windows']:,} held-out forecasts, {test['first']:%Y-%m-%d} to {test['last']:%Y-%m-%d}:",
        f"  {'':16}{'RMSE':>12}{'MAE':>12}{'bytes':>10}",
    ]
    for name, form in manifest["forms"].items():
        size = f"{form['bytes']:,}" if "bytes" in form else ""
        lines.append(f"  {name:16}{form['rmse']:12.5g}{form['mae']:12.5g}{size:>10}".rstrip())
    lines.append(f"  {'Minutes ahead':16}{'RMSE':>12}{'persistence':>14}{'usual day':>12}{'above 90%':>12}")
    for lead in manifest["leads"]:
        above = f"{lead['above_upper']:.0%}" if "above_upper" in lead else ""
        lines.append(
            f"  {lead['lead_minutes']:<16g}{lead['rmse']:12.5g}{lead['persistence_rmse']:14.5g}"
            f"{lead['usual_day_rmse']:12.5g}{above:>12}".rstrip()
        )
    if shape.recent and (result.forecasts["actual"] == manifest["lowest"]).any():
        lines.append("  Readings of zero can pass no quantile, and are left out of the last column.")
    if ran := [port for port, outcome in manifest["firmware_checks"].items() if outcome["ran"]]:
        lines.append(f"The compiled firmware gives these same answers on: {', '.join(ran)}.")
    return "\n".join([*lines, *(f"Note: {note}" for note in result.notes)])
