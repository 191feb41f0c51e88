# Bounded least squares in float64 on the columns themselves (Lawson and Hanson 1974; Stark and
# Parker 1995), to find the free variables of a problem without its n × n summary.
#
# The free columns are kept as QR, by Gram–Schmidt and Givens rotations, and the residual as
# Qz + rest, where `rest` is orthogonal to Q. Freeing or fixing a variable takes O(m²) operations.

cdef inline double dot_vectors(const vec* a, const vec* b, Py_ssize_t count) noexcept nogil:
    cdef vec s = splat(0), t = a[count - 1] * b[count - 1] if count % 2 else splat(0)
    cdef Py_ssize_t v
    for v from 0 <= v < count - 1 by 2:
        s, t = vfma(a[v], b[v], s), vfma(a[v + 1], b[v + 1], t)
    return vsum(s + t)


cdef inline void add_vectors(vec* y, double alpha, const vec* x, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t v
    for v in range(count):
        y[v] = vfma(splat(alpha), x[v], y[v])


cdef class FloatBounds(Scratch):
    cdef Py_ssize_t m, n, f, height  # The last is the number of vectors in a column.
    cdef vec* A  # with unit columns
    cdef vec* Q
    cdef vec* R  # by columns
    cdef vec* rest
    cdef vec* step
    cdef double* z
    cdef double* x
    cdef double* lower
    cdef double* upper
    cdef double* priorities  # If not null, they multiply the slopes, and there is no shortlist.
    cdef double* scores
    cdef Py_ssize_t* free
    cdef Py_ssize_t* shortlist
    cdef Py_ssize_t listed
    cdef signed char* state
    cdef double noise, bar, work

    cdef int allocate(self, Py_ssize_t m, Py_ssize_t n) except -1:
        cdef Py_ssize_t height = round_up(m, LANES) // LANES, most = min(m, n)  # free variables
        self.m, self.n, self.height = m, n, height
        self.A = <vec*>self.take(
            (n + 2 * most + 2) * height * sizeof(vec) + (2 * m + 5 * n) * sizeof(double) + n
        )
        self.Q = self.A + n * height
        self.R = self.Q + most * height
        self.rest = self.R + most * height
        self.step = self.rest + height
        self.z = <double*>(self.step + height)
        self.x = self.z + m
        self.lower = self.x + n
        self.upper = self.lower + n
        self.scores = self.upper + n
        self.free = <Py_ssize_t*>(self.scores + n)
        self.shortlist = self.free + m
        self.state = <signed char*>(self.shortlist + n)
        return 0

    cdef inline double slope(self, Py_ssize_t j) noexcept nogil:
        return dot_vectors(self.A + j * self.height, self.rest, self.height)

    cdef inline bint can_move(self, Py_ssize_t j, double sign) noexcept nogil:
        return (sign > 0) & (self.x[j] < self.upper[j]) | (sign < 0) & (self.x[j] > self.lower[j])

    cdef Py_ssize_t steepest(self) noexcept nogil:
        """Score the listed columns, and return the best, or −1."""
        cdef Py_ssize_t i, j, best = -1
        cdef double slope, score, most = 0
        for i in range(self.listed):
            j = self.shortlist[i]
            slope = self.slope(j)
            score = fabs(slope) * (
                self.can_move(j, slope) & (self.state[j] == FIXED) & (fabs(slope) > self.noise)
            )
            self.scores[j] = score = score * self.priorities[j] if self.priorities else score
            if score > most:
                best, most = j, score
        return best

    cdef Py_ssize_t candidate(self) noexcept nogil:
        cdef Py_ssize_t j, best = self.steepest()
        if best >= 0 and self.scores[best] > self.bar:
            return best
        for j in range(self.n):
            self.shortlist[j] = j
        self.listed = self.n
        best, self.listed = self.steepest(), 0
        self.work += self.m * self.n
        if best >= 0 and not self.priorities:
            self.bar = SHORTLIST * self.scores[best]
            for j in range(self.n):
                self.shortlist[self.listed] = j
                self.listed += self.scores[j] > self.bar
            self.bar *= SHORTLIST
        return best

    cdef bint release(self, Py_ssize_t j) noexcept nogil:
        """Append column j to QR, unless it depends on the others or would leave its bounds."""
        cdef Py_ssize_t i, f = self.f, height = self.height
        cdef vec* q = self.Q + f * height
        cdef double* r = <double*>(self.R + f * height)
        cdef double* shares = <double*>self.step
        cdef double length
        memcpy(q, self.A + j * height, height * sizeof(vec))
        memset(r, 0, height * sizeof(vec))
        for _ in range(2):  # A second pass restores the orthogonality that cancellation has cost.
            for i in range(f):
                shares[i] = dot_vectors(self.Q + i * height, q, height)
            for i in range(f):
                add_vectors(q, -shares[i], self.Q + i * height, height)
                r[i] += shares[i]
            length = sqrt(dot_vectors(q, q, height))
            if length > 0.1:
                break
        self.z[f] = dot_vectors(q, self.rest, height) / length
        if not (length > FLOAT_DEPENDENT and self.can_move(j, self.z[f])):
            return False
        for i in range(height):
            q[i] = q[i] * splat(1 / length)
        add_vectors(self.rest, -self.z[f], q, height)
        r[f], self.free[f], self.state[j], self.f = length, j, FREE, f + 1
        return True

    cdef void fix(self, Py_ssize_t position) noexcept nogil:
        """Remove a column from QR."""
        cdef Py_ssize_t i, j, v, height = self.height, ld = height * LANES
        cdef double* R = <double*>self.R
        cdef double* z = self.z
        cdef double* entry
        cdef double c, s, length
        cdef vec* q
        self.state[self.free[position]] = FIXED
        self.f -= 1
        for i in range(position, self.f):
            self.free[i] = self.free[i + 1]
            memcpy(R + i * ld, R + (i + 1) * ld, (i + 2) * sizeof(double))
        for i in range(position, self.f):
            entry, q = R + i * ld + i, self.Q + i * height
            length = sqrt(entry[0] * entry[0] + entry[1] * entry[1])
            c, s = entry[0] / length, entry[1] / length
            for j in range(i, self.f):
                entry = R + j * ld + i
                entry[0], entry[1] = c * entry[0] + s * entry[1], c * entry[1] - s * entry[0]
            z[i], z[i + 1] = c * z[i] + s * z[i + 1], c * z[i + 1] - s * z[i]
            for v in range(height):
                q[v], q[height + v] = (
                    vfma(splat(c), q[v], splat(s) * q[height + v]),
                    vfma(splat(c), q[height + v], splat(-s) * q[v]),
                )
        add_vectors(self.rest, z[self.f], self.Q + self.f * height, height)

    cdef bint advance(self) noexcept nogil:
        """Move towards the minimum over the free variables; return whether no bound was met."""
        cdef Py_ssize_t i, j, obstacle = -1, height = self.height
        cdef double* step = <double*>self.step
        cdef double rate, room, share = 1
        memcpy(step, self.z, self.f * sizeof(double))
        memset(step + self.f, 0, (height * LANES - self.f) * sizeof(double))
        for i in range(self.f - 1, -1, -1):
            j, rate = self.free[i], step[i] / (<double*>(self.R + i * height))[i]
            add_vectors(self.step, -rate, self.R + i * height, (i + LANES - 1) // LANES)
            self.scores[j] = rate
            room = (self.upper[j] if rate > 0 else self.lower[j]) - self.x[j]
            if fabs(room) < share * fabs(rate):
                obstacle, share = i, fabs(room / rate)
        for i in range(self.f):
            j = self.free[i]
            self.x[j] = min(max(self.x[j] + share * self.scores[j], self.lower[j]), self.upper[j])
            self.z[i] *= 1 - share
        if obstacle >= 0:
            j = self.free[obstacle]
            self.x[j] = self.upper[j] if self.scores[j] > 0 else self.lower[j]
            self.fix(obstacle)
        return obstacle < 0

    cdef int descend(self) except -1 nogil:
        """Lower the residual in `rest`, from a feasible x, until rounding hides the way."""
        cdef Py_ssize_t i, j
        cdef bint refused = False
        self.f = self.listed = 0
        self.noise = 16 * U * sqrt(dot_vectors(self.rest, self.rest, self.height))
        memset(self.state, FIXED, self.n)
        for _ in range(FLOAT_STEPS * self.n):
            j = self.candidate() if self.f < self.m else -1
            if j < 0:
                break
            if not self.release(j):
                self.state[j], refused = REFUSED, True
                continue
            while not self.advance():
                poll(&self.work, self.m * self.f)
            for i in range(self.n if refused else 0):
                self.state[i] = FREE if self.state[i] == FREE else FIXED
            refused = False
            poll(&self.work, self.m * (3 * self.f + self.listed))
        return 0
