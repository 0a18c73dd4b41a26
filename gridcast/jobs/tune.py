"""Search a network's settings for one site, and compare the optimizers that do so."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import loky
import pandas as pd

from gridcast.executor import open_executor
from gridcast.forecast.models.catalogue import member_settings
from gridcast.forecast.search.architecture import search_architecture
from gridcast.forecast.search.objective import ValidationLoss
from gridcast.forecast.search.spaces import as_changes, as_trial, space_for, without_unused_layers
from gridcast.forecast.settings import NETWORKS, ForecastSettings, ModelSettings, NetworkSettings
from gridcast.inputs import Inputs, load_inputs
from gridcast.jobs.backtest import backtest
from gridcast.results.tuning import Tuning
from gridcast.runtime.models import place_of, without_prices
from gridcast.site import Site, as_site
from gridcast.times import parse_day
from gridcast.tuning.comparison import Comparison, compare
from gridcast.tuning.optimizers import optimizer_name
from gridcast.tuning.search import Search
from gridcast.tuning.space import Space
from gridcast.tuning.study import DEFAULT_TRIALS, minimize
from gridcast_core.days import day_start
from gridcast_core.errors import UserError
from gridcast_core.names import column_name

TEST_DAYS = 28
WORSE = "best.toml did worse than the site's present settings on the test days. Consider keeping those."


def tune(
    site: Site | Path | str,
    target: str = "load_kw",
    model: str | None = None,
    *,
    optimizer: str = "ggo",
    trials: int | None = None,
    minutes: float | None = None,
    seed: int = 0,
    population: int = 6,
    space: str | Space | None = None,
    tl_dss: bool = False,
    stop_early: bool = True,
    test_start: str | date | None = None,
    test_days: int | None = None,
    store: Path | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    history: pd.DataFrame | None = None,
) -> Tuning:
    """Search the settings of `model`, by default the network that the site uses, starting from its own.

    A blend that holds the network stays a blend. No trial sees the test days, by default the last 28.
    Afterwards they score the present and the best settings once, and decide nothing. With a `store` file
    the search resumes. Without `stop_early`, no trial is stopped for lagging behind the others.
    """
    site = as_site(site)
    target, optimizer = column_name(target), optimizer_name(optimizer)
    inputs = load_inputs(site, history)
    start, days = _test_period(inputs, target, test_start, test_days)
    loss = validation_loss(inputs, target, model, start, stop_early)
    space = space_for(loss.settings, space or ("nas" if tl_dss else None))
    data = loss.data(loss.settings)
    trials = DEFAULT_TRIALS if trials is None and minutes is None else trials
    with _workers(workers, cluster, population) as executor:
        options: dict[str, Any] = {"optimizer": optimizer, "seed": seed, "population": population}
        options |= {"trials": trials, "minutes": minutes, "store": store, "executor": executor}
        if tl_dss:
            search = search_architecture(loss, space, **options)
        else:
            search = minimize(loss, space, **search_options(loss, space), **options)
    network, changes = loss.settings.model, as_changes(search.best, loss.settings)
    switched = all(member.model != network for member in _members(site.forecast.for_target(target), target))
    tuned = _with_changes(site, target, network, {"model": network, **changes} if switched else changes)
    notes, scores, test = _notes(search, trials if minutes is None and not tl_dss else None), None, None
    if days:
        is_changed = switched or search.winner.number > 0
        contenders = {"present": site, "tuned": tuned} if is_changed else {"present": site}
        try:
            scores = _test_scores(contenders, target, start, days, history)
        except UserError as error:  # The search is still worth having.
            notes.append(f"The test days could not be scored. {error}")
        else:
            test = start, start + timedelta(days - 1)
            notes += [WORSE] if scores["pinball"].diff().iloc[-1] > 0 else []
    validation = data.validation_start.date(), data.readings.index[-1].date()
    if switched:
        was = site.forecast.for_target(target).model
        notes.append(f"best.toml replaces the site's {was} by {network}. Only the test compares those two.")
    return Tuning(tuned, target, network, optimizer, search, space, validation, test, scores, notes)


def compare_optimizers(
    site: Site | Path | str,
    optimizers: Sequence[str],
    target: str = "load_kw",
    model: str | None = None,
    *,
    seeds: int = 10,
    trials: int = DEFAULT_TRIALS,
    population: int = 6,
    space: str | Space | None = None,
    test_start: str | date | None = None,
    store: Path | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    history: pd.DataFrame | None = None,
) -> Comparison:
    """Run `tune`'s search with each optimizer and seed, and test their validation losses for differences.

    The test days stay unused. `tune` with the same `store` takes up any one of these searches and scores it.
    """
    site = as_site(site)
    target = column_name(target)
    inputs = load_inputs(site, history)
    loss = validation_loss(inputs, target, model, _test_period(inputs, target, test_start, None)[0])
    space = space_for(loss.settings, space)
    loss.data(loss.settings)  # Unusable data is one clear error here, not a failure of every trial.
    subject = f"{site.name}: validation pinball loss of {loss.settings.model} on {target}, in % of its level"
    with _workers(workers, cluster, population) as executor:
        options = search_options(loss, space)
        options |= {"population": population, "store": store, "executor": executor}
        return compare(loss, space, optimizers, seeds=seeds, trials=trials, subject=subject, **options)


def _members(settings: ForecastSettings, target: str) -> list[ModelSettings]:
    """Return the members, given a table for RBAGCN, which brings it into the default blend."""
    networks = {"rbagcn": NetworkSettings(), **settings.networks}
    members = member_settings(settings.model_copy(update={"networks": networks}), target)
    return sorted(members, key=lambda member: not settings.members and member.model != "rbagcn")


def _with_changes(site: Site, target: str, network: str, changes: dict[str, Any]) -> Site:
    """Return the site with these settings in the target's own table, sparing a blend's other networks."""
    present = site.forecast.for_target(target)
    tables_of_networks: dict[str, Any] = {name: table.given() for name, table in present.networks.items()}
    if changes.get("model", present.model) != network or network in tables_of_networks:
        own = {name: value for name, value in changes.items() if name in NetworkSettings.model_fields}
        tables_of_networks[network] = tables_of_networks.get(network, {}) | own
        changes = {name: value for name, value in changes.items() if name not in own}
        changes["networks"] = tables_of_networks
    tables = {column_name(name): table.given() for name, table in site.forecast.targets.items()}
    tables[target] = tables.get(target, {}) | changes
    return site.model_copy(update={"forecast": site.forecast.changed("tune", targets=tables)})


def _test_period(inputs: Inputs, target: str, start: str | date | None, days: int | None) -> tuple[date, int]:
    """Return the first day that no trial may see, and how many whole days from then on are scored."""
    if target not in inputs.history or inputs.history[target].isna().all():
        raise UserError(
            f"The history has no readings of '{target}'. It has: {', '.join(inputs.history.columns)}."
        )
    if days is not None and days < 0:
        raise UserError(f"test_days is {days}. It must be zero or more.")
    seen = inputs.history[target].dropna().index
    end = (seen[-1] + inputs.step).date()
    span = (end - seen[0].date()).days
    days = min(TEST_DAYS, span // 5) if days is None else min(days, span)
    if start is None:
        return end - timedelta(days or -1), days
    first = parse_day(start, inputs.site.timezone)
    if days and first >= end:
        raise UserError(f"The test days start on {first}, but {target} ends on {end}. Start them earlier.")
    return first, min(days, max((end - first).days, 0))


def validation_loss(
    inputs: Inputs, target: str, model: str | None, test_start: date, stop_early: bool = True
) -> ValidationLoss:
    """Return the objective that `tune` minimises, which holds no reading from `test_start` on."""
    site = inputs.site
    settings = site.forecast.for_target(target)
    if model:
        settings = settings.changed("--model", model=model)
    network = next((own for own in _members(settings, target) if own.model in NETWORKS), None)
    if network is None:
        raise UserError(f"{settings.model} has no network to tune. Give --model: {', '.join(NETWORKS)}.")
    past = inputs.before(day_start(test_start, site.timezone))
    past = without_prices(site, past, target)
    return ValidationLoss.of(
        past, target, settings.changed(**dict(network)), place_of(site), inputs.known_ahead, stop_early
    )


def search_options(loss: ValidationLoss, space: Space) -> dict[str, Any]:
    """Return what `minimize` needs to know of that objective."""
    first, identity = as_trial(loss.settings, space), {"data": loss.digest}
    return {"first": first, "tidy": without_unused_layers, "effort": loss.effort, "identity": identity}


def _workers(
    workers: int | None, cluster: str | None, population: int
) -> AbstractContextManager[Executor | None]:
    """Start no more processes than one batch can keep busy, and none if that is one."""
    count = min(workers or loky.cpu_count(), population)
    return open_executor(count, cluster) if cluster or count > 1 else nullcontext()


def _test_scores(
    sites: Mapping[str, Site], target: str, start: date, days: int, history: pd.DataFrame | None
) -> pd.DataFrame:
    """Return the rows `present` and `tuned`. With no tuned site, the second repeats the first."""
    rows = {
        name: backtest(site, target, start, days, history=history).metrics.iloc[0]
        for name, site in sites.items()
    }
    if not rows["present"]["steps"]:
        raise UserError(f"They hold no reading of {target}. Choose others with --test-start.")
    return pd.DataFrame(dict.fromkeys(("present", "tuned"), rows["present"]) | rows).T


def _notes(search: Search, expected_trials: int | None) -> list[str]:
    notes = []
    if failed := [trial for trial in search.records if trial.state == "failed"]:
        notes.append(f"{len(failed)} of the trials failed. Trial {failed[0].number}: {failed[0].error}")
    if expected_trials and len(search.records) < expected_trials:
        notes.append(f"The search ended after {len(search.records)} trials, as it found nothing new to try.")
    if search.winner.number == 0:
        notes.append("No trial beat the first on the validation days, so best.toml repeats its settings.")
    return notes
