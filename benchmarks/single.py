"""One fit of each estimator, against the faster of scikit-learn and ikpls."""

from functools import partial

import numpy as np

import steadyfit as sf
from benchmarks import batches
from benchmarks.harness import (
    at_fastest_blas,
    check_close,
    from_product,
    mean_row,
    measure,
    speed_row,
)

SHAPES = [(100, 10), (2000, 30), (100_000, 50), (5000, 1000), (200, 2000)]
COMPONENTS, ALPHA = 5, 10.0


def rows(backend, quick):
    ratios = []
    for n, p in SHAPES[:2] if quick else SHAPES:
        X, y = (a[0] for a in batches.draw(np, np.random.default_rng(0), 1, n, p))
        calls = max(10, 200_000 // (n * p))  # idle BLAS threads keep a core for the first few
        for name, (fit, peers) in METHODS.items():
            ours = measure(
                partial(on_backend, backend, fit, *map(backend.xp.asarray, (X, y))),
                warm_calls=calls,
            )
            timed = {
                peer: at_fastest_blas(partial(run, X, y), warm_calls=calls)
                for peer, run in peers.items()
            }
            peer = min(timed, key=lambda peer: timed[peer][0].seconds)
            baseline, blas = timed[peer]
            work = f"One {name} fit, {n:,} × {p:,}"
            check_close(work, backend.to_host(ours.answer), np.ravel(baseline.answer), 1e-6)
            ratios.append(baseline.seconds / ours.seconds)
            yield speed_row(work, ours, f"{peer}, {blas}", baseline, "1×", from_product(ours, X))
    yield mean_row("One fit", "the faster peer", ratios, "2×")


def on_backend(backend, fit, X, y):
    return backend.wait(fit(X, y, scale=False).coef)


def sklearn_ols(X, y):
    from sklearn.linear_model import LinearRegression

    return LinearRegression().fit(X, y).coef_


def sklearn_ridge(X, y):
    from sklearn.linear_model import Ridge

    return Ridge(ALPHA).fit(X, y).coef_


def sklearn_pcr(X, y):
    """With an exact solver: on large data the default is randomised, and gives another answer."""
    from sklearn.decomposition import PCA
    from sklearn.linear_model import LinearRegression

    pca = PCA(COMPONENTS, svd_solver="covariance_eigh" if len(X) > X.shape[1] else "arpack")
    return LinearRegression().fit(pca.fit_transform(X), y).coef_ @ pca.components_


def sklearn_pls(X, y):
    from sklearn.cross_decomposition import PLSRegression

    return PLSRegression(COMPONENTS, scale=False).fit(X, y).coef_


def ikpls_pls(algorithm, X, y):
    from ikpls.numpy import PLS

    model = PLS(algorithm, scale_X=False, scale_Y=False)
    model.fit(X, y, COMPONENTS)
    return model.B[-1]


METHODS = {
    "OLS": (sf.ols, {"scikit-learn": sklearn_ols}),
    "ridge": (partial(sf.ridge, k=ALPHA), {"scikit-learn": sklearn_ridge}),
    "PCR": (partial(sf.pcr, components=COMPONENTS), {"scikit-learn": sklearn_pcr}),
    "PLS": (
        partial(sf.pls, components=COMPONENTS),
        {"scikit-learn": sklearn_pls, **{f"ikpls {i}": partial(ikpls_pls, i) for i in (1, 2)}},
    ),
}
