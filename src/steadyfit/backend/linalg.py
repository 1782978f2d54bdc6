"""Batched products, each by the quickest route that its library has."""

import functools
import math
from typing import Any

import numpy as np

from steadyfit.backend.arrays import (
    Array,
    Namespace,
    device,
    is_jax,
    is_numpy,
    jax_support,
    namespace,
)
from steadyfit.backend.layout import is_batch_last
from steadyfit.backend.sharing import Sharing
from steadyfit.backend.threads import blas

_SMALL = 32
_BLOCK = 4096


def eps(x: Array) -> float:
    return _limits(namespace(x), x.dtype)[0]


def tiny(x: Array) -> float:
    return _limits(namespace(x), x.dtype)[1]


@functools.cache
def _limits(xp: Namespace, dtype: object) -> tuple[float, float]:
    return float(xp.finfo(dtype).eps), float(xp.finfo(dtype).smallest_normal)


def eye(size: int, x: Array) -> Array:
    return namespace(x).eye(size, dtype=x.dtype, device=device(x))


def reciprocal(x: Array, where: Array) -> Array:
    """1/x where a mask holds and 0 elsewhere, with a finite gradient everywhere."""
    if is_numpy(x):
        if x.ndim == where.ndim == 0:
            return 1 / x if where else x.dtype.type(0)
        return where / np.where(where, x, 1)
    xp = namespace(x)
    return xp.astype(where, x.dtype) / xp.where(where, x, 1.0)


def clip(x: Array, low: Any, high: Any) -> Array:
    """`xp.clip`, which array-api-compat builds on boolean indexing, and so would stall a GPU."""
    if is_numpy(x) or is_jax(x):
        return namespace(x).clip(x, low, high)
    xp = namespace(x)
    x = x if low is None else xp.where(x < low, low, x)
    return x if high is None else xp.where(x > high, high, x)


def root(x: Array) -> Array:
    """The square root of x >= 0, with gradient 0 at 0."""
    if is_numpy(x):
        return np.sqrt(x)
    xp = namespace(x)
    return xp.where(x == 0, 0.0, xp.sqrt(xp.where(x == 0, 1.0, x)))


def dot(u: Array, v: Array) -> Array:
    """Inner products over the last axis."""
    if not is_numpy(u):
        return namespace(u).sum(u * v, axis=-1)
    if u.ndim == 1 or (u.strides[-1] == u.itemsize and u.shape[-1] >= 8):
        return np.vecdot(u, v)
    return np.einsum("...i,...i->...", u, v)


def norm(v: Array) -> Array:
    if type(v) is np.ndarray and v.ndim == 1:
        return v.dot(v) ** 0.5
    return root(dot(v, v))


def matvec(A: Array, v: Array) -> Array:
    """A (..., a, b) times v (..., b). A matrix that vectors share is never copied for each."""
    if type(A) is np.ndarray and A.ndim == 2 and v.size == v.shape[-1]:
        return v.dot(A.T)
    if is_jax(A):
        if A.shape[-1] <= _SMALL:  # XLA fuses this with its neighbours
            return dot(A, v[..., None, :])
        return jax_support().jnp.einsum("...ij,...j->...i", A, v, precision="highest")
    if is_batch_last(A, 2):
        return np.einsum("...ij,...j->...i", A, v)
    batch = v.shape[:-1]
    if A.shape[:-2] != batch:
        batch = np.broadcast_shapes(A.shape[:-2], batch)
    if math.prod(A.shape[:-2]) == math.prod(batch):
        return (A @ v[..., None])[..., 0]
    sharing = Sharing(A.shape[:-2], batch)
    vectors, matrices = sharing.gather(v), sharing.gather_owned(A, 2)
    if is_batch_last(vectors, 1):
        return sharing.scatter((matrices @ vectors.mT).mT)
    return sharing.scatter(vectors @ matrices.mT)


def vecmat(v: Array, A: Array) -> Array:
    """v (..., a) times A (..., a, b)."""
    if type(A) is np.ndarray and A.ndim == 2 and v.ndim == 1:
        return v.dot(A)
    return matvec(A.mT, v)


def gram(A: Array) -> Array:
    """A A' for A (B, k, n).

    Long rows are summed in blocks: in float32 one long sum loses digits, and a few rows of NumPy's
    are multiplied quickest from the cache.
    """
    count, k, n = A.shape
    few = is_numpy(A) and 1 < k <= _SMALL and A.size >= _BLOCK
    few = few and (n <= 4 * _SMALL or blas.has_small_kernels)
    block = _BLOCK // 8 if few else max(_BLOCK, 16 * k)  # the products take less memory than A
    if n < 4 * block or not (few or eps(A) > 1e-10):
        return _gram(A, few)
    xp = namespace(A)
    whole = (n - 1) // block * block
    blocks = xp.permute_dims(xp.reshape(A[..., :whole], (count, k, -1, block)), (0, 2, 1, 3))
    return xp.sum(_gram(blocks, few), axis=1) + _gram(A[..., whole:], few)


def _gram(A: Array, few: bool) -> Array:
    if not few or A.size < _BLOCK:
        return A @ A.mT
    # NumPy would call BLAS's symmetric product, which has no kernel for small matrices.
    G = np.empty((*A.shape[:-1], A.shape[-2]), A.dtype)
    np.matmul(A[..., 1:, :], A.mT, out=G[..., 1:, :])
    G[..., 0, 1:] = G[..., 1:, 0]
    G[..., 0, 0] = dot(A[..., 0, :], A[..., 0, :])
    return G
