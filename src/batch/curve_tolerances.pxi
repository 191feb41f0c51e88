# The constants of the nonlinear iteration. The gain at a point is ‖J·step‖ for the Gauss–Newton
# step, which is the part of the residual r that the linear model could still remove.

# With values rounded to u, central differences are good to about u^(2/3) and forward ones to √u.
# They can show singular values down to this many times that.
cdef double DIFFERENCE_MARGIN = 43
# A column adds to the rank beyond doubt if it passes that test by this further factor, or, if
# f is so coarse that few columns could, passes the square root of the tolerance.
cdef double CLEAR_MARGIN = 1000
# A forward difference is trusted if it moves f by √u of its size, within this factor either way.
cdef double FORWARD_RANGE = 1024
# A difference that bends less than this is kept if a shorter step makes it no straighter.
cdef double NOISY_BEND = 0.1
# A difference shows a slope if f rises by the second of these multiples of its rounding, or by the
# first if it hardly bends.
cdef double LEAST_RISE = 16, CLEAR_RISE = 64
# Such a slope counts if the part of it that no other parameter shares is this many times its error.
cdef double OWN_RISE = 8
# A forward difference suggests an amplitude or an offset if it is within this share of that column.
cdef double LINEAR_MISMATCH = 1e-5
# A step of the first share confirms that, if f changes as it should within so many roundings. The
# columns are then at least as accurate as central differences.
cdef double LINEAR_STEP = 1e-3, LINEAR_ROUNDINGS = 8
# That holds while the part of f that the amplitude multiplies is at least this share of it.
cdef double VISIBLE_SIGNAL = 1e-3
# Forward differences are summed in float64 while the pivots of the unit columns exceed this. The
# error u/pivot² is then no more than their own.
cdef double ROUGH_PIVOT = 1e-4
# Noise in f excuses a gain of at most this share of ‖r‖.
cdef double MOST_NOISE = 1e-3
# A point where no step helps is a minimum if its gain is at most this share of ‖r‖.
cdef double SETTLED_GAIN = 1e-5
# The last step is due when the gain is below the first share of ‖r‖, so that J will hardly change,
# and the gain that is forecast after the step is below the second.
cdef double LAST_GAIN = 3e-7, REMAINING_GAIN = 1e-9
# Central differences take over when the gain that is forecast is below this share of ‖r‖.
cdef double FORWARD_GAIN = 1e-6
# Steps are corrected once the gain is below this share of ‖r‖, by at most this many steps.
cdef double SECANT_GAIN = 0.1, LONGEST_SECANT = 10
# The correction learns from steps of at most this many standard errors.
cdef double SECANT_REACH = 20
# A parameter that would move by this many times its size, if it moved alone, is first tried alone.
cdef double WILD_STEP = 10
# If y is all zeros, a step that leaves less than this share of a parameter takes all of it.
cdef double VANISHING_SHARE = 1e-6
# A step first goes only this share of the way to a bound, where the model is often degenerate.
cdef double BOUND_SHARE = 0.9
# The first radius of the trust region, relative to the parameters. A bold one admits nearly any
# Gauss–Newton step. A damped step in its place turns toward the gradient, and may cross a pole.
cdef double BOLD_RADIUS = 100, CAUTIOUS_RADIUS = 0.05
# A minimum is beyond doubt if it leaves less than this share of the variance of y.
cdef double CLOSE_FIT = 1e-3
# Residuals do not look like noise if each is correlated with the next by more than this.
cdef double SERIAL_CORRELATION = 0.3

cdef enum:
    # Steps in one attempt, for each parameter and one more. NIST's longest valleys take 100.
    CURVE_STEPS = 150
    # Steps, counted likewise, within which an attempt has to get below a known minimum.
    RIVAL_STEPS = 20
    # Changes of length in one central difference, which span 21 orders of magnitude or more.
    DIFFERENCE_TRIES = 24
    # After this many, a difference that shows nothing grows ever faster, to the range of a double.
    PATIENT_TRIES = 8
    # Solves in one search for the damping. Moré's method seldom needs more than three.
    DAMPING_TRIES = 30
    # Looks at the rank, at a tenth, ten times, a hundredth and a hundred times the start.
    RANK_PROBES = 4
    # Float64 sums are for at most this many parameters, whose 21 products fit in the registers of
    # AVX-512. The second is that number in whole vectors.
    ROUGH_PARAMETERS = 5
    ROUGH_PAIRS = 24
