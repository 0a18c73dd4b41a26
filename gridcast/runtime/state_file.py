"""Which saved state a plan carries on from, and which one it may replace."""

from pathlib import Path

import pandas as pd

from gridcast.runtime.charge import charge_log
from gridcast.runtime.identity import is_own
from gridcast.site import Site
from gridcast_core.days import HOUR
from gridcast_core.errors import UserError
from gridcast_scheduler.state import State

STATE_FILE = "state.json"
START_ANEW = "To start anew, choose another folder with --out, or give up that state with --fresh."
TRIAL_LAPSES = pd.Timedelta(days=35)
"""A folder's only plan, with none after it for this long, was a trial and says nothing of the battery."""


def saved_state(
    site: Site,
    source: State | Path | str | None,
    time: pd.Timestamp | None = None,
    load_kw: "pd.Series[float] | None" = None,
) -> State | None:
    """Return the state in a file, or that of a folder if it has one. It must be the site's, and not later."""
    if source is None:
        return None
    in_folder = not isinstance(source, State) and Path(source).is_dir()
    if isinstance(source, State):
        state, where = source, "The state"
    elif (path := Path(source, STATE_FILE) if in_folder else Path(source)).exists() or not in_folder:
        state, where = State.read(path), str(path)
    else:
        return None
    # Trying out other days, or sites that have no meter, in one folder loses nothing.
    replaceable = in_folder and state.is_first
    if (owner := state.measured.site) and not is_own(owner, site, load_kw):
        if replaceable and not (owner.load_kw or site.data.history):
            return None
        raise UserError(
            f"{where} belongs to another site: {owner.name}{f' in {owner.file}' if owner.file else ''}. "
            f"{START_ANEW} If it is this site's after all, remove 'site' from its 'measured' table."
        )
    if time is None:
        return state
    if replaceable and state.plan and time - state.plan.start > TRIAL_LAPSES:
        return None
    begins = state.plan.start if state.plan else state.at and state.at - HOUR
    if begins and begins > time:
        if replaceable:
            return None
        raise UserError(
            f"{where} is of {state.plan.start if state.plan else state.at:%Y-%m-%d %H:%M}, after the plan's "
            f"start at {time:%Y-%m-%d %H:%M}. Plan from a later time, or give an earlier state. {START_ANEW}"
        )
    return state


def state_source(out: Path, state: Path | None, fresh: bool) -> State | Path | None:
    """Return what a command carries on from: `state`, or else its own folder, which may be empty so far."""
    if state and (fresh or state.resolve() not in (out.resolve(), (out / STATE_FILE).resolve())):
        return state if fresh else _with_past_of(out / STATE_FILE, state)
    return out if out.is_dir() and not fresh else None


def _with_past_of(own_file: Path, given_file: Path) -> State | Path:
    """A state that the user wrote brings the folder's own up to date, so that no battery loses its age."""
    if not (own_file.is_file() and given_file.is_file()):
        return given_file
    own, given = State.read(own_file), State.read(given_file)
    if own.is_first or given.plan or given.measured.site:
        return given_file
    end = pd.Timestamp(own.at or pd.Timestamp.now("UTC"))
    logs = {name: log for name in own.batteries if (log := charge_log(name, own, end))}
    batteries = {
        name: battery.model_copy(update={"ageing": logs[name].battery.ageing})
        for name, battery in given.batteries.items()
        if name in logs and battery.ageing is None
    }
    measured = own.measured.model_copy(update={"charges": own.measured.charges | logs})
    return given.model_copy(update={"batteries": given.batteries | batteries, "measured": measured})


def require_replaceable(site: Site, folder: Path, state: State) -> None:
    """Refuse to write a state over one that has a past which it lacks."""
    if not (path := folder / STATE_FILE).exists() or (old := State.read(path)).is_first:
        return
    owner, own = old.measured.site, state.measured.site
    load_kw = pd.Series(own.load_kw, dtype=float) if own and own.load_kw else None
    if state.is_first or (owner and not is_own(owner, site, load_kw)):
        raise UserError(
            f"{path} holds a battery's age or peaks that this plan does not carry on. Plan with "
            f"state={str(folder)!r}, save to another folder, or give up that state with fresh=True (--fresh)."
        )
