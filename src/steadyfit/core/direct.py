"""Fits that work on the matrix of a lone X itself, where that is quicker than its SVD.

An SVD would set aside the directions that are only rounding. These fits do not know them, so each
checks afterwards that they cannot have mattered, and gives up otherwise.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

from steadyfit.backend.arrays import Array, is_numpy, surely, to_host
from steadyfit.backend.leading import leading_svd
from steadyfit.backend.linalg import eps, eye, norm
from steadyfit.backend.svd import svd_error
from steadyfit.backend.triangular import solver_of
from steadyfit.core.reduction import Factor

MANY_DIRECTIONS = 128  # from this on, a few singular vectors cost much less than all


class Sizes(NamedTuple):
    """Of the columns as they are fitted."""

    shortest: float
    longest: float
    total: float  # their Frobenius norm
    noise: float  # that of their rounding


def sizes_of(factor: Factor, fitted_lengths: Array | None) -> Sizes | None:
    """For a lone X on the host. None if a square might leave the range of float32."""
    noise = to_host(factor.noise).ravel()
    if fitted_lengths is None:
        return Sizes(1.0, 1.0, math.sqrt(len(noise)), float(norm(noise)))
    lengths = to_host(fitted_lengths).ravel()
    shortest, longest = float(lengths.min()), float(lengths.max())
    if not 1e-9 < shortest <= longest < 1e9:
        return None
    return Sizes(shortest, longest, float(norm(lengths)), float(norm(noise * lengths)))


class Direct(NamedTuple):
    """The problem min ‖z − Au‖, where A = F diag(scale) has the Gram matrix of the fitted X."""

    F: Array  # (rows, p)
    scale: Array  # (p,)
    z: Array  # (..., rows)
    size: float  # the Frobenius norm of A
    noise: float  # that of the rounding in A, or 0 if no fit has to be checked against it
    least: float = 0.0  # a lower bound on the singular values of A, if its full rank is proved
    alike: bool = True  # whether the columns are so alike that errors may be relative to `size`
    lift: Callable[[Array], Array] = lambda u: u  # from u to the slopes on the scaled columns

    def times(self, u: Array) -> Array:
        return (u * self.scale) @ self.F.mT

    def transposed_times(self, residual: Array) -> Array:
        return (residual @ self.F) * self.scale

    def gram(self) -> Array:
        """The smaller of A'A and AA'."""
        if self.F.shape[0] < self.F.shape[1]:
            A = self.F if surely(self.scale == 1) else self.F * self.scale
            return A @ A.mT
        G = self.F.mT @ self.F
        G *= self.scale
        G *= self.scale[:, None]
        return G

    def trusts(self, u: Array, residual: Array, gain: Array) -> bool:
        """Whether rounding in A can have moved u only in its last digits, by Wedin's bound.

        `gain` bounds the inverse of A'A as the estimator applied it.
        """
        length = norm(u)
        moved = self.noise * (gain**0.5 * length + gain * norm(residual))
        return surely(moved <= eps(u) ** 0.625 * length)

    def ridge(self, k: float) -> Array | None:
        """The slopes that minimise ‖z − Au‖² + k‖u‖², by the normal equations, refined once."""
        if not (self.size**2 + k) * math.sqrt(eps(self.F)) < self.least**2 + k:
            return None
        G = self.gram()
        G += k * eye(G.shape[0], G)
        solve = solver_of(G)
        if self.F.shape[0] < self.F.shape[1]:  # the dual form
            dual = solve(self.z)
            u = self.transposed_times(dual)
            u = u + self.transposed_times(solve(self.z - self.times(u) - k * dual))
            residual = k * dual
        else:
            u = solve(self.transposed_times(self.z))
            residual = self.z - self.times(u)
            u = u + solve(self.transposed_times(residual) - k * u)
        return self.lift(u) if self.least or self.trusts(u, residual, 1 / k) else None

    def leading(self, count: int) -> Array | None:
        """Least squares on the first `count` principal components."""
        r = min(self.F.shape)
        if not (is_numpy(self.F) and self.alike and 0 < 8 * count <= r):
            return None
        found = leading_svd(self.F, self.scale, self.gram(), count)
        if found is None:
            return None
        Ut, s, Vt = found
        is_kept = s[-1] > 2 * (svd_error(s, r) * s[0] + self.noise)
        return self.lift((self.z @ Ut.T / s) @ Vt) if is_kept else None
