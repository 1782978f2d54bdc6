"""A decomposition of one problem that keeps its centred rows, and factorises them on demand."""

import math
from functools import cached_property
from typing import Any

from steadyfit.backend.control import record
from steadyfit.core.direct import MANY_DIRECTIONS, Direct, direct_form
from steadyfit.core.inputs import Rows
from steadyfit.core.lending import Lent
from steadyfit.core.lone import centred_rows, lone_factor
from steadyfit.core.reduction import ROUNDING, Factor, reduce_rows

ONE_GRAM = math.inf  # in place of a number of passes: the estimator forms X'X or XX' itself
_CACHED_ELEMENTS = 1 << 17
_COLUMNS_A_PASS = 12  # factorising takes as long as one pass over X for about this many columns


@record
class Postponed(Lent):
    """Until `factor` is first read, `draft` holds a centred copy of X in its own units."""

    @cached_property  # type: ignore[misc]
    def factor(self) -> Factor:
        draft = self.draft
        rows = Rows(draft.F, draft.z, None, draft.noise / ROUNDING)
        found = lone_factor(rows, self.intercept) or reduce_rows(rows, self.intercept)
        found = found._replace(x_mean=draft.x_mean, y_mean=draft.y_mean)
        vars(self)["draft"] = found  # which frees the copy
        return found

    @property
    def r(self) -> int:
        return (
            super().r if "factor" in vars(self) else min(len(self.draft.F) - self.intercept, self.p)
        )

    @property
    def direct(self) -> Direct | None:
        if "factor" in vars(self):
            return super().direct
        return direct_form(self.draft, self.fitted_lengths, self.inverse_scale)


def postponed(rows: Rows, passes: float, *, intercept: bool, **settings: Any) -> Postponed | None:
    """For an estimator that needs so many passes over X. None where factorising is as quick."""
    n, p = rows.X.shape[-2:]
    if passes == ONE_GRAM:  # the copy must cost little beside the steps that it saves
        gains = min(n, p) >= MANY_DIRECTIONS and n <= 8 * p
    else:
        gains = passes * _COLUMNS_A_PASS <= min(n, p) or (
            n * p <= _CACHED_ELEMENTS and passes <= 20
        )
    draft = centred_rows(rows, intercept) if gains else None
    if draft is None:
        return None
    dec = Postponed(draft, None, rows, None, intercept=intercept, n_rows=n, **settings)
    vars(dec)["draft"] = vars(dec).pop("factor")
    return dec
