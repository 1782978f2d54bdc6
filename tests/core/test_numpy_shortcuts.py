"""The quick routes that only NumPy takes are as accurate as Householder's QR and LAPACK's SVD."""

import numpy as np
import pytest
from support import assert_close, exact_fits, fit_all, regression, terms

import steadyfit as sf
from steadyfit.backend.svd import svd
from steadyfit.core import blockwise, lone
from steadyfit.core.inputs import checked_rows

EPS = np.finfo(float).eps


def with_singular_values(values, rows, count, seed=0):
    rng = np.random.default_rng(seed)
    U, V = (np.linalg.qr(rng.normal(size=(count, m, len(values)))).Q for m in (rows, len(values)))
    return U * values @ V.mT


@pytest.mark.parametrize(
    "values",
    [
        np.geomspace(1, 1e-3, 10),
        np.geomspace(1, 1e-14, 10),
        [2, 2, 2, 1, 1, 1, 1, 1e-4, 1e-4, 1e-4],
        [3, 2, 1.5, 1, 0.5, 0.3, 1.01e-4, 1e-4, 0, 0],
        [1] * 7,
    ],
)
def test_the_svd_by_eigenvectors_is_backward_stable(values):
    r = len(values)
    F = with_singular_values(values, r, 200)
    s, Vt, U = svd(F, np.broadcast_to(np.eye(r), F.shape))
    assert_close(s, np.broadcast_to(values, s.shape), 0, 30 * EPS)
    assert_close(U * s[:, None, :] @ Vt, F, 0, 60 * EPS)
    for Q in (U, Vt):
        assert_close(Q @ Q.mT, np.broadcast_to(np.eye(r), F.shape), 0, 30 * EPS)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("noise", [1, 1e-6])
@pytest.mark.parametrize("condition", [2, 1e2, 1e4])
def test_one_problem_in_blocks_on_threads_loses_no_more_than_a_qr(
    condition, noise, intercept, monkeypatch
):
    monkeypatch.setattr(blockwise, "_BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(blockwise, "THREADED_ELEMENTS", 1)
    X = with_singular_values(np.geomspace(1, 1 / condition, 3), 300, 1)[0] * [1, 1e6, 1e-6]
    X += intercept * 50 * X.std(axis=0)
    y = X @ [1, 1e-6, 1e6] + noise * np.random.default_rng(1).normal(size=300) / 20
    assert lone.lone_factor(checked_rows(X, y, None), intercept) is not None
    expected = exact_fits(X, y, intercept=intercept)
    dec = sf.decompose(X, y, intercept=intercept)
    fits = {"ols": sf.ols(dec), "hkb": sf.ridge(dec, k="hkb"), "pls": sf.pls(dec, components=2)}
    for name, fit in fits.items():
        assert_close(terms(fit)[1:], expected[name][1:], 200 * EPS * condition, label=name)
    assert dec.factor.least <= dec.s[-1]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("condition", [2, 1e4])
@pytest.mark.parametrize("block", [1, 10**6])
def test_a_few_responses_share_the_blocks(block, condition, intercept, monkeypatch):
    monkeypatch.setattr(blockwise, "_BLOCK_ELEMENTS", block)
    monkeypatch.setattr(blockwise, "_PILOT_ROWS", 1)
    X = with_singular_values(np.geomspace(1, 1 / condition, 3), 100, 1)[0] + intercept
    noise = np.random.default_rng(1).normal(size=(3, 100)) * [[1], [1e-3], [1e-8]]
    ys = X @ [1, 2, 3] + noise
    assert lone.lone_factor(checked_rows(X, ys, None), intercept) is not None
    dec = sf.decompose(X, ys, intercept=intercept)
    for i, y in enumerate(ys):
        expected = exact_fits(X, y, intercept=intercept)["ols"]
        assert_close(sf.ols(dec).coef[i], expected[1:], 500 * EPS * condition)
        assert_close(dec.rss[i], np.sum((y - expected[0] - X @ expected[1:]) ** 2), 1e-6)


def test_a_second_pass_for_some_of_a_batch_leaves_the_others_alone():
    X = np.random.default_rng(0).normal(size=(100, 30, 3))
    X[7, :, 2] = X[7, :, 0] + 1e-5 * X[7, :, 2]
    y = X.sum(axis=-1) + np.cos(np.arange(30))
    found = terms(sf.ols(X, y))
    for i, rtol in ((0, 1e-13), (7, 1e-9)):
        assert_close(found[i], exact_fits(X[i], y[i])["ols"], rtol)


@pytest.mark.parametrize("value", [1.0, 0.1, 1e9 / 3])
def test_a_constant_response_leaves_exactly_nothing_to_explain(value):
    dec = sf.decompose(np.random.default_rng(0).normal(size=(40, 5)), np.full(40, value))
    assert not dec.uty.any()
    assert dec.rss == 0


@pytest.mark.parametrize("options", [{}, {"scale": False}, {"intercept": False}], ids=str)
def test_one_wide_problem_loses_nothing_to_large_means(options):
    rng = np.random.default_rng(3)
    intercept = options.get("intercept", True)
    X, y = rng.normal(size=(7, 11)) + 1e9 * intercept, rng.normal(size=7) + 1e6
    before = X.copy()
    assert lone.lone_factor(checked_rows(X, y, None), intercept) is not None
    expected = exact_fits(X, y, **options)
    for name, fit in fit_all(X, y, rules=False, **options).items():
        assert_close(terms(fit), expected[name], 1e-11, label=name)
    assert (before == X).all()


@pytest.mark.parametrize(("n", "p"), [(700, 520), (520, 700)])
def test_ridge_on_many_columns_equals_the_stacked_least_squares(n, p):
    X, y = regression(n, p)
    stacked = np.vstack([X - X.mean(axis=0), 3 * np.eye(p)])
    expected = np.linalg.lstsq(stacked, np.r_[y - y.mean(), np.zeros(p)])[0]
    assert_close(sf.ridge(X, y, k=9, scale=False).coef, expected, 0, 1e-12 * p)
