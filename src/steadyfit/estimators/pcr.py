"""Principal component regression."""

from typing import Any, Unpack

import numpy as np

from steadyfit.backend.arrays import Array
from steadyfit.core.decompose import Options, as_decomposition
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.fit import from_slopes, shrink
from steadyfit.core.parameters import converts_parameters
from steadyfit.core.postponed import ONE_GRAM
from steadyfit.core.without_svd import leading_slopes
from steadyfit.estimators.component_fit import ComponentFit
from steadyfit.estimators.component_rules import Family, count_for, from_the_end


@converts_parameters
def pcr(
    X: Any,
    y: Any = None,
    *,
    components: Any = None,
    variance: Any = None,
    folds: Any = None,
    shuffle: bool = True,
    **options: Unpack[Options],
) -> ComponentFit:
    """Least squares on the leading principal components: factors of 1 for those, 0 for the rest.

    Takes X and y with the options of `decompose`, or a decomposition.

    Parameters
    ----------
    components : int, (...,) array, str or function
        How many to keep; more than the rank gives OLS. The rules are "auto" (the default), "aicc",
        "gcv", "kaiser", and by cross-validation "cv", "onesigma" and "voet".
    variance : float, (...,) array or function
        Instead, keep the fewest components that explain this share of the variance of the scaled X.
    folds, shuffle
        As for `cross_validate`. Giving them makes "cv" the default.
    """
    given = components if type(components) is int else None
    dec = as_decomposition(X, y, options, ONE_GRAM if given else None)
    wanted = count_for(dec, _FAMILY, components, variance, folds, shuffle)[..., None]
    # A decomposition that the caller shares would use the whole SVD again.
    if given and X is not dec and (slopes := leading_slopes(dec, given)) is not None:
        keep = dec.real(np.arange(dec.r) < given)
        return ComponentFit.of(from_slopes(dec, slopes, "PCR", {"components": given}, factors=keep))
    xp, kept = dec.xp, dec.spectrum.kept
    keep = dec.real(kept & (xp.cumulative_sum(dec.real(kept), axis=-1) <= wanted))
    factors, count = xp.where(xp.isnan(wanted), xp.nan, keep), xp.sum(keep, axis=-1)
    return ComponentFit.of(shrink(dec, factors, method="PCR", components=count))


def _sizes(dec: Decomposition, most: int) -> tuple[Array, Array]:
    xp = dec.xp
    rss = from_the_end(xp.concat([dec.uty**2, dec.rss[..., None]], axis=-1))
    return rss, xp.cumulative_sum(dec.real(dec.kept), axis=-1, include_initial=True)


_FAMILY = Family(pcr, 2**31, _sizes, lambda dec: from_the_end(dec.eigenvalues))
