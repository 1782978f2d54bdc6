"""The components of PCR and PLS, from a decomposition and their number."""

from typing import NamedTuple

from steadyfit.backend.arrays import Array, device, is_traced, namespace, to_host
from steadyfit.backend.control import compiled
from steadyfit.backend.linalg import dot, eps, reciprocal
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.spectrum import Spectrum
from steadyfit.estimators.recursion import extract, first, unit_of


class Latent(NamedTuple):
    """A components of Z, one in each row. Those that a problem lacks are zeros."""

    weights: Array  # (..., A, p), orthonormal
    rotations: Array  # (..., A, p); Z times each is its score
    loadings: Array  # (..., A, p), of Z on each score
    lengths: Array  # (..., A), of the scores
    y: Array  # (..., A), the response's coordinate on each score of length 1
    coordinates: Array  # (..., A, r), those scores in the basis U


def latent_of(dec: Decomposition, method: str, components: Array) -> Latent:
    """For the method "PCR", "PLS" or "PLS2", whose responses are the last batch axis."""
    most = dec.r if is_traced(components) else int(to_host(components).max())
    return _latent(dec.spectrum, dec.real(components), min(most, dec.r), method)


@compiled("most", "method")
def _latent(spectrum: Spectrum, count: Array, most: int, method: str) -> Latent:
    s, Vt, kept, uty, _ = spectrum
    xp, r = namespace(s), s.shape[-1]
    if method == "PCR":
        live = xp.astype(kept[..., :most, None], s.dtype)
        W = T = R = P = xp.eye(most, r, dtype=s.dtype, device=device(s)) * live
        lengths = s[..., :most]
    else:
        joint, unit = method == "PLS2", unit_of(s)
        F = (s / unit)[..., 0, :] if joint else s / unit
        found = extract(uty / unit_of(uty, 1 + joint), F, max(most, 1), joint=joint)
        W, T, D = (a[..., None, :most, :] if joint else a[..., :most, :] for a in found[1:4])
        # A rotation is its weight plus earlier weights, so that its product with the weight is 1.
        inverse = dot(D, W)
        lengths = reciprocal(inverse, inverse > 0)
        R, P = D * lengths[..., None], T * (s / unit)[..., None, :] * inverse[..., None]
        lengths = lengths * unit

    W = W @ Vt
    used = first(count, most) * xp.astype(lengths > 0, s.dtype)
    sign = (_sign_of_largest(W) * used)[..., None]
    T = T * sign
    y = dot(T, uty[..., None, :])
    return Latent(W * sign, R @ Vt * sign, P @ Vt * sign, lengths * used, y, T)


def _sign_of_largest(W: Array) -> Array:
    """Among entries that tie, as those of two scaled columns do, the first counts."""
    xp, size = namespace(W), namespace(W).abs(W)
    near = size >= xp.max(size, axis=-1, keepdims=True) * (1 - eps(W) ** 0.5)
    is_first = near & (xp.cumulative_sum(xp.astype(near, W.dtype), axis=-1) == 1)
    return xp.sign(xp.sum(xp.where(is_first, W, 0.0), axis=-1))
