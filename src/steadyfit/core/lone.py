"""A shortcut from the rows of one ordinary NumPy problem to its factor.

It is the method of `reduction`, without what only batches and degenerate data need. A tall X is
read in cache-sized blocks and never copied. At any doubt it gives up, and `reduction` takes over.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from steadyfit.backend.arrays import is_numpy
from steadyfit.backend.linalg import gram
from steadyfit.backend.qr import ONE_PASS
from steadyfit.backend.threads import cores, map_threads
from steadyfit.backend.triangular import cholesky_and_inverse, solve_lower
from steadyfit.core.inputs import Rows
from steadyfit.core.reduction import Factor, column_noise

_TWO_PASSES = 1e10
_PILOT_ROWS = 256  # for each column; with fewer, a second pass costs no more than a pilot fit
_BLOCK_ELEMENTS = 1 << 16
_THREADED_ELEMENTS = 1 << 21


@np.errstate(all="ignore")
def lone_factor(rows: Rows, intercept: bool) -> Factor | None:
    if not _is_ordinary(rows, intercept):
        return None
    X, y = rows.X, rows.y
    is_tall = len(X) - intercept > X.shape[1]
    factor = _checked((_tall if is_tall else _wide)(X, y, int(intercept)), rows)
    if factor is not None:
        np.multiply(factor.F, 1 / factor.lengths, out=factor.F)
    return factor


@np.errstate(all="ignore")
def centred_rows(rows: Rows, intercept: bool) -> Factor | None:
    """Like a factor, but F has all the rows, and its columns keep their own lengths."""
    return (
        _checked(_centred(rows.X, rows.y, intercept), rows)
        if _is_ordinary(rows, intercept)
        else None
    )


def _is_ordinary(rows: Rows, intercept: bool) -> bool:
    X = rows.X
    is_one = is_numpy(X) and X.ndim == 2 and rows.y.ndim == 1 and X.dtype == np.float64
    return is_one and rows.weights is None and len(X) - intercept != X.shape[1]


def _checked(found: "_Unscaled | None", rows: Rows) -> Factor | None:
    """None if anything is constant, not finite, or near the ends of the range of floats."""
    if found is None:
        return None
    F, squares, z, outside, x_mean, y_mean, spreads = found
    lengths, n = np.sqrt(squares), len(rows.y)
    inverse_length, noise = column_noise(lengths, x_mean, n, rows.precision)
    y_varies = n * (1e-14 * y_mean) ** 2 + 1e-200 < z.dot(z) + outside < 1e200
    if not (y_varies and inverse_length.min() > 1e-100 and inverse_length.max() < 1e100):
        return None
    # Half, since `spreads` are those of the first pass.
    least = np.float64(0) if spreads is None else 0.5 / spreads.dot(squares) ** 0.5
    return Factor(F, lengths, noise, x_mean, least, np.int64(n), z, outside, y_mean, np.True_)


class _Unscaled(NamedTuple):
    """A factor whose columns still have their own lengths."""

    F: np.ndarray
    squares: np.ndarray  # of its columns
    z: np.ndarray
    outside: np.float64
    x_mean: np.ndarray
    y_mean: float
    spreads: np.ndarray | None  # the diagonal of the inverse of F'F


def _centred(X: np.ndarray, y: np.ndarray, m: int) -> _Unscaled:
    """What is left of a mean changes the products only by its square."""
    shares = np.full(len(y), m / len(y))
    x_mean, y_mean = shares.dot(X), shares.dot(y)
    F, z = X - x_mean, y - y_mean
    squares, y_rest = _squares(F), shares.dot(z)
    if (len(y) * x_mean * x_mean > 64 * squares).any():
        x_rest = shares.dot(F)
        F -= x_rest
        x_mean, squares = x_mean + x_rest, _squares(F)
    return _Unscaled(F, squares, z - y_rest, np.float64(0), x_mean, y_mean + y_rest, None)


def _wide(X: np.ndarray, y: np.ndarray, m: int) -> _Unscaled:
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
    return _Unscaled(F, _squares(F), z, np.float64(0), x_mean, y_mean, None)


def _squares(F: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", F, F))


def _tall(X: np.ndarray, y: np.ndarray, m: int) -> _Unscaled | None:
    """With m = 1 for an intercept, and 0 for none."""
    # Shifts near the means are enough: the constant is factorised too, and takes up the rest.
    sample = slice(None, None, 1 + len(y) // 256)
    shares = np.full(len(y[sample]), m / len(y[sample]))
    blocks = _Blocks(X, y, shares @ X[sample], shares @ y[sample], m)
    # What a pilot fit leaves of y loses no digits to cancellation, which saves a second pass.
    is_long = len(y) > max(_PILOT_ROWS * blocks.k, blocks.length)
    pilot = _pilot_slopes(blocks.block(sample)) if is_long else None
    G = blocks.total(lambda A: gram(_with_residual(A, pilot)[None])[0])
    squares = G.diagonal()
    if not (squares.min() > 1e-200 and squares.max() < 1e200):
        return None
    (T,), (inverse,) = cholesky_and_inverse(G[None, :-1, :-1])
    spreads = np.vecdot(inverse.T, inverse.T)
    inflation = (squares[:-1] * spreads).max()
    if not inflation < _TWO_PASSES:
        return None
    L, z = T, inverse @ G[-1, :-1]
    outside = squares[-1] - z @ z
    if pilot is not None:
        z = z + pilot @ T

    if inflation >= ONE_PASS or outside * ONE_PASS <= squares[-1]:
        slopes = z @ inverse
        if inflation < ONE_PASS:
            products = blocks.total(lambda A: _with_residual(A, slopes) @ A[-1])
        else:
            G = blocks.total(lambda A: gram(_whitened(_with_residual(A, slopes), T))[0])
            (refined,), (inverse,) = cholesky_and_inverse(G[None, :-1, :-1])
            L, products = T @ refined, G[-1]
        correction = inverse @ products[:-1]
        z, outside = slopes @ L + correction, np.maximum(products[-1] - correction @ correction, 0)

    x_mean, y_mean = blocks.x_shift, blocks.y_shift
    if m:
        x_mean, y_mean = x_mean + L[1:, 0] / L[0, 0], y_mean + z[0] / L[0, 0]
    F = L[m:, m:].T.copy("K")
    return _Unscaled(F, _squares(F), z[m:], outside, x_mean, y_mean, spreads[m:])


def _pilot_slopes(A: np.ndarray) -> np.ndarray | None:
    """None unless a sample of the rows explains so much of y that it matters."""
    G = gram(A[None])
    _, (inverse,) = cholesky_and_inverse(G[:, :-1, :-1])
    z = inverse @ G[0, -1, :-1]
    return z @ inverse if len(A) * 2 < A.shape[1] and z @ z > 0.9 * G[0, -1, -1] else None


def _with_residual(A: np.ndarray, slopes: np.ndarray | None) -> np.ndarray:
    if slopes is not None:
        A[-1] -= slopes @ A[:-1]
    return A


def _whitened(A: np.ndarray, T: np.ndarray) -> np.ndarray:
    A[:-1] = solve_lower(T[None], A[None, :-1])[0]
    return A[None]


class _Blocks:
    """The variables [1, X, y], shifted, as the rows of one block of observations after another."""

    def __init__(
        self, X: np.ndarray, y: np.ndarray, x_shift: np.ndarray, y_shift: float, m: int
    ) -> None:
        self.X, self.y, self.x_shift, self.y_shift, self.m = X, y, x_shift, y_shift, m
        self.k = m + X.shape[1] + 1
        self.length = max(_BLOCK_ELEMENTS // self.k, 4 * self.k)

    def total(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """The sum of a function over the blocks. The last that is asked for may overwrite them."""
        starts = range(0, len(self.y), self.length)
        if len(starts) == 1:
            return function(self._whole)

        @np.errstate(all="ignore")
        def over(some: range) -> np.ndarray:
            return np.asarray(sum(function(self.block(slice(i, i + self.length))) for i in some))

        workers = cores() if self.X.size >= _THREADED_ELEMENTS else 1
        if workers == 1 or len(starts) < 4 * workers:  # BLAS spreads a few large blocks itself
            return over(starts)
        shares = [starts[i::workers] for i in range(workers)]
        return np.asarray(sum(map_threads(over, shares, workers)))

    @cached_property
    def _whole(self) -> np.ndarray:
        return self.block(slice(None))

    def block(self, rows: slice) -> np.ndarray:
        X, y = self.X[rows], self.y[rows]
        # Short rows of X are transposed, so that the loops over them are long.
        A = np.empty((self.k, len(y)), order="F" if self.k > 32 and X.flags.c_contiguous else "C")
        A[: self.m] = 1
        np.subtract(X.T, self.x_shift[:, None], out=A[self.m : -1])
        np.subtract(y, self.y_shift, out=A[-1])
        return A
