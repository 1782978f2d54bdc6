"""The slopes of ridge and PCR by the cheapest route that holds, or None where they need the SVD."""

from steadyfit.backend.arrays import Array, is_jax, on_host, surely, to_host, tracks_gradient
from steadyfit.backend.control import quiet
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.direct import MANY_DIRECTIONS


def ridge_slopes(dec: Decomposition, k: Array) -> Array | None:
    """(..., p) For one X with one k."""
    if not on_host(k) or tracks_gradient(k) or is_jax(k):
        return None
    common = float(to_host(k).flat[0])
    if not (common < 1e18 and surely(k == common)):
        return None
    with quiet(), dec.after_many_rows():
        for form in dec.direct_forms() if common else ():
            if (slopes := form.ridge(common)) is not None:
                return slopes
        return dec.triangle and dec.triangle.ridge(dec.factor.z, common)


def leading_slopes(dec: Decomposition, count: int) -> Array | None:
    """(..., p) Of least squares on the first `count` principal components of one large X."""
    form = next(dec.direct_forms(), None) if dec.r >= MANY_DIRECTIONS else None
    with quiet(), dec.after_many_rows():
        return form and form.leading(count)
