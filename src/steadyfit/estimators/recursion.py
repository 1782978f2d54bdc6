"""The recursion of partial least squares, for one response or for several jointly."""

from typing import Any, NamedTuple

from steadyfit.backend.arrays import Array, device, namespace, surely
from steadyfit.backend.control import compiled, put_row, repeat, rows_before
from steadyfit.backend.layout import zero_table
from steadyfit.backend.linalg import dot, eps, matvec, norm, reciprocal, vecmat


class Components(NamedTuple):
    """The state of the recursion. Tables hold a component in each row, and zeros after the last."""

    residual: Array  # (..., r), or (..., m, r) for joint responses
    weights: Array  # (..., steps, p), orthonormal; p = r where A is diagonal
    scores: Array  # (..., steps, r), orthonormal
    directions: Array  # (..., steps, p); A maps each to its score
    loadings: Array  # (..., steps, m), each response's coefficient on each score
    going: Array  # (...,)


def unit_of(a: Array, core: int = 1) -> Array:
    """The largest size over the last axes. PLS is unchanged by it, and then no square overflows."""
    xp = namespace(a)
    largest = xp.max(xp.abs(a), axis=tuple(range(-core, 0)), keepdims=True)
    return xp.where(largest > 0, largest, 1.0)


def first(count: Array, steps: int) -> Array:
    """(..., steps) 1 for the first `count` (...,) components, and 0 for the rest."""
    xp = namespace(count)
    used = xp.arange(steps, dtype=count.dtype, device=device(count)) < count[..., None]
    return xp.astype(used, count.dtype)


@compiled("steps", "joint")
def extract(z: Array, s: Array, steps: int, F: Array = None, joint: bool = False) -> Components:
    """The PLS recursion on A = diag(s), or on F diag(s). Any A with A'A = X'X and A'z = X'y serves.

    With `joint`, z is (..., m, r), A is diagonal, and each weight is the leading singular vector of
    X' times the residuals. Weights and scores are orthogonalised against all earlier ones, as
    rounding would otherwise bring converged directions back.
    """
    rounding = 8 * eps(z)

    def length(residual: Array) -> Array:
        return norm(norm(residual)) if joint else norm(residual)

    def times(v: Array) -> Array:
        return s * v if F is None else matvec(F, s * v)

    def step(a: Any, old: Components) -> Components:
        W, T, D = rows_before(a, old.weights, old.scores, old.directions)
        if joint:
            gradient = _leading(s[..., None, :] * old.residual)
        else:
            gradient = s * (old.residual if F is None else vecmat(old.residual, F))
        w = gradient - vecmat(matvec(W, gradient), W)
        size = norm(w)
        going = old.going & (size > rounding * norm(gradient))
        w = w * reciprocal(size, going)[..., None]

        t = times(w)
        before, overlap = norm(t), matvec(T, t)
        d = w - vecmat(overlap, D)
        t = times(d) if F is None else t - vecmat(overlap, T)  # which spares a pass over F
        size = norm(t)
        if not surely(before < 4 * size):  # where much has cancelled, once is not enough
            d = d - vecmat(matvec(T, t if F is None else times(d)), D)
            t = times(d)
            size = norm(t)
        going = going & (size > rounding * before)
        to_unit = reciprocal(size, going)[..., None]
        t = t * to_unit

        q = matvec(old.residual, t) if joint else dot(t, old.residual)[..., None]
        residual = old.residual - (q[..., None] * t[..., None, :] if joint else q * t)
        return Components(
            residual,
            put_row(old.weights, a, w),
            put_row(old.scores, a, t),
            put_row(old.directions, a, d * to_unit),
            put_row(old.loadings, a, q),
            going & (length(residual) > floor),
        )

    floor = rounding * length(z)
    row, responses = (z[..., 0, :], z[..., 0]) if joint else (z, z[..., :1])
    column = row if F is None else s * row[..., :1]
    W, T, D = (zero_table(a, steps) for a in (column, row, column))
    start = Components(z, W, T, D, zero_table(responses, steps), floor > 0)
    return repeat(step, start, steps, done=lambda state: ~state.going)


def _leading(G: Array) -> Array:
    """The leading right singular vector of G (..., m, r), at some length; 0 if G is."""
    xp, (m, r) = namespace(G), G.shape[-2:]
    G = G / unit_of(G, 2)
    if m <= r:
        return matvec(G.mT, xp.linalg.eigh(G @ G.mT).eigenvectors[..., -1])
    return matvec(G.mT, matvec(G, xp.linalg.eigh(G.mT @ G).eigenvectors[..., -1]))
