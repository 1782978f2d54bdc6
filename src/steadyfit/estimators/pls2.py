"""Partial least squares for several responses that share their components."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any, Unpack

import numpy as np

from steadyfit.backend.arrays import Array, is_traced, like, namespace, to_host
from steadyfit.backend.control import compiled, record, static
from steadyfit.backend.linalg import matvec
from steadyfit.core.decompose import Options, decompose
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.fit import Fit, from_slopes
from steadyfit.core.inputs import Names, as_columns, as_real, column_names, is_pandas, why_unusable
from steadyfit.core.parameters import CONVERTING, count_per_problem
from steadyfit.core.path import path
from steadyfit.core.training import folds_for, parts
from steadyfit.estimators.component_fit import HasComponents
from steadyfit.estimators.pls import MOST_SEARCHED, steps_needed
from steadyfit.estimators.recursion import extract, first, unit_of
from steadyfit.estimators.selection import least, picked, pooled, score


@record
class JointFit(HasComponents):
    """A model of m responses, which are the last axis of its arrays, as they are of Y."""

    by_response: Fit  # the same models, with the responses as the last batch axis
    response_names: Names | None = static(default=None)

    @property
    def coef(self) -> Array:
        """(..., p, m)"""
        return self.by_response.coef.mT

    @property
    def intercept(self) -> Array:
        """(..., m)"""
        return self.by_response.intercept

    @property
    def control_coef(self) -> Array:
        """(..., q, m)"""
        return self.by_response.control_coef.mT

    @property
    def ok(self) -> Array:
        """(...,)"""
        return self.by_response.ok[..., 0]

    @property
    def components(self) -> Array:
        """(...,) The number of components in the fit, which may be fewer than were asked for."""
        return self.by_response.parameters["components"][..., 0]

    @property
    def rank(self) -> Array:
        """(...,)"""
        return self.by_response.rank[..., 0]

    @property
    def names(self) -> Names | None:
        return self.by_response.names

    def predict(self, X: Any, controls: Any = None) -> Array:
        """X @ coef + intercept: (..., rows, m), or (..., m) for one row."""
        found = self.by_response.predict(X, controls)
        return found if np.ndim(X) == 1 else found.mT

    def forecast(self, X: Any, controls: Any = None) -> Array:
        """`predict` for the rows that follow the fitted ones in time, as in `Fit.forecast`."""
        found = self.by_response.forecast(X, controls)
        return found if np.ndim(X) == 1 else found.mT

    @property
    def fitted(self) -> Array:
        """(..., n, m)"""
        return self.by_response.fitted.mT

    @property
    def residuals(self) -> Array:
        """(..., n, m)"""
        return self.by_response.residuals.mT

    @property
    def explained_y(self) -> Array:
        """(..., A, m) Each component's share of the variance of each response."""
        return super()._shown(self._explained_y, 1).mT

    @property
    def component_coef(self) -> Array:
        """(..., A, m) The coefficients of the responses on the scores: the y loadings."""
        return super()._shown(self._component_coef, 1).mT

    @property
    def extra(self) -> Any:
        """What was passed to `save` as `extra`, for a loaded model."""
        return self.by_response.extra

    def save(self, path: str | os.PathLike[str], extra: Any = None) -> None:
        """Write the model as JSON, without its rows, for `steadyfit.load`."""
        from steadyfit.core.model_file import write_model

        write_model(self.by_response, path, extra, self.response_names)

    @property
    def _fit(self) -> Fit:
        return self.by_response

    @property
    def _explained(self) -> Array:
        return namespace(self.ok).sum(self._latent.y**2, axis=-2, keepdims=True)

    def _shown(self, a: Array, core: int) -> Array:
        return super()._shown(a, core)[(..., 0, *[slice(None)] * core)]

    def __repr__(self) -> str:
        if not hasattr(self.by_response.coef, "shape") or is_traced(self.coef) or self.ok.ndim:
            return repr(self.by_response)
        import pandas as pd

        p, m = self.coef.shape
        terms = self.names or [f"x{j + 1}" for j in range(p)]
        table = pd.DataFrame(
            np.vstack([to_host(self.intercept), to_host(self.coef)]),
            index=["intercept", *terms],
            columns=list(self.response_names or [f"y{j + 1}" for j in range(m)]),
        )
        title = f"PLS2 fit: p = {p}, responses = {m}, components = {int(self.components)}"
        return f"{title}\n{table.to_string(max_rows=20, max_cols=10, float_format='{:.6g}'.format)}"


def pls2(
    X: Any,
    Y: Any = None,
    *,
    components: Any = "cv",
    folds: Any = None,
    shuffle: bool = True,
    **options: Unpack[Options],
) -> JointFit:
    """Partial least squares of several responses, equal to R's `plsr` with its default algorithm.

    Parameters
    ----------
    X : (..., n, p) array or DataFrame
    Y : (..., n, m) array or DataFrame
        It is centred and never scaled, so a response with a larger spread counts for more.
    components : int, (...,) array or "cv"
        "cv" minimises the cross-validated squared error, summed over the responses.
    folds, shuffle
        As for `cross_validate`.
    **options
        Those of `decompose`.
    """
    fit = fit_jointly(decompose_jointly(X, Y, options), components, folds, shuffle)
    return JointFit(fit, column_names(Y))


def fit_jointly(dec: Decomposition, components: Any, folds: Any, shuffle: bool = True) -> Fit:
    """PLS2 of a decomposition that has the responses as its last batch axis."""
    axis = len(dec.shape) - 1
    if isinstance(components, str):
        if components.lower() != "cv":
            raise ValueError(f"For pls2, components is a number or 'cv', not {components!r}.")
        grid, plan = np.arange(min(dec.r, MOST_SEARCHED) + 1), folds_for(dec, folds, shuffle)
        scores = pooled(
            score(part, path(jointly(axis), part.training, components=grid))
            for part in parts(dec, plan, len(grid))
        )
        components = picked(like(grid, scores.squares), least(dec.xp.sum(scores.mse, axis=-2)))
    elif folds is not None or not shuffle:
        raise TypeError("folds and shuffle go with components='cv'. Leave them out.")
    return jointly(axis)(dec, components=as_real(components, "components")[..., None])


def decompose_jointly(X: Any, Y: Any, options: Options) -> Decomposition:
    """The decomposition with the responses as its last batch axis."""
    if isinstance(X, Decomposition):
        raise TypeError(
            "pls2 takes X and Y, not a decomposition, and so has no path. "
            "Call it once for each number of components."
        )
    if Y is None:
        raise TypeError("Y is missing. Pass X and Y, with a response in each column of Y.")
    if isinstance(options.get("ar1"), str):
        raise ValueError("The responses of pls2 must share their ar1. Give it as a number.")
    responses, values = as_real(Y, "Y"), as_real(X, "X")
    if responses.ndim < 2 or (values.ndim > 1 and responses.shape[-2] != values.shape[-2]):
        raise ValueError(
            f"Y has shape {tuple(responses.shape)} and X {tuple(values.shape)}, but pls2 needs "
            "Y (..., n, m) with a response in each column. For one response, use pls."
        )
    given: dict[str, Any] = dict(options)
    if responses.ndim > 2 or values.ndim > 2 or not is_pandas(Y, "DataFrame") or Y.shape[1] == 1:
        Y = responses.mT
    if values.ndim > 2:
        X = values[..., None, :, :]
    for name, core in (("weights", 1), ("controls", 2), ("ar1", 0)):
        if given.get(name) is not None and np.ndim(given[name]) > core:
            value = as_columns(given[name]) if core == 2 else as_real(given[name], name)
            given[name] = value[(..., None, *[slice(None)] * core)]
    dec = decompose(X, Y, **given)
    if len(dec.shape) == 1 and not is_traced(dec.ok) and not dec.xp.all(dec.ok):
        rows = dec.rows_for("pls2")
        raise ValueError(why_unusable(rows._replace(y=dec.xp.sum(rows.y, axis=0)), dec.names))
    return dataclasses.replace(dec, path_axes=1)  # new rows have no axis for the responses


@functools.cache
def jointly(axis: int) -> Callable[..., Fit]:
    """PLS2 as an estimator of decompositions that have the responses on this batch axis."""

    def estimator(dec: Decomposition, components: Any) -> Fit:
        xp, (s, Vt, _, uty, _) = dec.xp, dec.spectrum
        wanted = count_per_problem(dec, components, "components")
        u, found = _solve(uty, s, wanted, steps_needed(dec, wanted, components), axis)
        ok = xp.all(dec.ok & ~xp.isnan(wanted), axis=axis, keepdims=True)
        return from_slopes(dec, matvec(Vt.mT, u), "PLS2", {"components": found}, ok)

    CONVERTING.append(estimator)
    return estimator


@compiled("steps", "axis")
def _solve(z: Array, s: Array, wanted: Array, steps: int, axis: int) -> tuple[Array, Array]:
    xp = namespace(z)
    z, s, used = (xp.moveaxis(a, axis, -2) for a in (z, s, first(wanted, steps)))
    z_unit, s_unit = unit_of(z, 2), unit_of(s)
    found = extract(z / z_unit, (s / s_unit)[..., 0, :], steps, joint=True)
    u = (found.loadings.mT * used) @ found.directions * (z_unit / s_unit)
    live = xp.astype(xp.any(found.loadings != 0, axis=-1), z.dtype)[..., None, :]
    return xp.moveaxis(u, -2, axis), xp.moveaxis(xp.sum(used * live, axis=-1), -1, axis)
