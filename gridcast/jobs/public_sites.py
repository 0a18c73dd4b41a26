"""Public real sites as ready site folders."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from gridcast.jobs.site_text import SiteDraft
from gridcast_core.errors import UserError
from gridcast_core.files import csv_text
from gridcast_core.outputs import write_outputs
from gridcast_datasets.public import SITES, PublicSite, download_history, public_site


@dataclass(frozen=True)
class Dataset:
    """A public site's measurements, and a site file with an example battery and tariff."""

    site: PublicSite
    history: pd.DataFrame
    site_text: str

    def save(self, folder: Path | str) -> Path:
        """Write history.csv and site.toml, and return the site file. One that is there already is kept."""
        site_file, source = Path(folder, "site.toml"), Path(folder, "SOURCE.txt")
        credit = f"{self.site.summary}\n{self.site.credit}\n".encode()
        fetched_before = source.is_file() and source.read_bytes() == credit
        is_taken = any(path.exists() for path in (site_file, source, Path(folder, "history.csv")))
        if is_taken and not fetched_before:
            raise UserError(f"{folder} holds another site's files. Name another folder with --out.")
        new_site = {} if site_file.exists() else {"site.toml": self.site_text}
        write_outputs(folder, {"history.csv": csv_text(self.history), "SOURCE.txt": credit, **new_site})
        return site_file


def list_datasets() -> pd.DataFrame:
    """Return the public sites by name, with what each holds and who published it."""
    rows = {name: {"summary": site.summary, "credit": site.credit} for name, site in SITES.items()}
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("name")


def fetch_dataset(name: str, mirror: str | Path | None = None) -> Dataset:
    """Download a public site. `mirror` is an address or a folder that holds its original files."""
    site = public_site(name)
    with TemporaryDirectory() as downloads:
        history = download_history(site, Path(downloads), str(mirror) if mirror else None)
    draft = SiteDraft(
        name=f"{site.name} (example battery and tariff)",
        timezone=site.timezone,
        history=[{"path": "history.csv"}],
        example_battery_kwh=site.battery_kwh,
        has_prices="price_per_kwh" in history,
        country=site.country,
        latitude=site.latitude,
        longitude=site.longitude,
        currency=site.currency,
        comments=[
            site.summary,
            f"Measured data: {site.credit}",
            "The battery and the tariff are examples, and the coordinates are approximate.",
            f"Try: gridcast plan site.toml --day {site.example_day} --soc 0.5",
        ],
    )
    return Dataset(site, history, draft.text())
