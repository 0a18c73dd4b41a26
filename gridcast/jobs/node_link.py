"""Sending a model to a node, and checking its answers. Neither needs torch."""

from pathlib import Path

import pandas as pd

from gridcast.inputs import load_inputs
from gridcast.results.node import NodeCheck
from gridcast.site import Site, as_site
from gridcast_core.days import step_of
from gridcast_core.errors import UserError
from gridcast_core.names import GENERATION, column_name
from gridcast_mcu.agreement import compare
from gridcast_mcu.blob import FLOAT_MODEL_FILE, checksum, read_blob, unpack
from gridcast_mcu.client import BAUD, connect
from gridcast_mcu.model import NodeModel
from gridcast_mcu.window import fills_window


def push_node(model: Path | str, port: str, *, baud: int = BAUD, force: bool = False) -> dict[str, str]:
    """Send a .gcm file, or an export folder's integer model, to a node. Return the node's `info` afterwards.

    A node that forecasts another column or step is most likely the wrong node, and takes `force`.
    """
    blob = read_blob(Path(model))
    with connect(port, baud) as node:
        if not force:
            node.require_same_feed(blob)
        node.push(blob)
        return node.info()


def check_node(
    site: Site | Path | str,
    model: Path | str,
    port: str,
    *,
    readings: int = 200,
    baud: int = BAUD,
    history: pd.DataFrame | None = None,
) -> NodeCheck:
    """Stream a site's latest readings through a node that runs `model`, a .gcm file or an export folder.

    The node forgets the readings that it had, and its clock is set.
    """
    site = as_site(site)
    path = Path(model)
    files = [path, *path.glob(FLOAT_MODEL_FILE)]
    models = {checksum(blob): unpack(blob) for blob in map(read_blob, files)}
    latest = _latest(site, next(iter(models.values())), readings, history)
    with connect(port, baud) as node:
        running = node.info()["checksum"]
        if running not in models:
            raise UserError(
                f"{node} runs model {running}, but {path} holds {' and '.join(models)}. "
                "Send it with `gridcast node push`, or name the node's model with --model."
            )
        if node.can_warn:  # so that it sees that these readings are old, and warns of no peak in them
            node.set_time(pd.Timestamp.now(site.timezone))
        return NodeCheck(**vars(compare(node, models[running], latest)), input_files=site.input_files)


def site_readings(site: Site, target: str, history: pd.DataFrame | None) -> pd.Series:
    """Return one column of a site's history, up to its last reading, with bad stretches as gaps.

    Where the history has no `grid_kw`, that is the load less the generation.
    """
    inputs = load_inputs(site, history)
    table = inputs.before(inputs.history.index[-1] + inputs.step).dropna(axis="columns", how="all")
    if "load_kw" in table and "grid_kw" not in table:
        generation_kw = table.filter(items=GENERATION).sum(axis=1, skipna=False)
        table = table.assign(grid_kw=table["load_kw"] - generation_kw)
    columns = list(map(str, table))
    if column_name(target) not in columns:
        raise UserError(f"The history has no readings of '{target}'. Choose from: {', '.join(columns)}.")
    readings = table[column_name(target)]
    return readings.loc[: readings.last_valid_index()]


def _latest(site: Site, model: NodeModel, count: int, history: pd.DataFrame | None) -> pd.Series:
    signal, lags = model.signal, model.shape.lags
    series = site_readings(site, signal.target, history)
    if (seconds := step_of(series.index).total_seconds()) != signal.step_seconds:
        raise UserError(
            f"The history has a reading every {seconds:g} s, but the model is for one every "
            f"{signal.step_seconds} s. Name the site that it was exported from."
        )
    latest = series.tail(max(count, 0))
    if not fills_window(latest, lags, signal.max_gap).any():
        raise UserError(
            f"The last {len(latest)} readings of {signal.target} never fill the model's window of {lags}, "
            "so there would be no forecast to compare. Raise --readings."
        )
    return latest
