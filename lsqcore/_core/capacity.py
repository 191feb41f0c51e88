"""What this process can hold, and how many processors it may use."""

import math
import os
from functools import cache

from . import limits


def require_room(rows: int, columns: int) -> None:
    """Refuse a problem that needs rows × columns working matrices too large for this machine."""
    if rows * columns * limits.BYTES_PER_ENTRY <= limits.BUILT_CHUNK_BYTES:
        return
    if min(rows, columns) > limits.MOST_COLUMNS or rows * columns > limits.MOST_ENTRIES:
        raise ValueError(
            f"the problem is too large: it needs a dense {rows} × {columns} matrix, which "
            f"overflows LAPACK's integers (the limit is {limits.MOST_COLUMNS} columns); "
            "lstsq takes a sparse matrix or a LinearOperator of any size"
        )
    _require_memory(f"{rows} × {columns} summary", rows * columns * limits.BYTES_PER_ENTRY)


def has_room(order: int) -> bool:
    """Whether `require_room` would allow a dense factor of this order."""
    return order <= limits.MOST_COLUMNS and order**2 * limits.BYTES_PER_ENTRY <= physical_memory()


def require_output(*shape: int) -> None:
    _require_memory(f"result of shape {shape}", 8 * math.prod(shape))


def _require_memory(what: str, needed: int) -> None:
    if needed > limits.BUILT_CHUNK_BYTES and needed > (present := physical_memory()):
        raise MemoryError(
            f"the problem is too large: its {what} needs about {needed / 1e9:.1f} GB of memory, "
            f"and this process may use {present / 1e9:.1f} GB"
        )


@cache
def physical_memory() -> int:
    """In bytes: the machine's memory, or a container's limit if that is less."""
    import proclimits

    budget = proclimits.get_memory_budget()
    return budget.limit if budget else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def processors() -> int:
    """Those that this process may run on, or a container's quota if that is less."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(count or 1, _processor_quota())


@cache
def _processor_quota() -> int:
    import proclimits

    return math.ceil(proclimits.get_cpu_limit() or limits.MOST_THREADS)
