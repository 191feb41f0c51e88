# Working memory that can be taken without the GIL.
#
# A workspace hands out aligned arrays from a block that its owner supplies, and borrows more from
# the heap when that runs out. Arrays are given back in the reverse order: a copy of the struct is a
# mark, and `rewind` frees all that was taken since.

cdef enum:
    ALIGNMENT = 64
    # The least that is borrowed at once. A larger array gets a block of its own.
    BORROWED_BYTES = 1 << 16
    # Touching a larger block for the first time, page by page, takes as long as a pass over it.
    HUGE_BYTES = 1 << 22
    # What an entry point sets aside on its stack, which is enough for a small problem.
    STACK_BYTES = 1 << 15

ctypedef struct Loan:
    # The start of a borrowed block. It may also keep a Python object alive.
    void* earlier
    PyObject* held

ctypedef struct Workspace:
    char* free
    char* end
    Loan* loans


cdef inline Py_ssize_t round_up(Py_ssize_t count, Py_ssize_t unit) noexcept nogil:
    return (count + unit - 1) // unit * unit


cdef inline char* aligned(void* address) noexcept nogil:
    return <char*>((<uintptr_t>address + ALIGNMENT - 1) & ~<uintptr_t>(ALIGNMENT - 1))


cdef inline Workspace workspace_in(void* block, size_t size) noexcept nogil:
    """A workspace that starts in a block, which may be null."""
    if size < ALIGNMENT or SANITIZED:  # The sanitizer puts a gap around each borrowed array.
        return Workspace(NULL, NULL, NULL)
    return Workspace(aligned(block), <char*>block + size, NULL)


cdef inline void* take(Workspace* memory, size_t size) except NULL nogil:
    cdef char* start = memory.free
    cdef size_t padded = (size + ALIGNMENT - 1) & ~<size_t>(ALIGNMENT - 1)
    if padded >= <size_t>(memory.end - start):
        return borrow(memory, size)
    memory.free += padded
    return start


cdef inline void* allocate_bytes(size_t size) except NULL nogil:
    """A block from the heap, for `PyMem_RawFree`."""
    cdef void* block = PyMem_RawMalloc(size)
    if block == NULL:
        refuse_allocation(size)
    if size >= HUGE_BYTES:
        advise_huge_pages(block, size)
    return block


cdef int refuse_allocation(size_t size) except -1 with gil:
    raise MemoryError(f"cannot allocate {size} bytes of working memory")


cdef void* borrow(Workspace* memory, size_t size) except NULL nogil:
    """Take an array from a new block. What is left of a small block serves the next arrays."""
    cdef bint shared = size < BORROWED_BYTES // 2 and not SANITIZED
    cdef size_t total = BORROWED_BYTES if shared else size + sizeof(Loan) + ALIGNMENT
    cdef Loan* loan = <Loan*>allocate_bytes(total)
    loan[0] = Loan(memory.loans, NULL)
    memory.loans = loan
    cdef char* start = aligned(loan + 1)
    if shared:
        memory.free, memory.end = aligned(start + size), <char*>loan + total
    return start


cdef int reserve(Workspace* memory, size_t size) except -1 nogil:
    """Have the next arrays come from one block, whose pages are then used again and again."""
    if size > <size_t>(memory.end - memory.free) and not SANITIZED:
        memory.free = <char*>borrow(memory, max(size, <size_t>BORROWED_BYTES))
        memory.end = memory.free + size
    return 0


cdef int hold(Workspace* memory, object owner) except -1:
    """Keep an object, and so its buffers, alive until the workspace is rewound."""
    cdef Loan* loan = <Loan*>PyMem_RawMalloc(sizeof(Loan))
    if loan == NULL:
        raise MemoryError
    Py_INCREF(owner)
    loan[0] = Loan(memory.loans, <PyObject*>owner)
    memory.loans = loan
    return 0


cdef inline void rewind(Workspace* memory, Workspace mark) noexcept nogil:
    if memory.loans != mark.loans:
        repay(memory, mark.loans)
    memory[0] = mark


cdef void repay(Workspace* memory, Loan* last_kept) noexcept nogil:
    cdef Loan* loan
    while memory.loans != last_kept:
        loan = memory.loans
        memory.loans = <Loan*>loan.earlier
        if loan.held:
            let_go(loan.held)
        PyMem_RawFree(loan)


cdef void let_go(PyObject* held) noexcept with gil:
    Py_XDECREF(held)


cdef inline void close_workspace(Workspace* memory) noexcept nogil:
    rewind(memory, Workspace(NULL, NULL, NULL))


cdef inline void* take_zeros(Workspace* memory, size_t size) except NULL nogil:
    return memset(take(memory, size), 0, size)


cdef inline void* take_copy(Workspace* memory, const void* source, size_t size) except NULL nogil:
    return memcpy(take(memory, size), source, size)


cdef inline double* take_doubles(Workspace* memory, Py_ssize_t count) except NULL nogil:
    return <double*>take(memory, count * sizeof(double))


cdef inline dd* take_pairs(Workspace* memory, Py_ssize_t count) except NULL nogil:
    return <dd*>take(memory, count * sizeof(dd))


cdef inline vec* take_vectors(Workspace* memory, Py_ssize_t count) except NULL nogil:
    return <vec*>take(memory, count * sizeof(vec))


cdef inline int* take_ints(Workspace* memory, Py_ssize_t count) except NULL nogil:
    return <int*>take(memory, count * sizeof(int))


cdef inline Py_ssize_t* take_indices(Workspace* memory, Py_ssize_t count) except NULL nogil:
    return <Py_ssize_t*>take(memory, count * sizeof(Py_ssize_t))


cdef class Scratch:
    """The owner of a workspace, for a kernel that is called from Python."""

    cdef Workspace memory

    cdef void* take(self, size_t size) except NULL:
        return take(&self.memory, size)

    cdef void* zeros(self, size_t size) except NULL:
        return take_zeros(&self.memory, size)

    def __dealloc__(self):
        close_workspace(&self.memory)
