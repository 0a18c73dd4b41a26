"""Every optimizer on test functions, with the optimum at the centre and shifted away from it.

python benchmarks/optimizers.py
"""

import numpy as np

from gridcast.tuning import OPTIMIZERS

DIMENSIONS, POPULATION, EVALUATIONS, SEEDS = 5, 20, 2000, 15
FUNCTIONS = {
    "Sphere": lambda x: (x**2).sum(),
    "Ridge": lambda x: (x.cumsum() ** 2).sum(),
    "Rastrigin": lambda x: ((5.12 * x) ** 2 + 10 - 10 * np.cos(2 * np.pi * 5.12 * x)).sum(),
}


def median_error(name, function, shifted, evaluations=EVALUATIONS, seeds=SEEDS):
    errors = []
    for seed in range(seeds):
        shift = shifted * np.random.default_rng(100 + seed).uniform(-0.8, 0.8, DIMENSIONS)
        optimizer = OPTIMIZERS[name](DIMENSIONS, POPULATION, seed)
        optimizer.run(lambda x, shift=shift: function(x - shift), evaluations)
        errors.append(optimizer.best_cost)
    return np.median(errors)


def print_row(label, name, **budget):
    errors = [median_error(name, f, shifted, **budget) for f in FUNCTIONS.values() for shifted in (0, 1)]
    print(
        f"| {label} |",
        " | ".join(f"{error:.0e}" if 0 < error < 0.01 else f"{error:.2g}" for error in errors),
        "|",
    )


if __name__ == "__main__":
    print("| Optimizer |", " | ".join(f"{name}, centred | shifted" for name in FUNCTIONS), "|")
    print("|---" * (1 + 2 * len(FUNCTIONS)) + "|")
    for name in OPTIMIZERS:
        if name != "tpe":
            print_row(f"`{name}`", name)
    # TPE's own cost grows with the square of the evaluations, so it gets a smaller contest.
    for name in ("tpe", "random"):
        print_row(f"`{name}`, 200 evaluations, 5 seeds", name, evaluations=200, seeds=5)
