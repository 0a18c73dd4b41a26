"""A study's forecasts, kept on disk so that it resumes and gains cases without training again."""

from collections.abc import Callable
from hashlib import sha256
from importlib.metadata import version
from io import BytesIO
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from gridcast.inputs import Inputs, Known
from gridcast.runtime.model_store import ModelStore
from gridcast.runtime.site_forecast import SiteForecast
from gridcast.site import FLOWS
from gridcast_core.files import write_files

DOUBLED = 1.0
"""A study retrains on a short history once that has doubled, which is a third as often as a plan would."""


def cached_predict(
    inputs: Inputs, schedule: object, retrain_days: float, cache: Path | None
) -> Callable[[Known], SiteForecast]:
    """`schedule` stands for the issue times, which decide when models are trained."""
    if cache is None:
        return ModelStore(inputs, None, retrain_days, DOUBLED).predict
    site = inputs.site
    settings = site.forecast.model_dump(exclude={"folder", "stale_days"}), site.planning.scenarios
    place = site.country, site.latitude, site.longitude, site.timezone
    array = site.pv.size_kwp, site.pv.tilt_deg, site.pv.azimuth_deg
    study = version("gridcast"), schedule, retrain_days, settings, place, array, inputs.known_ahead
    folder = cache / f"forecasts-{_digest(inputs.history, study)}"
    store = ModelStore(inputs, folder, retrain_days, DOUBLED)

    def predict(known: Known) -> SiteForecast:
        name = f"{known.issued_at:%Y%m%dT%H%M}-{_digest(known.ahead)}.npz"
        if (forecast := _read(folder / name, known.ahead.index)) is None:
            forecast = store.predict(known)
            write_files(folder, {name: _content(forecast)})
        return forecast

    return predict


def _digest(table: pd.DataFrame, context: object = None) -> str:
    rows = pd.util.hash_pandas_object(table).to_numpy().tobytes()
    return sha256(repr((context, list(table))).encode() + rows).hexdigest()[:16]


def _content(forecast: SiteForecast) -> bytes:
    """Each flow is stored as its quantiles, followed by its scenarios."""
    content, tables = BytesIO(), forecast.tails or forecast.quantiles
    paths = {flow: np.vstack([table.T, forecast.scenarios[flow]]) for flow, table in tables.items()}
    labels = {"notes": np.array(forecast.notes, dtype=str), "quantiles": np.array(list(tables["load_kw"]))}
    np.savez(content, allow_pickle=False, **labels, **paths)
    return content.getvalue()


def _read(path: Path, index: pd.Index) -> SiteForecast | None:
    try:
        with np.load(path, allow_pickle=False) as kept:
            paths = {name: kept[name] for name in FLOWS if name in kept}
            notes, names = kept["notes"].tolist(), kept["quantiles"].tolist()
    except (OSError, ValueError, KeyError, EOFError, BadZipFile):
        return None
    quantiles = {flow: pd.DataFrame(rows[: len(names)].T, index, names) for flow, rows in paths.items()}
    return SiteForecast(quantiles, {flow: rows[len(names) :] for flow, rows in paths.items()}, notes)
