"""Fits that work on the matrix of a lone X itself, where that is quicker than its SVD.

An SVD would set aside the directions that are only rounding. These fits do not know them, so each
checks afterwards that they cannot have mattered, and gives up otherwise.
"""

import math
from typing import NamedTuple

from steadyfit.backend.arrays import Array, is_numpy, namespace, on_host, surely, to_host
from steadyfit.backend.leading import leading_svd
from steadyfit.backend.linalg import eps, eye, norm
from steadyfit.backend.svd import ALIKE, ALIKE_WIDE, svd_error
from steadyfit.backend.triangular import solve_upper, solver_of
from steadyfit.core.reduction import Factor
from steadyfit.core.spectrum import has_full_rank

FEW_DIRECTIONS = 24  # below this, only one NumPy problem gains by doing without the SVD
MANY_DIRECTIONS = 128  # from this on, a few singular vectors cost much less than all


class Direct(NamedTuple):
    """The problem min ‖z − Au‖, where A = F diag(scale) has the Gram matrix of the fitted X."""

    F: Array  # (rows, p)
    scale: Array  # (p,)
    z: Array  # (..., rows)
    size: float  # the Frobenius norm of A
    noise: float  # that of the rounding in A
    least: float  # a lower bound on the singular values of A, if its full rank is proved; else 0
    alike: bool  # whether the columns' lengths are so close that errors may be relative to `size`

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
        if self.least and self.F.shape[0] >= FEW_DIRECTIONS:  # there is no such direction
            return True
        length = norm(u)
        moved = self.noise * (gain**0.5 * length + gain * norm(residual))
        return surely(moved <= eps(u) ** 0.625 * length)

    def ridge(self, k: float) -> Array | None:
        """The u that minimises ‖z − Au‖² + k‖u‖², by the normal equations and one refinement."""
        if k == 0:
            return self._least_squares() if self.least else None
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
        return u if self.least or self.trusts(u, residual, 1 / k) else None

    def _least_squares(self) -> Array:
        """Full rank is only proved for a triangular F."""
        xp, z = namespace(self.F), self.z
        u = solve_upper(self.F[None, ...], xp.reshape(z, (1, -1, z.shape[-1])).mT)
        return xp.reshape(u.mT, z.shape) / self.scale

    def leading(self, count: int) -> Array | None:
        """Least squares on the first `count` principal components."""
        r = min(self.F.shape)
        if not (is_numpy(self.F) and self.alike and 0 < 8 * count <= r):
            return None
        found = leading_svd(self.F, self.scale, self.gram(), count)
        if found is None:
            return None
        Ut, s, Vt = found
        return (
            (self.z @ Ut.T / s) @ Vt if s[-1] > 2 * (svd_error(s, r) * s[0] + self.noise) else None
        )


def direct_form(factor: Factor, fitted_lengths: Array | None, scale: Array = None) -> Direct | None:
    """None for a batch of X, and for columns of such different lengths that they need rotations.

    `scale` takes the columns of F to their fitted lengths, if they are not of length 1.
    """
    *batch, r, p = factor.F.shape
    is_plain = is_numpy(factor.F) and factor.z.ndim == 1
    if not is_plain and (math.prod(batch) > 1 or r < FEW_DIRECTIONS or not on_host(factor.F)):
        return None
    xp, F, noise, lengths = namespace(factor.F), factor.F, factor.noise, fitted_lengths
    if batch:
        F, noise = xp.reshape(F, (r, p)), xp.reshape(noise, (p,))
    lengths = 0 * noise + 1 if lengths is None else lengths[(0,) * len(batch) + (...,)]
    seen = to_host(lengths)
    shortest, longest = float(seen.min()), float(seen.max())
    if not 1e-9 < shortest <= longest < 1e9:  # no square may leave float32's range
        return None
    is_proved = r == p and surely(has_full_rank(factor.least, factor.noise))
    alike = longest <= shortest * (ALIKE_WIDE if r < p else ALIKE)
    if not (alike or (is_proved and r >= FEW_DIRECTIONS)):
        return None
    rounding = to_host(noise) * seen
    return Direct(
        F,
        lengths if scale is None else scale,
        factor.z,
        size=math.sqrt(seen @ seen),
        noise=math.sqrt(rounding @ rounding),
        least=float(to_host(factor.least).flat[0]) * shortest if is_proved else 0.0,
        alike=alike,
    )
