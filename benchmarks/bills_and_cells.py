"""How closely bills and cell models agree with their peers and with measurements.

GRIDCAST_DATA=FOLDER python -m benchmarks.bills_and_cells
"""

import os
from pathlib import Path

import numpy as np

from gridcast_scheduler.ageing import CELLS
from tests.ageing.profiles import REFERENCE, aged, calendar_errors
from tests.tariff.pysam import ACCEPTED, gridcast_bill, pysam_bill, real_year


def main(data_folder):
    year = real_year(data_folder)
    print("| Record | PySAM, load alone | Difference | PySAM, with 40% of the PV | Difference |")
    print("|---|---|---|---|---|")
    for name in ACCEPTED:
        cells = []
        for pv_share in (0, 0.4):
            case = data_folder / f"tariffs/{name}.json", year["load_kw"], pv_share * year["pv_kw"]
            theirs = pysam_bill(*case)
            cells += [f"{theirs:,.2f}", f"{gridcast_bill(*case) / theirs - 1:z.4%}"]
        print(f"| {name} | {' | '.join(cells)} |")

    ours = [
        aged(row.cell, row.profile, row.day // 365).health(CELLS[row.cell]) for row in REFERENCE.itertuples()
    ]
    errors = (
        (REFERENCE["capacity"] - ours)
        .abs()
        .groupby([REFERENCE[key] for key in ("cell", "package", "tolerance")])
    )
    print("\n| Cell | Peer | Cases | Largest difference | Tolerance |\n|---|---|---|---|---|")
    for (cell, package, tolerance), error in errors:
        print(f"| {cell} | {package} | {len(error)} | {100 * error.max():.2f} | {100 * tolerance:g} |")
    measured = calendar_errors(data_folder)
    print(
        f"\n{len(measured)} measured points up to 40 C: RMSE {100 * np.sqrt(np.mean(measured**2)):.2f} points"
    )


if __name__ == "__main__":
    main(Path(os.environ["GRIDCAST_DATA"]))
