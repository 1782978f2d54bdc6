"""The scikit-learn classes against scikit-learn's own, and the cost of starting up."""

import subprocess
import sys
from functools import partial

import numpy as np
from sklearn import cross_decomposition, linear_model

from benchmarks import batches, command
from benchmarks.harness import Row, at_fastest_blas, check_close, measure, seconds, speed_row, times
from steadyfit.sklearn import OLS, PLS, Ridge

PAIRS = [
    (OLS(), linear_model.LinearRegression()),
    (Ridge(10.0, scale=False), linear_model.Ridge(10.0)),
    (PLS(5), cross_decomposition.PLSRegression(5)),
]


def rows(backend, quick):
    for n, p in [(300, 12), (3000 if quick else 60_000, 40)]:
        X, y = (a[0] for a in batches.draw(np, np.random.default_rng(0), 1, n, p))
        data, calls = [backend.xp.asarray(a) for a in (X, y)], max(10, 100_000 // (n * p))
        for model, peer in PAIRS:
            ours = measure(partial(coef, backend.wait, model, *data), warm_calls=calls)
            baseline, blas = at_fastest_blas(partial(coef, np.ravel, peer, X, y), warm_calls=calls)
            work = f"`{type(model).__name__}.fit`, {n:,} × {p}"
            check_close(work, backend.to_host(ours.answer), baseline.answer, 1e-6)
            yield speed_row(work, ours, f"`{type(peer).__name__}`, {blas}", baseline)

    numpy = started([sys.executable, "-c", "import numpy"])
    for work, arguments in {
        "`from steadyfit import ridge`": [sys.executable, "-c", "from steadyfit import ridge"],
        "`steadyfit --help`": [command.COMMAND[0], "--help"],
    }.items():
        ours = started(arguments)
        ratio = times(ours / numpy)
        yield Row(work, seconds(ours), "", "`import numpy`", seconds(numpy), ratio, "under 2×")


def coef(finish, model, X, y):
    return finish(model.fit(X, y).coef_)


def started(arguments):
    run = partial(subprocess.run, arguments, check=True, capture_output=True)
    return measure(run, warm_calls=9).seconds
