# The way into reweighting from Python, which supplies the least-squares fits.

# In the order of `LossShape`.
LOSSES = "huber", "tukey", "cauchy", "soft_l1"


@cython.final
cdef class Reweighting(Scratch):
    """Fits of the rows of Y under a loss. Each ends by itself, whatever the others do.

    Every array is contiguous, with a row a problem. `prior` has weights or is None, `parameters`
    has their number for each problem, and a `scale` of None stands for the median residual. A fit
    ends when its residuals are forecast to move by less than `remaining` times its scale.
    """

    cdef LossSettings settings
    cdef RobustFit* fits
    cdef cnp.ndarray Y

    def __init__(
        self, str loss, scale, cnp.ndarray Y, cnp.ndarray prior, parameters, double remaining,
    ):
        cdef Workspace* memory = &self.memory
        cdef Py_ssize_t k, count = Y.shape[0], m = Y.shape[1], padded = round_up(m, MOST_LANES)
        cdef const double* y = doubles(Y)
        cdef const double* w = NULL if prior is None else doubles(prior, count * m)
        self.Y, self.fits = Y, <RobustFit*>take(memory, count * sizeof(RobustFit))
        reserve(memory, (4 * count + 3) * padded * sizeof(double) + ALIGNMENT)
        self.settings = LossSettings(
            <LossShape>LOSSES.index(loss), scale or 0, remaining, m, take_doubles(memory, padded),
            take_doubles(memory, padded), take_doubles(memory, padded),
        )
        for k in range(count):
            self.fits[k].parameters = parameters[k]
        with nogil:
            for k in range(count):
                open_robust_fit(
                    memory, &self.settings, y + k * m, w + k * m if w else NULL, self.fits + k
                )

    def cautious_weights(self, cnp.ndarray guesses):
        """Weights for a first fit, from fitted values that are a mere guess."""
        cdef Py_ssize_t k, count = self.Y.shape[0], m = self.settings.m
        cdef const double* guess = doubles(guesses, count * m)
        cdef cnp.ndarray weights = np.empty((count, m))
        with nogil:
            for k in range(count):
                weigh_cautiously(self.fits + k, guess + k * m, <double*>weights.data + k * m)
        return weights

    def allow_noise(self, members, sizes):
        """Let some fits come to rest although their weighted values err by about these sizes."""
        cdef Py_ssize_t k
        for k, size in zip(members, sizes):
            self.fits[k].noise = size

    def minimize(self, refit, cnp.ndarray first):
        """Iterate from the values of a first fit; return the scales, `converged` and `collapsed`.

        `refit(members, weights)` fits some problems again and returns their fitted values, or NaN
        for one that fails. It must not keep the weights.
        """
        cdef Py_ssize_t i, k, going = 0, count = self.Y.shape[0], m = self.settings.m
        cdef const double* fitted = doubles(first, count * m)
        cdef cnp.ndarray answer, members = np.empty(count, np.intp), weights = np.empty((count, m))
        cdef Py_ssize_t* member = <Py_ssize_t*>members.data
        cdef double* w = <double*>weights.data
        with nogil:
            for k in range(count):
                if take_first_fit(self.fits + k, fitted + k * m):
                    member[going] = k
                    going += choose_weights(self.fits + k, w + going * m)
        while going:
            answer = refit(members[:going], weights[:going])
            fitted, count, going = doubles(answer, going * m), going, 0
            with nogil:
                for i in range(count):
                    if take_refit(self.fits + member[i], w + i * m, fitted + i * m):
                        member[going] = member[i]
                        going += choose_weights(self.fits + member[i], w + going * m)
        count = self.Y.shape[0]
        return (
            np.array([self.fits[k].scale for k in range(count)]),
            np.array([self.fits[k].converged for k in range(count)]),
            np.array([self.fits[k].collapsed for k in range(count)]),
        )

    def pseudo_observations(self, parameters):
        """After `minimize`, the responses that give the errors, for so many free parameters."""
        cdef Py_ssize_t k, count = self.Y.shape[0], m = self.settings.m
        cdef cnp.ndarray pseudo = np.empty((count, m))
        for k in range(count):
            self.fits[k].parameters = parameters[k]
        with nogil:
            for k in range(count):
                find_pseudo_observations(&self.memory, self.fits + k, <double*>pseudo.data + k * m)
        return pseudo


def are_within(cnp.ndarray weights, cnp.ndarray others, double share):
    """Whether every weight differs from the other by at most this share of that."""
    cdef Py_ssize_t i, m = cnp.PyArray_SIZE(weights)
    cdef const double* a = doubles(weights)
    cdef const double* b = doubles(others, m)
    cdef vec other, beyond = splat(0)
    for i from 0 <= i < m by LANES:
        other = load_rows(b, i, m)
        beyond = beyond + is_positive(vabs(load_rows(a, i, m) - other) - splat(share) * other)
    return vsum(beyond) == 0


def correct_solution(known, rows, cnp.ndarray X, tuple threading):
    """Refine X by one step for the rows, with a factor of full rank that is nearly theirs."""
    cdef Scratch scratch = Scratch.__new__(Scratch)
    cdef Workspace* memory = &scratch.memory
    cdef Solved solved
    cdef Source source
    cdef Problem problem
    view_solved(known, &solved)
    cdef Py_ssize_t j, n = solved.n
    memset(&problem, 0, sizeof(Problem))
    problem.known = &solved
    view_rows(rows, &problem, find_threads(threading, rows.m * n), &source)
    cdef const dd* given = <dd*>doubles(X, 2 * n)
    cdef double* sums = take_doubles(memory, 3 * (n + 1))
    cdef dd* step = take_pairs(memory, n)
    with nogil:
        source.passes.gradient(memory, &source, solved.exponents, given, 1, 2, sums)
        for j in range(n):
            step[j] = round_words(sums + 3 * j)
        apply_factor(memory, source.threads, &solved.factor, step, 1)
        for j in range(n):
            step[j] = add(given[j], step[j])
    return array_of(step, (n, 1, 2))
