"""An estimator's parameter: a number, one value a problem, or a rule that computes those."""

import difflib
import numbers
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np

from steadyfit.backend.arrays import (
    Array,
    device,
    is_numpy,
    is_traced,
    like,
    namespace,
    on_host,
    surely,
    to_host,
)
from steadyfit.backend.control import quiet
from steadyfit.core.decomposition import Decomposition
from steadyfit.core.inputs import as_real
from steadyfit.core.pooling import watching_for_pooling

Estimator = TypeVar("Estimator", bound=Callable[..., Any])

CONVERTING: list[Callable[..., Any]] = []
_OUT_OF_RANGE = " If the squares of the data leave the range of their type, change their units."


def converts_parameters(estimator: Estimator) -> Estimator:
    """Mark an estimator that reads its parameters through `per_problem`.

    `path` leaves its grid on the host, where the values can be checked and counted for free.
    """
    CONVERTING.append(estimator)
    return estimator


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """The message for a name that does not exist, with the nearest one that does."""
    names = list(known)
    by_lower_case = {each.lower(): each for each in names}
    typed = str(name).lower()
    swapped = [each for each in by_lower_case if sorted(each) == sorted(typed)]
    near = difflib.get_close_matches(typed, swapped or by_lower_case, n=1)
    hint = f" Did you mean {by_lower_case[near[0]]!r}?" if near else ""
    return f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}."


def whole_number(name: str, value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}.")
    if not least <= int(value) <= most:
        raise ValueError(f"{name} must be from {least} to {most:,}, not {value}.")
    return int(value)


def check_traceable(dec: Decomposition, value: Array, name: str) -> None:
    if is_traced(value) and is_numpy(dec.ok):
        raise TypeError(f"{name} is traced by JAX, so the data must be too. Use jnp.asarray(X).")


def per_problem(
    dec: Decomposition, value: Any, name: str, must_be: str, valid: Callable[[Array], Array]
) -> Array:
    """A parameter in the data's float type and batch shape, NaN where it is not `valid`.

    A bad value raises if the caller gave it and it can be read for free, or if there is only one
    problem. `must_be` says in words what `valid` tests. Where X explains nothing of y, a rule's
    0/0 is taken for 0: the slopes are 0 whatever the parameter.
    """
    if type(value) in (int, float) and valid(np.float64(value)):
        template = dec.draft.F
        return dec.xp.full(dec.shape, float(value), dtype=template.dtype, device=device(template))
    from_rule = callable(value)
    if from_rule:
        with quiet(), watching_for_pooling():
            value = value(dec)
    if isinstance(value, str | bool) or value is None:
        raise TypeError(f"{name} must be {must_be}, one such value a problem, or a function.")
    plain_number = type(value) in (int, float)
    value = as_real(value, name)
    if from_rule and not plain_number:
        _check_rule_shape(dec, tuple(value.shape), name)
    _check_fits_batch(dec, tuple(value.shape), name)
    check_traceable(dec, value, name)
    if from_rule:
        value = _without_zero_over_zero(dec, like(value, dec.draft.F))

    if (on_host(value) and not from_rule) or (dec.is_single and not is_traced(value)):
        seen = to_host(value)
        with quiet():
            bad = seen[~valid(seen.astype(float))]
        if bad.size:
            source = f"The rule for {name} gave" if from_rule else "Got"
            hint = _OUT_OF_RANGE if from_rule and np.isnan(bad.flat[0]) else ""
            raise ValueError(f"{name} must be {must_be}. {source} {bad.flat[0]}.{hint}")
    value = like(value, dec.draft.F)
    xp = namespace(value)
    with quiet():
        value = xp.where(valid(value), value, xp.nan)
    return value if value.shape == dec.shape else xp.broadcast_to(value, dec.shape)


def _without_zero_over_zero(dec: Decomposition, value: Array) -> Array:
    xp = dec.xp
    defined = ~xp.isnan(value)
    if surely(defined):
        return value
    return xp.where(defined | xp.any(dec.uty != 0, axis=-1), value, 0.0)


def _check_rule_shape(dec: Decomposition, shape: tuple[int, ...], name: str) -> None:
    if shape != dec.shape:
        raise ValueError(
            f"The rule for {name} returned shape {shape}, but must return one value "
            f"a problem: shape {dec.shape}. Reduce over the directions only, with axis=-1."
        )


def _check_fits_batch(dec: Decomposition, shape: tuple[int, ...], name: str) -> None:
    if not fits(shape, dec.shape):
        raise ValueError(
            f"{name} has shape {shape}, but the batch has shape {dec.shape} and takes one value a "
            f"problem. To try several values on each, use path(estimator, dec, {name}=values)."
        )


def fits(shape: tuple[int, ...], target: tuple[int, ...]) -> bool:
    """Whether a shape broadcasts to the target without enlarging it."""
    try:
        return not shape or shape == target or np.broadcast_shapes(shape, target) == target
    except ValueError:
        return False


def _is_count(value: Array) -> Array:
    xp = namespace(value)
    return (value >= 0) & (value == xp.floor(value))


def count_per_problem(dec: Decomposition, value: Any, name: str) -> Array:
    """`per_problem` for a whole number."""
    return per_problem(dec, value, name, "a whole number of at least 0", _is_count)
