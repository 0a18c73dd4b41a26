"""The contract that every optimizer keeps, and a few update rules worked by hand."""

from functools import cache

import numpy as np
import pytest

from gridcast.tuning import OPTIMIZERS
from gridcast.tuning.optimizers import optimizer_name
from gridcast_core.errors import UserError

every_optimizer = pytest.mark.parametrize("name", OPTIMIZERS)
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

# Coordinates do not interact here. Where they do, WOA loses to random search: see the benchmarks.
SHAPES = {"sphere": lambda x: (x**2).sum(), "pyramid": lambda x: np.abs(x).sum()}


def batches(optimizer, cost_of, count=10):
    asked = []
    for step in range(count):
        asked.append(optimizer.ask(step / (count - 1)))
        optimizer.tell([cost_of(point) for point in asked[-1]])
    return asked


def off_centre(point):
    return ((point - 0.4) ** 2).sum()


@cache
def median_error(name, shape, evaluations, runs):
    errors = []
    for seed in range(runs):
        shift = np.random.default_rng(100 + seed).uniform(-0.8, 0.8, 5)
        best = OPTIMIZERS[name](5, 20, seed).run(lambda x, shift=shift: SHAPES[shape](x - shift), evaluations)
        errors.append(SHAPES[shape](best - shift))
    return np.median(errors)


@every_optimizer
@pytest.mark.parametrize("dimensions", [1, 3])
def test_points_stay_in_bounds_when_the_optimum_lies_outside(name, dimensions):
    points = np.vstack(batches(OPTIMIZERS[name](dimensions, 4, seed=1), lambda x: -1e6 * x.sum()))
    assert points.shape[1] == dimensions
    assert (np.abs(points) <= 1).all()


@every_optimizer
def test_the_seed_decides_the_points(name):
    one, again, other = (np.vstack(batches(OPTIMIZERS[name](3, 6, seed), off_centre)) for seed in (7, 7, 8))
    assert np.array_equal(one, again)
    assert not np.array_equal(one, other)


@every_optimizer
def test_failures_are_survived_and_the_best_point_is_kept(name):
    optimizer = OPTIMIZERS[name](2, 5, seed=0)
    batches(optimizer, lambda x: np.nan, count=3)
    points = np.vstack(batches(optimizer, lambda x: np.inf if x[0] < -0.7 else off_centre(x)))
    assert np.isfinite(points).all()
    assert optimizer.best_cost == min(off_centre(x) for x in points if x[0] >= -0.7)


@every_optimizer
@pytest.mark.parametrize(("shape", "margin"), [("sphere", 2), ("pyramid", 1)])
def test_it_beats_random_search_on_shifted_functions(name, shape, margin):
    if name == "random":
        assert median_error(name, shape, 2000, 9) < median_error(name, shape, 200, 9)
        return
    budget = (120, 2) if name == "tpe" else (2000, 9)
    assert median_error(name, shape, *budget) < median_error("random", shape, *budget) / margin


def test_all_start_from_one_population_and_then_part_ways():
    runs = [batches(method(3, 6, 0, first=[0.1, 0.2, 0.3]), off_centre, 6) for method in OPTIMIZERS.values()]
    assert len({run[0].tobytes() for run in runs}) == 1
    assert runs[0][0][0].tolist() == [0.1, 0.2, 0.3]
    assert len({np.vstack(run).tobytes() for run in runs}) == len(OPTIMIZERS)


def test_grey_wolves_end_on_the_mean_of_their_three_leaders():
    optimizer = OPTIMIZERS["gwo"](1, 4, first=[[0.1], [0.2], [0.6], [0.9]])
    optimizer.tell(optimizer.ask(0)[:, 0])
    assert optimizer.ask(1) == pytest.approx(np.full((4, 1), 0.3))


def test_geese_join_the_exploiters_on_improvement_and_return_after_three_stagnant_iterations():
    optimizer = OPTIMIZERS["ggo"](2, 8)
    explorers = []
    for cost in [5, 4, 3, 3, 3, 3, 3]:
        optimizer.ask(0.5)
        optimizer.tell([cost] * 8)
        explorers.append(getattr(optimizer, "explorers", None))
    assert explorers[1:] == [4, 3, 2, 2, 2, 3]


def test_the_building_ga_mutates_one_gene_within_its_reach():
    optimizer = OPTIMIZERS["building_ga"](4, 10, first=np.zeros((10, 4)), reach=0.1)
    optimizer.tell(np.arange(len(optimizer.ask(0))))
    children = optimizer.ask(0.1)
    assert np.count_nonzero(children, axis=1).tolist() == [1] * 5
    assert np.abs(children).max() <= 0.1


def test_names_match_as_the_papers_spell_them():
    assert [optimizer_name(name) for name in ("GGO", "biHOW", "Random search")] == ["ggo", "ihow", "random"]
    with pytest.raises(UserError, match=r"no optimizer 'goose'.*ggo"):
        optimizer_name("goose")


def test_costs_must_match_the_points_asked_for():
    optimizer = OPTIMIZERS["de"](2, 4)
    optimizer.ask(0)
    with pytest.raises(ValueError, match="one cost for each point"):
        optimizer.tell([1.0])
