# NumPy arrays, made and read through the C interface.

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


cdef cnp.ndarray array_of(const void* data, tuple shape, int kind=cnp.NPY_DOUBLE):
    """A new array with a copy of contiguous entries, or None for a null pointer."""
    cdef cnp.npy_intp sizes[3]
    cdef int axis
    if data == NULL:
        return None
    for axis in range(len(shape)):
        sizes[axis] = shape[axis]
    cdef cnp.ndarray array = cnp.PyArray_EMPTY(len(shape), sizes, kind, False)
    memcpy(array.data, data, cnp.PyArray_NBYTES(array))
    return array


cdef inline void* entries_of(cnp.ndarray array, int kind=cnp.NPY_DOUBLE) except? NULL:
    """The entries of a contiguous array of some type, or a null pointer for None."""
    if array is None:
        return NULL
    if not (cnp.PyArray_TYPE(array) == kind and cnp.PyArray_ISCARRAY_RO(array)):
        raise ValueError("expected a contiguous array of the right type")
    return array.data
