"""Least squares, and ridge regression."""

import dataclasses
import functools
from typing import Any, Unpack

import numpy as np

from steadyfit.backend.arrays import Array, is_traced, like, surely
from steadyfit.backend.control import quiet
from steadyfit.backend.linalg import dot, eps, matvec
from steadyfit.core.decompose import Options, as_decomposition
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.fit import Fit, from_slopes, shrunk, with_later_details
from steadyfit.core.parameters import converts_parameters
from steadyfit.core.postponed import ONE_GRAM
from steadyfit.core.without_svd import ridge_slopes
from steadyfit.estimators.criteria import k_range
from steadyfit.estimators.k_rules import DEFAULT_K, K_RULES, k_per_problem
from steadyfit.estimators.normal_equations import differentiable, ridge_inverse
from steadyfit.estimators.penalty import by_name, inverse_of, penalised_operator, penalties
from steadyfit.estimators.registry import ROWS
from steadyfit.estimators.selection import choose

_CV_GRID, _CV_MARGIN = 60, 1e-4


def ols(X: Any, y: Any = None, **options: Unpack[Options]) -> Fit:
    """Ordinary least squares; under exact dependence, the solution of least length.

    Takes X and y with the options of `decompose`, or a decomposition.
    """
    dec = as_decomposition(X, y, options)
    if dec.triangle is not None:
        return from_slopes(dec, dec.triangle.ridge(dec.factor.z, 0.0), "OLS", {})
    one, zero = (like(value, dec.factor.F) for value in (1.0, 0.0))
    return _from_spectrum(dec, one, zero, "OLS", {})


@converts_parameters
def ridge(
    X: Any,
    y: Any = None,
    *,
    k: Any = None,
    penalty: Any = None,
    folds: Any = None,
    shuffle: bool = True,
    **options: Unpack[Options],
) -> Fit:
    """Ridge regression: the shrinkage factors are λ / (λ + k).

    Takes X and y with the options of `decompose`, or a decomposition.

    Parameters
    ----------
    k : number, (...,) array, str or function
        At least 0. By default it is on the correlation scale: MASS's lambda is n·k. With
        `scale=False` it is scikit-learn's alpha. A name chooses a rule, and a function receives
        the decomposition and returns one k a problem. The default is "reml".
    penalty : (..., p) array, mapping or function
        Instead of k, one for each column, on the same scale. 0 leaves a column unshrunk, and
        infinity leaves it out. A mapping or a Series is matched to the columns by name.
    folds, shuffle
        For k="cv", as in `cross_validate`: "forward" suits a time series. Giving folds chooses
        that rule.
    """
    if k is not None and penalty is not None:
        raise TypeError("ridge takes either k (one for all columns) or penalty (one for each).")
    if folds is not None or not shuffle:
        if penalty is not None or not (k is None or (isinstance(k, str) and k.lower() == "cv")):
            raise TypeError("folds and shuffle apply only to k='cv'. Leave them out, or use that.")
        k = functools.partial(cv, folds=folds, shuffle=shuffle)
    dec = as_decomposition(X, y, options, ONE_GRAM if isinstance(k, int | float) and k else None)
    if penalty is not None:
        return _penalised(dec, penalty)
    k = DEFAULT_K if k is None else k
    by_rule = callable(k) or isinstance(k, str)
    k = k_per_problem(dec, k)

    if not by_rule and (slopes := ridge_slopes(dec, k)) is not None:
        return with_later_details(from_slopes(dec, slopes, "ridge", {"k": k}), _factors_of)
    return _from_spectrum(dec, ridge_factors(dec, k), k, "ridge", {"k": k})


@K_RULES.add("cv", "the least cross-validated error, on a grid", "Stone (1974)", ROWS)
def cv(dec: Decomposition, folds: Any = None, shuffle: bool = True) -> Array:
    """The grid runs from well above the largest eigenvalue to well below the smallest."""
    xp, (low, high) = dec.xp, k_range(dec.spectrum.s**2, margin=_CV_MARGIN)
    with quiet():
        total = dec.rss + dot(dec.uty, dec.uty)
    nearly_exact = dec.sigma2 < (10 * _CV_MARGIN) ** 2 * total
    if not surely(~nearly_exact):  # then it goes on, until the bias is a tenth of the noise
        share = xp.where(nearly_exact, dec.sigma2, 1.0) / xp.where(nearly_exact, total, 1.0)
        margin = xp.sqrt(share + eps(low) ** 2) / 10
        low = xp.where(nearly_exact, low * margin / _CV_MARGIN, low)
    steps = like(np.linspace(0, 1, _CV_GRID), low)
    grid = high[..., None] * (low / high)[..., None] ** steps
    return choose(ridge, dec, "k", grid, "cv", folds, shuffle)


def ridge_factors(dec: Decomposition, k: Array) -> Array:
    """λ / (λ + k) for k (...,): NaN where k is, and with a finite gradient everywhere."""
    xp = dec.xp
    usable = ~xp.isnan(k[..., None])
    with quiet():
        eigenvalues = xp.where(dec.kept, dec.eigenvalues, 1.0)
        factors = eigenvalues / (eigenvalues + xp.where(usable, k[..., None], 1.0))
    return xp.where(usable, factors, xp.nan)


def _from_spectrum(
    dec: Decomposition, factors: Array, k: Array, method: str, parameters: dict[str, Array]
) -> Fit:
    slopes, ok = shrunk(factors, dec.spectrum)
    if is_traced(slopes):
        solved = differentiable(dec, slopes, k[..., None], ridge_inverse(dec, k))
        # Those equations are singular at k = 0 below full rank, and nearly so for wide data.
        needed = (dec.rank == dec.p) | ((k > 0) & (dec.rank < dec.r))
        slopes = dec.xp.where(needed[..., None], solved, slopes)
    return from_slopes(dec, slopes, method, parameters, ok, factors)


def _penalised(dec: Decomposition, given: Any) -> Fit:
    xp, spectrum = dec.xp, dec.spectrum
    penalty = penalties(dec, by_name(dec, given, "penalty"), "penalty", dec.p, "column")
    applied = xp.where(dec.factor.lengths > 0, penalty, xp.inf)  # a constant column is left out
    operator, part = penalised_operator(spectrum, applied, dec.factor.noise)
    with quiet():
        slopes = matvec(operator, spectrum.uty)
    if is_traced(slopes):
        slopes = differentiable(dec, slopes, applied, inverse_of(spectrum, applied, operator, part))
    fit = from_slopes(dec, slopes, "ridge", {}, ~xp.any(xp.isnan(penalty), axis=-1))
    details = {
        "penalty": xp.where(fit.ok[..., None], penalty, xp.full_like(fit.coef, xp.nan)),
        "operator": xp.broadcast_to(operator, (*dec.shape, dec.p, dec.r)),
    }
    return dataclasses.replace(fit, details=fit.details | details)


def _factors_of(fit: Fit) -> dict[str, Array]:
    return {"factors": ridge_factors(fit.decomposition, fit.k)}
