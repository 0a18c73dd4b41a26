"""Running a study's cases side by side. Each is kept as it ends, so that an interrupted study resumes."""

import json
from collections.abc import Sequence
from concurrent.futures import Executor, as_completed
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd

from gridcast.life_settings import LifeSettings
from gridcast.studies.cases import Case
from gridcast.studies.life import Life, run_case
from gridcast.studies.operators import Day
from gridcast_core.errors import UserError
from gridcast_core.files import json_text, write_files
from gridcast_core.progress import track
from gridcast_scheduler.microgrid import Microgrid

FORMAT_VERSION = 1


def run_cases(
    microgrid: Microgrid,
    days: Sequence[Day],
    cases: Sequence[Case],
    settings: LifeSettings,
    executor: Executor,
    store: Path | None = None,
) -> dict[Case, Life | Exception]:
    """Return each case's life, or the error that ended it. A failure neither stops the rest nor is kept."""
    study = _fingerprint(microgrid, days, settings)
    names = {case: sha256(f"{study}{case}".encode()).hexdigest()[:20] + ".json" for case in cases}
    kept = {case: _read(store / names[case]) for case in cases} if store else {}
    results: dict[Case, Life | Exception] = {case: life for case, life in kept.items() if life}
    running = {
        executor.submit(_case_text, microgrid, days, case, settings): case
        for case in cases
        if case not in results
    }
    for future in track(as_completed(running), f"Replaying {len(running)} cases", len(running)):
        case = running[future]
        try:
            text = future.result()
        except Exception as error:
            results[case] = error
            continue
        if store:
            write_files(store, {names[case]: text})
        results[case] = _life(text, "A worker's result")
    return {case: results[case] for case in cases}


def _fingerprint(microgrid: Microgrid, days: Sequence[Day], settings: LifeSettings) -> str:
    """Any change to the site, the assumptions, the readings or the forecasts makes another study."""
    site = [getattr(microgrid, key) for key in Microgrid.model_fields]
    digest = sha256(repr((version("gridcast"), site, settings, days[0][0].actual.index[0])).encode())
    for stretch in (stretch for day in days for stretch in day):
        outlook = stretch.outlook
        for values in (stretch.actual, outlook.frame, outlook.past, *outlook.scenarios.values()):
            digest.update(np.asarray(values, dtype=float).tobytes())
    return digest.hexdigest()


def _case_text(microgrid: Microgrid, days: Sequence[Day], case: Case, settings: LifeSettings) -> str:
    life = run_case(microgrid, days, case, settings)
    return json_text(
        {"format_version": FORMAT_VERSION, "figures": life.figures, "daily": life.daily.to_dict("list")}
    )


def _life(text: str | bytes, source: Path | str) -> Life:
    content = json.loads(text)
    if content["format_version"] > FORMAT_VERSION:
        raise UserError(f"{source} is from a newer gridcast. Upgrade gridcast, or choose another --out.")
    daily = pd.DataFrame(content["daily"])
    return Life(daily.set_axis(pd.RangeIndex(1, len(daily) + 1, name="day")), content["figures"])


def _read(path: Path) -> Life | None:
    try:
        return _life(path.read_bytes(), path)
    except (OSError, ValueError, KeyError, TypeError):
        return None  # missing or damaged: the case is simply run again
