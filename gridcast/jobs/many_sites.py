"""Plan several sites side by side. One that fails does not stop the others."""

from collections.abc import Sequence
from concurrent.futures import as_completed
from datetime import date, datetime
from pathlib import Path

from gridcast.executor import open_executor
from gridcast.results.day_plan import DayPlan
from gridcast.runtime.state_file import state_source
from gridcast.site import load_site
from gridcast_core.errors import UserError
from gridcast_core.progress import track
from gridcast_scheduler.state import Charges, State


def plan_sites(
    files: Sequence[Path | str],
    out: Path | str,
    day: date | str | None = None,
    *,
    issued_at: datetime | str | None = None,
    soc: Charges | None = None,
    states: Path | str | None = None,
    fresh: bool = False,
    workers: int | None = None,
    cluster: str | None = None,
) -> dict[str, DayPlan | Exception]:
    """Plan each site file into its own folder under `out`. Return each plan, or what stopped it.

    A folder is named after its site file or, where those names repeat, after the file's own folder.
    Each site carries on from its state in `states`, by default `out`, unless `fresh` gives that up.
    A cluster's workers must see the sites' files at the same paths.
    """
    paths = [Path(file).absolute() for file in files]
    names = _folder_names(paths)
    results: dict[str, DayPlan | Exception] = {}
    with open_executor(workers, cluster) as executor:
        running = {}
        for name, path in zip(names, paths, strict=True):
            given = Path(states, name).absolute() if states else None
            state = state_source(Path(out, name).absolute(), given, fresh)
            running[executor.submit(_plan_file, path, day, issued_at, soc, state)] = name
        for done in track(as_completed(running), "Planning sites", len(running)):
            name = running[done]
            try:
                results[name] = planned = done.result()
                planned.save(Path(out, name), fresh=fresh)
            except Exception as error:
                results[name] = error
    return {name: results[name] for name in names}


def _plan_file(
    path: Path,
    day: date | str | None,
    issued_at: datetime | str | None,
    soc: Charges | None,
    state: State | Path | None,
) -> DayPlan:
    from gridcast.jobs.plan import plan  # only the workers need torch

    return plan(load_site(path), day, issued_at=issued_at, soc=soc, state=state)


def _folder_names(paths: Sequence[Path]) -> list[str]:
    stems, folders = [path.stem for path in paths], [path.resolve().parent.name for path in paths]
    both = [f"{folder}-{stem}" for folder, stem in zip(folders, stems, strict=True)]
    for names in (stems, folders, both):
        if len({name.lower() for name in names}) == len(paths):
            return names
    raise UserError("Two site files have the same name and folder name. Give each once, or rename one.")
