# Leave-one-out errors along a ridge path.

@cython.boundscheck(False)  # The rank may be zero.
def sum_path(
    chunk, const int[::1] exponents, const double[:, :, ::1] X, const double[:, :, ::1] root,
    const double[:, ::1] keep, const double[:, :, ::1] moves, const double[::1] least_room,
):
    """For each ridge value i, sum the squares of r = b − AX + Q·moves[i] and of r/(1 − Q²·keep[i]).

    Q is √W·A times the transpose of `root`, whose last axis has one word or two. Returns the sums,
    2 × values × k, and a mask of the rows left out of the second because 1 − leverage is below
    `least_room[i]`.
    """
    cdef Py_ssize_t n = X.shape[0], k = X.shape[1], rank = root.shape[0], values = keep.shape[0]
    cdef Py_ssize_t start = 0, rows, v, u, i, c
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents, UNROLL)
    cdef unsigned char[:, ::1] doubts = np.zeros((values, reader.rows), np.uint8)
    cdef vec* Q = <vec*>scratch.take((rank + HALF) * UNROLL * sizeof(vec))
    cdef vec* hats = <vec*>scratch.take((values + HALF) * UNROLL * sizeof(vec))
    cdef vec* shifts = <vec*>scratch.take((values * k + HALF) * UNROLL * sizeof(vec))
    cdef vec* sums = <vec*>scratch.zeros(2 * values * k * sizeof(vec))
    cdef vec residual, clear
    cdef Residual r
    cdef Block b
    cdef Columns A
    with nogil:
        while start < reader.rows:
            rows = load_weighted(reader, start)
            A = columns_in(reader.block)
            if root.shape[2] == 1:
                project_block(reader.block.hi, reader.block.stride, n, &root[0, 0, 0], rank, Q)
            for c in range(rank if root.shape[2] == 2 else 0):
                form_residual(A, n, NULL, <dd*>&root[c, 0, 0], 1, &r, NULL)
                for u in range(UNROLL):
                    Q[c * UNROLL + u] = -r.hi[u]
            project_block(Q, UNROLL, rank, &moves[0, 0, 0], values * k, shifts)
            for v in range(rank * UNROLL):
                Q[v] = Q[v] * Q[v]
            project_block(Q, UNROLL, rank, &keep[0, 0], values, hats)
            for v in range(values * UNROLL):
                clear = vmin(hats[v] - splat(1 - least_room[v // UNROLL]), splat(0))
                hats[v] = vkeep(splat(1) / (splat(1) - hats[v]), clear)
                if vsum(vkeep(splat(1), clear)) < LANES:
                    for i in range(min(<Py_ssize_t>LANES, rows - v % UNROLL * LANES)):
                        doubts[v // UNROLL, start + v % UNROLL * LANES + i] = lane(clear, i) == 0
            for c in range(k):
                b = from_column(reader.block, n + c)
                form_residual(A, n, &b, <dd*>&X[0, c, 0], k, &r, NULL)
                for i in range(values):
                    v = i * k + c
                    for u in range(UNROLL):
                        residual = r.hi[u] + shifts[v * UNROLL + u]
                        sums[v] = vfma(residual, residual, sums[v])
                        residual = residual * hats[i * UNROLL + u]
                        sums[values * k + v] = vfma(residual, residual, sums[values * k + v])
            start += rows
    totals = np.array([vsum(sums[v]) for v in range(2 * values * k)])
    return totals.reshape(2, values, k), doubts.base
