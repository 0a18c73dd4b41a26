"""Rebuild the benchmarks' public sites and German prices from the files in the datasets' catalogue.

    python benchmarks/fetch_data.py FOLDER [--mirror ORIGINALS]

docs/benchmarks/data.md says which benchmarks need more than these.
"""

import argparse
import gzip
from dataclasses import replace
from pathlib import Path

from gridcast_core.files import csv_text
from gridcast_datasets.public import SITES, download_history


def german_prices(read):
    """Honda's prices, which run on for two years after its readings. A history must have a load."""
    return read("de_lu_prices.csv", price="DE/LU preis", unit="EUR/MWh").assign(load_kw=0.0)


def save(table, file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(gzip.compress(csv_text(table).encode()))
    print(file)


def main(folder, mirror):
    originals = folder / "originals"
    for name, site in SITES.items():
        save(download_history(site, originals, mirror), folder / f"sites/{name}.csv.gz")
    prices = download_history(replace(SITES["honda_offenbach"], build=german_prices), originals, mirror)
    save(prices[["price_per_kwh"]], folder / "prices/de_lu_day_ahead_2021_2025.csv.gz")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mirror", help="an address or a folder that holds the original files")
    main(**vars(parser.parse_args()))
