"""Long kernels on several threads, which all stop when one of them is interrupted."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

from . import native
from .threads import gather, spare_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


def gather_cancellable(
    task: Callable[[Item], Result], items: Sequence[Item], parallel: bool = True
) -> list[Result]:
    """`gather`, for tasks that cannot be cut short enough for a prompt Ctrl-C.

    Only the main thread sees a signal. The kernels on the others look at an event instead.
    """
    if len(items) <= 1:
        return gather(task, items)
    cancelled, polling = threading.Event(), native.kernels.polling

    def run(item: Item) -> Any:
        outer = getattr(polling, "events", ())
        polling.events = (*outer, cancelled)
        try:
            return task(item)
        except BaseException as error:
            if isinstance(error, CancelledError) and cancelled.is_set():
                return None  # The error that set the event is the one to be raised.
            cancelled.set()
            raise
        finally:
            polling.events = outer

    try:
        return gather(run, items, parallel)
    finally:
        cancelled.set()  # The caller may have been interrupted while it waited for the others.


# What the compiled solver needs to use these threads.
THREADING = spare_threads, gather_cancellable
