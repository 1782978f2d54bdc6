"""The few largest singular values of one large NumPy matrix, and their vectors."""

import numpy as np

from steadyfit.backend.linalg import eps
from steadyfit.backend.random import host_stream
from steadyfit.backend.triangular import cholesky

_SPARE, _ITERATIONS = 10, 8
_LANCZOS_SIZE = 512  # below this, LAPACK finds all eigenvectors as quickly


def leading_svd(
    F: np.ndarray, scale: np.ndarray, G: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The first `count` rows of U', s and Vt for A = F diag(scale), given its smaller Gram matrix.

    Eigenvectors of G hold too few digits, and only start a subspace iteration on A. That ends once
    the result is as accurate as a whole SVD would be, or else gives None.
    """
    rows = _by_lanczos(G, count) if len(G) >= _LANCZOS_SIZE else None
    if rows is None:
        rows = np.linalg.eigh(G).eigenvectors[:, -count - _SPARE :].T
    if len(G) < len(scale):
        rows = np.linalg.qr((rows @ F * scale).T).Q.T
    for left in reversed(range(_ITERATIONS)):
        U, s, turn = np.linalg.svd(((rows * scale) @ F.T).T, full_matrices=False)
        back = U.T @ F * scale
        outside = np.linalg.norm(back[:count] - (back[:count] @ rows.T) @ rows, axis=1)
        # An SVD's error is eps s₁ over the gap to the next value. What is outside lies further off.
        gap, distance = s[count - 1] - s[count], s[count - 1] - s[-1]
        if gap <= eps(F) ** 0.5 * s[count - 1]:  # a tie, which only the whole SVD may break
            break
        slack = 8 if distance >= 8 * gap else distance / gap
        allowed = eps(F) * (slack * s[0] + 4 * s[:count])
        if (outside <= allowed).all():
            return U.T[:count], s[:count], turn[:count] @ rows
        if (outside * (s[-1] / s[:count]) ** (2 * left) > 4 * allowed).any():  # too slow
            break
        rows = np.linalg.qr(back.T).Q.T
    return None


def _by_lanczos(G: np.ndarray, count: int) -> np.ndarray | None:
    """The leading eigenvectors as rows, after some rough spare ones. None at any doubt."""
    most, check = len(G) // 3, 2 * count + _SPARE
    Q, H = np.empty((most, len(G)), G.dtype), np.zeros((most, most), G.dtype)
    q = host_stream(0).standard_normal(len(G)).astype(G.dtype)
    length = np.linalg.norm(q)
    for j in range(1, most + 1):
        Q[j - 1] = q / length
        q, recent = G @ Q[j - 1], slice(max(j - 2, 0), j)
        H[j - 1, recent] = Q[recent] @ q
        q -= H[j - 1, recent] @ Q[recent]
        q -= (Q[:j] @ q) @ Q[:j]
        if not (length := np.linalg.norm(q)):
            return None
        if j == check:
            check += check // 3
            values, S = np.linalg.eigh(H[:j, :j])
            residual = length * np.abs(S[-1, -count:]).max()
            if residual <= 8 * eps(G) * np.sqrt(abs(values[-1])) * np.sqrt(abs(values[-count])):
                rows = S[:, -count - _SPARE :].T @ Q[:j]
                return rows if _are_leading(G, values[-count:], rows[-count:]) else None
    return None


def _are_leading(G: np.ndarray, values: np.ndarray, rows: np.ndarray) -> bool:
    """Whether all other eigenvalues are smaller. Lanczos sees a repeated one only once."""
    margins = (rows.T * values) @ rows
    margins -= G
    margins.flat[:: len(G) + 1] += values.min() * (1 - eps(G) ** 0.5)
    return bool(np.isfinite(cholesky(margins[None])[0, -1, -1]))
