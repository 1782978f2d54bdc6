"""One problem fitted without its SVD, or before its factorisation, gets the same answers."""

import pickle

import numpy as np
import pytest
from scipy.linalg import hadamard
from support import assert_close, exact_fits, regression, terms

import steadyfit as sf
from steadyfit.backend import leading
from steadyfit.core import blockwise, lone
from steadyfit.core.inputs import checked_rows

EPS = np.finfo(float).eps
OPTIONS = [{}, {"scale": False}, {"intercept": False}]
FITS = {
    "ridge": lambda *data, **options: sf.ridge(*data, k=0.25, **options),
    "pcr": lambda *data, **options: sf.pcr(*data, components=2, **options),
    "pls": lambda *data, **options: sf.pls(*data, components=2, **options),
}


def with_singular_values(values, n, p, seed=0):
    """Centred columns with these singular values, their right vectors, and a response."""
    rng = np.random.default_rng(seed)
    U = np.linalg.qr(np.c_[np.ones(n), rng.normal(size=(n, len(values)))]).Q[:, 1:]
    V = np.linalg.qr(rng.normal(size=(p, len(values)))).Q
    return U * values @ V.T, V, rng.normal(size=n)


def by_svd(fit, X, y, **options):
    """A batch takes none of the routes that are under test."""
    return terms(fit(np.stack([X, X]), y, **options))[0]


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("mean", [0, 1e9])
@pytest.mark.parametrize("shape", [(30, 5), (7, 11)], ids=str)
def test_pls_on_the_rows_loses_nothing_to_large_means(shape, mean, options):
    X, y = regression(*shape)
    X, y = X + mean * options.get("intercept", 1), y + mean * options.get("intercept", 1)
    expected = exact_fits(X, y, **options)
    fit = sf.pls(X, y, components=2, **options)
    assert_close(terms(fit), expected["pls"], 1e-12)
    assert_close(terms(sf.ols(fit.decomposition)), expected["ols"], 1e-11)


@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.parametrize("shape", [(400, 130), (130, 400)], ids=str)
@pytest.mark.parametrize("name", FITS)
def test_a_large_fit_and_its_predictions_wait_for_no_factorisation(name, shape, options):
    X, y = regression(*shape)
    X = X * np.geomspace(1, 5, shape[1]) + 3
    fit = FITS[name](X, y, **options)
    predicted = fit.predict(X[:3])
    assert "factor" not in vars(fit.decomposition)
    expected = by_svd(FITS[name], X, y, **options)
    assert_close(terms(fit), expected, 0, 1e-11 * np.abs(expected).max())
    assert_close(predicted, expected[0] + X[:3] @ expected[1:])


@pytest.mark.parametrize("name", FITS)
def test_a_postponed_fit_offers_all_that_a_plain_one_does(name, tmp_path):
    X, y = regression(1030, 130)
    plain = FITS[name](sf.decompose(X.copy(), y))
    fit = FITS[name](X, y)
    copy = pickle.loads(pickle.dumps(fit))
    assert_close(copy.summary().se, plain.summary().se, 1e-8)
    grid = [0.1, 1.0]
    assert_close(*(sf.path(sf.ridge, f.decomposition, k=grid).coef for f in (copy, plain)), 1e-9)
    assert_close(*(sf.ridge(f.decomposition, k="cv").coef for f in (copy, plain)), 1e-9)

    new = X[:3].copy()
    X[:] = 0  # only residuals and folds may depend on the rows
    fit.save(tmp_path / "model.json")
    assert_close(sf.load(tmp_path / "model.json").leverage(new), plain.leverage(new), 1e-9)
    assert fit.rank == 130
    assert fit.decomposition.draft.F.shape == (130, 130)  # the copy is gone


@pytest.mark.parametrize("shape", [(50, 4), (90, 40), (130, 400)], ids=str)
def test_ridge_records_its_factors_on_every_route(shape):
    fit = sf.ridge(*regression(*shape), k=0.25)
    eigenvalues = fit.decomposition.eigenvalues
    assert_close(fit.details["factors"], eigenvalues / (eigenvalues + 0.25))


@pytest.mark.parametrize("shape", [(40, 6), (300, 140), (140, 300)], ids=str)
def test_directions_that_are_only_rounding_stay_out(shape):
    X, V, y = with_singular_values([3, 2, 1], *shape)
    X += 1e4  # as with Celsius beside Kelvin, the dependence now holds only up to rounding
    expected = V @ np.linalg.lstsq((X - X.mean(axis=0)) @ V, y - y.mean())[0]
    fits = [sf.pls(X, y, components=count, scale=False) for count in (3, 4, 5)]
    fits += [sf.pcr(X, y, components=5, scale=False), sf.ridge(X, y, k=1e-11, scale=False)]
    for fit in fits:
        assert_close(fit.coef, expected, 0, 1e-9)
        assert fit.components in (3, None)


@pytest.mark.parametrize("p", [4, 30])
@pytest.mark.parametrize("seed", range(8))
def test_an_orthogonal_design_has_one_pls_component(p, seed):
    X = hadamard(64)[:, 1 : p + 1] * 0.3
    y = np.random.default_rng(seed).normal(size=64)
    for fit in sf.pls(X, y, components=4), sf.pls(sf.decompose(X, y), components=4):
        assert fit.components == 1
        assert fit.distances(X).outside.mean() < 0.25


@pytest.mark.parametrize("batch", [(), (2,)], ids=str)
@pytest.mark.parametrize("p", [20, 25])
def test_pls_keeps_its_digits_beside_a_dominant_column(p, batch):
    rng = np.random.default_rng(60)
    X = rng.normal(size=(60, p))
    X[:, 3] *= 1e7
    y = X @ (rng.normal(size=p) / X.std(axis=0))
    y += rng.normal(size=60) * y.std()
    expected = exact_fits(X, y, scale=False)["pls"][1:] * X.std(axis=0)
    found = sf.pls(np.broadcast_to(X, (*batch, 60, p)), y, components=2, scale=False).coef
    assert np.abs(found * X.std(axis=0) - expected).max() < 1e-13 * np.abs(expected).max()


@pytest.mark.parametrize(
    "values",
    [
        np.geomspace(1, 1e-12, 140),
        np.r_[1e4, np.linspace(2, 1, 139)],
        np.r_[5, 5, 5, 4, 3, np.linspace(2, 1, 135)],
        np.r_[1e6, 1e4, 1e2, 10, 3, np.linspace(2, 1, 135)],
    ],
    ids=["decaying", "flat", "tied", "steep"],
)
@pytest.mark.parametrize("shape", [(300, 140), (141, 300)], ids=str)
@pytest.mark.parametrize("lanczos", [1, 10**9])
def test_leading_components_are_as_accurate_as_an_svd(values, shape, lanczos, monkeypatch):
    monkeypatch.setattr(leading, "_LANCZOS_SIZE", lanczos)
    X, V, y = with_singular_values(values, *shape)
    expected = V[:, :5] @ np.linalg.lstsq(X @ V[:, :5], y - y.mean())[0]
    allowed = 10 * EPS * values[0] / (values[4] - values[5]) * np.linalg.norm(expected)
    assert_close(sf.pcr(X, y, components=5, scale=False).coef, expected, 0, allowed)


@pytest.mark.parametrize("lanczos", [1, 10**9])
def test_a_cut_through_tied_components_agrees_with_the_scores(lanczos, monkeypatch):
    monkeypatch.setattr(leading, "_LANCZOS_SIZE", lanczos)
    X, _, y = with_singular_values(np.r_[9, 5, 5, 5, np.geomspace(1, 1e-3, 136)], 300, 140)
    fit = sf.pcr(X, y, components=2, scale=False)
    assert_close(fit.fitted, y.mean() + fit.scores @ fit.component_coef, 0, 1e-12)


def test_lanczos_gives_up_rather_than_miss_a_repeated_eigenvalue():
    values = np.r_[9, 9, 8, 7, np.linspace(0, 1, 96)]
    G = np.diag(values)
    assert not leading._are_leading(G, values[[3, 2, 0]], np.eye(100)[[3, 2, 0]])
    assert leading._are_leading(G, values[[2, 1, 0]], np.eye(100)[[2, 1, 0]])


@pytest.mark.parametrize("sample", ["typical", "misleading"])
@pytest.mark.parametrize("noise", [1e-1, 1e-7])
def test_a_pilot_fit_costs_no_digits(noise, sample, monkeypatch):
    monkeypatch.setattr(blockwise, "_BLOCK_ELEMENTS", 1)
    monkeypatch.setattr(blockwise, "_PILOT_ROWS", 1)
    rng = np.random.default_rng(2)
    X = rng.normal(size=(600, 3)) + 5
    y = X @ [1, 2, 3] + noise * rng.normal(size=600)
    if sample == "misleading":  # in the sampled rows, two columns nearly agree
        X[::3, 1] = X[::3, 0] + 1e-4 * y[::3]
    factor = lone.lone_factor(checked_rows(X, y, None), True)
    expected = exact_fits(X, y)["ols"]
    residual = y - expected[0] - X @ expected[1:]
    assert_close(sf.ols(X, y).coef, expected[1:], 1e-13)
    assert_close(factor.outside, residual @ residual, 1e-14 / noise)
