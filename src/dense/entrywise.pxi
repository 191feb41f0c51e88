# Arithmetic on arrays of pairs, entry by entry, with NumPy's broadcasting.

ctypedef struct Operand:
    # An array seen with four axes, the last of which has the words. Steps are in bytes.
    const char* data
    Py_ssize_t steps[4]


cdef Operand as_operand(cnp.ndarray array) except *:
    cdef Operand operand
    cdef int axis, own
    if cnp.PyArray_TYPE(array) != cnp.NPY_DOUBLE or array.ndim > 4:
        raise ValueError("expected float64 pairs with at most four axes")
    operand.data = array.data
    for axis in range(4):
        own = array.ndim - 4 + axis
        operand.steps[axis] = array.strides[own] if own >= 0 and array.shape[own] > 1 else 0
    return operand


cdef inline dd pair_at(Operand* a, Py_ssize_t i, Py_ssize_t j, Py_ssize_t c) noexcept nogil:
    cdef const char* entry = a.data + i * a.steps[0] + j * a.steps[1] + c * a.steps[2]
    return dd((<double*>entry)[0], (<double*>(entry + a.steps[3]))[0])


cdef cnp.ndarray combine_pairs(a, b, c, bint divides):
    """a/b, or else a·b + c."""
    cdef Operand x = as_operand(a), y = as_operand(b), z = as_operand(c)
    cdef cnp.broadcast whole = cnp.PyArray_MultiIterNew3(a, b, c)
    cdef cnp.ndarray result = cnp.PyArray_EMPTY(whole.nd, whole.dimensions, cnp.NPY_DOUBLE, False)
    cdef Py_ssize_t i, j, p
    cdef Py_ssize_t[3] shape = [1, 1, 1]
    cdef dd* out = <dd*>result.data
    for i in range(result.ndim - 1):
        shape[4 - result.ndim + i] = result.shape[i]
    with nogil:
        for i in range(shape[0]):
            for j in range(shape[1]):
                if divides:
                    for p in range(shape[2]):
                        out[p] = divide(pair_at(&x, i, j, p), pair_at(&y, i, j, p))
                else:
                    for p in range(shape[2]):
                        out[p] = multiply_add(
                            pair_at(&x, i, j, p), pair_at(&y, i, j, p), pair_at(&z, i, j, p)
                        )
                out += shape[2]
    return result


def multiply_add_pairs(a, b, c):
    """Return a·b + c."""
    return combine_pairs(a, b, c, False)


def divide_pairs(a, b):
    """Return a/b."""
    return combine_pairs(a, b, b, True)
