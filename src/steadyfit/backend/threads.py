"""Chunks on all cores. NumPy walks a batch serially, but releases the interpreter while it does."""

import functools
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np

from steadyfit.backend.arrays import Array, Shape, is_numpy, namespace
from steadyfit.backend.layout import batch_last

T = TypeVar("T")
R = TypeVar("R")

_FEW = 8
_SMALL_PRODUCT = 400
_thread = threading.local()

# glibc returns freed memory to the system above a threshold, which rises to the largest block freed
# so far. Without this block, which is never touched, every large temporary is paged in anew.
np.empty(30 << 20, dtype=np.uint8)


def cores() -> int:
    """The cores that this process may use, at most OMP_NUM_THREADS where that is set."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed or 1, int(limit))) if limit.isdigit() else allowed or 1


class _Blas:
    """Holds BLAS to one thread while any pool runs. That setting is shared by the process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._limit: Any = None

    @functools.cached_property
    def _controller(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @functools.cached_property
    def has_small_kernels(self) -> bool:
        """Whether this is an OpenBLAS for AVX-512, which multiplies small matrices in place."""
        kernels = {library.get("architecture") for library in self._controller.info()}
        return bool(kernels & {"SkylakeX", "Cooperlake", "SapphireRapids"})

    @contextmanager
    def single_threaded(self) -> Iterator[None]:
        with self._lock:
            if self._users == 0:
                self._limit = self._controller.limit(limits=1, user_api="blas")
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if self._users == 0:
                    self._limit.restore_original_limits()


blas = _Blas()


def small_products(size: int) -> AbstractContextManager[None]:
    """For work on all cores that alternates with products of square matrices of this size.

    Once woken, BLAS's threads keep the cores busy for a while. Small products gain less than that.
    """
    return blas.single_threaded() if size <= _SMALL_PRODUCT else nullcontext()


def free_cores() -> int:
    """Those that this thread may spread its work over."""
    return 1 if getattr(_thread, "is_worker", False) else cores()


def _as_worker(function: Callable[[T], R], item: T) -> R:
    _thread.is_worker = True
    return function(item)


def results(futures: Iterable[Future[R]], workers: int) -> Iterator[R]:
    """In order, drawing only a few futures ahead of the reader. Those left over are cancelled."""
    running: deque[Future[R]] = deque()
    try:
        for future in futures:
            running.append(future)
            if len(running) > 3 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            if hasattr(future, "cancel"):  # a user's executor need not offer it
                future.cancel()


def map_threads(function: Callable[[T], R], items: Iterable[T], workers: int) -> Iterator[R]:
    """`map` on a pool of threads: in order, and only a few items ahead of the reader."""
    with blas.single_threaded():
        pool = ThreadPoolExecutor(workers, thread_name_prefix="steadyfit")
        try:
            yield from results((pool.submit(_as_worker, function, i) for i in items), workers)
        finally:
            pool.shutdown(cancel_futures=True)


def map_chunks(
    function: Callable[..., Sequence[Array]], arrays: Sequence[Array | None], *, size: int
) -> Sequence[Array]:
    """`function(*arrays)`, on NumPy in chunks of about `size` along the arrays' first axis."""
    first = arrays[0]
    assert first is not None
    total = first.shape[0]
    if not is_numpy(first) or total <= min(max(size, 1), _FEW):
        return function(*arrays)
    if total <= size:  # BLAS's own threads cost small matrices more than they gain
        with blas.single_threaded():
            return function(*arrays)
    workers = free_cores()
    # Equal chunks, in a multiple of the workers, let all of them finish together.
    count = min(total, -(-total // (max(size, 1) * workers)) * workers)
    edges = [total * i // count for i in range(count + 1)]

    def run(i: int) -> Sequence[Array]:
        with np.errstate(all="ignore"):
            return function(*(a if a is None else a[edges[i] : edges[i + 1]] for a in arrays))

    parts = map(run, range(count)) if workers == 1 else map_threads(run, range(count), workers)
    outputs: list[Array] = []
    for i, part in enumerate(parts):
        outputs = outputs or [np.empty_like(a, shape=(total, *a.shape[1:])) for a in part]
        for output, a in zip(outputs, part, strict=True):
            output[edges[i] : edges[i + 1]] = a
    return outputs


def map_problems(
    function: Callable[..., Sequence[Array]], arrays: Sequence[Array], batch: Shape, *, size: int
) -> list[Array]:
    """`map_chunks` for small arrays (*batch, ...). It passes one batch axis, stored last."""
    xp = namespace(arrays[0])
    flat = [xp.reshape(a, (math.prod(batch), *a.shape[len(batch) :])) for a in arrays]
    found = map_chunks(lambda *parts: function(*map(batch_last, parts)), flat, size=size)
    return [xp.reshape(a, (*batch, *a.shape[1:])) for a in found]
