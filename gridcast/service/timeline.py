"""The last day as the page draws it: what happened, beside what was planned."""

from datetime import datetime

import numpy as np
import pandas as pd
from pydantic import BaseModel

from gridcast.service.archive import DAY_S, Archive
from gridcast.site import Site

SHOWN = ["grid_kw", "battery_kw", "soc", "import_price"]


class Timeline(BaseModel):
    times: list[datetime]
    measured: dict[str, list[float | None]]
    planned: dict[str, list[float | None]]


def timeline(site: Site, archive: Archive, now: float) -> Timeline:
    means, planned = archive.means(now - DAY_S, now), archive.expected(now - DAY_S, now)
    index = means.index.union(planned.index[planned.index < pd.Timestamp(now, unit="s", tz="UTC")])
    if site.battery:
        shares = np.array([battery.capacity_kwh for battery in site.battery])
        powers, charges = (
            means.reindex(columns=[f"{b.name}_{key}" for b in site.battery]) for key in ("kw", "soc")
        )
        means["battery_kw"] = powers.sum(axis=1, min_count=1)
        means["soc"] = charges @ (shares / shares.sum())
    measured, expected = (
        {name: column.round(4).tolist() for name, column in table.reindex(index).filter(SHOWN).items()}
        for table in (means, planned)
    )
    return Timeline.model_validate({"times": list(index), "measured": measured, "planned": expected})
