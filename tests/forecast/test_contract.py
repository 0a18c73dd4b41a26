"""The contract that every model keeps."""

import numpy as np
import pandas as pd
import pytest
import torch
from pandas.testing import assert_frame_equal

from gridcast.forecast.features.spec import LOOK_BACK
from gridcast.forecast.features.task import Task
from gridcast.forecast.features.timeline import SeriesTimeline
from gridcast.forecast.forecaster import Forecaster
from gridcast.forecast.models import chronos
from gridcast.forecast.settings import MODELS
from tests.forecast.helpers import assert_sound, building, error_kw, split, trained

TABLE = building(24, minutes=30)
LEVELS = (0.02, 0.1, 0.35, 0.5, 0.9, 0.995)


class LastWeek:
    """Stands in for Chronos-2's download, so that all around it is tested."""

    def predict_quantiles(self, inputs, steps, quantile_levels):
        week = 7 * 48
        spread = 10 * (np.array(quantile_levels) - 0.5)
        return [torch.tensor(each["target"][-week:][None, :steps, None] + spread) for each in inputs], None


@pytest.fixture(scope="module", params=MODELS)
def forecaster(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chronos, "pipeline", LastWeek)
        members = {"members": ["ann", "lightgbm"]} if "blend" in request.param else {}
        past = split(TABLE, "2023-06-24")[0]
        yield trained(past, model=request.param, epoch_batches=2, batch_size=8, **members)


def task(forecaster, table, time, steps):
    line = SeriesTimeline(forecaster.spec, [table], table.index[0], table.index[-1])
    return Task(line, line.row(pd.Timestamp(time, tz=table.index.tz)), steps)


def test_a_batch_of_series_gives_what_each_gives_alone_at_any_level(forecaster):
    model = forecaster.fixed if forecaster.pretrained_share else forecaster.blend
    larger = TABLE.assign(load_kw=TABLE["load_kw"] * 1.5)
    tasks = [task(forecaster, TABLE, "2023-06-24", 48), task(forecaster, larger, "2023-06-25 12:30", 7)]
    tasks.append(Task(tasks[1].timeline, tasks[1].origin + 9, 30))
    for each, quantiles in zip(tasks, model.predict(tasks, LEVELS), strict=True):
        assert quantiles.shape == (each.steps, len(LEVELS))
        assert (np.diff(quantiles) >= 0).all()
        np.testing.assert_allclose(quantiles[:, [3]], model.predict([each], [0.5])[0], rtol=1e-4)


def test_nothing_is_read_from_the_issue_time_on(forecaster):
    model = forecaster.fixed if forecaster.pretrained_share else forecaster.blend
    tampered = TABLE.copy()
    tampered.loc["2023-06-26 12:30":, ["load_kw", "pv_kw"]] *= 100
    honest, tempted = (task(forecaster, table, "2023-06-26 12:30", 48) for table in (TABLE, tampered))
    np.testing.assert_array_equal(model.predict([honest], LEVELS), model.predict([tempted], LEVELS))
    assert_frame_equal(honest.past, tempted.past)
    assert list(tempted.ahead) == ["temp_c", "ghi_wm2"]


def test_a_forecast_is_sound_and_the_same_after_saving(forecaster, tmp_path):
    past, ahead = split(TABLE, "2023-06-26 12:30", 96)
    forecast = forecaster.predict(past, ahead)
    assert_sound(forecast, ahead)
    assert error_kw(forecast, TABLE) < (60 if forecaster.spec.settings.model == "persistence" else 15)
    forecaster.save(tmp_path)
    assert_frame_equal(Forecaster.load(tmp_path).predict(TABLE, ahead), forecast, check_exact=True)
    # The pretrained network reads a day's temperatures together, so later ones bear on the first steps.
    rtol = 0.02 if forecaster.look_back > LOOK_BACK else 1e-4
    assert_frame_equal(forecaster.predict(past, ahead.iloc[:8]).iloc[:2], forecast.iloc[:2], rtol=rtol)
