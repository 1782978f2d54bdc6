"""Fits with components: their scores, loadings, explained variance and distances."""

from typing import Any

from steadyfit.backend.arrays import Array, is_jax
from steadyfit.backend.control import quiet, record
from steadyfit.backend.linalg import dot, matvec, reciprocal, root
from steadyfit.core import leverage
from steadyfit.core.base import base_columns
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.fit import Fit
from steadyfit.core.inference import masked
from steadyfit.core.new_rows import new_rows
from steadyfit.estimators.distances import Distances, limits, moments_of, t2_and_q
from steadyfit.estimators.latent import Latent, latent_of


class HasComponents:
    """The A components of a PCR or PLS fit, computed from its decomposition when they are used.

    A is the most that any problem has (under `jit`, r), and a problem with fewer has zeros for the
    rest. With `scale`, columns have unit variance here, as in R and scikit-learn. Each component's
    largest weight is positive.
    """

    @property
    def _fit(self) -> Fit:
        raise NotImplementedError

    def _shown(self, a: Array, core: int) -> Array:
        """An array of `_fit` with `core` trailing axes, as the user gets it."""
        return masked(self._fit, a, core)

    def _kept(self, key: str, compute: Any) -> Any:
        if is_jax(self._fit.ok):  # a value cached while JAX traces would outlive the trace
            return compute()
        if key not in vars(self):
            vars(self)[key] = compute()
        return vars(self)[key]

    @property
    def _latent(self) -> Latent:
        fit = self._fit
        found: Latent = self._kept(
            "_found", lambda: latent_of(fit.decomposition, fit.method, fit.components)
        )
        return found

    @property
    def _to_unit_variance(self) -> Array:
        """(..., 1, 1)"""
        dec = self._fit.decomposition
        n = dec.real(dec.n)[..., None, None]
        variance = (n - int(dec.intercept)) * self._mean_weight(dec)[..., None, None]
        return root(variance) if dec.scale else dec.xp.ones_like(n)

    def _mean_weight(self, dec: Decomposition) -> Array:
        return leverage.total_weight(self._fit) / dec.real(dec.n)

    @property
    def x_weights(self) -> Array:
        """(..., p, A) Orthonormal. For PCR they are the eigenvectors, and equal the loadings."""
        return self._shown(self._latent.weights.mT, 2)

    @property
    def rotations(self) -> Array:
        """(..., p, A) The scores are the centred X, in its own units, times these."""
        unit = self._fit.decomposition.inverse_scale[..., None] * self._to_unit_variance
        return self._shown(self._latent.rotations.mT * unit, 2)

    @property
    def loadings(self) -> Array:
        """(..., p, A) The scaled X is `scores @ loadings.mT` plus a residual."""
        return self._shown(self._latent.loadings.mT, 2)

    @property
    def explained_x(self) -> Array:
        """(..., A) Each component's share of the variance of the scaled X."""
        latent, s = self._latent, self._fit.decomposition.s
        total = dot(s, s)[..., None]
        explained = latent.lengths**2 * dot(latent.loadings, latent.loadings)
        return self._shown(explained * reciprocal(total, total > 0), 1)

    @property
    def vip(self) -> Array:
        """(..., p) Each column's importance in projection. The squares average 1."""
        latent, dec = self._latent, self._fit.decomposition
        total = dec.xp.sum(self._explained, axis=-1, keepdims=True)
        columns = dec.xp.sum(dec.real(dec.inverse_scale > 0), axis=-1, keepdims=True)
        shares = matvec(latent.weights.mT**2, self._explained * reciprocal(total, total > 0))
        return self._shown(root(columns * shares), 1)

    @property
    def _explained(self) -> Array:
        """(..., A) The sum of squares of y that each component explains."""
        return self._latent.y**2

    @property
    def _explained_y(self) -> Array:
        dec = self._fit.decomposition
        with quiet():
            return self._latent.y**2 / (dot(dec.uty, dec.uty) + dec.rss)[..., None]

    @property
    def _component_coef(self) -> Array:
        lengths = self._latent.lengths * self._to_unit_variance[..., 0]
        return self._latent.y * reciprocal(lengths, lengths > 0)

    @property
    def scores(self) -> Array:
        """(..., n, A) `transform` of the rows of the fit."""
        dec = self._fit.decomposition
        rows = dec.rows_for("The scores of the fitted rows")
        return self._scores(_scaled(dec, rows.X, rows.controls))

    def transform(self, X: Any, controls: Any = None) -> Array:
        """(..., m, A) The scores of new rows, which are passed as for `predict`."""
        dec = self._fit.decomposition
        new = new_rows(dec, X, controls)
        scores = self._scores(_scaled(dec, new.X, new.controls))
        return scores[..., 0, :] if new.is_one else scores

    def _scores(self, Z: Array) -> Array:
        with quiet():
            return self._shown(Z @ self._latent.rotations.mT * self._to_unit_variance, 2)

    def distances(self, X: Any, controls: Any = None, *, level: float = 0.95) -> Distances:
        """Hotelling's T² and the residual Q of new rows, with a limit for each.

        About `level` of new normal rows from the distribution of the fitted ones stay within a
        limit. Under `ar1`, both measures come from the components of the rows before whitening.
        """
        fit = self._fit
        new, dec = new_rows(fit.decomposition, X, controls), leverage.design_of(fit)
        own = dec is fit.decomposition
        latent = self._latent if own else latent_of(dec, fit.method, fit.components)
        with quiet():
            weight, df = self._mean_weight(dec), dec.real(dec.n - dec.df_base)
            Z = _scaled(dec, new.X, new.controls) * root(weight)[..., None, None]
            units = df, self._to_unit_variance[..., 0, 0] ** 2 / weight
            found = [
                self._shown(d * unit[..., None], 1)
                for d, unit in zip(t2_and_q(latent, Z), units, strict=True)
            ]
            moments = self._kept(
                "_moments", lambda: moments_of(dec, fit.method, fit.components, latent)
            )
            bounds = limits(dec, moments, level)
            bounds = [self._shown(b * unit, 0) for b, unit in zip(bounds, units, strict=True)]
        return Distances(*(d[..., 0] if new.is_one else d for d in found), *bounds)


def _scaled(dec: Decomposition, X: Array, controls: Array | None) -> Array:
    """Rows as the decomposition's Z has them: beyond the intercept and controls, and scaled."""
    with quiet():
        explained = base_columns(X, controls, dec.intercept).mT @ dec.base.x
        return (X - explained) * dec.inverse_scale[..., None, :]


@record
class ComponentFit(Fit, HasComponents):
    """A PCR or PLS fit."""

    @classmethod
    def of(cls, fit: Fit) -> "ComponentFit":
        """A plain fit whose method is "PCR" or "PLS", such as a loaded one, with its components."""
        return cls(**{name: getattr(fit, name) for name in Fit.__dataclass_fields__})

    @property
    def _fit(self) -> Fit:
        return self

    @property
    def explained_y(self) -> Array:
        """(..., A) Each component's share of the variance of y. They sum to R²."""
        return self._shown(self._explained_y, 1)

    @property
    def component_coef(self) -> Array:
        """(..., A) The coefficients of y on the scores, which PLS calls the y loadings."""
        return self._shown(self._component_coef, 1)
