"""Error measures, in the target's own unit unless named otherwise. What is undefined is NaN."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridcast.forecast.arrays import Array
from gridcast.forecast.quantiles import BAND, column_names, pinball_loss

FOLDS = 5


def pinball_losses(quantiles: pd.DataFrame, actual: Array, levels: Sequence[float] = BAND) -> Array:
    """Return each row's pinball loss, averaged over the levels."""
    errors = actual[:, None] - quantiles[column_names(levels)].to_numpy()
    return np.asarray(pinball_loss(errors, levels).mean(axis=1))


def measure(
    quantiles: pd.DataFrame, actual: Array, naive: Array, training_peak: float, levels: Sequence[float] = BAND
) -> dict[str, float]:
    """Score the rows that have an actual value. `naive` is the seasonal naive forecast of the same rows."""
    seen = np.isfinite(actual)
    if not seen.any():
        return dict.fromkeys(measure(quantiles, naive, naive, training_peak, levels), np.nan) | {"steps": 0}
    quantiles, y, naive = quantiles[seen], actual[seen], naive[seen]
    predicted = quantiles["q50"].to_numpy()
    error, mean = predicted - y, y.mean()
    mae, mse, pinball = np.abs(error).mean(), (error**2).mean(), pinball_losses(quantiles, y, levels).mean()
    sizeable = (np.abs(y) >= 0.01 * training_peak) & (y != 0)
    mape = 100 * _over(np.abs(error[sizeable] / y[sizeable]).sum(), sizeable.sum())
    r2 = 1 - _over(mse, y.var())
    fold_mse = np.array([(fold**2).mean() for fold in np.array_split(error, min(FOLDS, len(y)))])
    scores = {
        "steps": len(y),
        "mae": mae,
        "mse": mse,
        "rmse": np.sqrt(mse),
        "mbe": error.mean(),
        "mape_pct": mape,
        "mape_coverage": sizeable.mean(),
        "accuracy_pct": 100 - mape,
        "rrmse_pct": 100 * _over(np.sqrt(mse), mean),
        "r": _over(((predicted - predicted.mean()) * (y - mean)).mean(), predicted.std() * y.std()),
        "r2": r2,
        "nse": r2,
        "willmott": 1 - _over(mse, ((np.abs(predicted - mean) + np.abs(y - mean)) ** 2).mean()),
        "cv_score": _over(fold_mse.std(), fold_mse.mean()),
        "pinball": pinball,
        "pinball_pct": 100 * _over(pinball, mean),
        "coverage": ((y >= quantiles["q10"]) & (y <= quantiles["q90"])).mean(),
        "skill": 1 - _over(mae, np.abs(naive - y).mean()),
    }
    scores |= {f"above_{name}": (y > quantiles[name]).mean() for name in column_names(levels)}
    return {name: float(value) for name, value in scores.items()}


def _over(top: float, bottom: float) -> float:
    return top / bottom if bottom > 1e-12 else np.nan
