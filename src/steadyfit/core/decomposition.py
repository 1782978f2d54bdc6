"""The canonical form that every estimator and rule is a function of."""

import dataclasses
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from typing import Any, TypeVar

from steadyfit.backend.arrays import (
    Array,
    Namespace,
    Shape,
    is_jax,
    is_traced,
    namespace,
)
from steadyfit.backend.control import quiet, record, static
from steadyfit.backend.linalg import reciprocal
from steadyfit.backend.threads import small_products
from steadyfit.core.base import Base, reduce_on_base
from steadyfit.core.blockwise import THREADED_ELEMENTS
from steadyfit.core.direct import Direct
from steadyfit.core.inputs import Names, Rows
from steadyfit.core.lone import lone_factor
from steadyfit.core.pooling import watched
from steadyfit.core.reduction import Factor, reduce_rows
from steadyfit.core.spectrum import Spectrum, spectrum_of
from steadyfit.core.triangle import Triangle, triangle_of

Arrays = TypeVar("Arrays", Factor, Spectrum, Base)


@record
class Decomposition:
    """A batch of regressions in canonical form: Z = U diag(s) Vt for the centred, scaled X.

    There are r = min(p, n - 1) directions, or min(p, n) without an intercept, largest first.
    The SVD is computed when it is first needed. Where `ok` is false the other attributes hold
    harmless stand-ins, and every fit is NaN.
    """

    factor: Factor
    known: Spectrum | None
    rows: Rows | None  # see `lending` on changes to them; None in a study's reduced form
    own_base: Base | None  # None for plain centring
    intercept: bool = static()
    scale: bool = static()
    names: Names | None = static(default=None)
    control_names: Names | None = static(default=None)
    ar1_estimated: bool = static(default=False)
    n_rows: int | None = static(
        default=None
    )  # None in a study, where it may differ within the batch
    path_axes: int = static(default=0)  # how many of the last batch axes were added by `path`

    @classmethod
    def of(
        cls, factor: Factor, rows: Rows | None = None, base: Base | None = None, **settings: Any
    ) -> "Decomposition":
        dec = cls(factor, None, rows, base, **settings)
        # A value cached while JAX traces would outlive the trace, so JAX does not wait.
        return dataclasses.replace(dec, known=dec.spectrum) if is_jax(factor.F) else dec

    @classmethod
    def of_rows(
        cls, rows: Rows, *, intercept: bool, ar1_estimated: bool = False, **settings: Any
    ) -> "Decomposition":
        settings |= {"intercept": intercept, "n_rows": rows.X.shape[-2]}
        if rows.controls is None and rows.ar1 is None and not ar1_estimated:
            return cls.of(
                lone_factor(rows, intercept) or reduce_rows(rows, intercept), rows, **settings
            )
        given = rows._replace(ar1=None) if ar1_estimated else rows
        factor, base, phi = reduce_on_base(given, intercept, ar1_estimated)
        rows = rows._replace(ar1=phi) if ar1_estimated else rows
        return cls.of(factor, rows, base, ar1_estimated=ar1_estimated, **settings)

    def on_rows(self, rows: Rows) -> "Decomposition":
        """The decomposition of other rows or weights, with the same settings."""
        return self.of_rows(
            rows,
            intercept=self.intercept,
            scale=self.scale,
            ar1_estimated=self.ar1_estimated,
            names=self.names,
            control_names=self.control_names,
        )

    def rows_for(self, purpose: str) -> Rows:
        if self.rows is None:
            raise ValueError(
                f"{purpose} needs the rows, which a saved model and a study's reduced form lack. "
                'In a study, put sampler = "rows" at the top of the file.'
            )
        return self.rows

    @cached_property
    def draft(self) -> Factor:
        """`factor`, for a reader of its means, lengths and type alone. See `Postponed`."""
        return self.factor

    @property
    def xp(self) -> Namespace:
        """The Array API namespace of the data."""
        return watched(namespace(self.draft.F), self.draft.ok)

    @property
    def shape(self) -> Shape:
        """The batch shape, written (...) below."""
        return tuple(self.draft.ok.shape)

    @property
    def p(self) -> int:
        """The number of columns. In a rule's formula, p means `rank`."""
        return int(self.draft.F.shape[-1])

    @property
    def r(self) -> int:
        """The number of directions, kept or not."""
        return int(self.factor.F.shape[-2])

    @property
    def ok(self) -> Array:
        """(...,) Whether the problem's data were usable."""
        return self.draft.ok

    @property
    def n(self) -> Array:
        """(...,) The number of rows with a positive weight."""
        return self._for_each(self.factor.n)

    @property
    def s(self) -> Array:
        """(..., r) The singular values of Z; 0 for a dropped direction."""
        return self._for_each(self.spectrum.s, self.r)

    @property
    def eigenvalues(self) -> Array:
        """(..., r) The eigenvalues of Z'Z, which with `scale` is the correlation matrix."""
        return self._for_each(self.spectrum.s**2, self.r)

    @property
    def Vt(self) -> Array:
        """(..., r, p) The eigenvectors of Z'Z, as rows. Those of dropped directions are void."""
        return self._for_each(self.spectrum.Vt, self.r, self.p)

    @property
    def kept(self) -> Array:
        """(..., r) Whether a direction stands above the rounding of the input."""
        return self._for_each(self.spectrum.kept, self.r)

    @property
    def uty(self) -> Array:
        """(..., r) The centred response in the basis U; 0 for a dropped direction."""
        return self._for_each(self.spectrum.uty, self.r)

    @property
    def alpha(self) -> Array:
        """(..., r) The OLS coefficients in the eigenbasis; 0 for a dropped direction."""
        s, _, kept, uty, _ = self.spectrum
        return self._for_each(uty / self.xp.where(kept, s, 1.0), self.r)

    @property
    def rank(self) -> Array:
        """(...,) The number of kept directions."""
        if self.triangle is not None:
            return self.xp.full_like(self.n, self.r)
        kept = self.xp.astype(self.spectrum.kept, self.factor.n.dtype)
        return self._for_each(self.xp.sum(kept, axis=-1))

    @property
    def rss(self) -> Array:
        """(...,) The residual sum of squares of OLS."""
        return self._for_each(self.factor.outside if self.triangle else self.spectrum.rss)

    @property
    def df_residual(self) -> Array:
        """(...,) n - rank - 1, or n - rank without an intercept; less one for each control."""
        return self.n - self.rank - self.df_base

    @property
    def df_base(self) -> Array:
        """(...,) The degrees of freedom of the intercept and the controls."""
        if self.own_base is None:
            return self.xp.full_like(self.n, int(self.intercept))
        return self._for_each(self.own_base.rank)

    @property
    def ar1(self) -> Array | None:
        """(...,) The AR(1) parameter of the errors, as given or estimated."""
        phi = None if self.rows is None else self.rows.ar1
        return None if phi is None else self.xp.where(self.ok, phi, self.xp.nan)

    @property
    def base(self) -> Base:
        """X and y regressed on the intercept and the controls."""
        if self.own_base is not None:
            return self.own_base
        factor, m = self.factor, int(self.intercept)
        weights = None if self.rows is None else self.rows.weights
        total = self.real(factor.n) if weights is None else self.xp.sum(weights, axis=-1)
        root = self.xp.where(total > 0, total, 1.0)[..., None, None] ** -0.5
        x, y = factor.x_mean[..., None, :], factor.y_mean[..., None]
        return Base(x[..., :m, :], y[..., :m], root[..., :m, :m], self.df_base, factor.lengths)

    @property
    def sigma2(self) -> Array:
        """(...,) The residual variance of OLS; NaN where no degree of freedom is left."""
        df = self.real(self.df_residual)
        return self.xp.where(df > 0, self.rss / self.xp.where(df > 0, df, 1.0), self.xp.nan)

    def real(self, counts: Array) -> Array:
        """Integers or truth values in the data's float type, for use in a formula."""
        return namespace(self.draft.F).astype(counts, self.draft.F.dtype)

    @cached_property
    def spectrum(self) -> Spectrum:
        if self.known is not None:
            return self.known
        if self.r < self.p and self.triangle is not None:
            return self.triangle.spectrum(self.factor)
        with self.after_many_rows():
            return spectrum_of(self.factor, self.fitted_lengths)

    @cached_property
    def triangle(self) -> Triangle | None:
        with quiet():
            return None if is_jax(self.factor.F) else triangle_of(self.factor, self.fitted_lengths)

    def after_many_rows(self) -> AbstractContextManager[None]:
        """For work on the factor of one long X, which must not slow the reading of the next."""
        is_long = self.draft.F.ndim == 2 and (self.n_rows or 0) * self.p >= THREADED_ELEMENTS
        return small_products(self.p) if is_long else nullcontext()

    def direct_forms(self) -> Iterator[Direct]:
        """The forms on which an estimator may try to do without the SVD, the cheapest first."""
        if self.triangle is not None:
            yield self.triangle.direct(self.factor.z)

    @property
    def inverse_scale(self) -> Array:
        """(..., p) What turns coefficients of Z into those of X; 0 for a constant column."""
        varies = self.draft.lengths > 0
        spread = self.draft.lengths if self.own_base is None else self.own_base.spread
        return reciprocal(spread, varies) if self.scale else self.real(varies)

    @property
    def fitted_lengths(self) -> Array | None:
        """(..., p) The lengths of the columns of Z, or None where they are 1.

        Columns are scaled before the controls are taken out, so that k means the same with them.
        """
        if not self.scale:
            return self.draft.lengths
        has_controls = self.own_base is not None and self.own_base.y.shape[-1] > self.intercept
        return self.draft.lengths * self.inverse_scale if has_controls else None

    @property
    def is_single(self) -> bool:
        """Whether this is one problem with known values, which raises where a batch masks."""
        return self.shape == () and not is_traced(self.ok)

    def repeated(self, times: int) -> "Decomposition":
        """The same problems along a new last batch axis, with nothing copied."""
        axis = len(self.shape)

        def widen(arrays: Arrays) -> Arrays:
            return type(arrays)(*(self.xp.expand_dims(a, axis=axis) for a in arrays))

        factor = widen(self.factor)
        factor = factor._replace(ok=self.xp.broadcast_to(factor.ok, (*self.shape, times)))
        waits = self.triangle is not None and "spectrum" not in vars(self)
        known = None if waits else widen(self.spectrum)
        return dataclasses.replace(
            self,
            factor=factor,
            known=known,
            rows=self.rows and self.rows.widened(),
            own_base=self.own_base and widen(self.own_base),
            path_axes=self.path_axes + 1,
        )

    def _for_each(self, a: Array, *core: int) -> Array:
        shape = (*self.shape, *core)
        return a if a.shape == shape else self.xp.broadcast_to(a, shape)

    def __repr__(self) -> str:
        rows = "" if self.n_rows is None else f"n={self.n_rows}, "
        return (
            f"Decomposition({rows}p={self.p}, batch={self.shape}, "
            f"intercept={self.intercept}, scale={self.scale})"
        )
