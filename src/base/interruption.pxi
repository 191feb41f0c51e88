# Ctrl-C in long kernels.

# A thread's `events`, if it has any, are set when its work is no longer wanted.
polling = threading.local()

# This is set on a thread while it serves a caller that cannot take an exception, as numba's code.
cdef Py_tss_t* uninterruptible = PyThread_tss_alloc()
if uninterruptible == NULL or PyThread_tss_create(uninterruptible):
    raise MemoryError


cdef int check_interruption() except -1 with gil:
    PyErr_CheckSignals()
    for event in getattr(polling, "events", ()):
        if event.is_set():
            raise CancelledError
    return 0


cdef inline int poll(double* work, double done) except -1 nogil:
    """Count multiply-adds, and look for Ctrl-C after every few hundredths of a second of them."""
    work[0] += done
    if work[0] > 5e7:
        work[0] = 0
        if not PyThread_tss_get(uninterruptible):
            check_interruption()
    return 0
