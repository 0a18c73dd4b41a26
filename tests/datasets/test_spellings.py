"""The same load, written in many ways, reads the same."""

import gzip
import io
import zipfile

import openpyxl
import pandas as pd
import pytest

from gridcast_datasets.reader import read_table, tidy
from tests.datasets.helpers import (
    AUTUMN,
    BERLIN,
    HOUR,
    QUARTER,
    SPRING,
    SUMMER,
    assert_same,
    comma,
    load,
    read,
    rows,
)

DAYS = pytest.mark.parametrize("start", [SPRING, SUMMER, AUTUMN])


def wall(time):
    return time.tz_localize(None)


def twelve(time):
    return f"{time.hour % 12 or 12}:{time:%M} {'PM' if time.hour > 11 else 'AM'}"


def until_24(time):
    end = wall(time) + QUARTER
    return f"{time:%d.%m.%Y} 24:00" if end.date() > time.date() else f"{end:%d.%m.%Y %H:%M}"


STAMPS = {
    "iso": lambda t: t.isoformat(),
    "utc": lambda t: f"{t.tz_convert('UTC'):%Y-%m-%dT%H:%M:%S}.000Z",
    "utc by name": lambda t: f"{t.tz_convert('UTC'):%Y-%m-%d %H:%M:%S} UTC",
    "other offset": lambda t: t.tz_convert("America/New_York").isoformat(timespec="minutes"),
    "short offset": lambda t: f"{t:%Y-%m-%d %H:%M:%S %z}",
    "abbreviation": lambda t: f"{t:%Y-%m-%d %H:%M %Z}",
    "java": lambda t: f"{t.isoformat()}[Europe/Berlin]",
    "javascript": lambda t: f"{t:%a %b %d %Y %H:%M:%S GMT%z} (Central European Time)",
    "local": lambda t: f"{t:%Y-%m-%d %H:%M:%S}",
    "slashes": lambda t: f"{t:%Y/%m/%d %H:%M}",
    "german": lambda t: f"{t:%d.%m.%Y %H:%M} Uhr",
    "short year": lambda t: f"{t:%d.%m.%y %H:%M}",
    "british": lambda t: f"{t:%d/%m/%Y %H:%M}",
    "british short": lambda t: f"{t:%d/%m/%y %H:%M}",
    "dutch": lambda t: f"{t.day}-{t.month}-{t.year} {t.hour}:{t:%M}",
    "american": lambda t: f"{t.month}/{t.day}/{t:%y} {twelve(t)}",
    "month name": lambda t: f"{t:%d-%b-%Y %H:%M}".upper(),
    "long": lambda t: f"{t:%A, %B %d, %Y} {twelve(t)}",
    "french": lambda t: f"{t.day} {({3: 'mars', 6: 'juin', 10: 'oct.'})[t.month]} {t:%Y %Hh%M}",
    "finnish": lambda t: f"{t.day}.{t.month}.{t.year} {t.hour}.{t:%M}",
    "hungarian": lambda t: f"{t:%Y. %m. %d. %H:%M}",
    "ctime": lambda t: t.ctime(),
    "time first": lambda t: f"{t:%H:%M %d/%m/%Y}",
    "no time at midnight": lambda t: f"{t:%Y-%m-%d %H:%M}".removesuffix(" 00:00"),
    "compact": lambda t: f"{t:%Y%m%d%H%M}",
    "compact iso": lambda t: f"{t.tz_convert('UTC'):%Y%m%dT%H%M%SZ}",
    "unix": lambda t: f"{t.timestamp():.0f}",
    "unix milliseconds": lambda t: f"{t.timestamp() * 1000:.0f}",
    "spreadsheet days": lambda t: f"{(wall(t) - pd.Timestamp('1899-12-30')) / pd.Timedelta(days=1):.6f}",
    "range": lambda t: f"{t:%d.%m.%Y %H:%M} - {t + QUARTER:%d.%m.%Y %H:%M}",
    "short range": lambda t: f"{t:%Y-%m-%d %H:%M}-{t + QUARTER:%H:%M}",
    "iso range": lambda t: f"{t.isoformat()}/{(t + QUARTER).isoformat()}",
    "a second off": lambda t: (t + pd.Timedelta(seconds=t.minute // 15 - 1)).isoformat(),
    "ends up to 24:00": until_24,
    "ends with offsets": lambda t: (t + QUARTER).isoformat(),
}


@DAYS
@pytest.mark.parametrize("style", STAMPS)
def test_time_spellings(tmp_path, style, start):
    truth = load(start)
    text = "Time;Load (kW)\n" + rows(truth, lambda t, kw: f"{STAMPS[style](t)};{kw}")
    options = {"stamp": "end"} if style == "ends with offsets" else {}
    assert_same(read(tmp_path, text, **options).frame["load_kw"], truth)


LAYOUTS = {
    "tabs": ("Timestamp\tLOAD_KW", lambda t, kw: f"{t.isoformat()}\t{kw}"),
    "bars": ("timestamp | load_kw", lambda t, kw: f"{t.isoformat()} | {kw}"),
    "spaces": ("timestamp load_kw", lambda t, kw: f"{t:%Y-%m-%d %H:%M}   {kw}"),
    "quoted commas": ('"Zeit","Verbrauch [kW]"', lambda t, kw: f'"{t:%d.%m.%Y, %H:%M}", "{comma(kw)}"'),
    "whole lines quoted": ('"timestamp,load_kw"', lambda t, kw: f'"{t.isoformat()},{kw}"'),
    "trailing separators": ("timestamp;load_kw;;", lambda t, kw: f"{t.isoformat()};{comma(kw)};;"),
    "row numbers": (",load_kw,timestamp", lambda t, kw: f"{t.day},{kw},{t.isoformat()}"),
    "watts": ("time,Consumption (W)", lambda t, kw: f"{t.isoformat()},{kw * 1000:.0f}"),
    "megawatts": ("time,Demand MW", lambda t, kw: f"{t.isoformat()},{kw / 1000:.6e}"),
    "watt hours": ("time,energy_wh", lambda t, kw: f"{t.isoformat()},{kw * 250:.0f}"),
    "thousands": ("time,Load (W)", lambda t, kw: f'{t.isoformat()},"{kw * 1000:,.1f}"'),
    "german thousands": (
        "time;Last in W",
        lambda t, kw: f"{t.isoformat()};{kw * 1000:,.0f},0".replace(",", ".", 1),
    ),
    "swiss thousands": ("time;Load (W)", lambda t, kw: f"{t.isoformat()};{kw * 1000:,.0f}".replace(",", "'")),
    "french thousands": (
        "time;Consommation (W)",
        lambda t, kw: f"{t.isoformat()};{kw * 1000:,.0f}".replace(",", "\u202f"),
    ),
    "units in cells": (
        "Time,Power",
        lambda t, kw: f"{t.isoformat()},{f'{kw} kW' if kw > 9 else f'{kw * 1000:.0f} W'}",
    ),
    "units row": ("Datum;Verbrauch\n;kWh", lambda t, kw: f"{t:%d.%m.%Y %H:%M};{comma(kw / 4)}"),
    "unit in the title": (
        "Zählpunkt;DE0001\nEinheit;kWh\nVon;01.01.2025\n\nZeit;Wert",
        lambda t, kw: f"{t:%d.%m.%Y %H:%M};{comma(kw / 4)}",
    ),
    "comments": (
        "# Exported 2025-11-01 10:00\n# by the portal\ntimestamp,load_kw",
        lambda t, kw: f"{t.isoformat()},{kw}",
    ),
    "units column": (
        "Date,Start,End,Usage,Units",
        lambda t, kw: f"{t:%m/%d/%Y},{twelve(t)},{t + QUARTER - HOUR / 60:%H:%M},{kw / 4},kWh",
    ),
    "start and end": (
        "Consumption (kwh), Start, End",
        lambda t, kw: f"{kw / 4}, {t.isoformat()}, {(t + QUARTER).isoformat()}",
    ),
    "end before start": (
        "Bis;Von;kWh",
        lambda t, kw: f"{t + QUARTER:%d.%m.%Y %H:%M};{t:%d.%m.%Y %H:%M};{comma(kw / 4)}",
    ),
    "only the end": ("Interval End,kW", lambda t, kw: f"{t + QUARTER:%Y-%m-%d %H:%M},{kw}"),
    "midnight under the old date": (
        "Datum;Uhrzeit;kW",
        lambda t, kw: f"{t:%d.%m.%Y};{wall(t) + QUARTER:%H:%M};{comma(kw)}",
    ),
    "date once a day": (
        "Date,Time,kW",
        lambda t, kw: f"{f'{t:%Y-%m-%d}' * (t == t.normalize())},{t:%H:%M},{kw}",
    ),
    "clock ranges": (
        "Data;Ora;Consumo kWh",
        lambda t, kw: f"{t:%d/%m/%Y};{t:%H:%M}-{t + QUARTER:%H:%M};{comma(kw / 4)}",
    ),
    "numbered periods": (
        "Date,Period,kW",
        lambda t, kw: f"{t:%Y%m%d},{(t - t.normalize()) // QUARTER + 1},{kw}",
    ),
    "parts": (
        "Year,Month,Day,Hour,Minute,Load kW",
        lambda t, kw: f"{t.year},{t.month},{t.day},{t.hour},{t.minute},{kw}",
    ),
    "utc in the header": ("datetime_utc,load_kw", lambda t, kw: f"{t.tz_convert('UTC'):%Y-%m-%d %H:%M},{kw}"),
    "zone in the title": (
        "Time zone: UTC+01:00\ntime,load_kw",
        lambda t, kw: f"{t.tz_convert('Etc/GMT-1'):%Y-%m-%d %H:%M},{kw}",
    ),
    "local beside utc": (
        "Local time,Time (UTC),kW",
        lambda t, kw: f"{t:%Y-%m-%d %H:%M},{t.tz_convert('UTC'):%Y-%m-%d %H:%M},{kw}",
    ),
    "export time first": (
        "Created,Meter ID,Read time,kW,Status",
        lambda t, kw: f"2025-11-01 10:00,1700000001,{t.isoformat()},{kw},ok",
    ),
    "phases": (
        "time,Load L1 (W),Load L2 (W),Load L3 (W)",
        lambda t, kw: f"{t.isoformat()},1000,{kw * 1000 - 1500:.0f},500",
    ),
    "exponents beside a decimal comma": (
        "time;Load (W);Temp (C)",
        lambda t, kw: f"{t.isoformat()};{kw * 1000:.3E};1,5",
    ),
    "quoted below a dated title": (
        "Exported 2025-11-01 10:00\ntime,kW",
        lambda t, kw: f'"{t.isoformat()}","{kw}"',
    ),
    "labels in any letter case": (
        "time,Type,kW",
        lambda t, kw: f"{t.isoformat()},{'LOAD' if t.hour else 'Load'},{kw}\n{t.isoformat()},Solar,0",
    ),
    "reactive beside it": (
        "time;Wirkleistung Bezug (kW);Blindleistung Bezug (kvar)",
        lambda t, kw: f"{t.isoformat()};{comma(kw)};1,5",
    ),
    "tariff label": (
        "time,Tariff,Usage kWh",
        lambda t, kw: f"{t.isoformat()},{'peak' if 7 < t.hour < 20 else 'night'},{kw / 4}",
    ),
    "zone column": ("Date,Time,Time Zone,kW", lambda t, kw: f"{t.tz_convert('UTC'):%Y-%m-%d,%H:%M},UTC,{kw}"),
    "zone in the header": (
        "Time (America/New_York),kW",
        lambda t, kw: f"{t.tz_convert('America/New_York'):%Y-%m-%d %H:%M},{kw}",
    ),
    "revision date between": (
        "USAGE_DATE,REVISION_DATE,START_TIME,USAGE_KWH",
        lambda t, kw: f"{t:%m/%d/%Y},11/20/2025,{t:%H:%M},{kw / 4}",
    ),
    "labels above values": (
        "PRM;Type;Unité\n12345678901234;Courbe;W\nHorodate;Valeur",
        lambda t, kw: f"{t.isoformat()};{kw * 1000:.0f}",
    ),
    "no-break spaces": (
        "Period,Usage (K Wh)",
        lambda t, kw: f"{t:%Y-%m-%d %H:%M}\xa0to {t + QUARTER:%Y-%m-%d %H:%M},{kw / 4}",
    ),
    "energy beside its peak": (
        "Start,Usage (kWh),Peak Demand (kW)",
        lambda t, kw: f"{t.isoformat()},{kw / 4},{kw * 2}",
    ),
    "home beside its flows": (
        "Time,Home (kW),Solar (kW),Powerwall (kW),Grid (kW)",
        lambda t, kw: f"{t.isoformat()},{kw},1,2,{kw - 3}",
    ),
    "net consumption": ("Time,Net consumption (kW),PV (kW)", lambda t, kw: f"{t.isoformat()},{kw - 9},9"),
    "obis codes": (
        "Zeit;OBIS;Wert;Einheit",
        lambda t, kw: f"{t.isoformat()};1-1:1.29.0;{kw / 4};kWh\n{t.isoformat()};1-1:2.29.0;0;kWh",
    ),
    "long form": (
        "MPRN,Read Value,Read Type,Read Date and End Time",
        lambda t, kw: (
            f"1000,{kw},Active Import Interval (kW),{t + QUARTER:%d-%m-%Y %H:%M}\n"
            f"1000,0,Active Export Interval (kW),{t + QUARTER:%d-%m-%Y %H:%M}"
        ),
    ),
    "utc within a word": ("HourUTC,kW", lambda t, kw: f"{t.tz_convert('UTC'):%Y-%m-%d %H:%M},{kw}"),
    "utc in a sentence": ("All times are UTC\nTime,kW", lambda t, kw: f"{t.tz_convert('UTC'):%F %R},{kw}"),
    "summer time marked": ("Time,kW", lambda t, kw: f"{t:%F %T}{' DST' * bool(t.dst())},{kw}"),
    "a spreadsheet's drift": ("Time,kW", lambda t, kw: f"{wall(t) - pd.Timedelta(milliseconds=3)},{kw}"),
    "inclusive ends": ("Time,kW", lambda t, kw: f"{wall(t) + pd.Timedelta(minutes=14):%F %R},{kw}"),
    "hour and minute": ("Date,Hour,Minute,kW", lambda t, kw: f"{t:%F},{t.hour},{t.minute},{kw}"),
    "dotted times": ("Datum;Klockslag;kW", lambda t, kw: f"{t:%F;%H.%M};{kw}"),
    "compact times": ("Data;Ora;kW", lambda t, kw: f"{t:%Y%m%d;%H%M%S};{kw}"),
    "shares of a day": ("Date,Time,kW", lambda t, kw: f"{t:%F},{t.hour / 24 + t.minute / 1440:.9g},{kw}"),
    "energy an hour": ("Tid;Förbrukning (kWh/h)", lambda t, kw: f"{t:%F %R};{kw}"),
    "registers alone": (
        "Zeit;HT kW;NT kW",
        lambda t, kw: f"{t:%F %R};" + (f"{kw};" if t.hour > 6 else f";{kw}"),
    ),
    "merged headers": (
        ";Bezug;;Einspeisung;\nZeit;kW;Status;kW;Status",
        lambda t, kw: f"{t:%F %R};{kw};W;0;W",
    ),
    "long form with units": (
        "time,quantity,value,unit",
        lambda t, kw: f"{t:%Y-%m-%d %H:%M},consumption,{kw / 4},kWh\n{t:%Y-%m-%d %H:%M},reactive,3,kVArh",
    ),
}


@DAYS
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts(tmp_path, layout, start):
    header, line = LAYOUTS[layout]
    truth = load(start)
    assert_same(read(tmp_path, f"{header}\n{rows(truth, line)}").frame["load_kw"], truth)


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("meter.csv", text)
    return content.getvalue()


def reordered(text, change):
    header, *lines = text.splitlines()
    return "\n".join([header, *change(lines)]) + "\n"


SAVINGS = {
    "windows": lambda text: text.replace("\n", "\r\n").encode("cp1252"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "gzip": lambda text: gzip.compress(text.encode()),
    "zip": zipped,
    "no last newline": str.strip,
    "separator hint": lambda text: "sep=;\n" + text,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n;;\n\n", 5) + ";;\n\n",
    "totals": lambda text: text + "\nSumme;1234,5;\nErstellt am 01.11.2025\n",
    "newest first": lambda text: reordered(text, reversed),
    "each row twice": lambda text: reordered(text, lambda lines: [line for line in lines for _ in "12"]),
    "overlapping exports": lambda text: reordered(
        text, lambda lines: [*lines[:200], text.split("\n")[0], *lines[80:]]
    ),
    "sorted by the clock": lambda text: reordered(
        text, lambda lines: sorted(lines, key=lambda line: line[:16])
    ),
}


@DAYS
@pytest.mark.parametrize("saving", SAVINGS)
def test_ways_of_saving(tmp_path, saving, start):
    truth = load(start)
    text = "Zeit;Verbrauch [kW];Außentemperatur [°C]\n" + rows(
        truth, lambda t, kw: f"{t:%d.%m.%Y %H:%M};{comma(kw)};-1,5"
    )
    frame = read(tmp_path, SAVINGS[saving](text)).frame
    assert_same(frame["load_kw"], truth)
    assert (frame["temp_c"] == -1.5).all()


@DAYS
@pytest.mark.parametrize("apart", [False, True])
def test_workbook_with_a_cover_sheet_and_typed_cells(tmp_path, start, apart):
    truth = load(start) + 0.001
    book = openpyxl.Workbook()
    book.active.append(["Report for building 7"])
    sheet = book.create_sheet("Data")
    sheet.append(["Load profile"])
    sheet.append(["Date", *["Time"] * apart, "Load (kW)"])
    for time, kw in truth.items():
        sheet.append([*([time.date(), time.time()] if apart else [wall(time).to_pydatetime()]), round(kw, 3)])
    book.save(tmp_path / "meter.xlsx")
    assert_same(read_table(tmp_path / "meter.xlsx", BERLIN).frame["load_kw"], truth)


FRAMES = {
    "index": lambda s: s.to_frame(),
    "utc nanoseconds": lambda s: (
        s.tz_convert("UTC").to_frame().pipe(lambda f: f.set_axis(f.index.as_unit("ns")))
    ),
    "unnamed naive index": lambda s: s.tz_localize(None).rename_axis(None).to_frame(),
    "column": lambda s: s.reset_index(),
    "text": lambda s: s.reset_index().astype(str),
    "nullable": lambda s: s.astype("Float64").to_frame(),
}


@pytest.mark.parametrize("shape", FRAMES)
def test_data_frames_and_parquet(tmp_path, shape):
    truth = load(AUTUMN)
    frame = FRAMES[shape](truth)
    frame.to_parquet(tmp_path / "meter.parquet")
    assert_same(tidy(frame, BERLIN).frame["load_kw"], truth)
    assert_same(read_table(tmp_path / "meter.parquet", BERLIN).frame["load_kw"], truth)


def by_day(truth):
    return truth.groupby(truth.index.date)


@DAYS
@pytest.mark.parametrize("labels", ["ranges", "starts", "ends", "numbers"])
def test_a_row_for_each_day(tmp_path, start, labels):
    truth = load(start, step=HOUR)
    header = {
        "ranges": [f"{hour:02}:00-{(hour + 1) % 24:02}:00" for hour in range(24)],
        "starts": [f"{hour}:00" for hour in range(24)],
        "ends": [f"{hour + 1:02}:00" for hour in range(24)],
        "numbers": [f"H{hour + 1}" for hour in range(25)],
    }[labels]
    lines = [f"{day},{','.join(map(str, values))}" for day, values in by_day(truth)]
    text = "\n".join([f"Date,{','.join(header)}", *lines, ""])
    assert_same(read(tmp_path, text, unit="kWh").frame["load_kw"], truth)


def test_a_column_for_each_day(tmp_path):
    truth = load(step=HOUR)
    table = pd.DataFrame({f"{day:%d.%m.%Y}": values.to_numpy() for day, values in by_day(truth)})
    table.index = pd.Index([f"{hour:02}:00" for hour in range(24)], name="Uhrzeit")
    assert_same(read(tmp_path, table.to_csv(sep=";", decimal=","), unit="kW").frame["load_kw"], truth)


def test_a_file_without_a_header(tmp_path):
    truth = load()
    assert_same(
        read(tmp_path, rows(truth, lambda t, kw: f"{t.isoformat()},{kw}"), unit="kW").frame["load_kw"], truth
    )


def test_a_tidy_file_needs_no_explaining_and_keeps_its_other_columns(tmp_path):
    text = "timestamp,load_kw,Spot Price,feed_in_per_kwh,room_c,note\n"
    reading = read(tmp_path, text + rows(load(), lambda t, kw: f"{t.isoformat()},{kw},-0.1,0.05,21,fine"))
    assert reading.notes == ()
    assert reading.frame.iloc[0, 1:].to_dict() == {"spot_price": -0.1, "feed_in_per_kwh": 0.05, "room_c": 21}


@pytest.mark.parametrize(
    ("header", "cell", "column", "value"),
    [
        ("Day-ahead Price [EUR/MWh]", "-85.5", "price_per_kwh", -0.0855),
        ("Preis (ct/kWh)", "31.2", "price_per_kwh", 0.312),
        ("Unit rate p/kWh", "24", "price_per_kwh", 0.24),
        ("price_eur_per_mwh", "50", "price_per_kwh", 0.05),
        ("LMP ($/MWh)", "$40.00", "price_per_kwh", 0.04),
        ("Export price [EUR/MWh]", "(20)", "export_price_per_kwh", -0.02),
        ("spot_eur_per_kwh", "−0.2", "spot_eur_per_kwh", -0.2),
        ("Outdoor air temp (°F)", "50", "temp_c", 10),
        ("GHI (Wh/m2)", "100", "ghi_wm2", 400),
        ("Battery SoC", "55%", "soc", 0.55),
        ("pv_forecast_kw", "\uff13.5", "pv_kw", 3.5),
        ("Solar (Wh)", "500", "pv_kw", 2),
    ],
)
def test_units(tmp_path, header, cell, column, value):
    text = f"timestamp,load_kw,{header}\n" + rows(load()[:4], lambda t, kw: f"{t.isoformat()},{kw},{cell}")
    assert read(tmp_path, text).frame[column].tolist() == pytest.approx([value] * 4)


@pytest.mark.parametrize("header", ["import_cap_kw", "export_cap_kw", "grid_floor_kw", "Import cap (kW)"])
def test_a_bound_on_a_flow_is_not_that_flow(tmp_path, header):
    text = f"timestamp,load_kw,{header}\n" + rows(load(), lambda t, kw: f"{t.isoformat()},{kw},{t.hour + 50}")
    frame = read(tmp_path, text).frame
    assert not {"import_kw", "export_kw", "grid_kw"} & set(frame)
    assert_same(frame["load_kw"], load())
