"""Compilation, loops and branches that mean the same in eager and in traced code."""

import dataclasses
import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec, TypeVar, dataclass_transform

import numpy as np

from steadyfit.backend.arrays import Array, is_jax, jax_support, surely, tracks_gradient

P = ParamSpec("P")
T = TypeVar("T")

RECORDS: list[type] = []  # those defined before JAX was first used


def static(default: Any = dataclasses.MISSING) -> Any:
    """A field of a `record` that holds no array."""
    return dataclasses.field(default=default, metadata={"static": True})


@dataclass_transform(frozen_default=True, field_specifiers=(static,))
def record(cls: type[T]) -> type[T]:
    """A frozen dataclass of arrays, which becomes a pytree once JAX is in use."""
    cls = dataclasses.dataclass(frozen=True, eq=False, repr=False)(cls)
    if "steadyfit.backend.jax_support" in sys.modules:
        jax_support().register(cls)
    else:
        RECORDS.append(cls)
    return cls


def quiet() -> np.errstate:
    """Silence NumPy's floating-point warnings: a failed problem is reported through `ok`."""
    return np.errstate(all="ignore")


def _first_array(value: Any) -> Any:
    while isinstance(value, tuple):
        value = value[0]
    return getattr(value, "ok", value)


def compiled(*fixed: str) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Run a function as one compiled program on JAX, and as it stands elsewhere.

    The first argument is an array, a tuple that starts with one, or a record with an array `ok`.
    `fixed` names the arguments that are not arrays.
    """

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        jitted = functools.cache(lambda: jax_support().jit(function, fixed))

        @functools.wraps(function)
        def run(*args: P.args, **kwargs: P.kwargs) -> T:
            chosen: Callable[P, T] = jitted() if is_jax(_first_array(args)) else function
            with np.errstate(all="ignore"):
                return chosen(*args, **kwargs)

        return run

    return decorate


def repeat(
    step: Callable[[Any, T], T],
    state: T,
    times: int,
    done: Callable[[T], Array] | None = None,
) -> T:
    """Apply `step(i, state)` for i below `times`.

    Once `done(state)` holds everywhere, further steps must be harmless: they are skipped where
    that costs no wait for a device.
    """
    if is_jax(_first_array(state)):
        result: T = jax_support().repeat(step, state, times, done)
        return result
    for i in range(times):
        if done is not None and surely(done(state)):
            break
        state = step(i, state)
    return state


def shortcut(allowed: Array, quick: Callable[[], T], careful: Callable[[], T]) -> T:
    """Run `careful`, which is always right, or `quick` where `allowed` holds everywhere."""
    if is_jax(allowed):
        result: T = jax_support().cond(allowed.all(), quick, careful)
        return result
    return quick() if surely(allowed) else careful()


def solution_of(
    equation: Callable[[Array], Array], solution: Array, inverse: Callable[[Array], Array]
) -> Array:
    """A known solution of a linear `equation(b) = 0`, which JAX then differentiates implicitly.

    `inverse` applies the inverse of the equation's matrix, which must be symmetric. How the
    solution and the inverse were computed has no part in any derivative.
    """
    return jax_support().solution_of(equation, solution, inverse) if is_jax(solution) else solution


def put_row(table: Array, i: Any, row: Array) -> Array:
    """The table (..., m, k) with row i replaced. The table itself may be overwritten."""
    if type(table) is not np.ndarray:
        if is_jax(table):
            return table.at[..., i, :].set(row)
        if tracks_gradient(row):  # PyTorch keeps the old table for its backward pass
            table = table.clone()
    table[..., i, :] = row
    return table


def rows_before(i: Any, *tables: Array) -> Sequence[Array]:
    """The rows before i of tables whose other rows are still zero, with or without those."""
    return tables if is_jax(tables[0]) else [table[..., : i or 1, :] for table in tables]
