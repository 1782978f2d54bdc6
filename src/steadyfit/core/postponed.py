"""A decomposition of one problem that keeps its centred rows, and factorises them on demand."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from steadyfit.backend.control import record
from steadyfit.backend.svd import are_alike
from steadyfit.core.direct import MANY_DIRECTIONS, Direct, sizes_of
from steadyfit.core.inputs import Rows
from steadyfit.core.lending import Lent
from steadyfit.core.lone import centred_rows, lone_factor
from steadyfit.core.reduction import ROUNDING, Factor, reduce_rows

ONE_GRAM = math.inf  # in place of a number of passes: the estimator forms X'X or XX' itself
_CACHED_ELEMENTS, _FEW_PASSES = 1 << 17, 20
# Factorising takes as long as one pass over X for about this many columns, or rows of wide data.
_COLUMNS_A_PASS, _ROWS_A_PASS = 20, 10


@record
class Postponed(Lent):
    """Until `factor` is first read, `draft` holds a centred copy of X in its own units."""

    @cached_property  # type: ignore[misc]
    def factor(self) -> Factor:
        if (draft := self._unreduced()) is None:  # another thread came first
            return self.factor
        precision = draft.noise / ROUNDING  # of the centred values, with their means' rounding
        rows = Rows(draft.F, draft.z, None, precision)
        found = lone_factor(rows, self.intercept) or reduce_rows(rows, self.intercept)
        found = found._replace(x_mean=draft.x_mean, y_mean=draft.y_mean)
        vars(self).update(factor=found, draft=found)  # which frees the copy
        return found

    @property
    def r(self) -> int:
        draft = self._unreduced()
        return super().r if draft is None else min(len(draft.F) - self.intercept, self.p)

    def direct_forms(self) -> Iterator[Direct]:
        draft = self._unreduced()
        if draft is not None and (sizes := sizes_of(draft, self.fitted_lengths)):
            n, p = draft.F.shape
            if are_alike(sizes.shortest, sizes.longest, wide=n <= p):
                yield Direct(draft.F, self.inverse_scale, draft.z, sizes.total, sizes.noise)
        yield from super().direct_forms()

    def _unreduced(self) -> Factor | None:
        draft = self.draft
        return None if "factor" in vars(self) else draft


def postponed(rows: Rows, passes: float, *, intercept: bool, **settings: Any) -> Postponed | None:
    """For an estimator that needs so many passes over X. None where factorising is as quick."""
    n, p = rows.X.shape[-2:]
    if passes == ONE_GRAM:  # the copy must cost little beside the steps that it saves
        gains = min(n, p) >= MANY_DIRECTIONS and n <= 8 * p
    else:
        is_small = n * p <= _CACHED_ELEMENTS and passes <= _FEW_PASSES
        gains = is_small or passes <= (p / _COLUMNS_A_PASS if n > p else n / _ROWS_A_PASS)
    draft = centred_rows(rows, intercept) if gains else None
    if draft is None:
        return None
    dec = Postponed(draft, None, rows, None, intercept=intercept, n_rows=n, **settings)
    vars(dec)["draft"] = vars(dec).pop("factor")
    return dec
