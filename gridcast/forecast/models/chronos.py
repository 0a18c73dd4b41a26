"""Chronos-2 (Ansari et al., 2025), a pretrained model that needs no training on the site."""

import os
from functools import cache
from typing import Any

import numpy as np

from gridcast.forecast.arrays import Array
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.training.loop import LEVELS
from gridcast_core.errors import UserError, import_extra

CONTEXT_STEPS = 2048


@cache
def pipeline() -> Any:
    """Load the model, which the first call downloads. GRIDCAST_CHRONOS2 may name a folder that holds it."""
    source = os.environ.get("GRIDCAST_CHRONOS2", "amazon/chronos-2")
    chronos = import_extra("chronos", "pretrained")
    import_extra("transformers.utils.logging", "pretrained").disable_progress_bar()
    try:
        return chronos.Chronos2Pipeline.from_pretrained(source, device_map="cpu")
    except (OSError, ValueError) as error:
        raise UserError(
            f"Cannot load Chronos-2 from {source}: {str(error).splitlines()[0]} Go online once, "
            'set GRIDCAST_CHRONOS2 to a folder that holds it, or set forecast.model = "blend".'
        ) from error


def chronos_quantiles(line: SeriesTimeline, origin: int, steps: int) -> Array:
    """Return [step, quantile] from row `origin`, given the days off and the known-ahead columns."""
    spec = line.spec
    past, ahead = slice(max(0, origin - CONTEXT_STEPS), origin), slice(origin, origin + steps)
    # Each covariate costs as much as the target, and irradiance tells little about a load.
    names = [name for name in spec.drivers if spec.solar or name != "ghi_wm2"]
    covariates = {name: line.fine[name] for name in names if np.isfinite(line.fine[name][ahead]).any()}
    if spec.follows_calendar:
        covariates["off"] = line.kinds.off[line.fine_table.day] * 1.0
    task: dict[str, Any] = {"target": line.fine[spec.target][past].astype(np.float32)}
    if covariates:
        for key, rows in (("past_covariates", past), ("future_covariates", ahead)):
            task[key] = {name: values[rows].astype(np.float32) for name, values in covariates.items()}
    quantiles, _ = pipeline().predict_quantiles([task], steps, quantile_levels=list(LEVELS))
    return np.sort(quantiles[0][0].double().numpy())
