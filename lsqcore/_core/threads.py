"""The thread count, and the one loop that runs Python tasks on threads.

OpenMP is avoided because GCC's runtime hangs in a forked child and Apple's compiler has none.
"""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from . import limits
from .capacity import processors

if TYPE_CHECKING:
    from concurrent.futures import Executor

Item = TypeVar("Item")
Result = TypeVar("Result")

_limit: int | None = None
_sharing = threading.local()


@cache
def _pool() -> Executor:
    """Threads start only when there is work for them, so the bound need not be tight."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(limits.MOST_THREADS, "lsqcore")


os.register_at_fork(after_in_child=_pool.cache_clear)


class threads:
    """Set the number of threads that lsqcore uses, for good or for a ``with`` block.

    The setting is shared by the whole process. It does not change results, and it leaves the
    threads of the BLAS alone. ``threadpoolctl.threadpool_limits`` sets it too, along with those of
    other libraries, or by itself under ``user_api="lsqcore"``.

    Parameters
    ----------
    n : int or None
        The number of threads, at most 1024. None restores the default: the processors that this
        process may run on, or a container's CPU quota or ``OMP_NUM_THREADS`` if that is less.
        joblib and Dask set the latter in their workers.

    Examples
    --------
    >>> with lsq.threads(1):
    ...     sol = lsq.lstsq([[1.0], [1.0]], [1.0, 3.0])
    """

    def __init__(self, n: int | None) -> None:
        global _limit
        if n is not None and not 1 <= operator.index(n) <= limits.MOST_THREADS:
            raise ValueError(
                f"the number of threads must be at least 1 and at most {limits.MOST_THREADS}, "
                f"not {n}"
            )
        self._before, _limit = _limit, n

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        global _limit
        _limit = self._before

    def __repr__(self) -> str:
        return f"threads({thread_count()})"


def thread_count() -> int:
    return _default_count() if _limit is None else _limit


def set_thread_count(n: int) -> None:
    """As `threads`, for a caller that will restore the setting by giving the old number again."""
    if n != thread_count():
        threads(None if n < 1 or n == _default_count() else min(n, limits.MOST_THREADS))


def _default_count() -> int:
    asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return max(1, min(processors(), int(asked))) if asked.isdecimal() else processors()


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

    changed = threading.Condition(threading.Lock())
    waiting: dict[int, Result] = {}
    errors: list[BaseException] = []
    claimed = collected = busy_helpers = 0

    def work() -> None:
        nonlocal claimed, collected
        _sharing.depth = getattr(_sharing, "depth", 0) + 1
        try:
            while True:
                with changed:
                    index, claimed = claimed, claimed + 1
                if index >= len(items):
                    return
                result = task(items[index])
                with changed:
                    waiting[index] = result
                    while collected in waiting:
                        collect(waiting.pop(collected))
                        collected += 1
        finally:
            _sharing.depth -= 1
            with changed:
                claimed = len(items)  # After an error, the others stop too.

    def help_out() -> None:
        nonlocal busy_helpers
        with changed:
            busy_helpers += 1
        try:
            work()
        except BaseException as error:
            errors.append(error)
        finally:
            with changed:
                busy_helpers -= 1
                changed.notify()

    futures = []
    try:
        # Python refuses new work once the main thread has ended. The caller then works alone.
        with suppress(RuntimeError):
            for _ in range(helpers):
                futures.append(_pool().submit(help_out))
        work()
    finally:
        with changed:
            claimed = len(items)
            changed.wait_for(lambda: not busy_helpers)
        for future in futures:
            future.cancel()
    if errors:
        raise errors[0]


def gather(
    task: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> list[Result]:
    results: list[Result] = []
    run(task, items, results.append, parallel)
    return results


def slices(count: int, size: int) -> list[slice]:
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]
