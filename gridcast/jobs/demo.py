"""The whole job on the built-in, simulated office."""

from pathlib import Path

from gridcast.jobs.plan import plan
from gridcast.results.day_plan import DayPlan
from gridcast.site import load_site
from gridcast.times import now
from gridcast_core.errors import UserError
from gridcast_core.files import write_files
from gridcast_datasets.demo import TIMEZONE, demo_files


def demo(folder: Path | str) -> DayPlan:
    """Write the simulated office's files into `folder`, and plan its tomorrow from now on."""
    folder, issued_at = Path(folder), now(TIMEZONE)
    files = demo_files(issued_at.date(), issued_at)
    site_file = folder / "site.toml"
    is_earlier_demo = site_file.is_file() and site_file.read_bytes() == files["site.toml"].encode()
    if not is_earlier_demo and (taken := [name for name in files if (folder / name).exists()]):
        raise UserError(f"The demo would replace {folder / taken[0]}. Give another folder with --out.")
    write_files(folder, files)
    return plan(load_site(site_file), issued_at=issued_at, soc=0.5)
