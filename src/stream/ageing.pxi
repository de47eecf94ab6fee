# half_life: rows whose weights grow with their place in the stream.

cdef enum:
    AGED_RUN = 64  # rows whose weights come from one call of exp2


def aged(
    Rows rows not None, intp start, intp n_rows, double first, double step,
    const intp[::1] places=None,
):
    """Some of the rows. The ith that is present has its weight times 2 ** (first + i * step).

    `places` are those of the present ones. No weight falls to 0, which would excuse bad values.
    """
    cdef Rows window = rows.view()
    cdef double[::1] weights = np.empty(n_rows + 1)
    cdef double ratios[AGED_RUN]
    cdef double factor
    cdef intp i, j, run = AGED_RUN if step < 1 else 1
    cdef intp n_present = n_rows if places is None else min(places.shape[0], n_rows)
    if not 0 <= start <= start + n_rows <= rows.source.n_rows or rows.source.order != NULL:
        raise ValueError("these rows have no such window")
    ratios[0], factor = 1, exp2(step)
    for j in range(1, run):
        ratios[j] = ratios[j - 1] * factor
    for i in range(ceil_div(n_present, run)):
        factor = exp2(max(first + i * run * step, -200))
        for j in range(min(run, n_present - i * run)):
            weights[i * run + j] = factor * ratios[j]
    for i in reversed(range(n_rows if places is not None else 0)):
        if n_present and places[n_present - 1] == start + i:
            n_present -= 1
            weights[i] = weights[n_present]
        else:
            weights[i] = 1  # its own weight, or its missing value, keeps it out
    for i in range(n_rows if rows.source.weights != NULL else 0):
        factor = rows.source.weights[start + i]
        weights[i] = max(weights[i] * factor, min(factor, DBL_MIN))
    window.weights, window.source.weights = weights.base[:n_rows], &weights[0]
    window.source.start, window.source.n_rows = rows.source.start + start, n_rows
    window.source.first_row += start
    if n_rows == rows.source.n_rows:
        window.whole = rows
    return window
