# Error bounds under constraints and their goals, for one response or for one in each lane.
#
# Columns have lengths near 1, and `size` is ‖x‖ in those terms.

cdef inline word gradient_noise(const ActiveSet* primal, word base, word distance) noexcept nogil:
    """The error of a gradient that G has carried a `distance` from where its error was `base`."""
    return base + constant(base, primal.epsilon * primal.largest) * distance


cdef inline word rounding_of_fit(const ActiveSet* primal, word size) noexcept nogil:
    """How far the rounding of x to two words can move Ax."""
    return constant(size, 4 * U * U * primal.largest) * size


cdef inline word error_of_noise(
    const ActiveSet* primal, word noise, word rounding, double smallest,
) noexcept nogil:
    """Bound ‖x − x*‖, given the noise in the gradient and the rounding of the fit.

    A change in the gradient moves the minimizer over a convex set by at most that over σ_min², and
    a change in Ax by that over σ_min. Each of the n columns may add its rounding.
    """
    return (
        constant(noise, 2 * primal.largest / smallest) * noise
        + constant(noise, primal.tableau.n) * rounding
    ) / constant(noise, smallest)


cdef inline word least_holding_slope(const ActiveSet* primal, word error) noexcept nogil:
    """The slope beyond which a variable stays on its bound, if the others are within `error`.

    They move it by at most σ_max² times that. The factor covers the noise in the slope itself,
    which is smaller, and an estimate of σ_max from below.
    """
    return constant(error, 4 * primal.largest * primal.largest) * error


cdef inline word miss_of_goals(
    const ActiveSet* primal, word error, word wanted, word rss, word scale, word rounding,
) noexcept nogil:
    """A number that is positive if x or the rss falls short of its goal.

    The rss comes from terms as large as the square of `scale`, with the errors of the summary.
    """
    cdef word rss_error = constant(rss, primal.epsilon) * scale * scale
    cdef word rss_goal = constant(rss, RSS_ERROR) * rss + rounding * rounding
    return greater(error - wanted, rss_error - rss_goal)
