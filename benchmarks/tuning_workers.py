"""Wall time of one study on one local worker and on two. It takes about a minute, on a quiet machine.

GRIDCAST_DATA=... python benchmarks/tuning_workers.py
"""

import time
from datetime import date

from forecast_accuracy import read
from tuning import CASES, SHORT, site_of

from gridcast.executor import open_executor
from gridcast.forecast.search.spaces import space_for
from gridcast.inputs import load_inputs
from gridcast.jobs.tune import search_options, validation_loss
from gridcast.tuning import minimize

TRIALS = 18


def timed(loss, workers):
    """Return the seconds that the workers take to start, those of the study, and its trials."""
    space, began = space_for(loss.settings), time.perf_counter()
    with open_executor(workers) as executor:
        # Starting is importing torch and preparing samples. It is long enough for each worker to get one.
        list(executor.map(lambda _: loss.data(loss.settings).samples.nodes, range(workers)))
        ready = time.perf_counter()
        search = minimize(loss, space, trials=TRIALS, executor=executor, **search_options(loss, space))
        return ready - began, time.perf_counter() - ready, search.trials


def main():
    case = CASES[-1]
    inputs = load_inputs(site_of(case, model="rbagcn", **SHORT), read(case))
    loss = validation_loss(inputs, case.target, None, date.fromisoformat(case.start))
    (start_1, study_1, trials_1), (start_2, study_2, trials_2) = timed(loss, 1), timed(loss, 2)
    print(f"1 worker:  {start_1:.1f} s to start, {study_1:.1f} s for {TRIALS} trials")
    print(f"2 workers: {start_2:.1f} s to start, {study_2:.1f} s for {TRIALS} trials")
    overall = (start_1 + study_1) / (start_2 + study_2)
    print(f"Speed-up: {study_1 / study_2:.2f}, or {overall:.2f} with the start")
    print("The same study:", trials_1["value"].equals(trials_2["value"]))


if __name__ == "__main__":
    main()
