"""Rows to predict, checked against the data of a fit."""

from typing import Any, NamedTuple

import numpy as np

from steadyfit.backend.arrays import Array, is_numpy, is_traced, like
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.inputs import Names, as_real, check_same_order, column_names, is_pandas


class NewRows(NamedTuple):
    """In the fit's library and type, with leading axes that broadcast with its batch."""

    X: Array  # (..., m, p)
    controls: Array | None  # (..., m, q)
    is_one: bool  # whether they came as a single row (p,)

    def beside(self, a: Array) -> Array:
        """An array of the fit, ready to meet these rows, which JAX may be tracing."""
        return like(a, self.X)


def new_rows(dec: Decomposition, X: Any, controls: Any) -> NewRows:
    q = 0 if dec.own_base is None else dec.own_base.y.shape[-1] - dec.intercept
    if (
        controls is None
        and dec.control_names
        and (is_pandas(X, "DataFrame") or is_pandas(X, "Series"))
    ):
        controls = X
    if (controls is None) != (q == 0):
        raise ValueError(
            f"The fit has {q} controls. Pass their values in the new rows as controls=."
            if q
            else "The fit has no controls. Leave controls out."
        )
    check_same_order(X, controls, "controls")
    X = as_real(_by_name(X, dec.names), "X")
    home = X if is_traced(X) and is_numpy(dec.ok) else dec.draft.F
    is_one = X.ndim == 1
    X = _checked(X[None, :] if is_one else X, "X", dec.p, dec, home)
    if q:
        if is_one or not is_pandas(controls, "Series"):  # beside several rows, it is a column
            controls = _by_name(controls, dec.control_names)
        controls = as_real(controls, "controls")
        if controls.ndim < 2:
            controls = controls[None, ...] if is_one and controls.ndim else controls[..., None]
        controls = _checked(
            controls[None, :] if controls.ndim == 1 else controls, "controls", q, dec, home
        )
        if controls.shape[-2] != X.shape[-2]:
            raise ValueError(
                f"X has {X.shape[-2]} rows and controls {controls.shape[-2]}. Give each row both."
            )
    return NewRows(X, controls, is_one)


def _by_name(X: Any, names: Names | None) -> Any:
    if names is None:
        return X
    if is_pandas(X, "Series") and X.index.isin(names).any():  # one row of a table
        return _by_name(X.to_frame().T.infer_objects(), names).iloc[0].astype(float)
    if not is_pandas(X, "DataFrame"):
        return X
    if missing := [name for name in names if name not in X.columns]:
        raise ValueError(
            f"X lacks the columns {missing}, which the fit needs. "
            "Add or rename them, or pass an array to match by position."
        )
    X = X.loc[:, list(names)]
    column_names(X)
    return X


def _checked(rows: Array, name: str, width: int, dec: Decomposition, home: Array) -> Array:
    if rows.ndim < 2 or rows.shape[-1] != width:
        raise ValueError(
            f"{name} has shape {tuple(rows.shape)}, but the fit has {width} columns there. "
            f"Pass rows of shape (..., m, {width})."
        )
    batch, fitted = tuple(rows.shape[:-2]), dec.shape[: len(dec.shape) - dec.path_axes]
    try:
        np.broadcast_shapes(batch, fitted)
    except ValueError:
        raise ValueError(
            f"The batch shape {batch} of {name} does not broadcast with the fit's, {fitted}. "
            "Pass the same rows for all problems, or one set of rows a problem."
        ) from None
    for _ in range(dec.path_axes if batch else 0):
        rows = rows[..., None, :, :]
    return like(rows, home)
