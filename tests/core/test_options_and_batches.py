"""The options of `decompose`, broadcasting, and failure in one problem of a batch."""

import tracemalloc

import numpy as np
import pytest
from sklearn.cross_decomposition import PLSRegression
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from support import assert_close, assert_fits, exact_fits, fit_all, regression, terms

import steadyfit as sf
from steadyfit.backend.arrays import to_host

WEIGHTS = np.r_[0, 0, np.random.default_rng(5).uniform(0.1, 5, 48)]


def looped(X, y, weights=None, **options):
    """The terms of `fit_all`, one problem at a time on NumPy."""
    weights = np.ones(y.shape[-1]) if weights is None else weights
    batch = np.broadcast_shapes(X.shape[:-2], y.shape[:-1], weights.shape[:-1])
    X = np.broadcast_to(X, (*batch, *X.shape[-2:]))
    y, weights = (np.broadcast_to(a, X.shape[:-1]) for a in (y, weights))
    each = [fit_all(X[i], y[i], weights[i], **options) for i in np.ndindex(batch)]
    return {
        name: np.reshape([terms(fits[name]) for fits in each], (*batch, -1)) for name in each[0]
    }


@pytest.mark.parametrize("scale", [True, False])
def test_ordinary_data(backend, scale):
    X, y = regression()
    assert_fits(backend.run(fit_all, X, y, scale=scale), exact_fits(X, y, scale=scale), rtol=1e-12)


@pytest.mark.parametrize("options", [{}, {"intercept": False, "scale": False}], ids=str)
def test_weights(backend, options):
    X, y = regression()
    X[0], y[1] = 1e200, -1e12  # rows of weight 0
    fits = backend.run(fit_all, X + 2, y, WEIGHTS, **options)
    assert_fits(fits, exact_fits(X + 2, y, WEIGHTS, **options))
    assert to_host(fits["ols"].decomposition.n) == 48


def test_weights_on_wide_data(eager):
    X, y = regression(n=6, p=9)
    weights = [0, 1, 2, 0.5, 3, 1]
    fits = eager.run(fit_all, X, y, weights, rules=False)
    assert_fits(fits, exact_fits(X, y, weights))
    assert to_host(fits["ols"].rank) == 4


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_the_unit_of_the_weights_changes_nothing(eager, unit):
    X, y = regression()
    assert_fits(eager.run(fit_all, X, y, WEIGHTS * unit), exact_fits(X, y, WEIGHTS))


def test_a_constant_column_is_a_predictor_without_an_intercept(eager):
    X, y = regression(p=3)
    fit = eager.run(sf.ols, np.c_[np.ones(50), X], y, intercept=False)
    assert_close(terms(fit), [0, *exact_fits(X, y)["ols"]])


def test_conversions_to_scikit_learn():
    X, y = regression()
    X = X * [1, 10, 0.1, 3] + 5
    theirs = Ridge(alpha=7).fit(X, y, sample_weight=WEIGHTS)
    ours = sf.ridge(X, y, k=7, scale=False, weights=WEIGHTS)
    assert_close(terms(ours), [theirs.intercept_, *theirs.coef_])
    Z = StandardScaler().fit_transform(X)
    assert_close(sf.ridge(X, y, k=7 / 50).predict(X), Ridge(alpha=7).fit(Z, y).predict(Z))
    assert_close(sf.pls(X, y, components=2).predict(X), PLSRegression(2).fit(X, y).predict(X))


@pytest.mark.parametrize(
    ("of_x", "of_y", "of_weights"),
    [((), (5,), None), ((5,), (), None), ((1, 3), (2, 1), None), ((3, 1), (1, 2), (2, 1, 1))],
    ids=str,
)
def test_leading_axes_broadcast(eager, of_x, of_y, of_weights):
    arrays = [regression(batch=of_x)[0], regression(batch=of_y, seed=1)[1]]
    if of_weights:
        arrays.append(np.random.default_rng(6).uniform(size=(*of_weights, 50)))
    fits = eager.run(fit_all, *arrays)
    expected = looped(*arrays)
    assert terms(fits["ols"]).shape == expected["ols"].shape
    assert_fits(fits, expected)


def test_a_shared_x_is_reduced_once_and_a_zero_response_harms_no_other(backend):
    X, y = regression()[0], regression(batch=(5,))[1]
    y[2] = 0
    fits = backend.run(fit_all, X, y)
    assert fits["ols"].decomposition.factor.F.shape == (1, 4, 4)
    assert_fits(fits, looped(X, y))
    assert not any(terms(fit)[2].any() for fit in fits.values())


@pytest.mark.parametrize(("n", "p", "count"), [(50, 4, 14_000), (40, 13, 1500), (80, 40, 200)])
def test_chunks_on_threads_equal_single_fits(n, p, count):
    X, y = regression(n, p, batch=(count,))
    X[-2, 0, 0] = np.nan
    picked = [0, count // 2, count - 1]
    expected = looped(X[picked], y[picked])
    for name, fit in fit_all(X, y).items():
        assert np.flatnonzero(~fit.ok).tolist() == [count - 2]
        assert_close(terms(fit)[picked], expected[name], label=name)


def assert_only_failed(fits, failed, expected):
    for name, fit in fits.items():
        ok = to_host(fit.ok)
        assert np.flatnonzero(~ok).tolist() == failed, name
        assert np.isnan(terms(fit)[~ok]).all()
        assert not to_host(fit.rank)[~ok].any()
        assert_close(terms(fit)[ok], expected[name][ok], label=name)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
def test_a_problem_that_is_not_finite_fails_alone(backend, bad):
    X, y = regression(batch=(5,))
    expected = looped(X, y)
    X[1, 3, 2] = y[3, 0] = bad
    assert_only_failed(backend.run(fit_all, X, y), [1, 3], expected)


def test_a_bad_response_leaves_the_others_of_its_x_alone(backend):
    X, y = regression()[0], regression(batch=(5,))[1]
    expected = looped(X, y)
    y[0, 9] = np.nan
    assert_only_failed(backend.run(fit_all, X, y), [0], expected)


def test_bad_weights_fail_alone(eager):
    X, y = regression()
    weights = np.tile(WEIGHTS, (4, 1))
    expected = looped(X, y, weights)
    weights[0, 5], weights[1], weights[2, 3:] = np.nan, 0, 0
    assert_only_failed(eager.run(fit_all, X, y, weights), [0, 1, 2], expected)


def test_wide_data_forms_no_p_by_p_matrix():
    X, y = regression(n=30, p=5000, batch=(2,))
    fit_all(X, y, rules=False)  # the first call also sets up the thread pool
    tracemalloc.start()
    try:
        for scale in (True, False):
            fit_all(X, y, rules=False, scale=scale)
            fit_all(X[0], y[0], rules=False, scale=scale)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 5000**2 * 8 / 4


@pytest.mark.parametrize("scale", [True, False])
@pytest.mark.parametrize(("n", "p"), [(90, 40), (41, 40), (30, 70)])
def test_fits_without_an_svd_equal_those_with_one(eager, n, p, scale):
    X, y = regression(n, p)
    X = X * np.geomspace(0.1, 10, p) + X[:, :1]
    ys = np.stack([y, y[::-1]])
    if eager.library == "jax" or sf.decompose(eager.asarray(X), y).triangle is None:
        pytest.skip("only NumPy and PyTorch on a CPU choose a route by the values")
    dec = eager.run(sf.decompose, X, ys, scale=scale)
    fits = {
        "ols": sf.ols(dec),
        "ridge": sf.ridge(dec, k=0.25),
        "pls": sf.pls(dec, components=2),
        "pls_all": sf.pls(dec, components=p + 1),
    }
    on_a_path = sf.path(sf.pls, dec, components=[2, p + 1])
    rank, rss = dec.rank, dec.rss
    assert "spectrum" not in vars(dec)

    by_svd = fit_all(np.stack([X, X]), ys, rules=False, scale=scale)
    expected = {name: terms(fit) for name, fit in by_svd.items()}
    assert_fits(fits, expected, rtol=1e-8, atol=1e-9)
    assert_close(terms(on_a_path), np.stack([expected["pls"], expected["ols"]], 1), 1e-8, 1e-9)
    assert_close(rank, by_svd["ols"].rank)
    assert_close(rss, by_svd["ols"].decomposition.rss, atol=1e-15)
    grid = sf.path(sf.ridge, dec, k=[0, 0.25])
    assert_close(terms(grid), np.stack([expected["ols"], expected["ridge"]], 1), 1e-8, 1e-9)


@pytest.mark.parametrize(("n", "p"), [(90, 40), (30, 70)])
def test_a_doubtful_rank_is_left_to_the_svd(n, p):
    X, y = regression(n, p)
    X[:, -1], X[-1] = X[:, 0] + 273.15, X[0]
    X[-1, -1] = X[0, -1]
    fit = sf.ols(X, y)
    lengths = np.linalg.norm(X - X.mean(0), axis=0)
    slopes, _, rank, _ = np.linalg.lstsq((X - X.mean(0)) / lengths, y - y.mean(), rcond=1e-10)
    assert fit.rank == rank == min(p, n - 1) - 1
    assert_close(fit.coef, slopes / lengths, rtol=1e-8)
