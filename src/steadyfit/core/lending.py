"""Protection against data that their owner changes after a fit.

Residuals, robust standard errors and folds read the rows again, perhaps much later. Small arrays
are copied. Large ones are only lent, with a sample of their values that is checked before each use.
"""

import math

import numpy as np

from steadyfit.backend.arrays import Array, is_jax, is_numpy, on_host, to_host
from steadyfit.backend.control import record
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.inputs import AXES_A_PROBLEM, Rows

_MOST_COPIED = 1 << 17
_SAMPLED_ROWS = 64


@record
class Lent(Decomposition):
    """A decomposition that refuses to give out rows that have changed."""

    def rows_for(self, purpose: str) -> Rows:
        rows = super().rows_for(purpose)
        if any(is_numpy(now) and now.tobytes() != then.tobytes() for now, then in rows.samples):
            raise ValueError(
                "The data were changed in place after they were fitted, and this needs them as "
                "they were. Fit again, or pass a copy, such as X.copy(), to the fit."
            )
        return rows


def secured(rows: Rows) -> tuple[type[Decomposition], Rows]:
    """The rows to keep, and the kind of decomposition to keep them in."""
    if is_jax(rows.X):  # immutable
        return Decomposition, rows
    copies, samples = {}, []
    for name, core in AXES_A_PROBLEM.items():
        if (values := getattr(rows, name)) is None:
            continue
        if math.prod(values.shape) <= _MOST_COPIED or name in ("weights", "ar1"):
            copies[name] = values * 1  # in any library, and with PyTorch's gradient
        elif on_host(values):
            view = _sample(to_host(values), values.ndim - (core == 2))
            samples.append((view, view.copy()))
    return Lent if samples else Decomposition, rows._replace(samples=tuple(samples), **copies)


def _sample(values: np.ndarray, axes: int) -> Array:
    """A view of rows that are spread over the first `axes`, with all their columns."""
    each = math.ceil(_SAMPLED_ROWS ** (1 / axes))
    return values[tuple(slice(None, None, max(1, n // each)) for n in values.shape[:axes])]
