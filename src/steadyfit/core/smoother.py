"""How a fit responds to its response: the one thing that inference needs of an estimator."""

from typing import TYPE_CHECKING, Any, NamedTuple

from steadyfit.backend.arrays import Array, namespace, on_host, to_host
from steadyfit.backend.control import compiled, put_row, repeat, rows_before
from steadyfit.backend.linalg import dot, eps, eye, matvec, norm, reciprocal
from steadyfit.core.decomposition import Decomposition

if TYPE_CHECKING:
    from steadyfit.core.fit import Fit


class Smoother(NamedTuple):
    """The derivatives of a fit in `uty`, with k, d or the number of components held fixed.

    A shrinkage estimator has a diagonal hat matrix, and neither matrix is formed for it.
    """

    factors: Array  # (..., r), the diagonal of the hat matrix; 0 for a dropped direction
    hat: Array | None = None  # (..., r, r), of the fitted values in the basis U
    operator: Array | None = None  # (..., p, r), of the slopes on the scaled columns


def smoother_of(fit: "Fit") -> Smoother:
    dec, xp = fit.decomposition, fit.decomposition.xp
    s, Vt, kept, _, _ = dec.spectrum
    if "operator" in fit.details:
        operator = xp.where(kept[..., None, :], fit.details["operator"], 0.0)
        hat = (s[..., None] * Vt) @ operator
        return Smoother(xp.linalg.diagonal(hat), hat, operator)
    if "factors" in fit.details:
        return Smoother(xp.where(kept, fit.details["factors"], 0.0))
    if fit.method == "OLS":
        return Smoother(dec.real(kept))
    if fit.method == "ridge" and fit.k is not None:
        return Smoother(s * s * reciprocal(s * s + fit.k[..., None], kept))
    if fit.method == "PLS" and (count := fit.components) is not None:
        steps = max(1, int(to_host(count).max())) if on_host(count) else dec.r
        hat = _pls_hat(dec.uty, dec.s, count, steps)
        operator = (Vt.mT * reciprocal(s, kept)[..., None, :]) @ hat
        return Smoother(xp.linalg.diagonal(hat), hat, operator)
    raise ValueError(
        f"A {fit.method} fit does not record how it depends on y, so it has no standard errors "
        "or degrees of freedom. Build it with shrink(dec, factors), or use bootstrap."
    )


@compiled("steps")
def _pls_hat(z: Array, s: Array, components: Array, steps: int) -> Array:
    """The Jacobian of PLS's fitted values, whose trace is Krämer and Sugiyama's (2011) df.

    PLS projects z on the scores T, which span Λz, ..., Λᵐz, and leaves P(Λ)z for a polynomial P.
    Differentiating T'Pz = 0 gives I − P + 2TT'P. P is read off the residual, because evaluating
    the polynomial loses every digit once a component has converged.
    """
    xp, kept = namespace(z), s > 0
    largest = xp.max(xp.abs(z), axis=-1, keepdims=True)
    z = z * reciprocal(largest, largest > 0)
    least = eps(z) ** 0.5  # P cannot be read where z is 0
    z = xp.where(kept & (xp.abs(z) < least), least, z)
    eigenvalues = (s * reciprocal(s[..., :1], kept[..., :1])) ** 2

    def step(a: Any, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        t, table, left = state
        t, (T,) = eigenvalues * t, rows_before(a, table)
        for _ in range(3):
            t = t - matvec(T.mT, matvec(T, t))
        size = norm(t)
        t = t * reciprocal(size, (size > 0) & (left > 0))[..., None]
        return t, put_row(table, a, t), left - 1

    table = xp.zeros_like(xp.broadcast_to(z[..., None, :], (*z.shape[:-1], steps, z.shape[-1])))
    _, T, _ = repeat(step, (z, table, components), steps, done=lambda state: state[2] <= 0)
    residual = z
    for _ in range(2):
        residual = residual - matvec(T.mT, matvec(T, residual))
    P = (residual * reciprocal(z, kept))[..., None, :]
    return eye(z.shape[-1], z) * (xp.astype(kept, z.dtype)[..., None, :] - P) + 2 * T.mT @ T * P


def scaled_slopes(fit: "Fit") -> Array:
    """(..., p) The coefficients of the columns as they were fitted."""
    inverse_scale = fit.decomposition.inverse_scale
    return fit.coef * reciprocal(inverse_scale, inverse_scale > 0)


def unfitted(fit: "Fit", smoother: Smoother) -> Array:
    """(..., r) The part of `uty` that OLS fits and this estimator does not."""
    s, Vt, _, uty, _ = fit.decomposition.spectrum
    if smoother.hat is None:
        return (1 - smoother.factors) * uty
    return uty - s * matvec(Vt, scaled_slopes(fit))


def spared_df(dec: Decomposition, smoother: Smoother) -> Array:
    """(...,) What shrinkage adds to the residual degrees of freedom of OLS: ‖I − H‖²."""
    kept = dec.real(dec.spectrum.kept)
    if smoother.hat is None:
        return dot(kept - smoother.factors, kept - smoother.factors)
    rest = eye(dec.r, kept) * kept[..., None] - smoother.hat
    return dec.xp.sum(dot(rest, rest), axis=-1)
