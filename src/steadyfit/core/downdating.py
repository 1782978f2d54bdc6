"""The quick route to the folds of one tall X on NumPy: one pass of sums of products.

A fold's sums are the total less its own. Sums lose digits with the condition number, so collinear
columns are first rotated to the principal axes of a sample, which leaves them nearly orthogonal.
Every step checks that it kept the accuracy of a QR factorisation, and otherwise gives None, so
that `merging` takes over.
"""

import math
from typing import NamedTuple

import numpy as np

from steadyfit.backend.arrays import Array, is_numpy
from steadyfit.backend.control import quiet
from steadyfit.backend.qr import ONE_PASS
from steadyfit.backend.threads import map_chunks, small_products
from steadyfit.backend.triangular import cholesky, cholesky_and_inverse
from steadyfit.core.folds import Folds, Layout, layout
from steadyfit.core.inputs import Rows
from steadyfit.core.reduction import Factor, column_noise, reduce_rows

_SMALLEST = 1 << 16  # elements of X; below this the sample is most of the work
_PIECE_ELEMENTS = 1 << 16
_SHARE = 1 / 4  # what a fold's training rows must keep of the total, in every direction


class Frame(NamedTuple):
    """Coordinates in which the constant, X and y are nearly orthogonal."""

    centre: Array  # (p,)
    y_centre: Array  # (m,)
    slopes: Array  # (p, m), taken out of y
    axes: Array | None  # (p, p), what multiplies the centred X
    back: Array | None  # its inverse
    constant: int  # 1 with an intercept


class Sums(NamedTuple):
    """Products of the c columns [1, X] in a frame, with each other and with the m responses."""

    XX: Array  # (..., c, c)
    Xy: Array  # (..., c, m)
    yy: Array  # (..., m)
    n: Array  # (...,)


class Downdater(NamedTuple):
    rows: Rows  # with X stored row by row
    laid: Layout
    frame: Frame
    total: Sums
    own: Sums | None  # of each fold, where that takes less memory than X
    least: float  # a lower bound on the singular values of the whole factor

    def whole(self) -> Factor | None:
        """The factor of all the rows."""
        with small_products(self.rows.X.shape[1]):
            found = self._factor(Sums(*(a[None] for a in self.total)), self.least)
        if found is None:
            return None
        axis = (slice(None),) * (self.rows.y.ndim - 1)
        return Factor(*(a[(*axis, 0)] for a in found))

    def all_but(self, start: int, stop: int) -> Factor | None:
        """The factors of these folds' training rows, along the last batch axis."""
        with quiet():
            if self.own is None:
                own = _sums(self.rows, self.frame, *(a[start:stop] for a in self.laid[:2]))
            else:
                own = Sums(*(a[start:stop] for a in self.own))
            left = Sums(*(whole - part for whole, part in zip(self.total, own, strict=True)))
            keeps = np.isfinite(cholesky(left.XX - _SHARE * self.total.XX)[:, -1, -1]).all()
            return self._factor(left, self.least * _SHARE**0.5) if keeps else None

    def _factor(self, sums: Sums, least: float) -> Factor | None:
        frame, k = self.frame, self.frame.constant
        L, z = _cholesky_with(sums.XX, sums.Xy, self.total.yy)
        outside = sums.yy - (z * z).sum(axis=-2)
        if not np.all(outside * ONE_PASS >= self.total.yy):
            return None
        R = L.mT[:, :, k:] if frame.back is None else L.mT[:, :, k:] @ frame.back
        z = z + R @ frame.slopes
        x_mean = frame.centre + k * R[:, 0] / L[:, 0, :1]
        y_mean = frame.y_centre + k * z[:, 0] / L[:, 0, :1]
        R, z, p = R[:, k:], z[:, k:], R.shape[-1]
        if frame.back is not None:
            both: Array = np.linalg.qr(np.concatenate([R, z], axis=-1), mode="r")
            both *= np.where(np.diagonal(both, axis1=1, axis2=2) < 0, -1, 1)[..., None]
            R, z = both[..., :p], both[..., p:]
        lengths = np.sqrt(np.einsum("kij,kij->kj", R, R))
        inverse, noise = column_noise(lengths, x_mean, k * sums.XX[:, 0, :1], self.rows.precision)
        if not np.all(inverse > 0):
            return None

        batch, dtype = self.rows.y.shape[:-1], self.rows.X.dtype
        of_X = R * inverse[:, None], lengths, noise, x_mean, np.full(len(R), least)
        of_y = [np.moveaxis(a, -1, 0) for a in (z, outside, y_mean)]
        of_y = [a.reshape(*batch, *a.shape[1:]).astype(dtype, copy=False) for a in of_y]
        shared = (None,) * len(batch)
        fields = [a.astype(dtype, copy=False)[shared] for a in of_X]
        return Factor._make([*fields, sums.n[shared], *of_y, np.ones((*batch, len(R)), dtype=bool)])


def downdater(rows: Rows, intercept: bool, folds: Folds) -> Downdater | None:
    """None where this route does not apply, or would not be accurate."""
    X, weights = rows.X, rows.weights
    plain = rows.controls is None and rows.ar1 is None and (weights is None or weights.ndim == 1)
    if not (plain and is_numpy(X) and X.ndim == 2 and folds.is_partition):
        return None
    (n, p), m = X.shape, math.prod(rows.y.shape[:-1])
    if X.size < _SMALLEST or n < 8 * p or m > 4 * p:
        return None
    rows = rows._replace(X=np.ascontiguousarray(X))
    with quiet(), small_products(p):
        if (frame := _frame(rows, intercept)) is None:
            return None
        laid = layout(folds, rows)
        few = folds.count * (p + m) <= n
        if few:
            index, filled = laid.test, laid.filled
        else:
            index = np.arange(-(-n // 16) * 16).reshape(16, -1)
            index, filled = np.minimum(index, n - 1), index < n
        each = Sums(*map_chunks(lambda *a: _in_pieces(rows, frame, *a), [index, filled], size=1))
        total = Sums(*(a.sum(axis=0) for a in each))
        sizes, limits = np.append(np.diag(total.XX), total.yy), np.finfo(X.dtype)
        if not np.all((sizes > limits.tiny / limits.eps**2) & (sizes < limits.max * limits.eps**2)):
            return None
        L, inverse = (a[0] for a in cholesky_and_inverse(total.XX[None]))
        if not np.all(np.diag(total.XX) * (inverse * inverse).sum(axis=0) < ONE_PASS):
            return None
        R, inverse = (a[frame.constant :, frame.constant :].T for a in (L, inverse))
        if frame.axes is not None:
            R, inverse = R @ frame.back, frame.axes @ inverse
        least = 1 / np.linalg.norm(np.linalg.norm(R, axis=0)[:, None] * inverse)
    return Downdater(rows, laid, frame, total, each if few else None, float(least))


def _frame(rows: Rows, intercept: bool) -> Frame | None:
    n, p = rows.X.shape
    seen = np.arange(n) if rows.weights is None else np.flatnonzero(rows.weights > 0)
    if len(seen) < 4 * p:
        return None
    some = np.random.default_rng(0).choice(seen, min(len(seen), 3 * p + 500), replace=False)
    X, y = rows.X[some].astype(float), rows.y[..., some].reshape(-1, len(some)).astype(float)
    weights = None if rows.weights is None else rows.weights[some].astype(float)
    F, lengths, _, centre, least, _, z, _, y_centre, ok = reduce_rows(
        Rows(X, y, weights, rows.precision.astype(float)), intercept
    )
    F, lengths = F[0], lengths[0]
    if not (ok.all() and least[0] > 1e-13):
        return None
    slopes = np.linalg.solve(F, z.T) / lengths[:, None]
    axes = back = None
    if least[0] ** -2 > p * ONE_PASS / 3:  # the sum of the variance inflations
        Vt = np.linalg.svd(F).Vh
        axes, back = Vt.T / lengths[:, None], Vt * lengths
    return Frame(centre[0], y_centre, slopes, axes, back, int(intercept))


def _in_pieces(rows: Rows, frame: Frame, index: Array, filled: Array) -> Sums:
    """`_sums` over pieces that stay in the cache."""
    p = rows.X.shape[1]
    step = max(_PIECE_ELEMENTS // p, 8 * p)
    total = _sums(rows, frame, index[:, :step], filled[:, :step])
    for i in range(step, index.shape[1], step):
        piece = _sums(rows, frame, index[:, i : i + step], filled[:, i : i + step])
        for whole, part in zip(total, piece, strict=True):
            whole += part
    return total


def _sums(rows: Rows, frame: Frame, index: Array, filled: Array) -> Sums:
    """For blocks (k, size) of row numbers, in float64."""
    k, (p, m) = frame.constant, frame.slopes.shape
    X = rows.X.take(index, axis=0).astype(float, copy=False)
    X -= frame.centre
    others = np.ones((*index.shape, k + m))
    others[..., k:] = np.moveaxis(rows.y[..., index].reshape(m, *index.shape), 0, -1)
    others[..., k:] -= frame.y_centre
    others[..., k:] -= X @ frame.slopes
    if frame.axes is not None:
        X = (X.reshape(-1, p) @ frame.axes).reshape(X.shape)
    weights = filled if rows.weights is None else filled * rows.weights[index]
    if not (weights == 1).all():
        scale = np.sqrt(weights, dtype=float)[..., None]
        X *= scale
        others *= scale

    cross, y = others.mT @ X, others[..., k:]
    on_constant = others[..., :k].mT @ others
    XX = np.empty((len(X), k + p, k + p))
    XX[:, k:, k:] = X.mT @ X
    XX[:, :k, :k] = on_constant[..., :k]
    XX[:, :k, k:], XX[:, k:, :k] = cross[:, :k], cross[:, :k].mT
    Xy = np.concatenate([on_constant[..., k:], cross[:, k:].mT], axis=-2)
    return Sums(XX, Xy, np.einsum("kim,kim->km", y, y), np.count_nonzero(weights, axis=-1))


def _cholesky_with(XX: Array, Xy: Array, yy: Array) -> tuple[Array, Array]:
    """L and L⁻¹Xy in one call: the corner that borders them only has to be large enough."""
    c, m = Xy.shape[-2:]
    bordered = np.zeros((len(XX), c + m, c + m))
    bordered[:, :c, :c], bordered[:, c:, :c], bordered[:, :c, c:] = XX, Xy.mT, Xy
    bordered[:, c:, c:] = np.diag(2 * m * yy)
    L = cholesky(bordered)
    return L[:, :c, :c], L[:, c:, :c].mT
