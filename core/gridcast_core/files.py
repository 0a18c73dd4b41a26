"""Reading small text files, and writing outputs so that a failure damages nothing."""

import json
import math
import os
import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import psutil
from charset_normalizer import from_bytes

from gridcast_core.errors import UserError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
ENCODINGS = ["ascii", "utf_8", "utf_16", "cp1252"]
LARGEST_TEXT_BYTES = 20_000_000
STAGING = ".writing-"


def read_text(path: Path) -> str:
    """Return a site, state or tariff file's text, however an editor has saved it."""
    try:
        with path.open("rb") as stream:
            content = stream.read(LARGEST_TEXT_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if len(content) > LARGEST_TEXT_BYTES:
        raise UserError(f"{path} is over {LARGEST_TEXT_BYTES // 10**6} MB. Check that it is the right file.")
    if (text := decode(content)) is None:
        raise UserError(f"{path} is not text. Check that it is the right file, and save it as UTF-8.")
    return text


def read_toml(path: Path) -> dict[str, Any]:
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n").replace("\N{NO-BREAK SPACE}", " ")
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise UserError(
            f'{path} is not valid TOML: {error}. Text and times take straight quotes, as in "07:00"; '
            "numbers take a decimal point and no unit; paths take forward slashes."
        ) from None


def decode(content: bytes) -> str | None:
    """Return the text in the first of `ENCODINGS` that fits. Ranking by language would garble short files."""
    fits = from_bytes(content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False)
    return str(min(fits, key=lambda fit: ENCODINGS.index(fit.encoding))) if fits else None


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write every file beside its target first, and only then move each into place.

    Names are relative to `folder` and may hold sub-folders. Other files in the folder stay, and a
    replaced file keeps its permissions.
    """
    try:
        folder.mkdir(parents=True, exist_ok=True)
        _remove_abandoned(folder)
        with TemporaryDirectory(dir=folder, prefix=f"{STAGING}{os.getpid()}-") as staging:
            staged = {folder / name: Path(staging, str(number)) for number, name in enumerate(files)}
            for (target, draft), content in zip(staged.items(), files.values(), strict=True):
                if target.is_dir():
                    raise IsADirectoryError(0, "a folder has that name", str(target))
                target.parent.mkdir(parents=True, exist_ok=True)
                with draft.open("wb") as stream:
                    stream.write(content.encode() if isinstance(content, str) else content)
                    stream.flush()
                    os.fsync(stream.fileno())
                if target.exists():
                    shutil.copymode(target, draft)
            for target, draft in staged.items():
                draft.replace(target)
    except OSError as error:
        raise UserError(
            f"Cannot write {error.filename2 or error.filename or folder}: {error.strerror}. "
            "Close any program that has it open, or choose another folder."
        ) from error


def _remove_abandoned(folder: Path) -> None:
    """Clear away the drafts of a writer that was killed."""
    for staging in folder.glob(f"{STAGING}*"):
        writer = staging.name.removeprefix(STAGING).partition("-")[0]
        if not (writer.isdecimal() and psutil.pid_exists(int(writer))):
            shutil.rmtree(staging, ignore_errors=True)


def csv_text(table: pd.DataFrame) -> str:
    """Format a table. A named index is the first column, and times are ISO 8601 with their offset."""
    table = table.reset_index(drop=not any(table.index.names))
    for name, column in table.items():
        if pd.api.types.is_datetime64_any_dtype(column):
            table[name] = column.map(pd.Timestamp.isoformat, na_action="ignore")
        elif pd.api.types.is_float_dtype(column):
            table[name] = column + 0.0  # no "-0"
        elif not pd.api.types.is_numeric_dtype(column):
            table[name] = column.map(_inert)
    return table.rename(columns=_inert).to_csv(index=False, float_format="%.10g", lineterminator="\n")


def json_text(content: Any) -> str:
    """Format plain data, NumPy values and times as strict JSON. A number that is not finite is null."""
    return json.dumps(_plain(content), indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _inert(cell: Any) -> Any:
    """Keep a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float):
        return value + 0.0 if math.isfinite(value) else None
    return value.isoformat() if hasattr(value, "isoformat") else value
