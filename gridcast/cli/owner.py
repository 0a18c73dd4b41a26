"""The commands that answer an owner's questions."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from gridcast.cli.options import Cluster, Out, SiteFile, Workers
from gridcast.cli.terminal import say
from gridcast_core.errors import UserError

app = typer.Typer()


@app.command()
def size(
    site_file: SiteFile,
    quote: Annotated[
        list[str] | None,
        Option(metavar="KWH:KW[:COST]", help="Also try this battery, as 200:100:95000. Repeat for more."),
    ] = None,
    out: Out = Path("out/size"),
    workers: Workers = None,
    cluster: Cluster = None,
) -> None:
    """Choose a battery's capacity and power by net present value, and judge real quotes."""
    import gridcast
    from gridcast.report.page import number

    quotes = [_quote(text) for text in quote or ()]
    site = gridcast.load_site(site_file)
    study = gridcast.size(site, quotes, cache=out / "cache", workers=workers, cluster=cluster)
    study.save(out)
    say(study.recommendation)
    heads = {"cost": "Price", "break_even_cost": "Break-even", "saving": "Saving", "saving_bound": "Bound"}
    heads |= {"npv": "NPV"}
    if study.candidates:
        say(f"{'kWh':>8}{'kW':>8}" + "".join(f"{head:>12}" for head in heads.values()))
    for figures in (candidate.figures for candidate in study.candidates):
        amounts = "".join(f"{number(figures[key]):>12}" for key in heads)
        say(f"{figures['capacity_kwh']:8g}{figures['power_kw']:8g}{amounts}  {figures['name']}")
    say(*(f"Note: {note}" for note in study.notes), f"Wrote {out / 'report.html'}")


def _quote(text: str) -> dict[str, str]:
    if len(parts := text.split(":")) not in (2, 3):
        raise UserError(f"'{text}' is not a quote. Give kWh, kW and the installed price, as 200:100:95000.")
    return dict(zip(("capacity_kwh", "power_kw", "cost"), parts, strict=False))
