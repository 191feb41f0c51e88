# A summary as a source, for data that is seen once. Its passes have the summary's own error.

cdef Passes SUMMARY_PASSES
SUMMARY_PASSES.summarize = same_summary
SUMMARY_PASSES.gradient = summary_gradient
SUMMARY_PASSES.rss = summary_source_rss
SUMMARY_PASSES.select = select_summary


cdef void view_summary(Source* out, const Summary* summary, Threads threads) noexcept nogil:
    """Make a source of a summary, which has to outlive it. The number of its rows is not known."""
    memset(out, 0, sizeof(Source))
    out.passes, out.summary, out.threads = &SUMMARY_PASSES, summary, threads
    out.n, out.k = summary.G.n, summary.G.columns - summary.G.n
    out.m, out.has_summary = -1, True


cdef int same_summary(
    Workspace* memory, const Source* source, int words, Summary* out,
) except -1 nogil:
    out[0] = source.summary[0]
    return SOLVED


cdef int select_summary(
    Workspace* memory, const Source* source, const Py_ssize_t* chosen, Py_ssize_t n, Py_ssize_t k,
    const dd* responses, Source* out,
) except -1 nogil:
    cdef Summary* taken = <Summary*>take(memory, sizeof(Summary))
    select_entries(memory, source.summary, chosen, n, n + k, taken)
    view_summary(out, taken, source.threads)
    return 0


cdef int summary_source_rss(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, double* rss,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Summary summary = source.summary[0]
    set_exponents(memory, &summary, exponents)
    rss_from_summary(memory, summary.G, summary.squares, X, source.k, rss)
    rewind(memory, mark)
    return 0


cdef int summary_gradient(
    Workspace* memory, const Source* source, const int* exponents, const dd* X, Py_ssize_t k,
    int words, double* sums,
) except -1 nogil:
    cdef Workspace mark = memory[0]
    cdef Py_ssize_t i, j, n = source.n
    cdef Summary summary = source.summary[0]
    set_exponents(memory, &summary, exponents)
    cdef dd* G = take_pairs(memory, n * n)
    cdef dd* g = <dd*>take_zeros(memory, n * k * sizeof(dd))
    cdef double* rss = <double*>take_zeros(memory, k * sizeof(double))
    for i in range(n):
        for j in range(n):
            G[i * n + j] = gram_entry(summary.G, i, j)
        for j in range(source.k):
            g[i * k + j] = gram_entry(summary.G, i, n + j)
    subtract_product_of(source.threads, g, G, True, X, n, n, k)
    if source.k:
        rss_from_summary(memory, summary.G, summary.squares, X, k, rss)
    memset(sums, 0, (n + 1) * k * 3 * sizeof(double))
    for i in range(n * k):
        sums[3 * i], sums[3 * i + 1] = g[i].hi, g[i].lo
    for j in range(k):
        sums[3 * (n * k + j)] = rss[j]
    rewind(memory, mark)
    return 0
