"""Designs of the policy, and a search of its constants, on development data.

    GRIDCAST_DATA=FOLDER python benchmarks/policy.py designs [--cases 100]
    GRIDCAST_DATA=FOLDER python benchmarks/policy.py homes [--cases 17]
    GRIDCAST_DATA=FOLDER python benchmarks/policy.py tune [--cases 100] [--trials 40]

A case is three months. Forecasts and every replay's cost are kept in --out, so a run resumes. Delete its
results after a change to the policy. `tune` searches on half the cases, and scores the winners on the rest.
"""

import argparse
import pickle
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, cached_property, partial
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
from policy_cases import building, home
from replay_sites import kept

from gridcast import Scheduler, State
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


def planner(policy, site):
    operator = Planner(site)
    operator.runtime.scheduler = Scheduler(site, policy)
    return operator


DESIGNS = {
    "value_function": {},
    "errors_do_not_last": {"constants": {"HOURLY_PERSISTENCE": 0.01}},
    "scenarios_for_quantiles": {"outlook": {"quantiles": {}}},
    "rows_alone": {"operator": partial(planner, RowsAlone())},
    "linear_program": {"operator": partial(planner, OneForecast())},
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

    def cost(self, name, operator=Planner, constants=None, outlook=None):
        def replayed():
            stretches = [
                replace(day[0], outlook=replace(day[0].outlook, **outlook or {})) for day in self.days
            ]
            with ExitStack() as patches:
                for key, value in (constants or {}).items():
                    patches.enter_context(patch.object(CONSTANTS[key][0], key, value))
                return run(operator(self.case.site), stretches, self.state).cost

        return self._kept(name, replayed)

    def share(self, name, **design):
        bare = self.cost("no_battery", lambda site: Rule(with_batteries(site, ())))
        best = self._kept("foresight", lambda: perfect_foresight(self.case.site, self.days, self.state).cost)
        return 100 * (bare - self.cost(name, **design)) / (bare - best)

    def _kept(self, name, compute):
        return kept(self.out / "results" / self.case.name / f"{name}.json", compute)


def designs(options):
    rows = []
    for number in range(options.cases):
        replays = Replays(building, number, options)
        rows.append({name: replays.share(name, **design) for name, design in DESIGNS.items()})
        print(number, *(f"{share:.1f}" for share in rows[-1].values()), flush=True)
    shares = pd.DataFrame(rows)
    behind = shares.sub(shares["value_function"], axis=0)
    print(
        pd.DataFrame(
            {"share": shares.mean(), "difference": behind.mean(), "its standard error": behind.sem()}
        ).round(1)
    )
    rules = behind[["peak_shaver", "self_consumption"]].max(axis=1)
    print(f"A rule is more than 3 points ahead in {(rules > 3).sum()} of {len(rules)} cases.")


def homes(options):
    ratios = []
    for number in range(options.cases):
        replays = Replays(home, number, options)
        ratios.append(replays.cost("value_function") / replays.cost("self_consumption", Rule))
        print(number, f"{ratios[-1]:.1%}", flush=True)
    print(
        f"Plans cost {np.mean(ratios):.1%} of the rule's cost, from {min(ratios):.1%} to {max(ratios):.1%}."
    )


def tune(options):
    case = cache(partial(Replays, building, options=options))
    numbers = np.arange(options.cases)
    searched, held_out = (numbers[numbers // 4 % 2 == half].tolist() for half in (0, 1))

    def share(constants, among):
        name = sha256(repr(sorted(constants.items())).encode()).hexdigest()[:12]
        return float(np.mean([case(number).share(name, constants=constants) for number in among]))

    print(f"As shipped: {share({}, searched):.1f} searched, {share({}, held_out):.1f} held out", flush=True)
    space = {name: dimension for name, (_, dimension) in CONSTANTS.items()}
    for optimizer in ("ggo", "random"):
        search = minimize(
            lambda constants: -share(constants, searched),
            space,
            optimizer=optimizer,
            trials=options.trials,
            population=8,
            seed=0,
        )
        print(
            f"{optimizer}: {-search.value:.1f} searched, {share(search.best, held_out):.1f} held out",
            search.best,
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("designs", "homes", "tune"))
    parser.add_argument("--cases", type=int)
    parser.add_argument("--trials", type=int, default=40)
    parser.add_argument("--model", help="The forecasts' model, in place of the default.")
    parser.add_argument("--out", type=Path, default=Path("out/policy"))
    options = parser.parse_args()
    options.cases = options.cases or (17 if options.job == "homes" else 100)
    {"designs": designs, "homes": homes, "tune": tune}[options.job](options)
