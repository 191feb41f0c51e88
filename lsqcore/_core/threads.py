"""The thread count, and the one loop that runs Python tasks on threads.

OpenMP is avoided because GCC's runtime hangs in a forked child and Apple's compiler has none.
"""

import operator
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: int | None = None
_pool: ThreadPoolExecutor
_sharing = threading.local()


def _new_pool() -> None:
    """Threads start only when there is work for them, so the bound need not be tight."""
    global _pool
    _pool = ThreadPoolExecutor(256, "lsqcore")


_new_pool()
os.register_at_fork(after_in_child=_new_pool)


class threads:
    """Set the number of threads that lsqcore uses, for good or for a ``with`` block.

    The setting is shared by the whole process. It does not change results, and it leaves the
    threads of the BLAS alone.

    Parameters
    ----------
    n : int or None
        The number of threads. None restores the default: the processors that this process may run
        on, or ``OMP_NUM_THREADS`` if that is less. joblib and Dask set it in their workers.

    Examples
    --------
    >>> with lsq.threads(1):
    ...     sol = lsq.lstsq([[1.0], [1.0]], [1.0, 3.0])
    """

    def __init__(self, n: int | None) -> None:
        global _limit
        if n is not None and operator.index(n) < 1:
            raise ValueError(f"the number of threads must be at least 1, not {n}")
        self._before, _limit = _limit, n

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        global _limit
        _limit = self._before

    def __repr__(self) -> str:
        return f"threads({thread_count()})"


def thread_count() -> int:
    if _limit is not None:
        return _limit
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(count or 1, int(asked))) if asked.isdecimal() else count or 1


def spare_threads() -> int:
    """The threads that one kernel may use: all of them, unless `run` is keeping them busy."""
    return 1 if getattr(_sharing, "depth", 0) else thread_count()


def run(
    task: Callable[[Item], Result],
    items: Sequence[Item],
    collect: Callable[[Result], object] = lambda result: None,
    parallel: bool = True,
) -> None:
    """Call `task` on each item, and `collect` on each result in the order of the items.

    The caller works too, so it sees Ctrl-C between tasks, and a task may call `run` itself.
    """
    helpers = min(thread_count(), len(items)) - 1 if parallel and len(items) > 1 else 0
    if not helpers:
        for item in items:
            collect(task(item))
        return

    lock = threading.Lock()
    waiting: dict[int, Result] = {}
    claimed = collected = 0

    def work() -> None:
        nonlocal claimed, collected
        _sharing.depth = getattr(_sharing, "depth", 0) + 1
        try:
            while True:
                with lock:
                    index, claimed = claimed, claimed + 1
                if index >= len(items):
                    return
                result = task(items[index])
                with lock:
                    waiting[index] = result
                    while collected in waiting:
                        collect(waiting.pop(collected))
                        collected += 1
        finally:
            _sharing.depth -= 1
            with lock:
                claimed = len(items)  # After an error, the others stop too.

    futures = [_pool.submit(work) for _ in range(helpers)]
    try:
        work()
    finally:
        started = [future for future in futures if not future.cancel()]
        wait(started)
    for future in started:
        future.result()


def gather(
    task: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> list[Result]:
    results: list[Result] = []
    run(task, items, results.append, parallel)
    return results


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
