"""Plan for a load and generation that the user gives. No forecaster, and so no torch, is loaded."""

from itertools import chain
from pathlib import Path

import pandas as pd

from gridcast.inputs import Inputs, read_source
from gridcast.results.day_plan import DayPlan
from gridcast.runtime.fetched_prices import PricedFrame, with_prices_ahead
from gridcast.runtime.given_forecast import QUANTILE_COLUMNS, central_and_scenarios
from gridcast.runtime.present import present_state
from gridcast.runtime.price_steps import at_price_step
from gridcast.site import Site, as_site
from gridcast_core.days import step_of
from gridcast_core.names import column_name
from gridcast_datasets.reader import ParsedTable, read_table, tidy
from gridcast_datasets.settings import ReadOptions
from gridcast_datasets.steps import onto
from gridcast_scheduler.outlook import Outlook
from gridcast_scheduler.scheduler import Scheduler
from gridcast_scheduler.state import Charges, State, charges_by_name


def schedule(
    site: Site | Path | str,
    outlook: pd.DataFrame | Path | str,
    *,
    soc: Charges | None = None,
    peak_kw: float | None = None,
    state: State | Path | str | None = None,
    options: ReadOptions | None = None,
) -> DayPlan:
    """Plan the steps of `outlook`: a table or file of `load_kw`, any generation, and prices.

    A flow may come as quantiles, as in forecast.csv, and the plan then allows for its band. Prices that
    the outlook lacks come from the site's `future` file or its `[prices]`. Its history is read only for a
    charge, a temperature or a peak that is not given. `options` say how to read the outlook.
    """
    site = as_site(site)
    wanted = (*site.columns, *chain(*QUANTILE_COLUMNS.values()))
    if isinstance(outlook, pd.DataFrame):
        reading = tidy(outlook, site.timezone, options, name="outlook", wanted=wanted)
    else:
        reading = read_table(outlook, site.timezone, options, wanted=wanted)
    priced = _with_prices(site, reading)
    frame, scenarios, quantiles = central_and_scenarios(priced.frame, site.planning.scenarios)
    tariff = site.required_tariff()
    needs_days = any(charge.highest_days > 1 or charge.period == "year" for charge in tariff.demand)
    lacks_peak = tariff.has_demand_charge and (peak_kw is None or needs_days)
    lacks_charge = len(charges_by_name(site, soc)) < len(site.battery) or site.thermal
    history = read_source(site, "history") if lacks_peak or lacks_charge else None
    inputs = Inputs(site, history).as_of(frame.index[0]) if history else None
    present = present_state(site, frame.index[0], inputs, state, soc, peak_kw)
    step = step_of(reading.frame.index)
    coming = Outlook(frame, scenarios, data_step=step, quantiles=quantiles)
    checked = Scheduler(site).plan(coming, present.state)
    warnings = (*priced.warnings, *present.warnings, *checked.notes)
    notes = (*tariff.hidden_peaks(step), *present.notes, *reading.notes, *priced.notes)
    files = () if isinstance(outlook, pd.DataFrame) else (Path(outlook).absolute(),)
    return DayPlan(site, checked, warnings=warnings, notes=notes, input_files=files)


def _with_prices(site: Site, reading: ParsedTable) -> PricedFrame:
    frame, finer = reading.frame, {}
    lacking = [name for name in map(column_name, site.columns) if name not in frame]
    if lacking and (future := read_source(site, "future")):
        found = future.frame.filter(items=lacking)
        on_steps = onto(found, pd.DatetimeIndex(frame.index))
        frame = frame.assign(**{str(name): values for name, values in on_steps.items()})
        finer = {name: future.finer.get(name, found[name]) for name in lacking if name in found}
    priced = with_prices_ahead(site, frame, frame.index[-1] + step_of(frame.index))
    priced.frame = at_price_step(priced.frame, site, [reading.finer, finer, priced.finer])
    return priced
