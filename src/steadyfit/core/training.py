"""Folds as a batch axis: the decomposition of each one's training rows, and its held-out rows."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from steadyfit.backend.arrays import Array, is_numpy, like, namespace, surely
from steadyfit.backend.control import compiled, record
from steadyfit.backend.threads import free_cores, map_threads
from steadyfit.core.base import stacked
from steadyfit.core.by_row import taken
from steadyfit.core.decompose import Options, as_decomposition
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.downdating import Downdater, downdater
from steadyfit.core.fit import Fit
from steadyfit.core.folds import Folds, Layout, as_folds, layout, trained_on
from steadyfit.core.inputs import Rows, checked_rows, column_names, is_pandas
from steadyfit.core.lending import secured
from steadyfit.core.merging import Blocks, Merger, rows_after_merging

_CHUNK_ELEMENTS = 1 << 20
_LARGE_CHUNK_ELEMENTS = 1 << 25  # where each chunk costs launches or a compilation
_PIECE_ELEMENTS, _PIECES_A_WORKER = 1 << 17, 4
_REMEMBERED_ELEMENTS = 1 << 24
_WORTH_MERGING = 1 << 15
_MOST_WEIGHTS = 10**8  # folds times rows, up to which each fold is given weights for all rows
_MOST_WORK = 3 * 10**10


class Part(NamedTuple):
    """Some of the folds, along the last batch axis."""

    training: Decomposition  # its rows are all the rows, with weight 0 outside the fold's training
    rows: Rows
    laid: Layout  # of these folds

    def errors(self, fit: Fit) -> tuple[Array, Array]:
        """y minus the prediction (..., folds, g, m) of a fit to `training`, or of a path of g.

        With the weights (..., folds, m) of those rows. Where a weight is 0, so is the error.
        """
        terms = [fit.coef, fit.intercept[..., None]]
        if self.rows.controls is not None:
            terms.append(fit.control_coef)
        if fit.ok.ndim == self.training.ok.ndim:
            terms = [a[..., None, :] for a in terms]
        (count, m), X = self.laid.test.shape[-2:], self.rows.X
        step = max(64, _PIECE_ELEMENTS // (count * X.shape[-1])) if is_numpy(X) else m
        if step >= m:
            return _errors(self.rows, self.laid, *terms)

        def piece(i: int) -> tuple[Array, Array]:  # its rows are multiplied while in the cache
            test, filled = (a[..., i : i + step] for a in self.laid[:2])
            return _errors(self.rows, self.laid._replace(test=test, filled=filled), *terms)

        starts, workers = range(0, m, step), min(free_cores(), m // step // _PIECES_A_WORKER)
        found = map_threads(piece, starts, workers) if workers > 1 else map(piece, starts)
        pieces = zip(*found, strict=True)
        errors, weights = (np.concatenate(each, axis=-1) for each in pieces)
        return errors, weights


@compiled()
def _errors(
    rows: Rows, laid: Layout, coef: Array, intercept: Array, control_coef: Array = None
) -> tuple[Array, Array]:
    test = _gathered(rows, laid)
    errors = test.y[..., None, :] - intercept
    errors -= coef @ test.X.mT
    if test.controls is not None:
        errors = errors - control_coef @ test.controls.mT
    assert test.weights is not None
    counted = test.weights[..., None, :] > 0
    if not surely(counted):
        errors = namespace(errors).where(counted, errors, 0.0)
    return errors, test.weights


@record
class _Rowless(Decomposition):
    def rows_for(self, purpose: str) -> Rows:
        raise ValueError(
            f"{purpose} reads the rows again in every fold, which would take too long with this "
            "many rows and folds. Use fewer folds, such as 10, or a rule that needs no rows."
        )


@dataclasses.dataclass
class Nest:
    """What the choices inside a validation share."""

    folds: Folds
    parts: dict[Decomposition, list[Part]] = dataclasses.field(default_factory=dict)
    last_search: Any = None


_nest: ContextVar[Nest | None] = ContextVar("nest", default=None)


@contextmanager
def nested(folds: Folds) -> Iterator[Nest]:
    """Inside, a choice that names no folds of its own uses these, and choices share their parts.

    So the folds of a validation reach the choices of any method, however a user has wrapped it.
    """
    token = _nest.set(nest := Nest(folds))
    try:
        yield nest
    finally:
        _nest.reset(token)


def enclosing() -> Nest | None:
    return _nest.get()


def enclosing_folds() -> Folds | None:
    nest = enclosing()
    return None if nest is None else nest.folds


def folds_for(dec: Decomposition, folds: Any, shuffle: bool = True) -> Folds:
    """The folds that were asked for; by default those of an enclosing validation, or else 10."""
    return as_folds(_or_enclosing(folds, shuffle), shuffle, dec.rows_for("Cross-validation"))


def _or_enclosing(folds: Any, shuffle: bool) -> Any:
    return enclosing_folds() if folds is None and shuffle else folds


def parts(
    dec: Decomposition, folds: Folds, fits: int = 1, reads_rows: bool = True
) -> Iterator[Part]:
    """All folds in order, in chunks of bounded memory when each is fitted `fits` times.

    Unless the estimator `reads_rows`, the folds' decompositions may come without them.
    """
    nest, rows = _nest.get(), dec.rows_for("Cross-validation")
    size = math.prod(dec.shape) * folds.count * rows.X.shape[-2] * dec.p
    if nest is None or size > _REMEMBERED_ELEMENTS or folds is not nest.folds:
        return Splitter(dec, folds).parts(fits, reads_rows)
    if dec not in nest.parts:
        nest.parts.clear()  # a method that reweights would otherwise fill it
        nest.parts[dec] = list(Splitter(dec, folds).parts(fits))
    return iter(nest.parts[dec])


class Splitter:
    """Makes the parts by the quickest route that is accurate: downdates, merges or weights."""

    def __init__(self, dec: Decomposition, folds: Folds, quick: Downdater | None = None) -> None:
        self.dec, self.folds = dec, folds
        self.rows = rows = _harmless(dec.rows_for("Cross-validation"), dec.ok)
        self.quick = quick or downdater(rows, dec.intercept, folds)
        self.laid = layout(folds, rows) if self.quick is None else self.quick.laid
        n, (count, m) = rows.X.shape[-2], self.laid.test.shape[-2:]
        self.width = dec.p + (0 if rows.controls is None else rows.controls.shape[-1])
        work = count * n * self.width
        self.merges = (
            folds.is_partition
            and rows.ar1 is None
            and n >= 2 * rows_after_merging(count, m, self.width)
            and math.prod(dec.shape) * work > _WORTH_MERGING
        )
        if not self.merges and count > 100 and work > _MOST_WORK:
            raise ValueError(
                f"{count} folds that each read {n} rows would take too long. Use fewer, such as 10."
            )

    @classmethod
    def of_data(cls, X: Any, y: Any, folds: Any, shuffle: bool, options: Options) -> "Splitter":
        """For a call's arguments. Where it can, one pass gives both the folds and the whole."""
        flags: dict[str, Any] = {"intercept": True, "scale": True} | {**options}
        weights = flags.pop("weights", None)
        plain = len(flags) == 2 and all(isinstance(flag, bool) for flag in flags.values())
        if plain and y is not None and (is_numpy(X) or is_pandas(X, "DataFrame")):
            kind, rows = secured(checked_rows(X, y, weights))
            folds = as_folds(_or_enclosing(folds, shuffle), shuffle, rows)
            reads_all = rows.weights is None or surely(rows.weights > 0)  # and so meets any NaN
            quick = downdater(rows, flags["intercept"], folds) if reads_all else None
            if quick is not None and (whole := quick.whole()) is not None:
                dec = kind.of(whole, rows, names=column_names(X), n_rows=len(X), **flags)
                return cls(dec, folds, quick)
        dec = as_decomposition(X, y, options)
        return cls(dec, folds_for(dec, folds, shuffle))

    def parts(self, fits: int = 1, reads_rows: bool = True) -> Iterator[Part]:
        n, (count, m), width = self.rows.X.shape[-2], self.laid.test.shape[-2:], self.width
        read = rows_after_merging(count, m, width) if self.merges else n
        affordable = count <= 100 or count * n <= _MOST_WEIGHTS
        has_rows = not self.merges or (reads_rows and affordable)
        # Few methods read a fold's rows again, so those may exceed the budget a few times over.
        each = max(read * width + fits * (m // 4 + width), n * width // 16 * has_rows)
        budget = _CHUNK_ELEMENTS if is_numpy(self.rows.X) else _LARGE_CHUNK_ELEMENTS
        step = max(1, budget // (math.prod(self.dec.shape) * each))
        for start in range(0, count, step):
            yield self._part(start, min(start + step, count), has_rows)

    def _part(self, start: int, stop: int, has_rows: bool) -> Part:
        dec, laid, seen = self.dec, self.laid, None
        if has_rows:
            mask = dec.real(trained_on(self.folds, laid, start, stop))
            seen = self.rows.widened()
            seen = seen._replace(weights=mask if seen.weights is None else mask * seen.weights)
        some = laid._replace(
            test=laid.test[..., start:stop, :], filled=laid.filled[..., start:stop, :]
        )
        if self.quick is not None and (factor := self.quick.all_but(start, stop)) is not None:
            training = dataclasses.replace(dec, factor=factor, known=None, path_axes=0)
        elif self.merges:
            training = self._merged(start, stop)
        else:
            assert seen is not None
            training = dec.on_rows(seen)
        fields = {each.name: getattr(training, each.name) for each in dataclasses.fields(training)}
        fields["factor"] = training.factor._replace(ok=training.ok & dec.ok[..., None])
        fields["n_rows"] = dec.n_rows
        if self.merges or self.quick is not None:
            fields["rows"] = seen
        kind = _Rowless if seen is None else Decomposition
        return Part(kind(**fields), self._by_row, some)

    @functools.cached_property
    def _by_row(self) -> Rows:
        """NumPy's `take` would copy all of a DataFrame's values for each part."""
        if self.quick is not None:
            return self.quick.rows
        arrays = {name: getattr(self.rows, name) for name in ("X", "y", "weights", "controls")}
        arrays |= {name: np.ascontiguousarray(a) for name, a in arrays.items() if is_numpy(a)}
        return self.rows._replace(**arrays)

    @functools.cached_property
    def _merger(self) -> tuple[Merger, Array]:
        """With the number of rows (..., count) that each fold trains on."""
        xp, test = self.dec.xp, _gathered(self._by_row, self.laid)
        assert test.weights is not None
        X = test.X if test.controls is None else stacked(test.X, test.controls, -1)
        sizes = xp.sum(xp.astype(test.weights > 0, self.dec.factor.n.dtype), axis=-1)
        merger = Merger(Blocks(X, test.y[..., None], test.weights[..., None]), self.dec.intercept)
        return merger, xp.sum(sizes, axis=-1, keepdims=True) - sizes

    def _merged(self, start: int, stop: int) -> Decomposition:
        """The decomposition of stand-in rows, made to count the rows that they stand for."""
        (merger, n), dec = self._merger, self.dec
        X, y, weights = merger.all_but(start, stop)
        controls = None if self.rows.controls is None else X[..., dec.p :]
        found = dec.on_rows(
            self.rows._replace(
                X=X[..., : dec.p], y=y[..., 0], weights=weights[..., 0], controls=controls
            )
        )
        n = n[..., start:stop] + dec.xp.zeros_like(found.factor.n)
        return dataclasses.replace(found, factor=found.factor._replace(n=n, ok=found.ok & (n > 1)))


def _harmless(rows: Rows, ok: Array) -> Rows:
    """A problem that has failed anyway must not put NaN into a gradient that it shares."""
    if surely(ok):
        return rows
    xp = namespace(rows.X)
    given = {name: getattr(rows, name) for name in ("X", "y", "weights", "controls")}
    return rows._replace(
        **{name: xp.where(xp.isfinite(a), a, 1.0) for name, a in given.items() if a is not None}
    )


def _gathered(rows: Rows, laid: Layout) -> Rows:
    """The held-out rows of each fold."""
    xp = namespace(rows.X)
    index = xp.reshape(laid.test, (*laid.test.shape[:-2], -1))

    def take(a: Array) -> Array:
        found = xp.take(a, index, axis=a.ndim - 2) if index.ndim == 1 else taken(a, index)
        return xp.reshape(found, (*found.shape[:-2], *laid.test.shape[-2:], a.shape[-1]))

    weights = like(laid.filled, rows.X)
    return rows._replace(
        X=take(rows.X),
        y=take(rows.y[..., None])[..., 0],
        weights=weights
        if rows.weights is None
        else weights * take(rows.weights[..., None])[..., 0],
        controls=None if rows.controls is None else take(rows.controls),
        ar1=None,
    )
