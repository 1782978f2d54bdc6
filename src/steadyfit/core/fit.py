"""A fitted batch of linear models, and the two ways in which estimators make one."""

import dataclasses
import functools
import json
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from steadyfit.backend.arrays import Array, device, is_traced, like, namespace, surely
from steadyfit.backend.control import compiled, quiet, record, static
from steadyfit.backend.distributions import check_level
from steadyfit.backend.linalg import dot, matvec
from steadyfit.core import inference, leverage
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.inputs import Names, as_real
from steadyfit.core.new_rows import new_rows
from steadyfit.core.parameters import fits
from steadyfit.core.printing import describe
from steadyfit.core.sandwich import joined
from steadyfit.core.spectrum import Spectrum

if TYPE_CHECKING:
    from steadyfit.core.summary import Summary


@record
class Fit:
    """Linear models in the data's own units. Where `ok` is false, they are NaN."""

    coef: Array  # (..., p)
    intercept: Array  # (...,)
    ok: Array  # (...,)
    parameters: dict[str, Array]  # each (...,)
    details: dict[str, Array]  # what has further axes, such as "factors" and "penalty"
    decomposition: Decomposition
    method: str = static()
    loss: str | None = dataclasses.field(default=None, kw_only=True, metadata={"static": True})
    # What a loaded model keeps of its file: the caller's JSON, and the rows' spread under ar1.
    stored: str | None = dataclasses.field(default=None, kw_only=True, metadata={"static": True})
    unwhitened: Decomposition | None = dataclasses.field(default=None, kw_only=True)

    @property
    def k(self) -> Array | None:
        """(...,) The ridge parameter, if the estimator has one."""
        return self.parameters.get("k")

    @property
    def d(self) -> Array | None:
        """(...,) Liu's parameter, if the estimator has one."""
        return self.parameters.get("d")

    @property
    def penalty(self) -> Array | None:
        """(..., p) The ridge penalty of each column, if they were penalised one by one."""
        return self.details.get("penalty")

    @property
    def ar1(self) -> Array | None:
        """(...,) The AR(1) parameter of the errors, as given or estimated."""
        return self.parameters.get("ar1", self.decomposition.ar1)

    @property
    def weights(self) -> Array | None:
        """(..., n) The robustness weight of each row, from 0 to 1, if the fit is robust."""
        return self.details.get("weights")

    @property
    def converged(self) -> Array | None:
        """(...,) Whether the iteration settled, for a robust or tuned fit."""
        return self.details.get("converged")

    @property
    def trace(self) -> Array | None:
        """The loss after each step, for a tuned fit."""
        return self.details.get("trace")

    @property
    def extra(self) -> Any:
        """What was passed to `save` as `extra`, for a loaded model."""
        return None if self.stored is None else json.loads(self.stored)

    @property
    def terms(self) -> Array:
        """(..., terms) The intercept if there is one, the slopes, and the controls."""
        intercept = self.intercept[..., None][..., : int(self.decomposition.intercept)]
        return joined(intercept, self.coef, self.control_coef)

    @property
    def control_coef(self) -> Array:
        """(..., q) The coefficients of the controls."""
        base, first = self.decomposition.base, int(self.decomposition.intercept)
        # Summed in order, so that a loaded model, whose arrays lie otherwise, has the same digits.
        terms = base.x[..., first:, :] * self.coef[..., None, :]
        return base.y[..., first:] - namespace(terms).cumulative_sum(terms, axis=-1)[..., -1]

    @property
    def components(self) -> Array | None:
        """(...,) The number of components in the fit, which may be fewer than were asked for."""
        return self.parameters.get("components")

    @property
    def rank(self) -> Array:
        """(...,) The rank of the centred X; 0 for a problem whose data were unusable."""
        dec = self.decomposition
        return dec.xp.where(dec.ok, dec.rank, 0)

    @property
    def names(self) -> Names | None:
        """The columns of X, if it was a DataFrame."""
        return self.decomposition.names

    def predict(self, X: Any, controls: Any = None) -> Array:
        """X @ coef + intercept: (..., m) for rows (..., m, p), and (...,) for one row (p,).

        The leading axes of X broadcast with those of the fitted data. If the fit and X both
        have column names, the columns are matched by name and others are ignored. A fit with
        controls needs them too; named ones are also found in X.
        """
        new = new_rows(self.decomposition, X, controls)
        coef, intercept = new.beside(self.coef), new.beside(self.intercept)
        with quiet():
            found = matvec(new.X, coef) + intercept[..., None]
            if new.controls is not None:
                found = found + matvec(new.controls, new.beside(self.control_coef))
        return found[..., 0] if new.is_one else found

    def forecast(self, X: Any, controls: Any = None) -> Array:
        """`predict` for the rows that follow the fitted ones in time, in their order.

        With `ar1`, the row h steps after the last one of positive weight also gets that one's
        residual times ar1 to the power h.
        """
        found, phi = self.predict(X, controls), self.ar1
        if phi is None:
            return found
        xp, is_one = namespace(found), found.ndim == self.ok.ndim
        steps = xp.arange(1, 2 if is_one else found.shape[-1] + 1, device=device(found))
        carried = self.last_residual[..., None] * phi[..., None] ** like(steps, found)
        return found + (carried[..., 0] if is_one else carried)

    @property
    def fitted(self) -> Array:
        """(..., n) `predict` on the rows of the fit."""
        rows = self.decomposition.rows_for("A fitted value")
        with quiet():
            found = matvec(rows.X, self.coef) + self.intercept[..., None]
            if rows.controls is None:
                return found
            return found + matvec(rows.controls, self.control_coef)

    @property
    def residuals(self) -> Array:
        """(..., n) y minus the fitted values, neither weighted nor whitened."""
        return self.decomposition.rows_for("A residual").y - self.fitted

    @property
    def last_residual(self) -> Array:
        """(...,) The residual of the last row with a positive weight; capped in a robust fit."""
        if "last_residual" in self.details:
            return self.details["last_residual"]
        xp, residuals = self.decomposition.xp, self.residuals
        if self.weights is not None:
            residuals = residuals * self.weights
        if (weights := self.decomposition.rows_for("A forecast").weights) is None:
            return residuals[..., -1]
        count = xp.cumulative_sum(self.decomposition.real(weights > 0), axis=-1)
        is_last = (weights > 0) & (count == count[..., -1:])
        return xp.sum(xp.where(is_last, residuals, 0.0), axis=-1)

    def summary(
        self, cov: str = "classical", *, lags: int | None = None, level: float = 0.95
    ) -> "Summary":
        """Standard errors, tests, intervals, VIFs and measures of fit.

        Parameters
        ----------
        cov : "classical", "hc3" or "hac"
            For errors that are alike and independent, unequal in variance, or also correlated
            from row to row.
        lags : int, optional
            How far "hac" looks. By default 4 (n / 100)^(2/9), rounded down.
        level : float
            Of the intervals.
        """
        from steadyfit.core.summary import summarise

        return summarise(self, cov, lags, level)

    def prediction_interval(
        self,
        X: Any,
        controls: Any = None,
        *,
        level: float = 0.95,
        mean: bool = False,
        forecast: bool = False,
    ) -> tuple[Array, Array]:
        """The ends of t intervals for new responses of weight 1, shaped as `predict` is.

        With `mean` they are for the expected response. With `forecast` they surround `forecast`.
        They leave out the bias of a biased estimator.
        """
        if mean and forecast:
            raise ValueError("A forecast is of a response, not of its mean. Pass one of the two.")
        new = new_rows(self.decomposition, X, controls)
        centre = self.forecast(X, controls) if forecast else self.predict(X, controls)
        with quiet():
            reach = inference.prediction_reach(
                self, new, level=check_level(level), mean=bool(mean), ahead=bool(forecast)
            )
            reach = reach[..., 0] if new.is_one else reach
            return centre - reach, centre + reach

    def leverage(self, X: Any, controls: Any = None) -> Array:
        """x'(X'X)⁻¹x for new rows, shaped as `predict` is. It does not depend on the estimator."""
        new = new_rows(self.decomposition, X, controls)
        with quiet():
            found = inference.masked(self, leverage.leverage(leverage.design_of(self), new), 1)
        return found[..., 0] if new.is_one else found

    def leverage_limit(self, level: float = 0.99) -> Array:
        """(...,) The leverage that this share of new rows stays below, if they are like the old.

        It is infinite where the data leave no residual degree of freedom.
        """
        dec, weight = self.decomposition, leverage.total_weight(self)
        return inference.masked(self, leverage.leverage_limit(dec, weight, level))

    def save(self, path: str | os.PathLike[str], extra: Any = None) -> None:
        """Write one model as JSON, without its rows, for `steadyfit.load`.

        `extra` is any JSON data, which comes back as the loaded model's `extra`.
        """
        from steadyfit.core.model_file import write_model

        write_model(self, path, extra)

    def __repr__(self) -> str:
        return describe(self)


# A fit's own `details` hide this, so that it only serves those of `with_later_details`.
_later_details = functools.cached_property(lambda fit: fit._details_of(fit))
_later_details.__set_name__(Fit, "details")
Fit.details = _later_details  # type: ignore[assignment]


def with_later_details(fit: Fit, details_of: Callable[[Fit], dict[str, Array]]) -> Fit:
    """Make a new fit compute its details when they are first read, as they may need the SVD."""
    del vars(fit)["details"]
    vars(fit)["_details_of"] = details_of
    return fit


def shrink(dec: Decomposition, factors: Any, *, method: str = "shrink", **parameters: Any) -> Fit:
    """The estimator that multiplies each OLS coefficient in the eigenbasis by a factor.

    Parameters
    ----------
    dec : Decomposition
    factors : (..., r) array
        One factor a direction. Those of dropped directions are ignored, and may be NaN.
    method : str
        The name under which the fit prints.
    **parameters : (...,) arrays
        What to record in `fit.parameters`, such as k.
    """
    if not isinstance(dec, Decomposition):
        raise TypeError("shrink takes the result of decompose(X, y), and then the factors.")
    factors = like(as_real(factors, "factors"), dec.factor.F)
    if not fits(tuple(factors.shape), (*dec.shape, dec.r)):
        raise ValueError(
            f"The factors have shape {tuple(factors.shape)}, but there is one a direction: "
            f"{(*dec.shape, dec.r)}. A value for each problem needs a last axis, as k[..., None]."
        )
    slopes, ok = shrunk(factors, dec.spectrum)
    return from_slopes(dec, slopes, method, parameters, ok, factors)


@compiled()
def shrunk(factors: Array, spectrum: Spectrum) -> tuple[Array, Array]:
    """The slopes (..., p) on the scaled columns, and whether the factors that count are finite."""
    s, Vt, kept, uty, _ = spectrum
    xp = namespace(s)
    finite = xp.isfinite(factors)
    if not surely(finite):
        factors = xp.where(finite, factors, 0.0)
    slopes = matvec(Vt.mT, factors * (uty / xp.where(kept, s, 1.0)))
    return slopes, xp.all(finite | ~kept, axis=-1)


def from_slopes(
    dec: Decomposition,
    slopes: Array,
    method: str,
    parameters: dict[str, Any],
    ok: Any = True,
    factors: Array | None = None,
) -> Fit:
    """The fit whose coefficients on the scaled columns are `slopes` (..., p).

    `factors` broadcast to (..., r), if the estimator is a shrinkage of OLS.
    """
    xp, factor = dec.xp, dec.draft
    with quiet():
        coef, intercept, ok = _in_own_units(
            slopes, dec.inverse_scale, factor.x_mean, factor.y_mean, dec.ok & ok
        )
    if ok.shape == () and not is_traced(ok) and not ok:
        raise ValueError(
            f"The {method} fit is not finite. Check its parameters or shrinkage factors for NaN, "
            f"and that the units of X and y keep their squares within {coef.dtype}."
        )
    recorded = {}
    for name, value in parameters.items():
        value = as_real(value, name)
        if not fits(tuple(value.shape), dec.shape):
            raise ValueError(f"{name} must have one value a problem: shape {dec.shape}.")
        if name == "components":
            recorded[name] = xp.where(ok, like(value, factor.n), 0)
        else:
            recorded[name] = xp.where(ok, like(value, coef), xp.nan)
    return Fit(
        coef, intercept, ok, recorded, {} if factors is None else {"factors": factors}, dec, method
    )


@compiled()
def _in_own_units(
    slopes: Array, inverse_scale: Array, x_mean: Array, y_mean: Array, ok: Array
) -> tuple[Array, Array, Array]:
    xp = namespace(slopes)
    coef = slopes * inverse_scale
    intercept = y_mean - dot(coef, x_mean)
    ok = ok & xp.isfinite(intercept)  # NaN or infinity in any slope reaches the intercept
    if intercept.shape == ok.shape and surely(ok):
        return coef, intercept, ok
    return xp.where(ok[..., None], coef, xp.nan), xp.where(ok, intercept, xp.nan), ok


def predict(fit: Fit, X: Any, controls: Any = None) -> Array:
    """The same as `fit.predict(X)`."""
    return fit.predict(X, controls)
