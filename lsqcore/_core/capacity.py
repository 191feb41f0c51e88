"""What this machine can hold."""

import math
import os

from . import limits


def require_room(rows: int, columns: int) -> None:
    """Refuse a problem that needs rows × columns working matrices too large for this machine."""
    if rows * columns * limits.BYTES_PER_ENTRY <= limits.BUILT_CHUNK_BYTES:
        return
    if min(rows, columns) > limits.MOST_COLUMNS or rows * columns > limits.MOST_ENTRIES:
        raise ValueError(
            f"the problem is too large: it needs a dense {rows} × {columns} matrix, which "
            f"overflows LAPACK's integers (the limit is {limits.MOST_COLUMNS} columns); "
            "an iterative solver such as scipy.sparse.linalg.lsmr may serve"
        )
    _require_memory(f"{rows} × {columns} summary", rows * columns * limits.BYTES_PER_ENTRY)


def require_output(*shape: int) -> None:
    _require_memory(f"result of shape {shape}", 8 * math.prod(shape))


def _require_memory(what: str, needed: int) -> None:
    if needed > limits.BUILT_CHUNK_BYTES and needed > (present := physical_memory()):
        raise MemoryError(
            f"the problem is too large: its {what} needs about {needed / 1e9:.1f} GB of memory, "
            f"and this machine has {present / 1e9:.1f} GB"
        )


def physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
