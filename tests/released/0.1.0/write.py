"""Write the files of this folder, beside its site.toml. It was run once, with gridcast 0.1.0."""

import json
import shutil
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

import gridcast
from gridcast_core.files import csv_text, json_text
from gridcast_datasets.demo import simulate_office
from gridcast_mcu.blob import unpack
from gridcast_mcu.reference import answers

HERE = Path(__file__).parent
EXPECTED = HERE / "expected"
SMALL = {"units": [4], "epochs": 1, "epoch_batches": 4}
MODELS = {
    "dtcn": {"model": "dtcn", **SMALL},
    "gru_window": {"model": "gru", "inputs": "window", **SMALL},
    "hedam": {"model": "hedam", **SMALL},
    "rbagcn_frif": {"model": "rbagcn", "frif": True, "impute": True, **SMALL},
    "seasonal_naive": {"model": "seasonal_naive"},
}


def write_models(site, history):
    past, ahead = history.loc[:"2025-06-15"], history.loc["2025-06-16":"2025-06-16", ["temp_c", "ghi_wm2"]]
    gridcast.train(site, until="2025-06-16").save(HERE / "models")
    for name, settings in MODELS.items():
        settings = gridcast.ForecastSettings.parse(settings | {"horizon_hours": 24}, name)
        model = gridcast.fit(past, "load_kw", settings, gridcast.Place("US"), ["temp_c"])
        model.save(HERE / "models" / name)
    for folder in (HERE / "models").iterdir():
        forecast = gridcast.Forecaster.load(folder).predict(past, ahead)
        (EXPECTED / f"{folder.name}.csv").write_text(csv_text(forecast))


def write_states(site, history, scratch):
    first = gridcast.plan(site, "2025-06-16", soc=0.5)
    first.save(scratch)
    shutil.copy(scratch / "state.json", HERE)
    shutil.copy(scratch / "plan.json", HERE)
    shutil.copy(scratch / "plan.csv", HERE)
    outlook = history.loc["2025-06-17":"2025-06-17", ["load_kw", "pv_kw"]]
    second = gridcast.schedule(site, outlook, state=HERE / "state.json")
    (EXPECTED / "next_day.csv").write_text(csv_text(second.table))

    aged = gridcast.age_log(first.table["soc"])
    aged.save(scratch)
    shutil.copy(scratch / "ageing.json", HERE)
    soc = pd.concat([first.table["soc"].tail(1), second.table["soc"]])
    later = gridcast.age_log(soc, state=json.loads((HERE / "ageing.json").read_text()))
    (EXPECTED / "ageing.json").write_text(json_text({"soc": soc.tolist(), "soh": later.soh}))


BOWL_SPACE = {"x": gridcast.Float(-5, 5), "n": gridcast.Integer(0, 9), "kind": gridcast.Choice(("a", "b"))}


def bowl(settings, watch=None):
    return (settings["x"] - 1) ** 2 + settings["n"] + (settings["kind"] == "b")


def write_study(site):
    found = gridcast.minimize(bowl, BOWL_SPACE, trials=8, store=HERE / "study.db")
    (EXPECTED / "study.json").write_text(json_text({"best": found.best}))
    gridcast.tune(site, model="ann", trials=2, test_days=0, workers=1, store=HERE / "study.db")


def write_blobs(site, history):
    (HERE / "node").mkdir(exist_ok=True)
    table = {}
    for cell in ("gru", "lstm", "rnn"):
        options = {"cell": cell, "units": 12, "epochs": 2, "time_of_day": cell == "gru"}
        export = gridcast.export_node(site, with_tflite=False, **options)
        for kernel, file in (("integer", "model.gcm"), ("float", "model_float.gcm")):
            (HERE / "node" / f"{cell}_{kernel}.gcm").write_bytes(export.files[file])
            table[f"{cell}_{kernel}"] = answers(unpack(export.files[file]), history["load_kw"].tail(24))[:, 0]
    (HERE / "node/manifest.json").write_text(json_text(export.manifest))
    (EXPECTED / "node.csv").write_text(csv_text(pd.DataFrame(table, history.index[-24:])))


def write_summaries(site, scratch):
    gridcast.backtest(site, "load_kw", "2025-06-16", days=2, models=["seasonal_naive"]).save(scratch)
    shutil.copy(scratch / "metrics.json", HERE)
    site = site.model_copy(update={"forecast": gridcast.ForecastSettings(model="seasonal_naive")})
    gridcast.simulate(site, "2025-06-16", days=2).save(scratch)
    shutil.copy(scratch / "summary.json", HERE / "simulate.json")


if __name__ == "__main__":
    EXPECTED.mkdir(exist_ok=True)
    (HERE / "history.csv").write_text(csv_text(simulate_office(date(2025, 5, 5), date(2025, 6, 17))))
    site = gridcast.load_site(HERE / "site.toml")
    history = gridcast.read(HERE / "history.csv", site.timezone).frame
    with TemporaryDirectory() as scratch:
        write_models(site, history)
        write_states(site, history, Path(scratch))
        write_study(site)
        write_blobs(site, history)
        write_summaries(site, Path(scratch))
