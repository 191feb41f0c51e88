# Working memory and interruption.

cdef enum:
    ALIGNMENT = 64


cdef class Scratch:
    """The owner of aligned allocations, which are freed with it."""

    cdef void** newest  # Each allocation starts with a link to the one before.

    cdef void* take(self, size_t size) except NULL:
        cdef void** start = <void**>PyMem_RawMalloc(size + sizeof(void*) + ALIGNMENT)
        if start == NULL:
            raise MemoryError(f"cannot allocate {size} bytes of working memory")
        start[0] = self.newest
        self.newest = start
        return <void*>((<uintptr_t>(start + 1) + ALIGNMENT - 1) & ~<uintptr_t>(ALIGNMENT - 1))

    cdef void* zeros(self, size_t size) except NULL:
        return memset(self.take(size), 0, size)

    def __dealloc__(self):
        cdef void** start
        while self.newest != NULL:
            start = self.newest
            self.newest = <void**>start[0]
            PyMem_RawFree(start)


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit * unit


# A thread's `events`, if it has any, are set when its work is no longer wanted.
polling = threading.local()


cdef int check_interruption() except -1:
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
        with gil:
            check_interruption()
    return 0


cdef inline cnp.ndarray frozen_array(
    int axes, Py_ssize_t rows, Py_ssize_t columns, int kind=cnp.NPY_DOUBLE,
):
    cdef cnp.npy_intp shape[2]
    shape[0], shape[1] = rows, columns
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(axes, shape, kind, False)
    cnp.PyArray_CLEARFLAGS(array, cnp.NPY_ARRAY_WRITEABLE)
    return array


cdef inline const double* doubles(cnp.ndarray array, Py_ssize_t size=-1) except NULL:
    """The entries of a contiguous float64 array. A memoryview would take ten times as long."""
    cdef bint plain = cnp.PyArray_TYPE(array) == cnp.NPY_DOUBLE and cnp.PyArray_ISCARRAY_RO(array)
    if not plain or 0 <= size != cnp.PyArray_SIZE(array):
        raise ValueError("expected a contiguous float64 array of the right size")
    return <double*>array.data
