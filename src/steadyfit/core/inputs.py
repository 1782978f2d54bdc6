"""From whatever users pass to floating arrays of one library, or to an error with the remedy."""

import sys
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from steadyfit.backend.arrays import (
    Array,
    default_dtype,
    is_array,
    is_numpy,
    like,
    namespace,
    on_host,
    to_host,
)
from steadyfit.backend.linalg import eps

Names = tuple[Hashable, ...]
AXES_A_PROBLEM = {"X": 2, "y": 1, "weights": 1, "controls": 2, "ar1": 0}


class Rows(NamedTuple):
    """Checked data, in one library, device and float type."""

    X: Array  # (..., n, p)
    y: Array  # (..., n)
    weights: Array | None  # (..., n)
    precision: Array  # (..., p), the eps of each column in the type that it came in
    controls: Array | None = None  # (..., n, q)
    ar1: Array | None = None  # (...,)
    precision_of_controls: float = 0.0
    samples: tuple[tuple[Array, Array], ...] = ()  # views of lent arrays, each with its copy

    def widened(self) -> "Rows":
        """With a new last batch axis of length 1."""
        return self._replace(
            X=self.X[..., None, :, :],
            y=self.y[..., None, :],
            weights=None if self.weights is None else self.weights[..., None, :],
            controls=None if self.controls is None else self.controls[..., None, :, :],
            ar1=None if self.ar1 is None else self.ar1[..., None],
        )


def is_pandas(x: object, kind: str) -> bool:
    """Whether x is a "DataFrame" or a "Series", without importing pandas."""
    return "pandas" in sys.modules and isinstance(x, getattr(sys.modules["pandas"], kind))


def as_real(values: Any, name: str) -> Array:
    """An array of real numbers, still in its own library and type."""
    if type(values) is np.ndarray and values.dtype == np.float64:
        return values
    if is_pandas(values, "Series"):
        return _frame_values(values.to_frame(name), name)[:, 0]
    if is_pandas(values, "DataFrame"):
        return _frame_values(values, name)
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse, and centring would fill it. Pass {name}.toarray().")
    if is_numpy(values) and type(values) is not np.ndarray:
        hidden = getattr(values, "mask", None)
        values = np.asarray(values) if hidden is None else np.where(hidden, np.nan, values.data)
    if not is_array(values):
        try:
            values = np.asarray(values)
        except ValueError as error:
            raise ValueError(f"The rows of {name} differ in length. Pass a full table.") from error
    if is_numpy(values) and values.dtype == object:
        values = np.asarray(values.tolist())
    xp = namespace(values)
    if values.dtype in (xp.float32, xp.float64) or xp.isdtype(values.dtype, ("bool", "integral")):
        return values
    if xp.isdtype(values.dtype, "real floating"):
        if is_numpy(values) and not values.dtype.isnative:
            return as_real(values.astype(values.dtype.newbyteorder()), name)
        raise TypeError(f"{name} has type {values.dtype}. Convert it to float32 or float64.")
    if xp.isdtype(values.dtype, "complex floating"):
        raise TypeError(f"{name} is complex. Pass real numbers, such as its real part.")
    raise TypeError(
        f"{name} holds text or other values that are not numbers (type {values.dtype}). "
        "Convert them to numbers, and categories to dummy columns."
    )


def _frame_values(frame: Any, name: str) -> Array:
    dtypes = list(frame.dtypes)
    for column, dtype in zip(frame.columns, dtypes, strict=True):
        if dtype.kind not in "biuf":
            raise TypeError(
                f"Column {column!r} of {name} has type {dtype}, not real numbers. Convert it with "
                "pandas.to_numeric, encode it with pandas.get_dummies, or drop it."
            )
    single = all(map(_is_single, dtypes))
    return frame.to_numpy(dtype=np.float32 if single else np.float64, na_value=np.nan)


def _is_single(dtype: Any) -> bool:
    return bool(dtype.kind == "f" and dtype.itemsize == 4)


def is_floating(a: Array) -> bool:
    xp = namespace(a)
    return a.dtype in (xp.float32, xp.float64)


def column_names(X: Any) -> Names | None:
    if not is_pandas(X, "DataFrame"):
        return None
    if not X.columns.is_unique:
        repeated = X.columns[X.columns.duplicated()][0]
        raise ValueError(f"X has several columns named {repeated!r}. Give each its own name.")
    return tuple(X.columns)


def as_columns(controls: Any) -> Array:
    """Controls as (..., n, q). A single one may come as (n,)."""
    controls = as_real(controls, "controls")
    return controls[:, None] if controls.ndim == 1 else controls


def checked_rows(X: Any, y: Any, weights: Any, controls: Any = None, ar1: Any = None) -> Rows:
    """Convert the data of a fit, and check everything but its finiteness."""
    is_plain = type(X) is type(y) is np.ndarray and X.dtype == y.dtype == np.float64
    if is_plain and weights is None and controls is None and ar1 is None:  # nothing to convert
        _check_shapes({"X": X, "y": y})
        return Rows(X, y, None, np.full(X.shape[-1], eps(X)), precision_of_controls=eps(X))
    for name, other in (("y", y), ("weights", weights), ("controls", controls)):
        check_same_order(X, other, name)
    given = {"X": as_real(X, "X"), "y": as_real(y, "y")}
    if is_pandas(y, "DataFrame"):  # its columns are responses
        given["y"] = given["y"][:, 0] if y.shape[1] == 1 else given["y"].T
    if weights is not None:
        given["weights"] = as_real(weights, "weights")
    if controls is not None:
        given["controls"] = as_columns(controls)
    if ar1 is not None:
        given["ar1"] = as_real(ar1, "ar1")
    _check_shapes(given)

    home = _home(given)
    xp = namespace(home)
    widest = default_dtype(home, "real floating")
    single = [is_floating(a) and eps(a) > 1e-10 for a in (given["X"], given["y"])]
    follows_X = not is_floating(given["y"]) or isinstance(y, list | tuple)
    dtype = xp.float32 if single[0] and (single[1] or follows_X) else widest
    arrays = {name: like(a, home, dtype) for name, a in given.items()}

    w = arrays.get("weights")
    if w is not None and on_host(w) and (to_host(w) < 0).any():
        raise ValueError("Some weights are negative. Use 0 to leave a row out.")
    phi = arrays.get("ar1")
    if phi is not None and on_host(given["ar1"]) and (abs(to_host(given["ar1"])) >= 1).any():
        raise ValueError("ar1 must lie between -1 and 1. At 1, fit the first differences instead.")
    p = arrays["X"].shape[-1]
    coarse = list(map(_is_single, X.dtypes)) if is_pandas(X, "DataFrame") else np.full(p, single[0])
    precision = np.where(coarse, np.finfo(np.float32).eps, eps(arrays["X"]))
    X, Z = arrays["X"], arrays.get("controls")
    of_Z = eps(given["controls"]) if Z is not None and is_floating(given["controls"]) else 0
    return Rows(X, arrays["y"], w, like(precision, X), Z, phi, max(of_Z, eps(X)))


def _home(given: dict[str, Array]) -> Array:
    """The array whose library and device the others join: NumPy data follows any other."""
    placed = {name: a for name, a in given.items() if not is_numpy(a)}
    if len({namespace(a) for a in placed.values()}) > 1:
        kinds = ", ".join(f"{name} is from {type(a).__module__}" for name, a in placed.items())
        raise TypeError(f"The arrays are of different libraries: {kinds}. Convert them to one.")
    return next(iter(placed.values()), given["X"])


def check_same_order(X: Any, other: Any, name: str) -> None:
    if not (is_pandas(X, "DataFrame") and hasattr(other, "iloc")) or X.index.equals(other.index):
        return
    if len(X) == len(other) and X.index.isin(other.index).all():
        raise ValueError(
            f"X and {name} have the same index in a different order. Pass {name}.loc[X.index] to "
            f"match the rows by label, or {name}.to_numpy() to match them by position."
        )


def _check_shapes(given: dict[str, Array]) -> None:
    shapes = {name: tuple(a.shape) for name, a in given.items()}
    shape = shapes.pop("X")
    if len(shape) < 2:
        raise ValueError(
            f"X has shape {shape}, but needs rows and columns: (..., n, p). "
            "For one predictor, pass X[:, None]."
        )
    n, p = shape[-2:]
    if n < 2:
        raise ValueError(f"X has {n} row{'s' * (n != 1)}, and a regression needs at least 2 rows.")
    if p == 0:
        raise ValueError("X has no columns, and a regression needs at least 1 predictor.")
    batch = shape[:-2]
    if "controls" in shapes:
        found = shapes["controls"]
        if len(found) < 2 or found[-2] != n or not 0 < found[-1] < n:
            raise ValueError(
                f"X has {n} rows, so controls needs the shape (..., {n}, q), with at least 1 "
                f"column and fewer than {n}. It has shape {found}."
            )
        shapes["controls"] = found[:-1]
    if "ar1" in shapes:
        shapes["ar1"] = (*shapes["ar1"], n)
    for name, found in shapes.items():
        if not found or found[-1] != n:
            hint = "Pass one value a row."
            if len(found) > 1 and found[-2] == n:
                hint = f"Pass {name}[..., 0]." if found[-1] == 1 else f"Pass {name}.mT."
            raise ValueError(
                f"X has {n} rows, but {name} has shape {found}: "
                f"its last axis must be the rows, of length {n}. {hint}"
            )
        try:
            batch = np.broadcast_shapes(batch, found[:-1]) if found[:-1] else batch
        except ValueError:
            raise ValueError(
                f"The batch shape {found[:-1]} of {name} does not broadcast with {batch}. "
                "Leading axes must have equal lengths, or length 1."
            ) from None
    if 0 in batch:
        raise ValueError(f"The batch is empty: its shape is {batch}. Pass at least one problem.")


def why_unusable(rows: Rows, names: Names | None) -> str:
    """The cause of a single problem's failure."""
    remedy = "Drop or fill those rows before fitting."
    bad = np.argwhere(~np.isfinite(to_host(rows.X)))
    if len(bad):
        row, column = (int(i) for i in bad[0])
        label = repr(names[column]) if names else column
        return f"X holds NaN or infinity in column {label}, first in row {row}. {remedy}"
    for name, values in (("y", rows.y), ("weights", rows.weights)):
        if values is not None and not (finite := np.isfinite(to_host(values))).all():
            return f"{name} holds NaN or infinity, first in row {finite.argmin()}. {remedy}"
    if rows.controls is not None and len(bad := np.argwhere(~np.isfinite(to_host(rows.controls)))):
        return f"controls holds NaN or infinity in column {bad[0][1]}, row {bad[0][0]}. {remedy}"
    if rows.ar1 is not None and not abs(to_host(rows.ar1)) < 1:
        return "ar1 must lie between -1 and 1."
    if rows.weights is not None:
        weights = to_host(rows.weights)
        if (weights < 0).any():
            return "Some weights are negative. Use 0 to leave a row out."
        if (weights > 0).sum() < 2:
            return "Fewer than 2 rows have positive weights, and a regression needs at least 2."
    return f"The data overflow {rows.X.dtype}. Express them in larger units."
