"""Plan several sites side by side. One that fails does not stop the others."""

from collections.abc import Iterator, Sequence
from concurrent.futures import as_completed
from dataclasses import dataclass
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
    jobs = site_jobs(files, out, day, issued_at=issued_at, soc=soc, states=states, fresh=fresh)
    results = dict(planned_in_turn(jobs, workers, cluster))
    return {job.name: results[job.name] for job in jobs}


@dataclass(frozen=True)
class SiteJob:
    path: Path
    out: Path
    day: date | str | None
    issued_at: datetime | str | None
    soc: Charges | None
    state: State | Path | None
    fresh: bool

    @property
    def name(self) -> str:
        return self.out.name

    def run(self) -> tuple[DayPlan, dict[str, str]]:
        """Plan, and make the files too, so that one process does not draw every site's report."""
        from gridcast.jobs.plan import plan  # only the workers need torch

        made = plan(load_site(self.path), self.day, issued_at=self.issued_at, soc=self.soc, state=self.state)
        return made, made.files()


def site_jobs(
    files: Sequence[Path | str],
    out: Path | str,
    day: date | str | None,
    *,
    issued_at: datetime | str | None,
    soc: Charges | None,
    states: Path | str | None,
    fresh: bool,
) -> list[SiteJob]:
    paths, jobs = [Path(file).absolute() for file in files], []
    for name, path in zip(_folder_names(paths), paths, strict=True):
        folder, given = Path(out, name).absolute(), Path(states, name).absolute() if states else None
        jobs.append(SiteJob(path, folder, day, issued_at, soc, state_source(folder, given, fresh), fresh))
    return jobs


def planned_in_turn(
    jobs: Sequence[SiteJob], workers: int | None, cluster: str | None
) -> Iterator[tuple[str, DayPlan | Exception]]:
    """Save and yield each plan as it is ready. None is kept, so memory does not grow with the sites."""
    with open_executor(workers, cluster) as executor:
        running = {executor.submit(job.run): job for job in jobs}
        for done in track(as_completed(running), "Planning sites", len(running)):
            job = running.pop(done)
            try:
                made, files = done.result()
                made.write(files, job.out, fresh=job.fresh)
            except Exception as error:
                yield job.name, error
            else:
                yield job.name, made


def _folder_names(paths: Sequence[Path]) -> list[str]:
    stems, folders = [path.stem for path in paths], [path.resolve().parent.name for path in paths]
    both = [f"{folder}-{stem}" for folder, stem in zip(folders, stems, strict=True)]
    for names in (stems, folders, both):
        if len({name.lower() for name in names}) == len(paths):
            return names
    raise UserError("Two site files have the same name and folder name. Give each once, or rename one.")
