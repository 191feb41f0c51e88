# The term that Gauss–Newton leaves out of the Hessian, estimated from the change in the Jacobian.
#
# With residuals that are not small, Gauss–Newton steps shrink only by a steady factor, because the
# Hessian is JᵀJ − S with S = Σrᵢ∇²fᵢ. A step s from J₀ to J shows that Ss = (J − J₀)ᵀr. See Dennis,
# Gay and Welsch, "An adaptive nonlinear least-squares algorithm" (1981). S is scaled as G is. At a
# minimum, it is zero in the rows of an amplitude and an offset.

cdef void note_step(Curve* curve, double cost) noexcept nogil:
    """Move to a trial with this cost, and keep what the next Jacobian needs to update S."""
    cdef Py_ssize_t j
    cdef Parameter* p
    cdef double size = sqrt(cost)
    # Further from the minimum, r is mostly the way that is still to go.
    curve.has_secant = not curve.is_damped and curve.gain * sqrt(curve.rows.m) < SECANT_REACH * size
    # A short step shows only noise, and so would the change to central differences.
    cdef bint shows = curve.gain > FORWARD_GAIN * size and curve.precise == curve.central
    for j in range(curve.settings.n):
        p = curve.parameters + j
        p.last_move = curve.point[j] - p.value
    move_to_trial(curve)
    for j in range(curve.settings.n):
        p = curve.parameters + j
        if curve.has_secant and shows and not is_inferred(curve, j):
            p.last_descent = column_times_residuals(curve, j) / size
        else:
            p.last_move = 0


cdef inline double column_times_residuals(const Curve* curve, Py_ssize_t j) noexcept nogil:
    cdef const double* column = curve.J + j * curve.settings.padded
    cdef CurveRows rows = curve.rows
    cdef vec total = splat(0)
    cdef Py_ssize_t i
    for i from 0 <= i < rows.m by LANES:
        total = vfma(vload(column + i), scaled_residuals(curve, rows, i), total)
    return vsum(total)


cdef void correct_by_secant(Curve* curve, const LaneSolver* solver, Py_ssize_t lane) noexcept nogil:
    """Move the point of a Gauss–Newton step z toward that of Newton's, given the factor of G.

    They differ by (G − S)⁻¹Sz, which is sought along c = G⁻¹Sz.
    """
    cdef Py_ssize_t i, j, n = curve.settings.n
    cdef const Parameter* p = curve.parameters
    cdef const double* S = curve.secant
    cdef double* c = curve.settings.sums.block
    cdef double cSc = 0
    if not (curve.has_secant and curve.gain < SECANT_GAIN * sqrt(curve.cost)):
        curve.secant_steps = 0
        return
    rescale_secant(curve)
    update_secant(curve)
    for i in range(n):
        c[i] = 0
        if not p[i].hold:
            for j in range(n):
                c[i] += S[i * n + j] * p[j].z
    cdef double cGc = solve_roughly(solver, lane, c)
    for i in range(n):
        for j in range(n):
            cSc += c[i] * S[i * n + j] * c[j]
    cdef double length = cGc / (cGc - cSc)
    if 0 < length * sqrt(cGc) < LONGEST_SECANT * curve.gain:
        for j in range(n):
            curve.point[j] = within_bounds(p + j, curve.point[j] + length * c[j] * p[j].unit)


cdef inline void rescale_secant(Curve* curve) noexcept nogil:
    """Bring S to the present scales of the columns, or start it at zero."""
    cdef Py_ssize_t i, j, n = curve.settings.n
    cdef Parameter* p = curve.parameters
    if not curve.secant_steps:
        memset(curve.secant, 0, n * n * sizeof(double))
    for j in range(n):
        if curve.secant_steps and p[j].secant_scale != curve.scales[j]:
            for i in range(n):
                curve.secant[i * n + j] *= curve.scales[j] / p[j].secant_scale
                curve.secant[j * n + i] *= curve.scales[j] / p[j].secant_scale
        p[j].secant_scale = curve.scales[j]
    curve.secant_steps += 1


cdef inline void update_secant(Curve* curve) noexcept nogil:
    """Make the least change in S, in the metric of G, that explains the last step."""
    cdef Py_ssize_t i, j, n = curve.settings.n
    cdef const Parameter* p = curve.parameters
    cdef double* S = curve.secant
    cdef double* s = curve.settings.sums.block
    cdef double* miss = s + n
    cdef double* Gs = miss + n
    cdef double size = sqrt(curve.cost), sGs = 0, s_miss = 0
    for j in range(n):
        s[j] = 0 if is_inferred(curve, j) else p[j].last_move / p[j].unit
    for i in range(n):
        miss[i] = Gs[i] = 0
        if s[i]:
            miss[i] = curve_gram(curve, i, n) - p[i].last_descent * curve.scales[i] * size
            for j in range(n):
                miss[i] -= S[i * n + j] * s[j]
                Gs[i] += curve_gram(curve, i, j) * s[j]
            sGs, s_miss = sGs + s[i] * Gs[i], s_miss + s[i] * miss[i]
    if not sGs > 0:
        return
    for i in range(n):
        Gs[i] *= 1 / sGs
        miss[i] -= Gs[i] * s_miss / 2
    for i in range(n):
        for j in range(n):
            S[i * n + j] += miss[i] * Gs[j] + Gs[i] * miss[j]


cdef double solve_roughly(const LaneSolver* solver, Py_ssize_t lane, double* x) noexcept nogil:
    """Overwrite x with G⁻¹x by the high words of the factor in a lane, and return xᵀG⁻¹x."""
    cdef Py_ssize_t i, j, n = solver.n, ld = n + 1
    cdef double squares = 0
    for i in range(n):
        for j in range(i):
            x[i] -= in_lane(&solver.G[j * ld + i].hi, lane) * x[j]
        x[i] *= in_lane(&solver.G[i * ld + i].hi, lane)
        squares += x[i] * x[i]
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            x[i] -= in_lane(&solver.G[i * ld + j].hi, lane) * x[j]
        x[i] *= in_lane(&solver.G[i * ld + i].hi, lane)
    return squares
