# Jobs that take long enough to need Ctrl-C. They run on Python's threads, which can be cancelled.

ctypedef int (*LongTask)(void* context, Py_ssize_t piece) except -1 nogil

ctypedef struct Threads:
    # What a solver may use. Results never depend on it.
    Py_ssize_t count
    PyObject* gather  # a function that calls a Python task for each of some items


cdef inline Threads one_thread() noexcept nogil:
    return Threads(1, NULL)


@cython.final
cdef class LongJob:
    """A compiled task as a Python function of the piece."""

    cdef LongTask task
    cdef void* context
    cdef long running

    def __call__(self, Py_ssize_t piece):
        cdef LongTask task = self.task
        if task == NULL:
            return
        fetch_and_add(&self.running, 1)
        try:
            with nogil:
                task(self.context, piece)
        finally:
            fetch_and_add(&self.running, -1)

    cdef void close(self) noexcept:
        """Wait for the pieces that an interruption has left running, as they use the context."""
        self.task = NULL
        with nogil:
            while peek(&self.running):
                sched_yield()


cdef int run_tasks(
    Threads threads, LongTask task, void* context, Py_ssize_t pieces,
) except -1 nogil:
    cdef Py_ssize_t piece
    if pieces > 1 and threads.count > 1:
        return gather_tasks(threads.gather, task, context, pieces)
    for piece in range(pieces):
        task(context, piece)
    return 0


cdef int gather_tasks(
    PyObject* gather, LongTask task, void* context, Py_ssize_t pieces,
) except -1 with gil:
    cdef LongJob job = LongJob.__new__(LongJob)
    job.task, job.context = task, context
    try:
        (<object>gather)(job, range(pieces))
    finally:
        job.close()
    return 0


cdef inline Py_ssize_t task_size(Py_ssize_t count, double cost, Py_ssize_t unit) noexcept nogil:
    """How many of `count` items, of `cost` terms each, make a task. It is a multiple of `unit`."""
    cdef double items = max(<double>count / TASKS, LEAST_TASK_WORK / max(cost, 1))
    return round_up(<Py_ssize_t>items + 1, unit)


cdef inline Py_ssize_t count_tasks(Py_ssize_t count, Py_ssize_t size) noexcept nogil:
    return (count + size - 1) // size
