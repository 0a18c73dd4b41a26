"""Designs of the policy, and a search of its constants, on development data.

    GRIDCAST_DATA=FOLDER python benchmarks/policy.py designs|devices|homes|tune [--cases N] [--model NAME]

A building's case is three months, and a home's one. Forecasts and every replay's cost are kept in --out, so
a run resumes. Delete its results after a change to the policy.
"""

import argparse
import pickle
from contextlib import ExitStack
from functools import cache, cached_property, partial
from hashlib import sha256
from itertools import cycle, islice
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from policy_cases import DEVICES, building, home
from replay_sites import kept

from gridcast import Site, State
from gridcast.inputs import load_inputs
from gridcast.studies.operators import Planner, Rule, with_batteries
from gridcast.studies.recorded_days import recorded_days
from gridcast.studies.replay import perfect_foresight, run
from gridcast.tuning import Float, minimize
from gridcast_scheduler.controller import OrderController
from gridcast_scheduler.policy import error_model
from gridcast_scheduler.policy.lp_orders import LpOrderPolicy
from gridcast_scheduler.policy.peak_shaver import peak_shaver_orders
from gridcast_scheduler.policy.value import ValuePolicy
from gridcast_scheduler.valuation import peaks

CONSTANTS = {
    "HOURLY_PERSISTENCE": (error_model, Float(0.7, 0.97)),
    "LASTING_SHARE": (error_model, Float(0.4, 0.95)),
    "SPREAD": (error_model, Float(0.85, 1.35)),
    "READY_SHARE": (peaks, Float(0.4, 1)),
    "INDEPENDENT_SHARE": (peaks, Float(0.15, 1)),
    "DRIFT": (peaks, Float(0.02, 0.2)),
    "QUIET_CHANCE": (peaks, Float(0.025, 0.2)),
}


class RowsAlone(ValuePolicy):
    """What `gridcast.control` makes of plan.csv."""

    def decide(self, solved):
        decision = super().decide(solved)
        return decision._replace(controller=OrderController(decision.controller.orders))


class OneForecast(LpOrderPolicy):
    def needs_scenarios(self, horizon):
        return False


DESIGNS = {
    "value_function": {},
    "rows_alone": {"operator": partial(Planner, policy=RowsAlone())},
    "linear_program": {"operator": partial(Planner, policy=OneForecast())},
    "errors_do_not_last": {"constants": {"HOURLY_PERSISTENCE": 0.01}},
    "peak_shaver": {"operator": partial(Rule, orders=peak_shaver_orders)},
    "self_consumption": {"operator": Rule},
}


class Replays:
    """One case's costs."""

    def __init__(self, make, number, options):
        self.case, self.out = make(number, options.model), options.out / (options.model or "default")
        self.state = State().with_soc(self.case.site, self.case.site.battery[0].soc_min)

    @cached_property
    def days(self):
        case, path = self.case, self.out / "days" / f"{self.case.name}.pickle"
        if not path.exists():
            days = recorded_days(load_inputs(case.site, case.history), case.start.date(), case.days, 92).days
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pickle.dumps(days))
        return pickle.loads(path.read_bytes())

    def cost(self, name, operator=Planner, constants=None):
        def replayed():
            with ExitStack() as patches:
                for key, value in (constants or {}).items():
                    patches.enter_context(patch.object(CONSTANTS[key][0], key, value))
                error_model.ErrorFilter.for_steps_of.cache_clear()
                return run(operator(self.case.site), [day[0] for day in self.days], self.state).cost

        return self._kept(name, replayed)

    def share(self, name, **design):
        bare = self.cost("no_battery", lambda site: Rule(with_batteries(site, ())))
        best = self._kept("foresight", lambda: perfect_foresight(self.case.site, self.days, self.state).cost)
        return 100 * (bare - self.cost(name, **design)) / (bare - best)

    def device_savings(self, name):
        """Return what plans and perfect foresight save in the first month, with devices and no battery."""

        def replayed():
            site = Site.parse(
                self.case.site.model_dump(exclude_unset=True) | DEVICES[name] | {"battery": []}, name
            )
            days = self.days[: self.case.start.days_in_month]
            bare, planned = (
                run(kind(site), [day[0] for day in days], State()).cost for kind in (Rule, Planner)
            )
            return bare - planned, bare - perfect_foresight(site, days, State()).cost

        return self._kept(name, replayed)

    def _kept(self, name, compute):
        return kept(self.out / "results" / self.case.name / f"{name}.json", compute)


def designs(options):
    rows = []
    for number in range(options.cases):
        replays = Replays(building, number, options)
        rows.append({name: replays.share(name, **DESIGNS[name]) for name in options.only or DESIGNS})
        print(number, *(f"{share:.1f}" for share in rows[-1].values()), flush=True)
    shares = pd.DataFrame(rows)
    behind = shares.sub(shares["value_function"], axis=0)
    print(pd.DataFrame({"share": shares.mean(), "difference": behind.mean(), "error": behind.sem()}).round(1))
    rules = behind.filter(["peak_shaver", "self_consumption"]).max(axis=1)
    print(f"A rule is more than 3 points ahead in {(rules > 3).sum()} of {len(rules)} cases.")


def devices(options):
    for name in options.only or DEVICES:
        each = (Replays(building, number, options).device_savings(name) for number in range(options.cases))
        saved, most = np.transpose(list(each))
        dearer = saved[saved < -0.01].round(2).tolist()
        print(
            f"{name}: {saved.sum() / most.sum():.1%} of {most.sum():.0f}. Dearer months: {dearer}", flush=True
        )


def homes(options):
    rows = []
    for number in range(options.cases):
        replays = Replays(home, number, options)
        rows.append([replays.cost(name, **DESIGNS[name]) for name in ("value_function", "self_consumption")])
        print(number, f"{rows[-1][0] / rows[-1][1]:.1%}", flush=True)
    planned, ruled = np.transpose(rows)
    low, high = np.quantile(planned / ruled, [0, 1])
    print(f"Plans cost {planned.sum() / ruled.sum():.1%} of the rule's cost, from {low:.1%} to {high:.1%}.")


def tune(options):
    """Search on half the cases, and score the winners on the rest.

    Trials take the cases in turn, a batch each, and count by their lead over the shipped constants there.
    """
    case = cache(partial(Replays, building, options=options))
    numbers = np.arange(options.cases)
    searched, held_out = (numbers[numbers // 4 % 2 == half] for half in (0, 1))

    def leads(constants, among):
        name = sha256(repr(sorted(constants.items())).encode()).hexdigest()[:12]
        return pd.Series(
            [case(k).share(name, constants=constants) - case(k).share("value_function") for k in among]
        )

    def loss(turns, constants):
        return -leads(constants, list(islice(turns, options.batch))).mean()

    space = {name: dimension for name, (_, dimension) in CONSTANTS.items()}
    for optimizer in ("ggo", "random"):
        objective = partial(loss, cycle(searched))
        search = minimize(objective, space, optimizer=optimizer, trials=options.trials, population=6, seed=0)
        unseen = leads(search.best, held_out)
        words = f"{-search.value:+.1f} in its trial, {unseen.mean():+.1f} ± {unseen.sem():.1f} held out"
        print(f"{optimizer}: {words}", search.best, flush=True)


if __name__ == "__main__":
    jobs = {"designs": (designs, 68), "devices": (devices, 24), "homes": (homes, 17), "tune": (tune, 68)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--cases", type=int)
    parser.add_argument("--only", nargs="+", choices=[*DESIGNS, *DEVICES])
    parser.add_argument("--trials", type=int, default=24)
    parser.add_argument("--batch", type=int, default=6, help="The cases that each trial is scored on.")
    parser.add_argument("--model", help="The forecasts' model, in place of the default.")
    parser.add_argument("--out", type=Path, default=Path("out/policy"))
    options = parser.parse_args()
    job, cases = jobs[options.job]
    options.cases = options.cases or cases
    job(options)
