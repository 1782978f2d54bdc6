"""The cross-validated error of an estimator, over a grid of its parameter."""

import functools
from collections.abc import Callable
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from steadyfit.analysis.foreign import as_estimator
from steadyfit.backend.arrays import Array, is_traced, like, namespace, to_host
from steadyfit.backend.control import quiet, record, static
from steadyfit.backend.linalg import dot, reciprocal, root
from steadyfit.backend.threads import small_products
from steadyfit.core.decompose import popped_options
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.fit import Fit
from steadyfit.core.folds import Folds, layout
from steadyfit.core.inputs import Names, as_real, column_names
from steadyfit.core.parameters import CONVERTING
from steadyfit.core.path import check_grid, is_sequence, path
from steadyfit.core.training import Splitter, folds_for, nested
from steadyfit.estimators import pls2
from steadyfit.estimators.selection import Scores, least, path_on, picked, pooled, preferred, score

if TYPE_CHECKING:
    import pandas as pd

_KEPT_ERRORS = 1 << 18
_MOST_FITS = 1 << 28  # grid values times folds times problems


@record
class Validation:
    """Errors on held-out rows, each (..., g) for a grid of g values, or (...,) without a grid."""

    scores: Scores
    grids: dict[str, Array]  # each (..., g)
    decomposition: Decomposition  # of all the rows
    estimator: Callable[..., Fit] = static()  # with its other arguments
    folds: Folds = static()
    method: str = static()
    joint: bool = static()  # whether the last batch axis holds responses with one model
    response_names: Names | None = static(default=None)

    @property
    def parameter(self) -> str | None:
        """The name of the grid; of the first, if there are several."""
        return min(
            self.grids, key=lambda name: (name not in ("components", "k"), name), default=None
        )

    @property
    def grid(self) -> Array | None:
        return None if self.parameter is None else self.grids[self.parameter]

    @property
    def mse(self) -> Array:
        """The mean squared error, pooled over all held-out rows under their weights."""
        return self._shown(self.scores.mse)

    @property
    def mse_se(self) -> Array:
        """Its standard error, from the differences between the folds."""
        return self._shown(self.scores.mse_se)

    @property
    def rmse(self) -> Array:
        """R's RMSEP."""
        return root(self.mse)

    @property
    def rmse_se(self) -> Array:
        return self.mse_se * reciprocal(2 * self.rmse, self.rmse != 0)

    @property
    def nrmse(self) -> Array:
        """The RMSE over the standard deviation of y."""
        with quiet():
            return self._shown(root(self.scores.mse) / spread_of_y(self.decomposition)[..., None])

    @property
    def training_rmse(self) -> Array:
        """The same for fits to all the rows, on those rows."""
        dec = self.decomposition
        with nested(self.folds.inner):
            fit = path(self.estimator, dec, **self.grids) if self.grids else self.estimator(dec)
        weights = dec.rows_for("").weights
        if self.grids and weights is not None:
            weights = weights[..., None, :]
        return root(weighted_mean(fit.residuals**2, weights))

    @property
    def residuals(self) -> Array:
        """(..., g, n) Each row's error when it was held out, on the host; NaN if it never was."""
        found = by_row(self._with_errors(), self.decomposition, self.folds)
        return (
            self._shown(found.swapaxes(-1, -2)).swapaxes(-1, -2) if self.grids else found[..., 0, :]
        )

    @property
    def best(self) -> Array | None:
        """(...,) The value of the grid with the least error. NaN never wins."""
        return None if self.parameter is None else self.select("cv")

    def select(self, rule: str = "cv") -> Array:
        """(...,) The value of the grid that a rule chooses: "cv", "onesigma" or "voet".

        Fewer components and a larger k count as simpler; on any other grid, an earlier value does.
        A problem that failed has NaN, or 0 components.
        """
        if self.parameter is None:
            raise ValueError("There is nothing to select from. Pass a grid to cross_validate.")
        found = self._selected(rule)[self.parameter]
        found = found[..., 0] if self.joint else found
        if self.parameter != "components":
            return found
        return like(namespace(found).where(found == found, found, 0.0), self.decomposition.n)

    @property
    def fit(self) -> Any:
        """The fit to all the rows, at the best value."""
        with nested(self.folds.inner):
            fit = self.estimator(self.decomposition, **(self._selected("cv") if self.grids else {}))
        return pls2.JointFit(fit, self.response_names) if self.joint else fit

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each value of the grid, and for each problem of a batch."""
        measures = ("mse", "mse_se", "rmse", "rmse_se", "nrmse")
        columns = self.grids | {name: getattr(self, name) for name in measures}
        table = tidy({name: to_host(a) for name, a in columns.items()}, int(bool(self.grids)))
        if "components" in self.grids and np.isfinite(table["components"]).all():
            table["components"] = table["components"].astype(int)
        return table.rename(columns={"problem": "response"}) if self.joint else table

    def _selected(self, rule: str) -> dict[str, Array]:
        scores = self._with_errors() if rule == "voet" else self.scores
        xp = self.decomposition.xp
        if self.joint:
            if rule != "cv":
                raise ValueError(f"The rule {rule!r} is for one response. For pls2, use 'cv'.")
            marks = least(xp.sum(scores.mse, axis=-2, keepdims=True))
        else:
            marks = preferred(scores, rule)
        if self.parameter in ("components", "k"):
            size = self.grids[self.parameter] * (1 if self.parameter == "components" else -1)
            marks = marks & (size == xp.min(xp.where(marks, size, xp.inf), axis=-1, keepdims=True))
        return {name: picked(grid, marks) for name, grid in self.grids.items()}

    def _with_errors(self) -> Scores:
        if self.scores.errors.shape[-1]:
            return self.scores
        splitter = Splitter(self.decomposition, self.folds)
        return _scores(self.estimator, splitter, self.grids, keep=True)[0]

    def _shown(self, a: Array) -> Array:
        return a if self.grids else a[..., 0]

    def __repr__(self) -> str:
        title = f"{self.method}, cross-validated by {self.folds}"
        if not hasattr(self.scores.squares, "shape") or is_traced(self.scores.squares):
            return f"{title} (traced)"
        lines = [title, printed(self.table)]
        if self.best is not None and self.best.ndim == 0:
            lines.append(f"Least error at {self.parameter} = {float(self.best):.6g}")
        return "\n".join(lines)


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    *,
    folds: Any = None,
    shuffle: bool = True,
    **arguments: Any,
) -> Validation:
    """The error of an estimator on rows that it was not fitted to.

    `cross_validate(pls, X, y, components=range(1, 11), folds="loo")` has `rmse` (..., 10) and
    `best`. Takes X and y with the options of `decompose`, or a decomposition. As in `path`, an
    argument that is a sequence is a grid. Centring, scaling and rules are redone in each fold, and
    a rule that cross-validates does so inside the fold, with folds of the same kind.

    Parameters
    ----------
    folds : int, "loo", "forward", (n,) labels, or a scikit-learn splitter
        By default 10. "forward" is for rows in time order: it predicts the later half in 5 blocks,
        each from all rows before it. Labels hold out one group at a time.
    shuffle : bool
        Whether a number of folds takes its rows at random, with a fixed seed, or in blocks.
    """
    options = popped_options(arguments)
    if joint := estimator is pls2.pls2:
        dec = pls2.decompose_jointly(X, y, options)
        estimator = pls2.jointly(len(dec.shape) - 1)
        splitter = Splitter(dec, folds_for(dec, folds, shuffle))
    else:
        estimator = as_estimator(estimator)
        splitter = Splitter.of_data(X, y, folds, shuffle, options)
    dec, plan = splitter.dec, splitter.folds
    given = {k: as_real(arguments.pop(k), k) for k in list(arguments) if _is_grid(k, arguments[k])}
    length = _checked_length(given, dec, plan)
    if arguments:
        check_shared(arguments)
        estimator = functools.partial(estimator, **arguments)
    keep = int(np.prod(dec.shape)) * length * dec.rows_for("").X.shape[-2] <= _KEPT_ERRORS
    scores, method = _scores(estimator, splitter, given, keep)
    if dec.is_single and not is_traced(scores.squares) and dec.xp.all(dec.xp.isnan(scores.mse)):
        raise ValueError(
            f"{method} is undefined in at least one of the folds ({plan}). Leave each fold more "
            "rows to train on, or use other parameters."
        )
    grids = {name: like(grid, scores.squares) for name, grid in given.items()}
    names = column_names(y) if joint else None
    return Validation(scores, grids, dec, estimator, plan, method, joint, names)


def _is_grid(name: str, value: Any) -> bool:
    return is_sequence(value) and name != "penalty"


def check_shared(arguments: dict[str, Any]) -> None:
    """A value for each problem would meet the axis of the folds in place of the batch's."""
    for name, value in arguments.items():
        if getattr(value, "ndim", isinstance(value, list | tuple | range)) > (name == "penalty"):
            raise ValueError(
                f"In folds, {name} must be the same for all problems, or a function of the "
                "decomposition. To try several values, give cross_validate a grid."
            )


def _checked_length(grids: dict[str, Array], dec: Decomposition, folds: Folds) -> int:
    lengths = {int(grid.shape[-1]) for grid in grids.values()} or {1}
    length = max(lengths)
    if len(lengths) > 1 or not length:
        raise ValueError("A grid needs at least one value, and several grids one length.")
    for name, grid in grids.items():
        check_grid(name, grid, dec.shape)
    if length * folds.count * int(np.prod(dec.shape)) > _MOST_FITS:
        raise ValueError(
            f"{length} values in {folds.count} folds of a batch {dec.shape} are too many fits to "
            "hold. Use a shorter grid or fewer folds, or split the batch."
        )
    return length


def _scores(
    estimator: Callable[..., Fit], splitter: Splitter, grids: dict[str, Array], keep: bool
) -> tuple[Scores, str]:
    found, inner = [], splitter.folds.inner
    length = max((grid.shape[-1] for grid in grids.values()), default=1)
    reads_rows = not grids or estimator not in CONVERTING
    with nullcontext() if reads_rows or splitter.quick is None else small_products(splitter.width):
        for part in splitter.parts(length, reads_rows):
            with nested(inner):
                fit = path_on(part, estimator, grids) if grids else estimator(part.training)
            found.append(score(part, checked_fit(fit), keep))
    return pooled(found), fit.method


def checked_fit(fit: Any) -> Fit:
    if not isinstance(fit, Fit):
        raise TypeError(
            f"An estimator of a decomposition must return a fit, not {type(fit).__name__}. "
            "Build one with shrink(dec, factors), or write the estimator as a function of X and y."
        )
    return fit


def by_row(scores: Scores, dec: Decomposition, folds: Folds) -> np.ndarray:
    """(..., g, n) The unweighted errors in the order of the rows; averaged, if held out often."""
    rows = dec.rows_for("")
    laid, errors = layout(folds, rows), np.moveaxis(to_host(scores.errors), -3, -2)
    n = rows.X.shape[-2]
    slots = np.where(to_host(laid.filled), to_host(laid.test), n)[..., None, :, :]
    lines = np.arange(errors[..., 0, 0].size).reshape(*errors.shape[:-2], 1, 1)
    index = (slots + (n + 1) * lines).ravel()
    sums, counts = (np.bincount(index, w, lines.size * (n + 1)) for w in (errors.ravel(), None))
    with quiet():
        found = (sums / counts).reshape(*errors.shape[:-2], n + 1)[..., :n].astype(errors.dtype)
        if rows.weights is not None:
            weights = to_host(rows.weights)[..., None, :]
            found = np.where(weights > 0, found / np.sqrt(weights), np.nan)
    return np.asarray(found)


def weighted_mean(values: Array, weights: Array | None) -> Array:
    """Over the last axis."""
    xp = namespace(values)
    if weights is None:
        return xp.mean(values, axis=-1)
    return dot(values, weights) / xp.sum(weights, axis=-1)


def spread_of_y(dec: Decomposition) -> Array:
    """(...,) The weighted standard deviation, on n − 1."""
    rows, n = dec.rows_for(""), dec.real(dec.n)
    with quiet():
        centred = rows.y - weighted_mean(rows.y, rows.weights)[..., None]
        return root(weighted_mean(centred * centred, rows.weights) * n / (n - 1))


def tidy(columns: dict[str, np.ndarray], core: int) -> "pd.DataFrame":
    """Arrays that broadcast, as a table. Axes before the last `core` are numbered as `problem`."""
    import pandas as pd

    shape = np.broadcast_shapes(*(a.shape for a in columns.values()))
    if batch := shape[: len(shape) - core]:
        problem = np.arange(np.prod(batch)).reshape(*batch, *[1] * core)
        columns = {"problem": problem} | columns
    return pd.DataFrame({name: np.broadcast_to(a, shape).ravel() for name, a in columns.items()})


def printed(table: "pd.DataFrame") -> str:
    return table.to_string(index=False, max_rows=40, na_rep="", float_format="{:.4g}".format)
