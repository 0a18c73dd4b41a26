"""The site's history files, continued by the archive."""

from dataclasses import replace

import pandas as pd

from gridcast.inputs import WEATHER, Inputs, read_source
from gridcast.metering import metered, soc_columns, temperature_columns
from gridcast.service.archive import Archive
from gridcast.service.means import MEAN_S
from gridcast.service.signals import is_power
from gridcast.site import FLOWS, Site
from gridcast_core.days import DAY, day_start, step_of, steps_between
from gridcast_core.names import GENERATION, column_name
from gridcast_datasets.reader import ParsedTable
from gridcast_datasets.steps import onto
from gridcast_scheduler.assets.base import Load

MEAN = pd.Timedelta(seconds=MEAN_S)
USUAL_STEP = pd.Timedelta(minutes=15)
LEAST_COVER = 2 / 3
READ_DAYS = 800


class JoinedHistory:
    """All that was measured before the step that `now` falls in. The archive outranks the files."""

    def __init__(self, site: Site, archive: Archive, now: pd.Timestamp) -> None:
        self.site, self.future = site, read_source(site, "future")
        self.files = read_source(site, "history") or ParsedTable(pd.DataFrame())
        own_step = USUAL_STEP if self.files.frame.empty else step_of(self.files.frame.index)
        self.step = USUAL_STEP if own_step % MEAN else own_step
        self.start = now - (now - day_start(now.date(), site.timezone)) % self.step
        """When the step under way began."""
        means = archive.means(now - READ_DAYS * DAY, self.start)
        firsts = [frame.index[0] for frame in (self.files.frame, means) if len(frame)]
        first = self.start + min([-2, *((time - self.start) // self.step for time in firsts)]) * self.step
        last = max([self.start, *(time + own_step for time in self.files.frame.index[-1:])])
        index = steps_between(first, last, self.step)

        self.means = on_steps(means, index)
        """The archive's signals."""
        filed = self.files.frame.reindex(index)
        if len(self.files.frame):
            meter = metered(site, self.files.frame)
            self.files = replace(self.files, notes=(*self.files.notes, *meter.notes))
            filed = onto(meter.frame.assign(grid_kw=meter.grid_kw), index)
        live = _as_history(site, self.means)
        generation = {*filed.filter(items=GENERATION), *["pv_kw"] * bool(site.pv.size_kwp)}
        if "load_kw" in live and not _is_generation_metered(live, generation, is_alone=filed.empty):
            filed, live = _net(filed), _net(live)
        # A weather service knows the past better than its own forecasts did.
        ahead = [*map(column_name, site.columns), *site.data.known_ahead, *(() if site.weather else WEATHER)]
        issued = archive.expected(now - READ_DAYS * DAY, self.start).filter(items=sorted(set(ahead)))
        issued = on_steps(issued, index, are_means=True)
        names = list(dict.fromkeys([*filed, *live, *issued]))
        self.frame = live.combine_first(filed).combine_first(issued).reindex(index=index, columns=names)
        sub_meters = map(column_name, site.sub_meters)
        self._for_forecasts = [*self.files.frame, *FLOWS, *ahead, *WEATHER, *sub_meters]

    def set_level(self, signal: str, value: float | None, usual: float | None = None) -> bool:
        """Put a level at the step's start, unless it was read then. Return False if `usual` stands in."""
        name, last = _level_columns(self.site)[signal], self.start - self.step
        column = self.frame.reindex(columns=[name])[name].loc[:last]
        value = column.ffill().iloc[-1] if value is None or pd.notna(column.iloc[-1]) else value
        self.frame.loc[last, name] = usual if pd.isna(value) else value
        return bool(pd.notna(value))

    def for_state(self) -> Inputs:
        return self._inputs(self.site.model_copy(update={"weather": None}), self.frame)

    def for_forecasts(self) -> Inputs:
        """Leave out what the service itself brings about, such as the charge: no forecast may lean on it."""
        names = [name for name in self.frame if name in self._for_forecasts]
        return self._inputs(self.site, self.frame[names])

    def _inputs(self, site: Site, frame: pd.DataFrame) -> Inputs:
        site = site.model_copy(update={"data": site.data.model_copy(update={"load_includes_battery": False})})
        return Inputs(site, replace(self.files, frame=frame), self.future).as_of(self.start)


def on_steps(means: pd.DataFrame, index: pd.DatetimeIndex, are_means: bool = False) -> pd.DataFrame:
    """Bring the archive's five minutes onto longer steps: a power's mean, and a level at their end."""
    parts = step_of(index) // MEAN
    fine = pd.date_range(index[0], periods=parts * len(index), freq=MEAN).tz_convert("UTC")
    cells = means.reindex(fine).reset_index(drop=True)
    steps = cells.groupby(cells.index // parts)
    table = steps.mean().where(steps.count() >= LEAST_COVER * parts).set_axis(index)
    for name in (name for name in map(str, means) if not (are_means or is_power(name) or name in WEATHER)):
        table[name] = cells[name].to_numpy()[parts - 1 :: parts]
    return table.dropna(axis=1, how="all")


def _as_history(site: Site, means: pd.DataFrame) -> pd.DataFrame:
    """The load is not known while a signal that bears on it is silent. Before its first reading it is 0."""
    history = means.filter(items=["grid_kw", *WEATHER]).join(means.filter(items=GENERATION).clip(lower=0))
    for signal, name in _level_columns(site).items():
        if signal in means:
            history[name] = means[signal]
    if "grid_kw" not in means:
        return history
    powers = means.reindex(columns=[*GENERATION, *(asset.column for asset in site.assets)])
    powers = powers.mask(powers.notna().cumsum() == 0, 0.0)
    load_kw = means["grid_kw"] + powers[list(GENERATION)].sum(axis=1, skipna=False) - site.standby_kw
    for asset in site.assets:
        if isinstance(asset, Load) and asset.metered_as:  # `Inputs` takes it out, as it does for the files
            history[column_name(asset.metered_as)] = powers[asset.column]
        else:
            load_kw -= asset.sign * powers[asset.column]
    return history.assign(load_kw=load_kw)


def _level_columns(site: Site) -> dict[str, str]:
    """Return the history's name for each signal that is a level."""
    names = {f"{battery.name}_soc": soc_columns(site, battery)[0] for battery in site.battery}
    names |= {f"{store.name}_c": temperature_columns(store)[0] for store in site.thermal}
    cells = {f"{b.name}_c": b.cell_temp_c for b in site.battery if isinstance(b.cell_temp_c, str)}
    return names | {signal: column_name(name) for signal, name in cells.items()}


def _is_generation_metered(live: pd.DataFrame, known: set[str], is_alone: bool) -> bool:
    metered_now = set(live.filter(items=GENERATION))
    if not metered_now:
        return not known and not (live["load_kw"] < -0.1).any()
    return metered_now >= known if is_alone else metered_now == known


def _net(flows: pd.DataFrame) -> pd.DataFrame:
    """Where generation is not metered throughout, only the net load is known. Its surplus stands for PV."""
    if "load_kw" not in flows:
        return flows
    net_kw = flows["load_kw"] - flows.filter(items=GENERATION).sum(axis=1)
    rest = flows.drop(columns=list(GENERATION), errors="ignore")
    return rest.assign(load_kw=net_kw.clip(lower=0), pv_kw=(-net_kw).clip(lower=0))
