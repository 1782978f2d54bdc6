"""The factor of one tall NumPy X, which is read in cache-sized blocks and never copied."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from steadyfit.backend.arrays import Array, surely
from steadyfit.backend.linalg import gram
from steadyfit.backend.qr import ONE_PASS
from steadyfit.backend.threads import blas, free_cores, map_threads
from steadyfit.backend.triangular import cholesky_and_inverse, solve_lower

_TWO_PASSES = 1e10
_PILOT_ROWS = 256  # for each column; with fewer, a second pass costs no more than a pilot fit
_BLOCK_ELEMENTS = 1 << 17
THREADED_ELEMENTS = 1 << 21


class Unscaled(NamedTuple):
    """A factor whose columns still have their own lengths."""

    F: np.ndarray
    squares: np.ndarray  # of its columns
    z: np.ndarray
    outside: Array
    x_mean: np.ndarray
    y_mean: Array
    spreads: np.ndarray | None  # the diagonal of the inverse of F'F, if it is known


def column_squares(F: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("ij,ij->j", F, F))


def tall_factor(X: np.ndarray, y: np.ndarray, m: int) -> Unscaled | None:
    """For y (n,) or (responses, n), with m = 1 for an intercept and 0 for none."""
    blocks = _Blocks(X, y, m)
    if blocks.workers == 1:
        return _factor(blocks)
    with blas.single_threaded():  # once woken, its threads would keep the workers' cores busy
        return _factor(blocks)


def _factor(blocks: "_Blocks") -> Unscaled | None:
    xs, ys, m = blocks.xs, blocks.ys, blocks.m
    # What a pilot fit leaves of y loses no digits to cancellation, which saves a second pass.
    pilot = blocks.pilot_slopes()
    G = blocks.total(lambda A: gram(A[None])[0], pilot)
    squares = G.diagonal()
    if not (squares.min() > 1e-200 and squares.max() < 1e200):
        return None
    (T,), (inverse,) = cholesky_and_inverse(G[None, xs, xs])
    spreads = np.vecdot(inverse.T, inverse.T)
    inflation = (squares[xs] * spreads).max()
    if not inflation < _TWO_PASSES:
        return None
    L, z = T, G[ys, xs] @ inverse.T
    outside = squares[ys] - np.vecdot(z, z)
    if pilot is not None:
        z = z + pilot @ T

    def whitened_gram(A: np.ndarray) -> np.ndarray:
        A[xs] = solve_lower(T[None], A[None, xs])[0]
        return np.asarray(gram(A[None])[0])

    if inflation >= ONE_PASS or not surely(outside * ONE_PASS > squares[ys]):
        slopes = z @ inverse
        if inflation < ONE_PASS:
            products = blocks.total(lambda A: A[ys] @ A.T, slopes)
        else:
            G = blocks.total(whitened_gram, slopes)
            (refined,), (inverse,) = cholesky_and_inverse(G[None, xs, xs])
            L, products = T @ refined, G[ys]
        correction = products[..., xs] @ inverse.T
        left = products[ys] if z.ndim == 1 else products[:, ys].diagonal()
        z, outside = (
            slopes @ L + correction,
            np.maximum(left - np.vecdot(correction, correction), 0),
        )

    x_mean, y_mean = blocks.x_shift, blocks.y_shift
    if m:
        x_mean, y_mean = x_mean + L[1:, 0] / L[0, 0], y_mean + z.T[0] / L[0, 0]
    F = L[m:, m:].T.copy("K")
    return Unscaled(F, column_squares(F), z[..., m:], outside, x_mean, y_mean, spreads[m:])


class _Blocks:
    """The variables [1, X, y], shifted, as the rows of one block of observations after another."""

    def __init__(self, X: np.ndarray, y: np.ndarray, m: int) -> None:
        (n, p), self.X, self.y, self.m = X.shape, X, y, m
        self.k = m + p + y.size // n
        self.xs, self.ys = slice(m + p), m + p if y.ndim == 1 else slice(m + p, None)
        self.length = max(_BLOCK_ELEMENTS // self.k, 4 * self.k)
        most = n // (2 * self.length) if X.size >= THREADED_ELEMENTS else 1
        # BLAS spreads a few large blocks itself.
        is_few = most < 2 or (p > 200 and most < 2 * free_cores())
        self.workers = 1 if is_few else min(most, free_cores())
        # Shifts near the means are enough: the constant is factorised too, and takes up the rest.
        self.sample = slice(None, None, 1 + n // 256)
        some = X[self.sample]
        shares = np.full(len(some), m / len(some))
        self.x_shift, self.y_shift = shares @ some, y[..., self.sample] @ shares

    def pilot_slopes(self) -> np.ndarray | None:
        """From the sample. None for a lone block, or if they explain too little of y to matter."""
        if len(self.X) <= max(_PILOT_ROWS * self.k, self.length) or self.k > 100:
            return None
        G = gram(self._block(self.sample)[None])[0]
        _, (inverse,) = cholesky_and_inverse(G[None, self.xs, self.xs])
        z = G[self.ys, self.xs] @ inverse.T
        return z @ inverse if np.any(np.vecdot(z, z) > 0.9 * G.diagonal()[self.ys]) else None

    def total(
        self, function: Callable[[np.ndarray], np.ndarray], slopes: np.ndarray | None
    ) -> np.ndarray:
        """The sum of a function over the blocks, in which y is less its fit with these slopes.

        A lone block is made once. Slopes, or a function that overwrites it, spoil it for reuse.
        """

        def of(A: np.ndarray) -> np.ndarray:
            if slopes is not None:
                A[self.ys] -= slopes @ A[self.xs]
            return function(A)

        starts = range(0, len(self.X), self.length)
        if len(starts) == 1:
            return of(self._whole)

        @np.errstate(all="ignore")
        def over(some: range) -> np.ndarray:
            return np.asarray(sum(of(self._block(slice(i, i + self.length))) for i in some))

        if self.workers == 1:
            return over(starts)
        shares = [starts[i :: self.workers] for i in range(self.workers)]
        return np.asarray(sum(map_threads(over, shares, self.workers)))

    @cached_property
    def _whole(self) -> np.ndarray:
        return self._block(slice(None))

    def _block(self, rows: slice) -> np.ndarray:
        X = self.X[rows]
        # Short rows of X are transposed, so that the loops over them are long.
        A = np.empty((self.k, len(X)), order="F" if self.k > 32 and X.flags.c_contiguous else "C")
        A[: self.m] = 1
        np.subtract(X.T, self.x_shift[:, None], out=A[self.m : self.xs.stop])
        np.subtract(self.y[..., rows].T, self.y_shift, out=A[self.ys].T)
        return A
