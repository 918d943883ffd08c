"""Running one function over many files on all cores."""

import os
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_LARGEST_BATCH = 128


def core_count() -> int:
    """The cores that this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def map_batches(
    function: Callable[[Sequence[Item]], Result],
    items: Sequence[Item],
    *,
    executor: Executor | None = None,
) -> Generator[Result, None, None]:
    """Yield `function(batch)` for consecutive batches of `items`, in order.

    Only a few batches run ahead of the consumer. `function` may run in another process, so it
    and its results must pickle: use a module's function, or a `functools.partial` of one.
    """
    if executor is None and len(items) <= 1:
        yield from ([function(items)] if items else [])
        return
    workers = core_count() if executor is None else 64
    size = max(1, min(_LARGEST_BATCH, len(items) // (8 * workers)))
    running: deque[Future[Result]] = deque()
    with _pool(executor) as pool:
        try:
            for first in range(0, len(items), size):
                running.append(pool.submit(function, items[first : first + size]))
                if len(running) > 4 * workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()


@contextmanager
def _pool(executor: Executor | None) -> Iterator[Executor]:
    if executor is not None:
        yield executor
        return
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"), ThreadPoolExecutor(core_count()) as pool:
        yield pool
