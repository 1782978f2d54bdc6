"""A shortcut from the rows of one ordinary NumPy X to its factor.

It is the method of `reduction`, without what only batches and degenerate data need. At any doubt
it gives up, and `reduction` takes over.
"""

from typing import Any

import numpy as np

from steadyfit.backend.arrays import is_numpy, surely
from steadyfit.core.blockwise import Unscaled, column_squares, tall_factor
from steadyfit.core.inputs import Rows
from steadyfit.core.reduction import Factor, column_noise

_MOST_RESPONSES = 32  # the blocks multiply the responses with each other too


@np.errstate(all="ignore")
def lone_factor(rows: Rows, intercept: bool) -> Factor | None:
    X, y = rows.X, rows.y
    if not _is_ordinary(rows) or y.ndim > 2 or y.size > _MOST_RESPONSES * len(X):
        return None
    spare = len(X) - intercept - X.shape[1]
    if spare == 0 or (y.ndim == 2 and (spare < 0 or (y == y[:, :1]).all(axis=1).any())):
        return None
    factor = _checked((tall_factor if spare > 0 else _wide)(X, y, int(intercept)), rows)
    if factor is None:
        return None
    np.multiply(factor.F, 1 / factor.lengths, out=factor.F)
    if y.ndim == 1:
        return factor
    *of_X, z, outside, y_mean, _ = factor
    return Factor._make([*(a[None] for a in of_X), z, outside, y_mean, np.ones(len(y), bool)])


@np.errstate(all="ignore")
def centred_rows(rows: Rows, intercept: bool) -> Factor | None:
    """Like a factor, but F has all the rows, and its columns keep their own lengths."""
    if not _is_ordinary(rows) or rows.y.ndim > 1:
        return None
    return _checked(_centred(rows.X, rows.y, int(intercept)), rows)


def _is_ordinary(rows: Rows) -> bool:
    X = rows.X
    return is_numpy(X) and X.ndim == 2 and X.dtype == np.float64 and rows.weights is None


def _checked(found: Unscaled | None, rows: Rows) -> Factor | None:
    """None if anything is constant, not finite, or near the ends of the range of floats."""
    if found is None:
        return None
    F, squares, z, outside, x_mean, y_mean, spreads = found
    lengths, n = np.sqrt(squares), len(rows.X)
    inverse_length, noise = column_noise(lengths, x_mean, n, rows.precision)
    total = np.vecdot(z, z) + outside
    y_varies = surely((n * (1e-14 * y_mean) ** 2 + 1e-200 < total) & (total < 1e200))
    if not (y_varies and inverse_length.min() > 1e-100 and inverse_length.max() < 1e100):
        return None
    # Half, since `spreads` are those of the first pass.
    least = np.float64(0) if spreads is None else 0.5 / spreads.dot(squares) ** 0.5
    return Factor(F, lengths, noise, x_mean, least, np.int64(n), z, outside, y_mean, np.True_)


def _centred(X: np.ndarray, y: np.ndarray, m: int) -> Unscaled:
    """The centred data. A second mean is only taken out of X where the first was large."""
    shares = np.full(len(y), m / len(y))
    x_mean, y_mean = shares.dot(X), shares.dot(y)
    F, z = X - x_mean, y - y_mean
    squares, y_rest = column_squares(F), shares.dot(z)
    if (len(y) * x_mean * x_mean > 64 * squares).any():
        x_rest = shares.dot(F)
        F -= x_rest
        x_mean, squares = x_mean + x_rest, column_squares(F)
    return Unscaled(F, squares, z - y_rest, np.float64(0), x_mean, y_mean + y_rest, None)


def _wide(X: np.ndarray, y: np.ndarray, m: int) -> Unscaled:
    """Wide data is its own factor, once the reflection of `without_mean_row` has centred it."""
    n = len(X)

    def centred(a: np.ndarray) -> tuple[np.ndarray, Any]:
        if not m:
            return a.copy(), 0 * a[0]
        rest = a[1:] - a[0]  # which takes a large mean out without error
        offset = np.full(n - 1, 1 / n) @ rest
        rest -= offset / (1 + n**-0.5)
        return rest, a[0] + offset

    (F, x_mean), (z, y_mean) = centred(X), centred(y)
    return Unscaled(F, column_squares(F), z, np.float64(0), x_mean, y_mean, None)
