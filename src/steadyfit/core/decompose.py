"""From the arguments of a call to a decomposition."""

from typing import Any, TypedDict, cast

from steadyfit.core.decomposition import Decomposition
from steadyfit.core.inputs import checked_rows, column_names, is_pandas, why_unusable
from steadyfit.core.lending import secured
from steadyfit.core.postponed import postponed


class Options(TypedDict, total=False):
    """The options of `decompose`, which every estimator passes on."""

    intercept: bool
    scale: bool
    weights: Any
    controls: Any
    ar1: Any


def decompose(
    X: Any,
    y: Any,
    *,
    intercept: bool = True,
    scale: bool = True,
    weights: Any = None,
    controls: Any = None,
    ar1: Any = None,
) -> Decomposition:
    """Reduce regressions to their canonical form, to fit any number of estimators from it.

    Parameters
    ----------
    X : (..., n, p) array or DataFrame
        The predictors, without a column of ones.
    y : (..., n) array or Series
        The responses. Leading axes broadcast with those of X, and a shared X is reduced once.
    intercept : bool
        Centre X and y, and fit an intercept that is never penalised.
    scale : bool
        Give the columns unit length, so that X'X is the correlation matrix.
    weights : (..., n) array, optional
        Precision weights. A row of weight 0 is left out.
    controls : (..., n, q) array or DataFrame, optional
        Columns that are fitted and never shrunk, such as a trend or seasonal dummies.
    ar1 : number, (...,) array or "estimate", optional
        The lag-1 correlation of AR(1) errors, for rows in time order. Every fit is then by GLS.
    """
    return _decomposed(X, y, None, intercept, scale, weights, controls, ar1)


_DEFAULTS = decompose.__kwdefaults__ or {}


def _decomposed(
    X: Any,
    y: Any,
    passes: float | None,
    intercept: bool,
    scale: bool,
    weights: Any,
    controls: Any,
    ar1: Any,
) -> Decomposition:
    for name, flag in (("intercept", intercept), ("scale", scale)):
        if not (isinstance(flag, int) or hasattr(flag, "dtype")) or flag not in (True, False):
            raise TypeError(f"{name} must be True or False, not {flag!r}.")
    names = column_names(X)
    estimate = isinstance(ar1, str) and ar1.lower() == "estimate"
    if isinstance(ar1, str | bool) and not estimate:
        raise ValueError(f"ar1 must be a number between -1 and 1, or 'estimate', not {ar1!r}.")
    if is_pandas(controls, "Series"):
        controls = controls.to_frame()
    rows = checked_rows(X, y, weights, controls, None if estimate else ar1)
    (n, p), q = rows.X.shape[-2:], 0 if rows.controls is None else rows.controls.shape[-1]
    if estimate and n < p + q + intercept + 3:
        raise ValueError(
            f"ar1='estimate' needs residuals, and {n} rows leave too few after {p + q} columns. "
            "Give ar1 as a number."
        )
    kind, rows = secured(rows)
    settings: dict[str, Any] = {"intercept": bool(intercept), "scale": bool(scale), "names": names}
    if (
        passes
        and controls is None
        and ar1 is None
        and (later := postponed(rows, passes, **settings))
    ):
        return later
    dec = kind.of_rows(
        rows, ar1_estimated=estimate, control_names=column_names(controls), **settings
    )
    if dec.is_single and not dec.ok:
        raise ValueError(why_unusable(rows, names))
    return dec


def popped_options(arguments: dict[str, Any]) -> Options:
    """Take the options of `decompose` out of a call's arguments, and leave the estimator's own."""
    return cast(Options, {k: arguments.pop(k) for k in Options.__annotations__ if k in arguments})


def as_decomposition(
    X: Any, y: Any, options: Options, passes: float | None = None
) -> Decomposition:
    """What an estimator was called with: data and the options of `decompose`, or its result.

    An estimator that can work on `direct_forms` says how many `passes` over X it would take.
    """
    for name in options:
        if name not in Options.__annotations__:
            raise TypeError(
                f"Unknown argument {name!r}. Besides its own parameters, an estimator takes "
                f"{', '.join(Options.__annotations__)}."
            )
    if not isinstance(X, Decomposition):
        if y is None:
            raise TypeError("y is missing. Pass X and y, or the result of decompose(X, y).")
        return _decomposed(X, y, passes, **{**_DEFAULTS, **options})
    if y is not None:
        raise TypeError(
            "A decomposition already holds y. Pass parameters by name, as in ridge(dec, k=0.1)."
        )
    if options:
        raise TypeError(
            f"{next(iter(options))!r} was settled when the data were decomposed. "
            "Pass it to decompose instead."
        )
    return X
