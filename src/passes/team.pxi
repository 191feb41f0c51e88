# Passes over one chunk, in pieces that a team of threads takes. The pieces and the order of their
# sum depend on the shape alone, so the result does not depend on the team.

@cython.final
@cython.no_gc
cdef class Team(Scratch):
    cdef Reader* leader
    cdef Reader* readers[MOST_PIECES]
    cdef Py_ssize_t size, pieces, rows, height
    cdef char* partial  # for each piece, `room` bytes for its sums
    cdef Py_ssize_t room
    cdef vec* lanes  # for each member
    cdef long failures

    # The job in hand.
    cdef Gram gram
    cdef dd* squares
    cdef const dd* X
    cdef Py_ssize_t n, k
    cdef int words
    cdef double* out
    cdef Py_ssize_t ld

    cdef Py_ssize_t seat(self, Py_ssize_t piece, Py_ssize_t member) noexcept nogil:
        """Limit a member's reader to a piece, and return its first row."""
        self.readers[member].rows = min(self.rows, (piece + 1) * self.height)
        return piece * self.height

    cdef bint summarize(self, Gram G, dd* squares) noexcept nogil:
        """Set a summary; return False if the rows need scaling or are not finite."""
        cdef Py_ssize_t piece, i, j
        cdef double* part
        self.gram, self.squares, self.failures = G, squares, 0
        run_pieces(summarize_piece, <void*>self, self.pieces, self.size)
        self.leader.rows = self.rows
        for piece in range(1, self.pieces):
            part = <double*>(self.partial + piece * self.room)
            add_pairs(squares, <dd*>part, G.columns)
            part += 2 * G.columns
            for i in range(G.n):
                j = i * (G.columns + 1)
                if G.words == 2:
                    add_pairs(<dd*>G.data + j, <dd*>part + j, G.columns - i)
                for j in range(j, (i + 1) * G.columns if G.words == 1 else 0):
                    G.data[j] += part[j]
        return not self.failures

    cdef void gradient(
        self, Py_ssize_t n, const dd* X, Py_ssize_t k, int words, double* sums,
    ) noexcept nogil:
        """As `add_gradient`."""
        cdef Py_ssize_t piece, i
        cdef double* part
        self.n, self.X, self.k, self.words = n, X, k, words
        run_pieces(gradient_piece, <void*>self, self.pieces, self.size)
        self.leader.rows = self.rows
        memcpy(sums, self.partial, (n + 1) * k * 3 * sizeof(double))
        for piece in range(1, self.pieces):
            part = <double*>(self.partial + piece * self.room)
            for i from 0 <= i < (n + 1) * k * 3 by 3:
                add_words(sums + i, part[i], part[i + 1], part[i + 2])

    cdef double sum_squares(
        self, Py_ssize_t n, const dd* x, Py_ssize_t step, Py_ssize_t column,
    ) noexcept nogil:
        """After a summary, the weighted ‖b − Ax‖² for a column b, or for zero if that is −1."""
        cdef Py_ssize_t piece
        cdef double total = 0
        self.n, self.X, self.ld, self.k = n, x, step, column
        run_pieces(squares_piece, <void*>self, self.pieces, self.size)
        self.leader.rows = self.rows
        for piece in range(self.pieces):
            total += (<double*>(self.partial + piece * self.room))[0]
        return total


cdef Team form_team(
    Reader* reader, Py_ssize_t n, Py_ssize_t k, double cost, Py_ssize_t threads, Py_ssize_t words,
):
    """A team for n × k gradients, and for summaries with `words` words in each column.

    `cost` is that of a row, in terms of the summary kernel.
    """
    cdef Team team = Team.__new__(Team)
    cdef Py_ssize_t i, pieces = 1, rows = reader.rows, sums = (n + 1) * k * 3
    cdef double most = min(rows * (cost + 8 * reader.columns) / PIECE_WORK, rows / PIECE_ROWS)
    while 2 * pieces <= min(most, MOST_PIECES):
        pieces *= 2
    team.leader, team.rows, team.pieces = reader, rows, pieces
    team.height = round_up((rows + pieces - 1) // pieces, UNROLL * LANES)
    team.size = hire(min(threads, pieces)) if threads > 1 and pieces > 1 else 1
    team.readers[0] = reader
    for i in range(1, team.size):
        team.readers[i] = copy_reader(&team.memory, reader)
    team.room = max(sums, (words + 2) * reader.columns if pieces > 1 else 0)
    team.room = round_up(team.room * sizeof(double), ALIGNMENT)
    team.partial = <char*>team.take(pieces * team.room + team.size * sums * sizeof(vec))
    team.lanes = <vec*>(team.partial + pieces * team.room)
    return team


cdef void summarize_piece(void* team, Py_ssize_t piece, Py_ssize_t member) noexcept nogil:
    cdef Gram G = (<Team>team).gram
    cdef dd* squares = (<Team>team).squares
    cdef Py_ssize_t start = (<Team>team).seat(piece, member)
    if piece:
        squares = <dd*>((<Team>team).partial + piece * (<Team>team).room)
        G.data = <double*>(squares + G.columns)
    if not sum_unscaled((<Team>team).readers[member], start, G, squares):
        fetch_and_add(&(<Team>team).failures, 1)


cdef void gradient_piece(void* team, Py_ssize_t piece, Py_ssize_t member) noexcept nogil:
    cdef Py_ssize_t n = (<Team>team).n, k = (<Team>team).k
    piece = (<Team>team).pieces - 1 - piece  # The summary has left the last rows in cache.
    add_gradient(
        (<Team>team).readers[member], (<Team>team).seat(piece, member), n, (<Team>team).X,
        k, (<Team>team).words, (<Team>team).lanes + member * (n + 1) * k * 3,
        <double*>((<Team>team).partial + piece * (<Team>team).room),
    )


cdef void squares_piece(void* team, Py_ssize_t piece, Py_ssize_t member) noexcept nogil:
    (<double*>((<Team>team).partial + piece * (<Team>team).room))[0] = sum_squares(
        (<Team>team).readers[member], (<Team>team).seat(piece, member), (<Team>team).n,
        (<Team>team).X, (<Team>team).ld, (<Team>team).k,
        (<Team>team).rows <= (<Team>team).leader.depth * LANES,
    )


cdef void residual_piece(void* team, Py_ssize_t piece, Py_ssize_t member) noexcept nogil:
    write_residuals(
        (<Team>team).readers[member], (<Team>team).seat(piece, member), (<Team>team).n,
        (<Team>team).X, (<Team>team).k, (<Team>team).words, (<Team>team).out, (<Team>team).ld,
    )


def summarize_unscaled(chunk, G, squares, exponents, Py_ssize_t threads):
    """Set the summary of a dense chunk; return False if it needs scaling or is not finite."""
    cdef Gram gram = as_gram(G)
    cdef Py_ssize_t n = gram.n
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents, summary_depth(n, gram.columns))
    cdef Team team = form_team(reader, 0, 0, n * (gram.columns - n / 2.0), threads, n * gram.words)
    cdef dd* totals = <dd*>doubles(squares, 2 * gram.columns)
    cdef bint good
    with nogil:
        good = team.summarize(gram, totals)
    return good


def gradient(
    chunk, const int[::1] exponents, const double[:, :, ::1] X, int words, double[:, :, ::1] sums,
    Py_ssize_t threads=0,
):
    """Set `sums` to AᵀWr above rᵀWr, in three words, for r = b − AX.

    A chunk that has only the columns of A stands for b = 0. The products are good to `words` words.
    Without `threads`, the chunk is one piece.
    """
    cdef Py_ssize_t n = X.shape[0], k = X.shape[1], columns = exponents.shape[0]
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents, cached_depth(columns, CACHE))
    cdef Team team = form_team(reader, n, k, 6 * n * k if threads else -INFINITY, threads, 0)
    with nogil:
        team.gradient(n, <dd*>&X[0, 0, 0], k, words, &sums[0, 0, 0])


@cython.boundscheck(False)  # There may be no columns.
def residuals(
    chunk, const int[::1] exponents, const double[:, :, ::1] X, double[:, :, :] out,
    Py_ssize_t threads=0,
):
    """Set `out`, k × rows × (1 or 2 words), to the transpose of b − AX for unweighted rows.

    Its last two axes must be contiguous.
    """
    cdef Py_ssize_t n = X.shape[0], k = X.shape[1]
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Reader* reader = read(&scratch.memory, chunk, exponents, cached_depth(n + 1, NEAR_CACHE if k > 2 else CACHE))
    cdef Team team = form_team(reader, 0, 0, 3 * n * k if threads else -INFINITY, threads, 0)
    team.n, team.X, team.k, team.words = n, <dd*>&X[0, 0, 0], k, out.shape[2]
    team.out, team.ld = &out[0, 0, 0], out.strides[0] // sizeof(double)
    with nogil:
        run_pieces(residual_piece, <void*>team, team.pieces, team.size)
