"""The same history under several tariffs, with the battery and without it."""

from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from gridcast.inputs import Inputs, load_inputs
from gridcast.results.tariff_comparison import OWN, TariffComparison
from gridcast.runtime.fetched_prices import with_past_prices
from gridcast.site import Site, as_site
from gridcast.studies.life import without_battery
from gridcast.studies.lifetime import CASH, live
from gridcast.studies.operators import Day, Planner
from gridcast.studies.period import missing_seasons, recorded_period, repeated_days, with_years_from
from gridcast.times import parse_day
from gridcast_core.errors import UserError
from gridcast_core.files import read_toml
from gridcast_core.names import column_name
from gridcast_core.progress import track
from gridcast_core.settings import listed, word
from gridcast_datasets.currencies import currency_code
from gridcast_scheduler.tariff import Tariff

MOST_TARIFFS, MOST_DAYS = 100, 3660


def compare_tariffs(
    site: Site | Path | str,
    files: Path | str | Sequence[Path | str],
    start: date | str | None = None,
    days: int | None = None,
    *,
    cache: Path | str | None = None,
    history: pd.DataFrame | None = None,
) -> TariffComparison:
    """Replay the history under the site's tariff and each file's, with plans that are made for that tariff.

    A file is a URDB record in JSON, or TOML with a `[tariff]` table. The days are the latest whole year that
    all tariffs have prices for, or else `days` from `start`.
    """
    site = as_site(site)
    paths = [Path(file).absolute() for file in listed(files)]
    if not 1 <= len(paths) <= MOST_TARIFFS:
        raise UserError(f"A comparison takes 1 to {MOST_TARIFFS} tariff files, not {len(paths)}.")
    if (start is None) != (days is None) or not 1 <= (1 if days is None else days) <= MOST_DAYS:
        raise UserError(f"Give both --start and --days, from 1 to {MOST_DAYS:,}, or neither.")
    stems = [OWN, *(path.stem for path in paths)]
    sites = {OWN: site} if site.tariff else {}
    sites |= {path.stem if stems.count(path.stem) == 1 else str(path): _under(site, path) for path in paths}
    currency = _currency(sites)
    inputs = {name: with_past_prices(load_inputs(each, history)) for name, each in sites.items()}
    first, count = (parse_day(start, site.timezone), days) if start and days else _shared_days(inputs)

    rows, notes = {}, list[str]()
    with TemporaryDirectory() as scratch:  # so that the tariffs share their forecasts in any case
        for name, each in track(list(inputs.items()), "Replaying the tariffs"):
            try:
                recorded = recorded_period(each, first, count, site.life.retrain_days, Path(cache or scratch))
            except UserError as error:
                raise UserError(f"{name}: {error}") from None
            rows[name] = _costs(with_years_from(each.site, first), recorded.days)
            tariff = each.site.required_tariff()
            notes += missing_seasons(each, first, count)
            notes += [*tariff.hidden_peaks(each.step), *(f"{name}: {said}" for said in tariff.remarks)]
            notes += recorded.notes
            if failed := rows[name]["failed_plans"]:
                notes.insert(0, f"{name}: {failed:g} plans could not be made, so its bill may be too high.")
    table = pd.DataFrame(rows).T.rename_axis("tariff").sort_values("total", kind="stable")
    span = first, first + timedelta(days=count - 1)
    return TariffComparison(site, table, currency, span, list(dict.fromkeys(notes)), tuple(paths))


def _under(site: Site, path: Path) -> Site:
    """Return the site with a file's tariff, and with the price feeds that it has or uses."""
    content = {"urdb": str(path)} if path.suffix.lower() == ".json" else read_toml(path)
    tables = {word(key): value for key, value in content.items()}
    tariff = Tariff.parse(tables.get("tariff", content), path)
    used = [feed for feed in site.prices if feed.column in map(column_name, tariff.columns)]
    return Site.parse(dict(site) | {"tariff": tariff, "prices": tables.get("prices", used)}, path)


def _currency(sites: dict[str, Site]) -> str:
    named = [each.required_tariff().currency for each in sites.values() if each.required_tariff().currency]
    if len(codes := sorted({currency_code(currency) for currency in named})) > 1:
        raise UserError(f"The tariffs are in {' and '.join(codes)}. Give all of them in one currency.")
    return named[0] if named else ""


def _shared_days(inputs: dict[str, Inputs]) -> tuple[date, int]:
    spans = [repeated_days(each, most_years=1) for each in inputs.values()]
    first = max(first for first, _ in spans)
    end = min(first + timedelta(days=count) for first, count in spans)
    if end <= first:
        raise UserError(
            "The tariffs' latest prices are for different days. Choose some with --start and --days."
        )
    return first, (end - first).days


def _costs(site: Site, days: Sequence[Day]) -> dict[str, float]:
    before = live(without_battery(site), days, len(days))[0]
    after = live(Planner(site), days, len(days))[0] if site.battery else before
    bare, paid, wear = before[CASH].sum(), after[CASH].sum(), after["wear"].sum()
    return {
        "bill_without_battery": bare.sum(),
        "bill": paid.sum(),
        "saving": bare.sum() - paid.sum(),
        "wear": wear,
        "total": paid.sum() + wear,
        **{part: paid[part] for part in CASH},
        "peak_kw_without_battery": before["peak_kw"].max(),
        "peak_kw": after["peak_kw"].max(),
        "failed_plans": after["failed_plans"].sum(),
    }
