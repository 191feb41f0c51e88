# Threads for passes of at most a few milliseconds, where handing over the GIL would cost much of
# what a second core gains. Longer passes use the threads of _core/threads.py.
#
# The caller offers a job to some workers and starts on it at once. When no pieces are left it takes
# back the offers that are still open, so it never waits for a thread to wake.

ctypedef void (*Task)(void* context, Py_ssize_t piece, Py_ssize_t worker) noexcept nogil

cdef enum:
    IDLE, ASLEEP, OFFERED, RUNNING

ctypedef struct Worker:
    long state
    PyThread_type_lock alarm  # held, except to wake the worker
    char padding[112]  # Each has its own cache lines.

ctypedef struct Pool:
    long process, busy, claimed
    Py_ssize_t started, pieces
    Task task
    void* context
    Worker workers[MOST_PIECES]  # The first is the caller.

cdef Pool pool


cdef inline long peek(long* value) noexcept nogil:
    return fetch_and_add(value, 0)


cdef void take_pieces(Py_ssize_t worker) noexcept nogil:
    cdef Py_ssize_t piece = fetch_and_add(&pool.claimed, 1)
    while piece < pool.pieces:
        pool.task(pool.context, piece, worker)
        piece = fetch_and_add(&pool.claimed, 1)


cdef void serve(void* argument) noexcept nogil:
    cdef Worker* worker = <Worker*>argument
    while True:
        for _ in range(PATIENCE):
            if compare_and_swap(&worker.state, OFFERED, RUNNING):
                take_pieces(worker - pool.workers)
                compare_and_swap(&worker.state, RUNNING, IDLE)
                break
            sched_yield()
        else:
            if compare_and_swap(&worker.state, IDLE, ASLEEP):
                PyThread_acquire_lock(worker.alarm, WAIT_LOCK)


cdef inline Py_ssize_t start_workers(Py_ssize_t wanted) noexcept nogil:
    """See that there are so many workers, the caller included; return how many there can be."""
    wanted = min(wanted, <Py_ssize_t>MOST_PIECES)
    return wanted if pool.started >= wanted and pool.process == getpid() else add_workers(wanted)


cdef Py_ssize_t add_workers(Py_ssize_t size) noexcept with gil:
    """The GIL keeps two callers from doing this at once."""
    cdef Worker* worker
    if pool.process != getpid():  # A forked child has none of its parent's threads.
        memset(&pool, 0, sizeof(pool))
        pool.process, pool.started = getpid(), 1
    while pool.started < size:
        worker = &pool.workers[pool.started]
        worker.alarm = worker.alarm if worker.alarm else PyThread_allocate_lock()
        if not worker.alarm:
            break
        PyThread_acquire_lock(worker.alarm, NOWAIT_LOCK)
        if PyThread_start_new_thread(serve, worker) == -1:
            break
        pool.started += 1
    return min(size, pool.started)


cdef void run_pieces(Task task, void* context, Py_ssize_t pieces, Py_ssize_t size) noexcept nogil:
    """Run every piece on so many workers, or alone if another caller has the workers."""
    cdef Py_ssize_t i
    cdef Worker* worker
    if size == 1 or not compare_and_swap(&pool.busy, False, True):
        for i in range(pieces):
            task(context, i, 0)
        return
    pool.task, pool.context, pool.pieces, pool.claimed = task, context, pieces, 0
    for i in range(1, size):
        worker = &pool.workers[i]
        if not compare_and_swap(&worker.state, IDLE, OFFERED):
            compare_and_swap(&worker.state, ASLEEP, OFFERED)
            PyThread_release_lock(worker.alarm)
    take_pieces(0)
    for i in range(1, size):
        compare_and_swap(&pool.workers[i].state, OFFERED, IDLE)
        while peek(&pool.workers[i].state) == RUNNING:
            sched_yield()
    compare_and_swap(&pool.busy, True, False)
