"""Which library an array belongs to, where it lives, and when its values may be read."""

import importlib
from typing import Any, TypeAlias

import array_api_compat as compat
import numpy as np

Array: TypeAlias = Any
Namespace: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

_NUMPY = (np.ndarray, np.generic)


def is_numpy(x: object) -> bool:
    return isinstance(x, _NUMPY)


def is_jax(x: object) -> bool:
    return not isinstance(x, _NUMPY) and bool(compat.is_jax_array(x))


def is_array(x: object) -> bool:
    return is_numpy(x) or bool(compat.is_array_api_obj(x))


def jax_support() -> Any:
    """The JAX helpers. Importing them also registers the library's results as pytrees."""
    return importlib.import_module("steadyfit.backend.jax_support")


def namespace(x: Array) -> Namespace:
    """The Array API namespace of x. NumPy 2 conforms by itself, and is quicker unwrapped."""
    if isinstance(x, _NUMPY):
        return np
    if is_jax(x):
        return jax_support().jnp
    return compat.array_namespace(x)


def device(x: Array) -> Any:
    """Where to create arrays that will meet x. JAX moves unplaced arrays by itself."""
    return None if isinstance(x, _NUMPY) or is_jax(x) else compat.device(x)


def like(values: Any, x: Array, dtype: Any = None) -> Array:
    """Values as an array in the library, device and (by default) type of x."""
    dtype = x.dtype if dtype is None else dtype
    if isinstance(x, _NUMPY):
        if isinstance(values, _NUMPY):
            return values.astype(dtype, copy=False)
        if isinstance(values, float):
            return np.array(values, dtype)
    xp = namespace(x)
    if not is_array(values) or namespace(values) is not xp:
        # A copy, since PyTorch warns about sharing read-only memory.
        return xp.asarray(np.array(to_host(values)), dtype=dtype, device=device(x))
    if device(values) != device(x):
        values = compat.to_device(values, device(x))
    return xp.astype(values, dtype, copy=False)


def default_dtype(x: Array, kind: str) -> Any:
    """The widest "real floating" or "signed integer" type that the library of x has on."""
    if is_numpy(x):
        return np.float64 if kind == "real floating" else np.int64
    xp = namespace(x)
    available = xp.__array_namespace_info__().dtypes(device=device(x), kind=kind)
    return available[max(available, key=lambda name: int("".join(filter(str.isdigit, name))))]


def is_traced(x: Array) -> bool:
    """Whether x stands for values that are not known yet, as under `jax.jit`."""
    return not isinstance(x, _NUMPY) and is_jax(x) and bool(jax_support().is_traced(x))


def tracks_gradient(x: Array) -> bool:
    """Whether PyTorch records what is computed from x. Its values alone would lose that."""
    return bool(getattr(x, "requires_grad", False))


def on_host(x: Array) -> bool:
    """Whether reading x is free: its values exist, and no accelerator has to be waited for."""
    if is_numpy(x):
        return True
    if is_jax(x):
        return not is_traced(x) and all(d.platform == "cpu" for d in x.devices())
    return bool(compat.is_torch_array(x)) and x.device.type == "cpu"


def surely(condition: Array) -> bool:
    """True if the condition holds everywhere and that can be seen for free.

    It may only guard a shortcut: on a GPU, or in traced code, it is always False.
    """
    if isinstance(condition, np.generic):
        return bool(condition)
    if isinstance(condition, np.ndarray):
        return bool(np.count_nonzero(condition) == condition.size)
    # Inside `jit`, even a known array gives a traced result unless NumPy reduces it.
    return on_host(condition) and bool(np.asarray(condition).all())


def to_host(x: Any) -> Any:
    """The values as a NumPy array, waiting for the device if there is one."""
    if is_numpy(x) or is_jax(x) or not is_array(x):
        return np.asarray(x)
    if compat.is_cupy_array(x):
        return x.get()
    if compat.is_torch_array(x):
        return x.detach().cpu().numpy()
    cpu = namespace(x).__array_namespace_info__().default_device()
    return np.asarray(compat.to_device(x, cpu))
