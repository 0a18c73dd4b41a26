import math
import os
import time
from pathlib import Path

from gridcast.tuning import Choice, Float, Integer

SPACE = {
    "rate": Float(1e-4, 1e-1, log=True),
    "dropout": Float(0, 0.5),
    "units": Integer(8, 64),
    "cell": Choice(["rnn", "gru", "lstm"]),
}


def bowl(settings):
    """Zero at rate 0.01, dropout 0.1, 48 units and an LSTM."""
    return (
        (math.log10(settings["rate"]) + 2) ** 2
        + 4 * (settings["dropout"] - 0.1) ** 2
        + ((settings["units"] - 48) / 30) ** 2
        + 0.3 * (settings["cell"] != "lstm")
    )


def learner(settings, watch, log=None, pause=0.0):
    """Falls to `bowl` over eight epochs. Each start leaves a line in `log`, with the process's id."""
    if log:
        with Path(log).open("a") as stream:
            stream.write(f"{os.getpid()} {settings}\n")
    for epoch in range(1, 9):
        time.sleep(pause)
        watch(epoch / 8, bowl(settings) + 1 / epoch)
    return bowl(settings)


def outcomes(search):
    return search.trials.drop(columns="cpu_seconds")


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def lines(log):
    return log.read_text().splitlines() if log.exists() else []
