"""Train a node's default model on real series, and score its forecasts and warnings on the last fifth.

    GRIDCAST_DATA=FOLDER python -m benchmarks.node_accuracy [sites] [development] ["held out"]

The forecasts are the integer kernel's, and the warnings come from the firmware's host port.
Finished series are kept in --cache, so a second run carries on.
"""

import argparse
import json
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.node_buildings import buildings, sites
from benchmarks.node_cost import DEFAULT, blob_of
from gridcast.jobs.node import train_node
from gridcast.jobs.node_link import site_readings
from gridcast.node.scoring import as_issued, lead_scores
from gridcast.node.training import rmse
from gridcast.site import Site
from gridcast_core.files import write_files
from gridcast_mcu.blob import pack
from gridcast_mcu.client import connect
from gridcast_mcu.emulator import build, powered
from gridcast_mcu.inputs import TimeKnown, scaled_windows
from gridcast_mcu.project import firmware_files
from gridcast_mcu.quantise import quantise
from gridcast_mcu.reference import believed, predict

CAP_SHARE = 0.9
"""Each month's cap is this share of its own peak, as a battery might hold it to."""
THRESHOLDS = (1.0, 0.95, 0.9, 0.85, 0.8)
"""A plain rule warns when the last reading is above such a share of the cap."""


def measure(series, firmware):
    site = Site.parse({"timezone": str(series.index.tz)}, "benchmark")
    readings = site_readings(site, series.name, series.to_frame())
    started = time.process_time()
    fit = train_node(readings)
    seconds = time.process_time() - started
    model, split, test = quantise(fit.model), fit.split, fit.split.test
    uncalibrated = predict(model, test.scaled)
    forecasts = as_issued(uncalibrated, split)
    untimed = scaled_windows(split.readings, test.rows, model.shape, model.signal, clock=TimeKnown.NONE)
    return {
        "leads": lead_scores(forecasts, split).to_dict("list"),
        "above_upper_with_zeros": (test.actual > forecasts[..., 1]).mean(),
        "above_uncalibrated": lead_scores(uncalibrated, split)["above_upper"].mean(),
        "ignored": int(series.count() - believed(model, series).count()),
        "readings": int(series.count()),
        "untimed_rmse": rmse(predict(model, untimed)[:, 0, 0], test.actual[:, 0]),
        "torch_rmse": rmse(fit.forecasts["torch"].to_numpy(), test.actual[:, 0]),
        "seconds": seconds,
        "warnings": warnings(firmware, model, split) if series.name == "load_kw" else {},
    }


def warnings(firmware, model, split):
    """Count each rule's hits and false alarms in the test period's whole months. Each step is billed."""
    readings = split.readings
    month = pd.Series(readings.index.year * 12 + readings.index.month, readings.index)
    whole = (month > month.iloc[split.test.rows[0]]) & (month < (month.iloc[-1] + _ends_a_month(readings)))
    monthly_peak = readings.groupby(month).transform("max")
    cap = CAP_SHARE * monthly_peak
    judged = whole & readings.notna()

    coming_cap = cap.shift(-1).bfill().ffill()
    words = node_warnings(firmware, model, readings, coming_cap, first=split.test.rows[0]).shift(1)
    rules = {"The node: `now`": words == "now", "The node: the pin": words.isin(["now", "soon"])}
    rules |= {f"Last reading over {share:.0%}": readings.shift(1) > share * cap for share in THRESHOLDS}

    over = readings > cap
    onset = over & ~over.shift(1, fill_value=False)
    highest = readings.index.isin(readings[judged].groupby(month).idxmax())
    over_within_horizon = over[::-1].rolling(model.shape.horizon, 1).max()[::-1] > 0
    counts = {}
    for name, warned in {"All": judged, **rules}.items():
        kinds = {"months": highest, "onsets": onset, "over": over, "warnings": True, "false": ~over}
        kinds["false_within_horizon"] = ~over_within_horizon
        counts[name] = {kind: int((warned & judged & flags).sum()) for kind, flags in kinds.items()}
    return counts


def _ends_a_month(readings):
    last = readings.index[-1]
    return (last + (last - readings.index[-2])).month != last.month


def node_warnings(firmware, model, readings, cap, first):
    """Return the firmware's warning after each reading from row `first` on. It starts with no usual days."""
    readings = readings.loc[readings.index[first] - pd.Timedelta(weeks=8) :]
    minutes = model.signal.step_seconds // 60
    lines = (
        f"cap {cap_kw:.9g} {minutes}\nreading {kw:.9g} {start.isoformat()}\nstatus\n"
        for (start, kw), cap_kw in zip(readings.items(), cap[readings.index], strict=True)
    )
    (firmware / "bin/host.flash").unlink(missing_ok=True)
    with powered(firmware, "host") as device, connect(device) as node:
        node.push(pack(replace(model, usual_days=None)))
    typed = {"input": "".join(lines), "text": True, "stderr": subprocess.DEVNULL}
    replies = subprocess.check_output(["make", "-s", "run-host"], cwd=firmware, **typed).splitlines()
    assert not any(reply.startswith("error") for reply in replies)
    words = [reply.split()[1].removeprefix("warning=") for reply in replies if reply.startswith("status")]
    return pd.Series(words, readings.index).reindex(cap.index)


def markdown(rows):
    table = pd.DataFrame.from_dict(rows, orient="index")
    print(f"\n| | {' | '.join(table)} |\n|---|" + "--:|" * table.shape[1])
    for name, row in table.iterrows():
        print(f"| {name} | {' | '.join(row)} |")


def report(results):
    rows, wins = {}, {"rmse": 0, "mae": 0}
    for name, result in results.items():
        leads = pd.DataFrame(result["leads"])
        for error in wins:
            baselines = leads[[f"persistence_{error}", f"usual_day_{error}"]]
            wins[error] += bool((leads[error] < baselines.min(axis="columns")).all())
        errors = leads[["rmse", "persistence_rmse", "usual_day_rmse"]].iloc[[0, -1]].to_numpy().flat
        headings = [f"{rival}, {lead}" for lead in (1, 4) for rival in ("Node", "Persistence", "Usual day")]
        rows[name] = {heading: f"{error:.4g}" for heading, error in zip(headings, errors, strict=True)}
        rows[name]["No clock, 1"] = f"{result['untimed_rmse']:.4g}"
        rows[name]["Above 90%"] = f"{leads['above_upper'].mean():.1%}"
        rows[name]["With zeros"] = f"{result['above_upper_with_zeros']:.1%}"
        rows[name]["Uncalibrated"] = f"{result['above_uncalibrated']:.1%}"
    markdown(rows)
    gap = max(abs(result["leads"]["rmse"][0] / result["torch_rmse"] - 1) for result in results.values())
    print(f"\nOf {len(results)}, it beats both baselines at every lead on: {wins}.")
    above = np.array([result["leads"]["above_upper"] for result in results.values()])
    print(f"Above the 90% quantile: {above.mean():.1%}, and {above.min():.1%} to {above.max():.1%} by lead.")
    ignored, readings = (sum(result[key] for result in results.values()) for key in ("ignored", "readings"))
    print(f"It ignores {ignored:,} of the {readings:,} readings as published.")
    print(f"The integer kernel's RMSE is within {gap:.3%} of torch's.")
    print(f"Training took up to {max(result['seconds'] for result in results.values()):.1f} CPU seconds.")

    counts = sum(pd.DataFrame(result["warnings"]).T for result in results.values() if result["warnings"])
    markdown({rule: row.map("{:,}".format) for rule, row in counts.iterrows()})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=["sites", "held out"])
    parser.add_argument("--cache", type=Path, default=Path("out/benchmarks/node"))
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    firmware = arguments.cache / "firmware"
    write_files(firmware, firmware_files(blob_of(DEFAULT, "integer")))
    build(firmware, "host")
    for role in arguments.sets:
        results = {}
        for name, series in (sites() if role == "sites" else buildings(role)).items():
            kept = arguments.cache / f"{name}.json"
            if not kept.exists():
                kept.write_text(json.dumps(measure(series, firmware)))
            results[name] = json.loads(kept.read_text())
        report(results)


if __name__ == "__main__":
    main()
