"""An operator's own files: how they are understood, and a first site file for them."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.jobs.site_text import SiteDraft
from gridcast.site import Site
from gridcast_core.days import DAY, HOUR, step_of
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, write_files
from gridcast_core.names import zone_name
from gridcast_core.outputs import write_outputs
from gridcast_core.settings import listed
from gridcast_datasets.quality import Finding, screen
from gridcast_datasets.reader import read_files
from gridcast_datasets.settings import ROLES, Source

Paths = Path | str | Sequence[Path | str]
PINNED = ("stamp", "day_first", "decimal", "counter", "sheet")
"""What one export may show and the next, shorter one may not."""
HIGHEST_EURO_PRICE = 1.0
"""No usual price of a kWh, in euros, dollars, pounds or francs, is above this."""


@dataclass(frozen=True)
class History:
    """Files as gridcast understood them."""

    frame: pd.DataFrame
    notes: tuple[str, ...]
    """What was inferred or assumed."""
    findings: list[Finding]
    """Gaps, stuck meters, spikes, and PV that does not follow the sun. The frame still holds them."""
    inferred: dict[str, Any]
    """The read options that state what was inferred about the first file."""
    others: tuple[str, ...] = ()
    """That file's headers that were given no role."""
    input_files: tuple[Path, ...] = field(default=(), repr=False, kw_only=True)

    @property
    def summary(self) -> pd.DataFrame:
        """Each column's count of values, mean, least and greatest, and the energy of those in kW."""
        frame = self.frame
        table = pd.DataFrame(
            {"values": frame.count(), "mean": frame.mean(), "min": frame.min(), "max": frame.max()}
        )
        return table.assign(kwh=frame.filter(regex="_kw$").sum() * (step_of(frame.index) / HOUR))

    def save(self, folder: Path | str) -> None:
        """Write history.csv."""
        write_outputs(folder, {"history.csv": csv_text(self.frame)}, self.input_files)


@dataclass(frozen=True)
class NewSite:
    """A site file that has just been written."""

    path: Path
    history: History
    day: date | None
    """The last whole day of a history that is too old to plan tomorrow from."""


def read(
    paths: Paths,
    timezone: str,
    *,
    also: Paths = (),
    latitude: float | None = None,
    longitude: float | None = None,
    **options: Any,
) -> History:
    """Read meter exports with the given read options, and `also` price or weather files without them."""
    try:
        timezone = zone_name(timezone)
    except ValueError as error:
        raise UserError(str(error)) from None
    sources = [Source.parse(source, "The read options") for source in _sources(paths, also, options)]
    reading = read_files(sources, timezone)
    if not set(ROLES.values()) & set(reading.frame) and not any(source.columns for source in sources):
        raise _no_load(sources[0].path, reading.frame, reading.others)
    findings = screen(reading.frame, latitude, longitude)[1]
    given = tuple(source.path.absolute() for source in sources)
    return History(
        reading.frame, reading.notes, findings, reading.inferred, reading.others, input_files=given
    )


def init_site(
    paths: Paths,
    timezone: str | None = None,
    folder: Path | str = ".",
    *,
    also: Paths = (),
    name: str | None = None,
    country: str | None = None,
    latitude: float | None = None,
    longitude: float | None = None,
    currency: str | None = None,
    import_price: float | None = None,
    export_price: float | None = None,
    battery_kwh: float | None = None,
    battery_kw: float | None = None,
    battery_cost_per_kwh: float | None = None,
    **options: Any,
) -> NewSite:
    """Write a commented site.toml for meter exports. An existing one is never overwritten.

    What is not given becomes a labelled example. Without a time zone, that line is left to fill in.
    """
    target = Path(folder, "site.toml")
    if os.path.lexists(target):
        raise UserError(
            f"{target} exists, and init never overwrites one. Edit it, or name another folder with --out."
        )
    try:
        history = read(paths, timezone or "UTC", also=also, latitude=latitude, longitude=longitude, **options)
    except UserError as error:
        raise UserError(
            f"{error}{'' if timezone else ' No --timezone was given, so UTC was tried.'}"
        ) from None
    first = Path(listed(paths)[0])
    if "load_kw" not in history.frame or history.frame["load_kw"].isna().all():
        raise _no_load(first, history.frame, history.others)
    load_kw, has_prices = history.frame["load_kw"].dropna(), "price_per_kwh" in history.frame
    usual_price = import_price or (history.frame["price_per_kwh"].median() if has_prices else 0)
    if currency is None and usual_price > HIGHEST_EURO_PRICE:
        raise UserError(
            f"A kWh costs about {usual_price:g}, so examples in euros or dollars would not "
            "fit. Name the currency with --currency. If that price is in cents, give it in whole units."
        )
    pinned = {key: history.inferred[key] for key in PINNED if key in history.inferred}
    sources = _sources(paths, also, pinned | _given(options))
    zone = timezone and zone_name(timezone)
    text = SiteDraft(
        name=name or f"{Path(folder).resolve().name}: {first.name.split('.')[0]}",
        timezone=zone,
        history=[source | {"path": _from_folder(source["path"], Path(folder))} for source in sources],
        example_battery_kwh=float(f"{max(2 * load_kw.quantile(0.95), 1):.1g}"),
        has_prices=has_prices,
        country=country or _country_of(zone),
        latitude=latitude,
        longitude=longitude,
        currency=currency,
        import_price=import_price,
        export_price=export_price,
        battery_kwh=battery_kwh,
        battery_kw=battery_kw,
        battery_cost_per_kwh=battery_cost_per_kwh,
        comments=history.notes if zone else (),
    ).text()
    Site.parse({"timezone": "UTC"} | tomllib.loads(text), "The options")
    write_files(Path(folder), {"site.toml": text})
    end = load_kw.index[-1] + step_of(history.frame.index)
    is_old = pd.Timestamp.now("UTC") - end > 7 * DAY
    return NewSite(target, history, end.date() - timedelta(days=1) if is_old else None)


def _given(options: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value not in (None, [], ())}


def _sources(paths: Paths, also: Paths, options: dict[str, Any]) -> list[dict[str, Any]]:
    meters = [{"path": Path(path)} | _given(options) for path in listed(paths)]
    return meters + [{"path": Path(path)} for path in listed(also)]


def _no_load(path: Path, frame: pd.DataFrame, others: Sequence[str]) -> UserError:
    known = [name for name in frame.columns if name in ROLES.values()]
    if not others:
        return UserError(
            f"{path.name} holds {' and '.join(known)}, but no load. Give the building's meter export as "
            "FILE, and this one with --also. If it is the load after all, name its header with --load COLUMN."
        )
    return UserError(
        f"{path.name}: no header plainly says what is measured. Name the building's consumption with "
        "--load COLUMN, or the flows, as with --grid-import, --grid-export and --pv, or a price with "
        "--price. Add --unit kW or --unit kWh if the header has none. "
        f"The columns are: {', '.join(map(repr, others))}."
    )


def _from_folder(path: Path, folder: Path) -> str:
    """Return a path that moves with the site file if the two are near each other, and else a whole one."""
    whole, folder = path.parent.resolve() / path.name, folder.resolve()
    near = whole.is_relative_to(folder.parent.parent) and len(folder.parts) > 3
    return Path(os.path.relpath(whole, folder) if near or whole.is_relative_to(folder) else whole).as_posix()


def _country_of(timezone: str | None) -> str | None:
    import holidays

    zones = (files("tzdata") / "zoneinfo" / "zone.tab").read_text("utf-8")
    rows = (line.split("\t") for line in zones.splitlines())
    country = next((row[0] for row in rows if len(row) > 2 and row[2] == timezone), None)
    return country if country in holidays.list_supported_countries() else None
