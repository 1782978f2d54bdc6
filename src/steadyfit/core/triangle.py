"""Fits of one large problem that need no SVD, because its full rank is already proved."""

import math
from typing import NamedTuple

from steadyfit.backend.arrays import Array, namespace, on_host, surely, to_host
from steadyfit.backend.control import quiet
from steadyfit.backend.linalg import eye, norm, reciprocal
from steadyfit.backend.qr import Basis, orthogonalise, project
from steadyfit.backend.svd import ALIKE_WIDE, svd
from steadyfit.backend.triangular import solve_lower, solve_upper
from steadyfit.core.direct import FEW_DIRECTIONS
from steadyfit.core.reduction import Factor
from steadyfit.core.spectrum import Spectrum, has_full_rank


class Triangle(NamedTuple):
    """The problem min ‖z − Ru‖ with R square, triangular and invertible.

    For tall data, u is the coefficients. For wide data, it holds their coordinates in `basis`.
    """

    R: Array  # (r, r)
    basis: Basis | None

    def lift(self, u: Array) -> Array:
        """From u (..., r) to coefficients (..., p) of the same length."""
        if self.basis is None:
            return u
        return (u @ self.basis.inverse[0, ...]) @ self.basis.W[0, ...]

    def ridge(self, z: Array, k: float) -> Array:
        """The coefficients (..., p) whose u minimises ‖z − Ru‖² + k‖u‖²."""
        xp = namespace(z)
        Z = xp.reshape(z, (1, -1, z.shape[-1]))
        if k > 0:  # least squares on R with the root of the penalty stacked below it
            columns = xp.concat([self.R.mT, math.sqrt(k) * eye(z.shape[-1], z)], axis=-1)[None, ...]
            inverse_length = 1 / norm(columns)
            basis = orthogonalise(columns, inverse_length)
            Z, _ = project(basis, xp.concat([Z, xp.zeros_like(Z)], axis=-1))
            U = solve_upper(basis.L.mT, Z.mT).mT * inverse_length
        elif self.basis is None:
            U = solve_upper(self.R[None, ...], Z.mT).mT
        else:
            U = solve_lower(self.R[None, ...], Z.mT).mT
        return self.lift(xp.reshape(U, z.shape))

    def spectrum(self, factor: Factor) -> Spectrum:
        """That of wide data, from its square factor. Errors are relative to the largest value."""
        xp, (*owners, r, p) = namespace(self.R), factor.F.shape
        with quiet():
            s, Vt, uty = svd(self.R[None, ...], xp.reshape(factor.z, (1, -1, r)))
        s, Vt = xp.reshape(s, (*owners, r)), xp.reshape(self.lift(Vt[0, ...]), (*owners, r, p))
        return Spectrum(s, Vt, s > 0, xp.reshape(uty, factor.z.shape), factor.outside)


def triangle_of(factor: Factor, fitted_lengths: Array | None) -> Triangle | None:
    """The triangular form of a lone X, or None if it is small or its rank is in any doubt."""
    *batch, r, p = factor.F.shape
    if math.prod(batch) > 1 or r < FEW_DIRECTIONS or not on_host(factor.F):
        return None
    xp = namespace(factor.F)
    F, shortest, longest = xp.reshape(factor.F, (r, p)), 1.0, 1.0
    if fitted_lengths is not None:
        lengths = xp.reshape(fitted_lengths, (p,))
        shortest, longest = float(to_host(lengths).min()), float(to_host(lengths).max())
        if r < p and longest > ALIKE_WIDE * shortest:
            return None
        if not 1e-9 < shortest <= longest < 1e9:  # no square may leave float32's range
            return None
        F = F * lengths
    if r == p:
        least = factor.least
        found = Triangle(F, None)
    else:
        row_lengths = norm(F)[None, ...]
        basis = orthogonalise(F[None, ...], reciprocal(row_lengths, row_lengths > 0))
        least = basis.least * xp.min(row_lengths) / longest
        R = row_lengths.mT * basis.L[0, ...]
        found = Triangle(R, basis)
    return found if surely(has_full_rank(least, factor.noise)) else None
