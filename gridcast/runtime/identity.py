"""Whose state is it? Another site's peaks and battery would mislead a plan for weeks."""

from hashlib import sha256
from math import isclose

import pandas as pd

from gridcast.site import Site
from gridcast_core.days import DAY
from gridcast_scheduler.assets.battery import Battery
from gridcast_scheduler.measured import SiteIdentity
from gridcast_scheduler.microgrid import Microgrid
from gridcast_scheduler.state import State

SAMPLES = 12


def identity_of(site: Site, load_kw: "pd.Series[float] | None", earlier: SiteIdentity | None) -> SiteIdentity:
    settings = site.model_dump_json(include=set(Microgrid.model_fields), exclude_defaults=True)
    samples = earlier.load_kw if earlier else {}
    if load_kw is not None and len(drawn := load_kw[load_kw > 0]):
        week = drawn.loc[drawn.index[-1] - 7 * DAY :]
        week = week.iloc[:: max(len(week) // SAMPLES, 1)].tz_convert("UTC")
        samples = dict(zip(pd.DatetimeIndex(week.index).to_pydatetime(), week, strict=True))
    return SiteIdentity(
        name=site.name,
        file=str(site.file) if site.file else None,
        settings=sha256(settings.encode()).hexdigest()[:16],
        load_kw=samples,
    )


def is_own(owner: SiteIdentity, site: Site, load_kw: "pd.Series[float] | None") -> bool:
    """A site file may be edited where it is, or be moved as it is."""
    own = identity_of(site, None, None)
    same_name, same_meter = owner.name == own.name, _may_be_one_meter(owner, load_kw)
    if own.file and owner.file == own.file:
        return same_name or same_meter
    return same_name and same_meter and (owner.settings == own.settings or not (own.file and owner.file))


def former_name(site: Site, battery: Battery, saved: State) -> str:
    """Return a battery's name in a state. One that takes the place of another of its size was renamed."""
    logs, names = saved.measured.charges, {other.name for other in site.battery}
    if saved.plan is None or battery.name in saved.batteries or battery.name in logs:
        return battery.name
    sizes = {name: logs[name].capacity_kwh if name in logs else None for name in saved.batteries}
    gone = [name for name, kwh in sizes.items() if name not in names and kwh in (None, battery.capacity_kwh)]
    come = [b.name for b in site.battery if b.name not in sizes and b.capacity_kwh == battery.capacity_kwh]
    # Batteries of one size keep their order.
    return gone[come.index(battery.name)] if len(gone) == len(come) else battery.name


def _may_be_one_meter(owner: SiteIdentity, load_kw: "pd.Series[float] | None") -> bool:
    """A portal may correct some readings, but not most."""
    if load_kw is None:
        return True
    now = load_kw.reindex(pd.to_datetime(list(owner.load_kw), utc=True))
    pairs = zip(owner.load_kw.values(), now, strict=True)
    agree = [isclose(then_kw, now_kw, rel_tol=0.005) for then_kw, now_kw in pairs if pd.notna(now_kw)]
    return 2 * sum(agree) >= len(agree)
