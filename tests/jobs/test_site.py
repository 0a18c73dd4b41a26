from datetime import date

import pandas as pd
import pytest

from gridcast import UserError, load_site, times

TEXT = 'name = "Büro Süd"\ntimezone = "Europe/Berlin"\n\n[data]\nhistory = "meter.csv"\n'
HOUR = pd.Timedelta(hours=1)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_site_file_reads_the_same_however_it_was_saved(tmp_path, encoding, line_end):
    typed = TEXT.replace("timezone", "TimeZone").replace("Europe/Berlin", "europe/berlin")
    (tmp_path / "site.toml").write_bytes(typed.replace("\n", line_end).encode(encoding))
    site = load_site(tmp_path / "site.toml")
    assert (site.name, site.timezone) == ("Büro Süd", "Europe/Berlin")
    assert site.data.history[0].path == tmp_path / "meter.csv"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "timezone is missing"),
        ("latitude = 50,1\n" + TEXT, "line 1.*decimal point"),
        ("latitude = 50.1\n" + TEXT, "Give both"),
        ("latitude = nan\n" + TEXT, "latitude is nan"),
        ("format_version = 2\n" + TEXT, "newer gridcast"),
        (TEXT + "[battery]\ncapacity_kwh = 1", r"\[\[battery\]\]"),
        (TEXT + "[weather]", "latitude and longitude"),
        (TEXT + "[tarif]", "Did you mean 'tariff'"),
    ],
)
def test_a_faulty_site_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text, "utf-8")
    with pytest.raises(UserError, match=f"site.toml.*{message}"):
        load_site(tmp_path / "site.toml")


def test_two_site_files_in_one_folder_keep_their_models_apart(tmp_path):
    for name in "ab":
        (tmp_path / f"{name}.toml").write_text(TEXT, "utf-8")
    assert load_site(tmp_path / "a.toml").forecast.folder == tmp_path / "models/a"
    assert load_site(tmp_path / "b.toml").forecast.folder == tmp_path / "models/b"


@pytest.mark.parametrize(
    ("day", "issued_at", "start", "end"),
    [
        (None, None, "2025-06-17T14:00", "2025-06-19"),
        ("Today", None, "2025-06-17T14:00", "2025-06-18"),
        (date(2025, 6, 3), None, "2025-06-03", "2025-06-04"),
        (None, "2025-06-03 12:00", "2025-06-03T12:00", "2025-06-05"),
        ("2025/06/04", "2025-06-03T06:30Z", "2025-06-03T12:00", "2025-06-05"),
    ],
)
def test_a_plan_runs_from_the_issue_time_to_the_end_of_the_day(monkeypatch, day, issued_at, start, end):
    zone = "Asia/Kolkata"
    monkeypatch.setattr(times, "now", lambda _: pd.Timestamp("2025-06-17 14:20", tz=zone))
    expected = pd.Timestamp(start, tz=zone), pd.Timestamp(end, tz=zone)
    assert times.issue_window(zone, HOUR, day, issued_at) == expected


@pytest.mark.parametrize(
    ("day", "issued_at", "message"),
    [
        ("03/06/2025", None, "year-month-day"),
        ("2025-10-26", "2025-10-26T02:30", r"02:30:00\+02:00"),
        ("2025-06-03", "2025-06-04T00:00", "after the day"),
        ("9999-12-31", None, "Check the year"),
    ],
)
def test_a_doubtful_day_or_time_is_refused(day, issued_at, message):
    with pytest.raises(UserError, match=message):
        times.issue_window("Europe/Berlin", HOUR, day, issued_at)
