"""Fits of one problem that need no SVD, because its full rank is already proved."""

import math
from typing import NamedTuple

from steadyfit.backend.arrays import Array, is_numpy, namespace, on_host, surely, to_host
from steadyfit.backend.control import quiet
from steadyfit.backend.linalg import eye, norm, reciprocal
from steadyfit.backend.qr import Basis, orthogonalise, project
from steadyfit.backend.svd import are_alike, svd
from steadyfit.backend.triangular import solve_lower, solve_upper
from steadyfit.core.direct import Direct, sizes_of
from steadyfit.core.reduction import Factor
from steadyfit.core.spectrum import Spectrum, has_full_rank

_FEW_DIRECTIONS = 24  # below this, only one tall NumPy problem gains by doing without the SVD


class Triangle(NamedTuple):
    """The problem min ‖z − Ru‖ with R square, triangular and invertible.

    For tall data, u is the coefficients. For wide data, it holds their coordinates in `basis`.
    """

    R: Array  # (r, r)
    basis: Basis | None
    size: float  # this and the rest are as in `Direct`
    noise: float
    least: float
    alike: bool

    def direct(self, z: Array) -> Direct:
        ones = 0 * self.R[0, :] + 1
        return Direct(self.R, ones, z, self.size, self.noise, self.least, self.alike, self.lift)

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
    """The triangular form of a lone X. None if the SVD is as quick, or the rank is in any doubt."""
    *batch, r, p = factor.F.shape
    is_small = r < _FEW_DIRECTIONS
    if math.prod(batch) > 1 or not on_host(factor.F):
        return None
    if is_small and not (is_numpy(factor.F) and factor.z.ndim == 1 and r == p):
        return None
    xp = namespace(factor.F)
    F = xp.reshape(factor.F, (r, p)) if batch else factor.F
    if (sizes := sizes_of(factor, fitted_lengths)) is None:
        return None
    alike = are_alike(sizes.shortest, sizes.longest, wide=r < p)
    if not alike and (is_small or r < p):  # those need the SVD's rotations
        return None
    if fitted_lengths is not None:
        F = F * xp.reshape(fitted_lengths, (p,))
    if r == p:
        R, basis, least, unit = F, None, factor.least, sizes.shortest
    else:
        row_lengths = norm(F)[None, ...]
        basis = orthogonalise(F[None, ...], reciprocal(row_lengths, row_lengths > 0))
        R, unit = row_lengths.mT * basis.L[0, ...], sizes.longest
        least = basis.least * xp.min(row_lengths) / unit
    if not surely(has_full_rank(least, factor.noise)):
        return None
    # A small problem has its SVD nearly for free, and so takes it at the slightest doubt.
    noise = sizes.noise * is_small
    return Triangle(R, basis, sizes.total, noise, float(to_host(least).flat[0]) * unit, alike)
