"""Cholesky factors and triangular systems, each by the quickest route that its library has."""

from collections.abc import Callable
from typing import Any

import array_api_compat as compat
import numpy as np

from steadyfit.backend.arrays import Array, is_jax, is_numpy, jax_support, namespace
from steadyfit.backend.linalg import eye

_SMALL = 32
_FACTORED = 512  # from this size, one Cholesky factor is quicker than two of LAPACK's solves


def cholesky_and_inverse(G: Array) -> tuple[Array, Array]:
    """The lower factors of (B, k, k), and their inverses."""
    count, k, _ = G.shape
    if not is_numpy(G) or k > 20 or count < 64:
        L = cholesky(G)
        return L, invert_lower(L)
    # Eliminating on [G | I] leaves [L' | L⁻¹]. With the batch last, each step is one long loop.
    M = np.zeros((k, 2 * k, count), G.dtype)
    for j in range(k):
        row = M[j, j : k + j + 1]
        row[: k - j], row[k] = G[:, j, j:].T, 1
        row -= np.einsum("ib,icb->cb", M[:j, j], M[:j, j : k + j + 1])
        row /= np.sqrt(row[0])
    return M[:, :k].transpose(2, 1, 0).copy(), M[:, k:].transpose(2, 0, 1).copy()


def cholesky(G: Array) -> Array:
    """Lower factors of (B, k, k). One that fails does not stop the others."""
    if not is_numpy(G):
        return namespace(G).linalg.cholesky(G)
    try:
        return np.linalg.cholesky(G)
    except np.linalg.LinAlgError:
        if len(G) == 1:
            return np.tril(np.full_like(G, np.nan))
        return np.concatenate([cholesky(half) for half in np.array_split(G, 2)])


def solve_lower(L: Array, B: Array) -> Array:
    """L⁻¹B for L (B, k, k) and B (B, k, n), by substitution, which is backward stable."""
    if is_jax(L):
        return jax_support().solve_lower(L, B)
    if not is_numpy(L) and compat.is_cupy_array(L):
        from cupyx.scipy.linalg import solve_triangular

        return solve_triangular(L, B, trans="N", lower=True)
    xp = namespace(L)
    if not is_numpy(L) and compat.is_torch_array(L):
        return xp.linalg.solve_triangular(L, B, upper=False)
    solution = np.array(B, order="C") if is_numpy(B) else xp.asarray(B, copy=True)
    _substitute(L, solution, xp)
    return solution


def solve_upper(R: Array, B: Array) -> Array:
    """R⁻¹B. With its rows and columns reversed, R is lower triangular."""
    if is_numpy(R) and R.shape[-1] <= _SMALL and len(R) == 1 and R[0].diagonal().all():
        return np.linalg.solve(R, B)  # which exchanges no rows
    xp = namespace(R)
    reversed_R = xp.asarray(xp.flip(R, axis=(1, 2)), copy=True)
    return xp.flip(solve_lower(reversed_R, xp.flip(B, axis=1)), axis=1)


def solver_of(G: Array) -> Callable[[Array], Array]:
    """What applies the inverse of one positive definite G (k, k) to rows (..., k)."""
    xp, k = namespace(G), G.shape[-1]
    L = cholesky(G[None, ...]) if k >= _FACTORED else None

    def solve(rows: Array) -> Array:
        if L is None and rows.ndim == 1:
            return xp.linalg.solve(G, rows)
        B = xp.reshape(rows, (-1, k)).mT
        B = xp.linalg.solve(G, B) if L is None else solve_upper(L.mT, solve_lower(L, B[None, ...]))
        return xp.reshape(B.mT, rows.shape)

    return solve


def _substitute(L: Array, B: Array, xp: Any) -> None:
    k = L.shape[-1]
    if k > _SMALL:
        h = k // 2
        _substitute(L[:, :h, :h], B[:, :h, :], xp)
        B[:, h:, :] -= L[:, h:, :h] @ B[:, :h, :]
        _substitute(L[:, h:, h:], B[:, h:, :], xp)
        return
    if is_numpy(L) and len(L) == 1 and B.shape[-1] <= _SMALL and L[0].diagonal().all():
        # Reversed it is upper triangular, so that no rows are exchanged.
        B[:, ::-1] = np.linalg.solve(L[:, ::-1, ::-1], B[:, ::-1])
        return
    # Row j of the solution is one combination of the solved rows and of row j of B.
    mix = (eye(k, L) - xp.tril(L, k=-1)) / xp.linalg.diagonal(L)[..., None]
    for j in range(k):
        B[:, j : j + 1, :] = mix[:, j : j + 1, : j + 1] @ B[:, : j + 1, :]


def invert_lower(L: Array) -> Array:
    """The inverses of lower triangular matrices (B, k, k)."""
    k = L.shape[-1]
    if not is_numpy(L) or (k <= _SMALL and len(L) > 16):
        return solve_lower(L, namespace(L).broadcast_to(eye(k, L), L.shape))
    if k <= _SMALL:
        return np.linalg.inv(L.mT).mT  # upper triangular, so that no rows are exchanged
    h = k // 2
    inverse = np.zeros(L.shape, L.dtype)
    inverse[:, :h, :h] = top = invert_lower(L[:, :h, :h])
    inverse[:, h:, h:] = bottom = invert_lower(L[:, h:, h:])
    inverse[:, h:, :h] = -(bottom @ L[:, h:, :h]) @ top
    return inverse
