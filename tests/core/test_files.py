import json

import numpy as np
import pandas as pd
import pytest

from gridcast_core.errors import UserError
from gridcast_core.files import csv_text, json_text, read_text, write_files


@pytest.mark.parametrize("name", ["東京", "−", "é", "Büro €", "plain"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_survives_however_it_was_saved(tmp_path, name, encoding):
    content = f'timezone = "Europe/Berlin"\n# the name of the site is below\nname = "{name}"\n'.encode(
        encoding, "replace"
    )
    (tmp_path / "site.toml").write_bytes(content)
    assert read_text(tmp_path / "site.toml") == content.decode(encoding)


def test_a_failed_write_leaves_earlier_files_whole(tmp_path):
    write_files(tmp_path, {"plan.csv": "old", "notes.txt": "mine"})
    (tmp_path / "report.html").mkdir()
    with pytest.raises(UserError, match=r"report\.html"):
        write_files(tmp_path, {"plan.csv": "new", "report.html": "new"})
    assert (tmp_path / "plan.csv").read_text() == "old"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["notes.txt", "plan.csv", "report.html"]


def test_the_doubled_hour_is_written_with_both_offsets():
    index = pd.date_range("2025-10-26 00:00Z", periods=2, freq="h", name="timestamp")
    table = pd.DataFrame({"grid_kw": [-0.0, -1.5]}, index.tz_convert("Europe/Berlin"))
    assert csv_text(table).splitlines() == [
        "timestamp,grid_kw",
        "2025-10-26T02:00:00+02:00,0",
        "2025-10-26T02:00:00+01:00,-1.5",
    ]


def test_text_never_becomes_a_spreadsheet_formula():
    assert csv_text(pd.DataFrame({"=1+1_kw": ["@SUM(A1)"]})).splitlines() == ["'=1+1_kw", "'@SUM(A1)"]


def test_json_holds_no_nan():
    text = json_text({"irr": np.nan, "days": np.arange(2), "at": pd.Timestamp("2025-01-01", tz="UTC")})
    assert json.loads(text) == {"irr": None, "days": [0, 1], "at": "2025-01-01T00:00:00+00:00"}
