# The constants of robust losses.

# For each `LossShape`, the multiple of the scale that gives 95% efficiency under normal noise.
cdef double[4] LOSS_TUNING = [1.345, 4.685, 2.385, 1.287]
# The median of |z| for normal noise.
cdef double NORMAL_MAD = 0.6744897501960817
# For the residuals of a mere guess, the scale is at least this quantile.
cdef double CAUTIOUS_QUANTILE = 0.9

# Below this share of the scale, a change that no longer shrinks is the rounding of the fits.
cdef double STALLED_CHANGE = 1e-7
# The change that remains is forecast from the last two, but within this factor of the last.
cdef double RATE_RANGE = 1000
# Huber's loss leads one that redescends until a step is this share of the scale.
cdef double LEADING_CHANGE = 0.01
# Steps below this share of the scale are extrapolated, by at most this many steps.
cdef double SETTLED_CHANGE = 0.05, LONGEST_JUMP = 100
# They are first lengthened by at most this factor. Any below 2 keeps the iteration stable.
cdef double MOST_RELAXATION = 1.5

cdef enum:
    MOST_REWEIGHTINGS = 1000
    # Huber's loss leads for no more steps than this.
    MOST_LEADING = 100
    # The median has kinks, about which jumps can circle, so they end after this many steps.
    JUMPING_STEPS = 100
    # A scale has collapsed if it has looked so at this many steps in a row. Exact data recovers
    # sooner.
    COLLAPSE_STEPS = 30
    # So many rows, or as many as there are parameters, are too few to judge a scale by.
    FEW_ROWS = 4

# A residual, or a rise of the fit above its median, is large beyond this many scales.
cdef double FAR_SCALES = 5
# A rise below this share of the highest belongs to the background, however small the scale.
cdef double BACKGROUND_RISE = 1e-3
# A residual below this share of its rise counts as zero, even from a function in float32.
cdef double EXACT_SHARE = 1e-5
# A constant other than zero is an exact fit if at most this share of the rows miss it.
cdef double FEW_OUTLIERS = 0.2

# The errors follow the noise in the signal if that is this many times what they would assume.
cdef double UNEVEN_NOISE = 1.5
# A fit has a background if its rise is spread over less than this share of the rows.
cdef double SIGNAL_SHARE = 0.5
# Residuals count for at most this many scales in the test, so that a spike proves nothing.
cdef double MOST_SCORE = 3
# They must grow with the rise by this many standard deviations of the test.
cdef double TREND_EVIDENCE = 2
# The signal's noise is measured at this quantile or below, so a quarter of it may be outliers.
cdef double HIGHEST_QUANTILE = 0.75
