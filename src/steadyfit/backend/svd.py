"""The singular value decomposition of a batch of small factors, behind one function."""

from typing import NamedTuple

import numpy as np

from steadyfit.backend.arrays import Array, is_jax, is_numpy, namespace, on_host
from steadyfit.backend.control import shortcut
from steadyfit.backend.eigen import checked_svd
from steadyfit.backend.jacobi import orthogonal_rows
from steadyfit.backend.layout import batch_last
from steadyfit.backend.linalg import eps, eye, norm, reciprocal
from steadyfit.backend.qr import orthogonalise

# Columns whose lengths differ by at most this factor need no rotations, which are dear for spectra.
_ALIKE, _ALIKE_WIDE = 100, 10_000
_EIGEN_ELEMENTS = 2048  # below this, one call of LAPACK's SVD is quicker than several steps
_SOLVER_SIZE = 32  # above this, CuPy and JAX give cuSOLVER one matrix at a time
_SOLVER_BATCH = 16_384  # its batched routines overflow their workspace on much larger batches


class Svd(NamedTuple):
    """F = U diag(s) Vt, with U applied to some vectors and never kept."""

    s: Array  # (B, r), descending
    Vt: Array  # (B, r, p)
    coordinates: Array  # (B, m, r), the vectors in the basis U


def svd(F: Array, Z: Array) -> Svd:
    """Decompose F (B, r, p) with r <= p, and express Z (B, m, r) in its left vectors.

    Errors are relative to the largest singular value. Where s is 0, Vt's row may be 0 too.
    """
    count, r, p = F.shape
    if r < p:
        lengths = norm(F)
        basis = orthogonalise(F, reciprocal(lengths, lengths > 0))
        s, Vt, coordinates = svd(lengths[..., None] * basis.L, Z)
        return Svd(s, (Vt @ basis.inverse) @ basis.W, coordinates)
    if _jacobi_is_quicker(F):
        return _by_rotating_rows(F, Z)
    xp = namespace(F)
    if is_numpy(F) and F.size >= _EIGEN_ELEMENTS:
        return _by_eigenvectors(F, Z)
    if count > _SOLVER_BATCH and not on_host(F):
        cuts = [slice(i, min(i + _SOLVER_BATCH, count)) for i in range(0, count, _SOLVER_BATCH)]
        parts = zip(*(svd(F[cut, ...], Z[cut, ...]) for cut in cuts), strict=True)
        return Svd(*(xp.concat(field, axis=0) for field in parts))
    U, s, Vt = xp.linalg.svd(F, full_matrices=False)
    return Svd(s, Vt, Z @ U)


def svd_error(x: Array, r: int) -> float:
    """The error of `svd` for r values in the type of x, as a share of the largest.

    Above 25 values LAPACK divides and conquers, and may then raise a zero to 32 eps.
    """
    return eps(x) * (8 if r <= 25 else 40)


def graded_svd(F: Array, lengths: Array, Z: Array) -> Svd:
    """`svd` of F with its columns multiplied by `lengths` (B, p), which may differ vastly.

    Each singular value is accurate relative to its own size.
    """
    xp = namespace(F)
    _, r, p = F.shape
    longest = xp.max(lengths, axis=-1, keepdims=True)
    longest = xp.where(longest > 0, longest, 1.0)
    shortest = xp.min(xp.where(lengths > 0, lengths, longest), axis=-1, keepdims=True)
    middle = xp.sqrt(longest) * xp.sqrt(shortest)
    graded = F * (lengths / middle)[..., None, :]
    careful = _by_rotating_columns if r == p else _by_rotating_rows
    alike = are_alike(shortest, longest, wide=r < p)
    s, Vt, coordinates = shortcut(alike, lambda: svd(graded, Z), lambda: careful(graded, Z))
    return Svd(s * middle, Vt, coordinates)


def are_alike(shortest: Array, longest: Array, wide: bool) -> Array:
    """Whether columns of these lengths do without the rotations of `graded_svd`."""
    return longest <= shortest * (_ALIKE_WIDE if wide else _ALIKE)


def _jacobi_is_quicker(F: Array) -> bool:
    count, r, _ = F.shape
    if is_numpy(F) or is_jax(F):  # JAX fuses the rotations, and so gains up to a larger size
        return bool(r <= (4 if is_numpy(F) else 12) and count >= 128)
    return bool(r > _SOLVER_SIZE and count >= 128 and not on_host(F))


def _by_eigenvectors(F: Array, Z: Array) -> Svd:
    s, Vt, coordinates, accurate = checked_svd(np.ascontiguousarray(F), Z)
    if not accurate.all():
        U, s[~accurate], Vt[~accurate] = np.linalg.svd(F[~accurate])
        coordinates[~accurate] = Z[~accurate] @ U
    if len(F) > F.shape[-1] * Z.shape[1]:
        s, coordinates = batch_last(s), batch_last(coordinates)
    return Svd(s, Vt, coordinates)


def _identities(F: Array) -> Array:
    count, r, _ = F.shape
    return namespace(F).broadcast_to(eye(r, F), (count, r, r))


def _by_rotating_rows(F: Array, Z: Array) -> Svd:
    """U'F = diag(s) Vt, where U' is the product of the rotations."""
    few = Z.shape[1] <= Z.shape[2]
    s, rows, carried = orthogonal_rows(F, Z.mT if few else _identities(F))
    return Svd(s, rows * reciprocal(s, s > 0)[..., None], carried.mT if few else Z @ carried.mT)


def _by_rotating_columns(F: Array, Z: Array) -> Svd:
    """F V = U diag(s). Even the tiniest entries of V are accurate, whatever the columns' scales."""
    s, columns, Vt = orthogonal_rows(F.mT, _identities(F))
    return Svd(s, Vt, Z @ (columns * reciprocal(s, s > 0)[..., None]).mT)
