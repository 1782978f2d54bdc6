"""Partial least squares for one response."""

import functools
from typing import Any, Unpack

import numpy as np

from steadyfit.backend.arrays import Array, is_array, namespace, on_host, to_host
from steadyfit.backend.control import compiled, quiet
from steadyfit.backend.linalg import dot, eps, matvec, reciprocal, vecmat
from steadyfit.backend.threads import map_problems
from steadyfit.core.decompose import Options, as_decomposition
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.direct import Direct
from steadyfit.core.fit import from_slopes
from steadyfit.core.parameters import converts_parameters
from steadyfit.estimators.component_fit import ComponentFit
from steadyfit.estimators.component_rules import Family, count_for
from steadyfit.estimators.recursion import Components, extract, first, unit_of

MOST_SEARCHED = 30
_CHUNK_ELEMENTS = 1 << 17


@converts_parameters
def pls(
    X: Any,
    y: Any = None,
    *,
    components: Any = None,
    variance: Any = None,
    folds: Any = None,
    shuffle: bool = True,
    **options: Unpack[Options],
) -> ComponentFit:
    """Partial least squares (PLS1), equal to R's `plsr` and to scikit-learn's `PLSRegression`.

    Takes X and y with the options of `decompose`, or a decomposition.

    Parameters
    ----------
    components : int, (...,) array, str or function
        How many to extract. If the data run out first, the last valid fit is returned, and
        `fit.components` says how many that has. The rules are "auto" (the default), "aicc",
        "gcv", "kaiser", and by cross-validation "cv", "onesigma" and "voet". They search up to 30.
    variance : float, (...,) array or function
        Instead, extract the fewest that explain this share of the variance of the scaled X.
    folds, shuffle
        As for `cross_validate`. Giving them makes "cv" the default.
    """
    dec = as_decomposition(X, y, options, 2 * components if type(components) is int else None)
    wanted = count_for(dec, _FAMILY, components, variance, folds, shuffle)
    steps = steps_needed(dec, wanted, components if variance is None else wanted)
    slopes, found = _on_matrix(dec, wanted, steps) or _on_spectrum(dec, wanted, steps)
    fit = from_slopes(dec, slopes, "PLS", {"components": found}, ~dec.xp.isnan(wanted))
    return ComponentFit.of(fit)


def steps_needed(dec: Decomposition, wanted: Array, given: Any) -> int:
    """The most that any problem asks for, or a bound if reading that would wait for a device."""
    if type(given) is int:
        return max(1, min(dec.r, given))
    is_rule = given is None or isinstance(given, str) or callable(given)
    known = wanted if is_rule or (is_array(given) and not on_host(given)) else given
    if is_array(known) and not on_host(known):
        searched = is_rule and not callable(given) and str(given).lower() != "kaiser"
        return min(dec.r, MOST_SEARCHED) if searched else dec.r
    return max(1, min(dec.r, int(np.nan_to_num(to_host(known), posinf=2**31).max())))


def _on_matrix(dec: Decomposition, wanted: Array, steps: int) -> tuple[Array, Array] | None:
    """The slopes and their number of components without an SVD, or None if that is no gain."""
    for form in dec.direct_forms():
        with quiet():
            unit = unit_of(form.z)
            found = extract(form.z / unit, form.scale, steps, form.F)
            u, count = _combined(found, wanted)
            if not form.noise or _is_clear(found, form, u):
                return form.lift(u * unit), count
    return None


def _is_clear(found: Components, form: Direct, u: Array) -> bool:
    """Whether rounding neither made a component, which would explain nothing, nor moved u."""
    directions = found.directions.ravel()
    explains = abs(found.loadings).min() > eps(u) ** 0.75
    return bool(explains) and form.trusts(u, found.residual, gain=directions.dot(directions))


def _on_spectrum(dec: Decomposition, wanted: Array, steps: int) -> tuple[Array, Array]:
    s, Vt, _, uty, _ = dec.spectrum
    solve = functools.partial(_solve, steps=steps)
    if dec.path_axes or dec.is_single:  # a path shares one recursion
        u, count = solve(uty, s, wanted)
    else:
        size = _CHUNK_ELEMENTS // dec.r
        u, count = map_problems(solve, [dec.uty, dec.s, wanted], dec.shape, size=size)
    return vecmat(u, Vt), count


@compiled("steps")
def _solve(z: Array, s: Array, wanted: Array, steps: int) -> tuple[Array, Array]:
    z_unit, s_unit = unit_of(z), unit_of(s)
    u, count = _combined(extract(z / z_unit, s / s_unit, steps), wanted)
    return u * (z_unit / s_unit), count


def _combined(found: Components, wanted: Array) -> tuple[Array, Array]:
    """The coefficients of the first `wanted` components, and how many of those exist."""
    xp = namespace(wanted)
    loadings = found.loadings[..., 0] * first(wanted, found.loadings.shape[-2])
    count = xp.sum(xp.astype(loadings != 0, loadings.dtype), axis=-1)
    return vecmat(loadings, found.directions), count


def _sizes(dec: Decomposition, most: int) -> tuple[Array, Array]:
    arrays, size = [dec.uty, dec.s, dec.rss], 4 * _CHUNK_ELEMENTS // (dec.r * most)
    rss, df = map_problems(functools.partial(_rss_and_df, steps=most), arrays, dec.shape, size=size)
    return rss, df


@compiled("steps")
def _rss_and_df(z: Array, s: Array, outside: Array, steps: int) -> tuple[Array, Array]:
    """(B, 1 + steps) The degrees of freedom are Krämer and Sugiyama's (2011).

    They are the trace of the Jacobian I − P + 2TT'P that `core.smoother` derives, where the
    diagonal P is the residual over z. They are kept between the count and the rank.
    """
    xp, unit = namespace(z), unit_of(z)
    z, kept = z / unit, xp.astype(s > 0, z.dtype)
    found = extract(z, s / unit_of(s), steps)
    T, inverse = found.scores, reciprocal(z, z != 0)[:, None, :]
    fitted = xp.cumulative_sum(found.loadings * T, axis=1, include_initial=True)
    leverage = xp.cumulative_sum(T * T, axis=1, include_initial=True)
    residual = z[:, None, :] - fitted
    df = xp.sum(fitted * inverse + 2 * leverage * residual * inverse, axis=-1)
    count, rank = xp.round(xp.sum(leverage, axis=-1)), xp.sum(kept, axis=-1, keepdims=True)
    df = xp.minimum(xp.maximum(df, count), rank)
    return dot(residual, residual) + outside[:, None] / unit / unit, df


def _left_of_X(dec: Decomposition) -> Array:
    xp, s = dec.xp, dec.s / unit_of(dec.s)
    T = extract(dec.uty / unit_of(dec.uty), s, dec.r).scores
    explained = xp.cumulative_sum(matvec(T * T, s * s), axis=-1, include_initial=True)
    return dot(s, s)[..., None] - explained[..., :-1]


_FAMILY = Family(pls, MOST_SEARCHED, _sizes, _left_of_X)
