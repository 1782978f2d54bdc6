"""scikit-learn estimators: thin shells over the functions. See docs/sklearn.md."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

try:
    from sklearn.base import (
        BaseEstimator,
        ClassNamePrefixFeaturesOutMixin,
        MultiOutputMixin,
        RegressorMixin,
        TransformerMixin,
    )
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "steadyfit.sklearn needs scikit-learn 1.6 or later. In the steadyfit folder, run "
        "pip install '.[sklearn]'."
    ) from error

from steadyfit.backend.arrays import Array, is_array, is_numpy, like, namespace, to_host
from steadyfit.core.decompose import decompose
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.fit import Fit
from steadyfit.core.frequencies import counted, repeated
from steadyfit.core.inputs import as_real, why_unusable
from steadyfit.estimators.component_fit import ComponentFit
from steadyfit.estimators.component_rules import validates
from steadyfit.estimators.k_rules import DEFAULT_K, K_RULES
from steadyfit.estimators.liu import DEFAULT_D, liu
from steadyfit.estimators.pcr import pcr
from steadyfit.estimators.pls import pls
from steadyfit.estimators.pls2 import JointFit, fit_jointly
from steadyfit.estimators.registry import ROWS
from steadyfit.estimators.ridge import ols, ridge

__all__ = ["OLS", "PCR", "PLS", "Liu", "Ridge"]

_FLOATS = (np.float64, np.float32)


class _Linear(MultiOutputMixin, RegressorMixin, BaseEstimator):  # type: ignore[misc]
    _parameter = ""

    def __init__(self, *, fit_intercept: bool = True, scale: bool = True) -> None:
        self.fit_intercept = fit_intercept
        self.scale = scale

    def _estimate(self, dec: Decomposition) -> Fit:
        raise NotImplementedError

    def _reads_rows(self, dec: Decomposition) -> bool:
        """Whether the parameter is chosen by leaving rows out."""
        return False

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X (n, p) to y (n,) or (n, m). A row counts `sample_weight` times."""
        X, y = self._training_data(X, y)
        weights = None if sample_weight is None else _weights(sample_weight, X)
        options = {"intercept": self.fit_intercept, "scale": self.scale}
        dec = decompose(X, y if y.ndim == 1 else y.mT, weights=weights, **options)
        if y.ndim == 2 and not dec.xp.all(dec.ok):
            rows = dec.rows_for("")
            raise ValueError(why_unusable(rows._replace(y=dec.xp.sum(rows.y, axis=0)), None))
        if weights is not None:
            dec = self._with_repeats(dec)
        fit = self._estimate(dec)
        if y.ndim == 2 and not dec.xp.all(fit.ok):
            raise ValueError(
                f"The fit of response {to_host(fit.ok).argmin()} is not finite. Check the "
                "parameters, and that the units of y keep its squares within range."
            )
        self.coef_, self.intercept_ = fit.coef, _scalar(fit.intercept)
        self.rank_ = int(to_host(fit.rank).flat[0])
        self._keep(fit)
        return self

    def _with_repeats(self, dec: Decomposition) -> Decomposition:
        by_count, chosen = counted(dec), getattr(self, self._parameter, None)
        total = to_host(by_count.n).flat[0]
        if total < 2 and (isinstance(chosen, str) or callable(chosen)):
            raise ValueError(
                f"The sample weights sum to {total:.3g}, and count rows, so a rule cannot choose "
                f"{self._parameter}. Scale them to sum to the number of rows."
            )
        folds = getattr(self, "folds", None)
        if _names_rows(folds):  # all repeats of a row are in its fold, so weights do the same
            return dec
        reads_rows = folds is not None or self._reads_rows(by_count)
        return repeated(dec) if reads_rows else by_count

    def _keep(self, fit: Fit) -> None:
        for name, value in fit.parameters.items():
            setattr(self, f"{name}_", _scalar(value))

    def predict(self, X: Any) -> Array:
        """(m,) or (m, responses), in the library and on the device of the training data."""
        check_is_fitted(self)
        X, coef = self._new_rows(X), self.coef_
        return X @ (coef if coef.ndim == 1 else coef.mT) + self.intercept_

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², averaged over the responses."""
        from sklearn.metrics import r2_score

        weights = None if sample_weight is None else to_host(sample_weight)
        return float(r2_score(to_host(y), to_host(self.predict(X)), sample_weight=weights))

    def _training_data(self, X: Any, y: Any) -> tuple[Array, Array]:
        if _is_plain(X, y):  # scikit-learn's conversions would take longer than a small fit
            validate_data(self, X, y, skip_check_array=True)
            return X, y
        if not _is_elsewhere(X):
            # The reduction finds NaN in X without a pass of its own.
            checks = {"dtype": _FLOATS, "ensure_all_finite": False, "ensure_min_samples": 2}
            y = to_host(y) if _is_elsewhere(y) else y
            X, y = validate_data(self, X, y, multi_output=True, y_numeric=True, **checks)
            return X, y.astype(X.dtype, copy=False) if y.dtype.kind in "biuf" else y
        validate_data(self, X, y, skip_check_array=True)
        y = as_real(y, "y")
        if X.ndim != 2 or y.ndim not in (1, 2):
            raise ValueError(
                "X must be (n, p), and y (n,) or (n, m). For batches, use the functions."
            )
        return X, y

    def _new_rows(self, X: Any) -> Array:
        X = validate_data(self, X, reset=False, dtype=_FLOATS, skip_check_array=_is_elsewhere(X))
        return X if is_numpy(X) and is_numpy(self.coef_) else like(X, self.coef_)


def _is_plain(X: Any, y: Any) -> bool:
    if not (type(X) is type(y) is np.ndarray and X.dtype == y.dtype == np.float64 and X.ndim == 2):
        return False
    return X.size > 0 and len(X) > 1 and y.shape == (len(X),) and bool(np.isfinite(y).all())


def _is_elsewhere(a: Any) -> bool:
    """Whether this is an array that scikit-learn's checks would copy to the host, or refuse."""
    return is_array(a) and not is_numpy(a)


def _names_rows(folds: Any) -> bool:
    """Whether these are labels or splits of the given rows, which would not fit repeated ones."""
    is_listed = isinstance(folds, Iterable) or getattr(folds, "ndim", 0) > 0
    return (is_listed and not isinstance(folds, str)) or hasattr(folds, "test_fold")


def _weights(given: Any, X: Array) -> Array:
    weights = as_real(given, "sample_weight")
    if weights.shape not in ((), (X.shape[0],)):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {X.shape[0]} rows.")
    xp = namespace(weights)
    if not xp.any(weights != 0):
        raise ValueError("Every sample weight is zero. At least two must be positive.")
    return xp.broadcast_to(weights, (X.shape[0],))


def _scalar(a: Array) -> Array:
    return a[()] if is_numpy(a) else a


class OLS(_Linear):
    """Least squares; under exact dependence, the solution of least length on the scaled columns.

    Attributes: `coef_`, `intercept_`, `rank_`.
    """

    def _estimate(self, dec: Decomposition) -> Fit:
        return ols(dec)


class Ridge(_Linear):
    """Ridge regression, with k as in `steadyfit.ridge`: a number, a rule's name or a function.

    k is on the correlation scale, so that `alpha` after `StandardScaler` is n·k. With `scale=False`
    it is `alpha` itself. Giving `folds` chooses k="cv".

    Attributes: those of `OLS`, `k_`, and that `alpha_`.
    """

    _parameter = "k"

    def __init__(
        self,
        k: Any = DEFAULT_K,
        *,
        folds: Any = None,
        fit_intercept: bool = True,
        scale: bool = True,
    ) -> None:
        super().__init__(fit_intercept=fit_intercept, scale=scale)
        self.k = k
        self.folds = folds

    def _estimate(self, dec: Decomposition) -> Fit:
        k = "cv" if self.folds is not None and self.k == DEFAULT_K else self.k
        return ridge(dec, k=k, folds=self.folds)

    def _keep(self, fit: Fit) -> None:
        super()._keep(fit)
        dec = fit.decomposition
        weights = None if dec.rows is None else dec.rows.weights
        n = dec.real(dec.n) if weights is None else dec.xp.sum(weights, axis=-1)
        self.alpha_ = _scalar(self.k_ * (n if self.scale else 1))

    def _reads_rows(self, dec: Decomposition) -> bool:
        rule = K_RULES.get(self.k.lower()) if isinstance(self.k, str) else None
        return rule is not None and ROWS in rule.needs


class Liu(_Linear):
    """Liu's estimator, with d as in `steadyfit.liu`. Attributes: those of `OLS`, and `d_`."""

    _parameter = "d"

    def __init__(
        self, d: Any = DEFAULT_D, *, fit_intercept: bool = True, scale: bool = True
    ) -> None:
        super().__init__(fit_intercept=fit_intercept, scale=scale)
        self.d = d

    def _estimate(self, dec: Decomposition) -> Fit:
        return liu(dec, d=self.d)


class _WithComponents(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _Linear):  # type: ignore[misc]
    _parameter = "n_components"

    def __init__(
        self,
        n_components: Any = "auto",
        *,
        folds: Any = None,
        fit_intercept: bool = True,
        scale: bool = True,
    ) -> None:
        super().__init__(fit_intercept=fit_intercept, scale=scale)
        self.n_components = n_components
        self.folds = folds

    def _with(self, dec: Decomposition, **count: Any) -> Fit:
        raise NotImplementedError

    def _estimate(self, dec: Decomposition) -> Fit:
        count = self.n_components
        count = "cv" if self.folds is not None and count == "auto" else count
        is_share = isinstance(count, float) and 0 < count < 1
        fit = self._with(dec, folds=self.folds, **{"variance" if is_share else "components": count})
        if isinstance(count, str) and not dec.xp.any(fit.components != 0):
            return self._with(dec, components=1)  # the next step of a pipeline needs a column
        return fit

    def _reads_rows(self, dec: Decomposition) -> bool:
        return validates(dec, self.n_components)

    def _keep(self, fit: Fit) -> None:
        dec, counts = fit.decomposition, to_host(fit.components)
        bare = dataclasses.replace(fit, decomposition=dataclasses.replace(dec, rows=None))
        model = JointFit(bare, None) if fit.method == "PLS2" else ComponentFit.of(bare)
        widest = () if fit.method == "PLS2" else np.unravel_index(counts.argmax(), counts.shape)
        own = (*map(int, widest), ...)
        self.n_components_ = self._n_features_out = int(counts.max())
        self.x_mean_ = dec.xp.reshape(dec.factor.x_mean, (-1,))
        for name, found in (
            ("x_rotations_", model.rotations),
            ("x_weights_", model.x_weights),
            ("x_loadings_", model.loadings),
            ("explained_variance_ratio_", model.explained_x),
        ):
            setattr(self, name, found[own][..., : self.n_components_])

    def transform(self, X: Any) -> Array:
        """(m, n_components_) The scores."""
        check_is_fitted(self)
        return (self._new_rows(X) - self.x_mean_) @ self.x_rotations_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class PCR(_WithComponents):
    """Principal component regression.

    `n_components` is a count, a share of the variance of X, or a rule of `steadyfit.pcr`.
    Attributes: those of `OLS`, `n_components_`, `x_mean_`, `x_rotations_`, `x_weights_`,
    `x_loadings_` and `explained_variance_ratio_`.
    """

    def _with(self, dec: Decomposition, **count: Any) -> Fit:
        return pcr(dec, **count)


class PLS(_WithComponents):
    """Partial least squares, with the parameters and attributes of `PCR`.

    Several responses share their components, as in `steadyfit.pls2`.
    """

    def _with(self, dec: Decomposition, **count: Any) -> Fit:
        if dec.shape in ((), (1,)):
            return pls(dec, **count)
        if "variance" in count:
            raise ValueError("For several responses, n_components is a count, 'auto' or 'cv'.")
        given = count.pop("components")
        return fit_jointly(dec, "cv" if given == "auto" else given, **count)

    def _reads_rows(self, dec: Decomposition) -> bool:
        is_joint = dec.shape not in ((), (1,))
        return isinstance(self.n_components, str) if is_joint else super()._reads_rows(dec)
