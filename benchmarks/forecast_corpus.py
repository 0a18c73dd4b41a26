"""The corpus's three disjoint sets of buildings, and the folder that the shipped weights are trained on.

    GRIDCAST_DATA=... python benchmarks/forecast_corpus.py out/corpus

Design choices are made on the development buildings. The test buildings are only ever scored.
"""

import os
import shutil
import sys
from pathlib import Path

import pandas as pd

DEVELOPMENT = {
    "campus": {
        "bdg2": [
            *("Hog_education_Jordan", "Hog_lodging_Nikki", "Hog_office_Lizzie", "Hog_public_Gerard"),
            *("Robin_education_Megan", "Robin_lodging_Donna", "Robin_office_Gayle"),
        ],
    },
    "mixed": {
        "german": ["office_m"],
        "simbench": ["G3-M", "G4-B", "L1-A"],
        "monash": ["Building6"],
        "citylearn2022": ["Building_5"],
        "lcl": ["MAC000156", "MAC000165"],
    },
}
TEST = {
    "campus": {
        "bdg2": [
            *("Hog_assembly_Jasmine", "Hog_industrial_Mariah", "Hog_office_Bill", "Hog_office_Napoleon"),
            *("Hog_office_Valda", "Robin_education_Billi", "Robin_education_Kristopher"),
            *("Robin_education_Terrance", "Robin_lodging_Elmer", "Robin_office_Serena"),
        ],
    },
    "mixed": {
        "german": ["metalworking", "school_m"],
        "simbench": ["G0-M", "G5-A", "L2-A"],
        "monash": ["Building1"],
        "citylearn2022": ["Building_10"],
        "lcl": ["MAC000173", "MAC000181", "MAC000189"],
    },
}
EVALUATION_ONLY = "lcl"
"""Its licence has not been read."""
TRAINED_UNTIL = {"bdg2": "2016-12-31"}
"""The campuses' 2017 is kept for scoring, so that no neighbour gives away a scored day."""
SHARES = {
    "cambridge": 0.5,
    "bdg2": 0.2,
    "simbench": 0.13,
    "citylearn2022": 0.06,
    "german": 0.06,
    "monash": 0.035,
    "citylearn2022_pv": 0.015,
}
"""How often each source is drawn. By its hours alone, Cambridge would be nine tenths of the corpus."""


def folder():
    return Path(os.environ["GRIDCAST_DATA"], "corpus")


def members(suite):
    """Return (set, source, building) for each building of DEVELOPMENT or TEST."""
    return [
        (group, source, name)
        for group, sources in suite.items()
        for source, names in sources.items()
        for name in names
    ]


def write_training_corpus(out):
    out.mkdir(parents=True, exist_ok=True)
    buildings = pd.read_csv(folder() / "buildings.csv")
    held_out = [member[1:] for member in members(DEVELOPMENT) + members(TEST)]
    is_held_out = buildings.set_index(["source", "building"]).index.isin(held_out)
    buildings = buildings[~is_held_out & (buildings["source"] != EVALUATION_ONLY)]
    arrays = buildings[buildings["source"] == "citylearn2022"].assign(source="citylearn2022_pv")
    buildings = pd.concat([buildings, arrays])
    sizes = buildings.groupby("source")["source"].transform("size")
    buildings["weight"] = buildings["source"].map(SHARES) / sizes
    buildings.to_csv(out / "buildings.csv", index=False)
    for source, rows in buildings.groupby("source"):
        loads = pd.read_parquet(folder() / f"{source}.parquet", columns=list(rows["building"]))
        loads.loc[: TRAINED_UNTIL.get(source)].to_parquet(out / f"{source}.parquet")
        if rows["temperature_column"].notna().any():
            shutil.copyfile(folder() / f"{source}_temp.parquet", out / f"{source}_temp.parquet")


if __name__ == "__main__":
    write_training_corpus(Path(sys.argv[1]))
