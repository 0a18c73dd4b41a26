"""From a site to a node's model and firmware."""

from concurrent.futures import Executor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridcast.jobs.node_link import site_readings
from gridcast.node.forms import check_firmware, export_forms, scores
from gridcast.node.scoring import as_issued, lead_scores
from gridcast.node.search import search
from gridcast.node.settings import NodeSettings
from gridcast.node.training import Fit, train
from gridcast.node.windows import WindowSplit, split_windows
from gridcast.results.node import NodeExport
from gridcast.site import Site, as_site
from gridcast.tuning.optimizers import optimizer_name
from gridcast_core.errors import UserError, import_extra
from gridcast_core.files import csv_text
from gridcast_mcu import tflite
from gridcast_mcu.blob import pack
from gridcast_mcu.project import firmware_files
from gridcast_mcu.quantise import quantise

MANIFEST_VERSION = 1
INTEGER_MARGIN = 1.01


def train_node(readings: pd.Series, **options: Any) -> Fit:
    """Train a compact network on a regular series, with no export. `options` are those of `NodeSettings`."""
    index = readings.index
    if not isinstance(index, pd.DatetimeIndex) or index.diff().nunique() != 1 or index[1] <= index[0]:
        raise UserError("The readings need evenly spaced, rising times as their index, with gaps as NaN.")
    settings = NodeSettings.parse(options, "train_node")
    settings.require_fit(settings.shape, "Choose fewer units.")
    return train(split_windows(readings, settings), settings)


def export_node(
    site: Site | Path | str,
    target: str = "load_kw",
    *,
    optimizer: str | None = None,
    trials: int | None = None,
    tflite_16x8: bool = False,
    with_tflite: bool | None = None,
    executor: Executor | None = None,
    store: Path | str | None = None,
    history: pd.DataFrame | None = None,
    **options: Any,
) -> NodeExport:
    """Train a compact network on one column, and export and verify it. `options` are those of `NodeSettings`.

    With an `optimizer` or a number of `trials`, search for the network first; `store` makes that resumable.
    TensorFlow Lite files are made if that extra is installed, unless `with_tflite` says otherwise.
    """
    site = as_site(site)
    settings = NodeSettings.parse({"days_off": _days_off(site)} | options, "node export")
    lite = _lite_precisions(with_tflite, tflite_16x8)
    searching = optimizer is not None or trials is not None
    optimizer = optimizer_name(optimizer or "doavns")
    if not searching:
        settings.require_fit(settings.shape, "Choose fewer --units, or search with --optimizer doavns.")
    split = split_windows(site_readings(site, target, history), settings)

    found = search(split, settings, optimizer, trials, executor, store) if searching else None
    fit = train(split, found.settings if found else settings)
    model = fit.model
    forms = export_forms(fit, lite)
    firmware = check_firmware(model, split, settings.ram_bytes)
    table = scores(forms, split)
    issued = as_issued(forms["c_integer"].forecasts, split)
    leads = lead_scores(issued, split)
    notes = _notes(table, leads, firmware, lite_wanted=with_tflite is None)

    files = {name: content for form in forms.values() for name, content in form.files.items()}
    blob = pack(quantise(model))
    files |= {f"firmware/{name}": text for name, text in firmware_files(blob, settings.ram_bytes).items()}
    if found:
        files["trials.csv"] = csv_text(found.trials)
    manifest = {
        "format_version": MANIFEST_VERSION,
        "site": site.name,
        **asdict(split.signal),
        "settings": fit.settings.model_dump(),
        "parameters": model.shape.parameters,
        "search": found and {"optimizer": optimizer, "trials": len(found.trials)},
        "best_epoch": fit.best_epoch,
        "validation_rmse": fit.validation_rmse,
        "periods": _periods(split),
        "forms": {name: form.facts | table.loc[name].to_dict() for name, form in forms.items()},
        "leads": leads.reset_index().to_dict("records"),
        "firmware_checks": firmware,
        "notes": notes,
    }
    first_steps = {name: form.forecasts[:, 0, 0] for name, form in forms.items()}
    if model.shape.recent:
        first_steps["upper"] = issued[:, 0, 1]
    forecasts, tried = fit.forecasts.assign(**first_steps), found.trials if found else None
    return NodeExport(
        fit.settings,
        table,
        leads,
        forecasts,
        tried,
        notes,
        manifest,
        blob,
        files,
        input_files=site.input_files,
    )


def _days_off(site: Site) -> list[int]:
    """Return the weekdays on which the site mostly rests, with Monday as 0."""
    weeks_from_a_monday = np.arange("2026-01-05", "2026-12-28", dtype="datetime64[D]")
    resting = site.calendar.is_weekend(weeks_from_a_monday).reshape(-1, 7).mean(axis=0)
    return [weekday for weekday in range(7) if resting[weekday] > 0.5]


def _lite_precisions(wanted: bool | None, with_16x8: bool) -> list[tflite.Precision]:
    if (wanted or with_16x8) and not tflite.can_convert():
        import_extra("tensorflow", "tflite")  # says how to install it, before any time goes into training
    if with_16x8:
        return ["float32", "16x8"]
    return ["float32"] if wanted is not False and tflite.can_convert() else []


def _periods(split: WindowSplit) -> dict[str, Any]:
    parts = {"training": split.training, "validation": split.validation, "test": split.test}
    return {
        name: {"first": part.timestamps[0], "last": part.timestamps[-1], "windows": len(part)}
        for name, part in parts.items()
    }


def _notes(
    table: pd.DataFrame, leads: pd.DataFrame, firmware: dict[Any, dict[str, Any]], lite_wanted: bool
) -> tuple[str, ...]:
    notes, rmse = [], table["rmse"]
    baselines = {
        "persistence": "repeating the last reading",
        "usual_day": "the usual day plus the last error",
    }
    for name, words in baselines.items():
        if (leads["rmse"] ** 2).mean() >= (leads[f"{name}_rmse"] ** 2).mean():
            notes.append(f"On the test period the network is no better than {words}. Try more history.")
    if rmse["c_integer"] > INTEGER_MARGIN * rmse["c_float"]:
        notes.append(
            "The integer model is more than 1% worse than the float one. Push model_float.gcm instead."
        )
    if "tflite_float32" in rmse and not tflite.has_micro_interpreter():
        notes.append("TFLite Micro is not installed here, so the TFLite files ran in desktop TFLite only.")
    if "tflite_float32" not in rmse and lite_wanted:
        notes.append("There is no model.tflite, since that needs the 'tflite' extra: pip install '.[tflite]'")
    for port, check in firmware.items():
        if not check["ran"]:
            notes.append(f"The firmware's {port} port was not run: {check['reason']}")
    return tuple(notes)
