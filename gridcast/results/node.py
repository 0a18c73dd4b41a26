"""What `export_node` and `check_node` return."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from gridcast.node.settings import NodeSettings
from gridcast_core.files import csv_text, json_text
from gridcast_core.outputs import write_outputs
from gridcast_mcu.agreement import Agreement
from gridcast_mcu.tflite import LITE_STEMS

OPTIONAL_FILES = (
    "trials.csv",
    *(f"{stem}.tflite" for stem in LITE_STEMS.values()),
    *(f"tflite/gridcast_{stem}.{kind}" for stem in LITE_STEMS.values() for kind in "ch"),
)


@dataclass(frozen=True)
class NodeExport:
    """A trained compact network in every form that a node can run."""

    settings: NodeSettings
    """As trained: after a search, the winner's."""
    scores: pd.DataFrame
    """For each form, its `rmse`, `mae` and `r2` on the test period, and its distance `from_torch`."""
    leads: pd.DataFrame
    """By lead time: the integer model's `rmse` and `mae`, two baselines', and the share `above_upper`."""
    forecasts: pd.DataFrame
    """The test period one step ahead: `actual`, each form's median, and the integer model's `upper`."""
    trials: pd.DataFrame | None
    notes: tuple[str, ...]
    manifest: dict[str, Any]
    blob: bytes
    """The integer model, which is built into the firmware."""
    files: dict[str, str | bytes]
    input_files: tuple[Path, ...] = field(default=(), repr=False, kw_only=True)

    def save(self, folder: Path | str) -> None:
        folder = Path(folder)
        write_outputs(folder, {**self.files, "manifest.json": json_text(self.manifest)}, self.input_files)
        # Left over from an earlier export, these would pass for forms of this model.
        for name in set(OPTIONAL_FILES) - self.files.keys():
            if (folder / name).resolve() not in map(Path.resolve, self.input_files):
                (folder / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class NodeCheck(Agreement):
    """A node's answers to a site's latest readings, beside the host's."""

    input_files: tuple[Path, ...] = field(default=(), repr=False, kw_only=True)

    def save(self, folder: Path | str) -> None:
        write_outputs(folder, {"check.csv": csv_text(self.table)}, self.input_files)
