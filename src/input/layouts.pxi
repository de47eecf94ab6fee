# Consecutive rows of any layout, written out as dense float64.

cdef enum:
    PANEL_VALUES = 1024  # turned from columns into rows at a time
    WIDE_PANEL = 32     # columns: in long rows, lines one below the other share the cache's sets
    LINE = 8            # doubles in a cache line


cdef inline intp panel_width(intp d) noexcept nogil:
    return LINE if d < 256 else WIDE_PANEL


cdef void convert_columns(const Source* source, intp first, intp n, double* out) noexcept nogil:
    """Turn columns into rows, a panel at a time, so that both sides move by whole cache lines.

    No processor foresees so many short reads, so each panel fetches the next.
    """
    cdef double widened[PANEL_VALUES]
    cdef const double* lines[WIDE_PANEL]
    cdef const char* ahead[WIDE_PANEL]
    cdef const StridedArray* columns = source.columns
    cdef const StridedArray* later
    cdef intp c, i, row, across, down, width, step, start = 0, d = source.n_features
    cdef intp end = d - d % LINE
    while start < end:
        width = min(end - start, panel_width(d))
        for c in range(width):
            lines[c] = as_doubles(columns[start + c], first, n, widened + c * n)
            i = start + width + c
            later = columns + (i if i < end else i - end)
            ahead[c] = later.data + (first + LINE - 1 + (0 if i < end else n)) * later.step
        step = later.step
        for row in range(0, n - n % LINE, 8):  # LINE: only a literal step makes a C loop
            for across in range(0, width, 8):
                for c in range(LINE):
                    prefetch(ahead[across + c] + row * step)
                for down in range(LINE // SQUARE_SIDE):
                    for i in range(LINE // SQUARE_SIDE):
                        c = across + i * SQUARE_SIDE
                        transpose(
                            out + (row + down * SQUARE_SIDE) * d + start + c, d, lines + c,
                            row + down * SQUARE_SIDE,
                        )
        for row in range(n - n % LINE, n):
            for c in range(width):
                out[row * d + start + c] = lines[c][row]
        start += width
    for c in range(end, d):
        read_values(columns[c], first, n, out + c, d)


cdef void convert_rows(const Source* source, intp first, intp n, double* out) noexcept nogil:
    """Write n consecutive rows, dense and as they stand in the input."""
    cdef intp i, at, height, d = source.n_features
    cdef StridedArray array = source.values
    cdef double value
    if is_packed(source):
        read_values(array, first * d, n * d, out, 1)
    elif source.layout == BY_ROW:
        for i in range(n):
            array.data = source.values.data + (first + i) * source.row_step
            read_values(array, 0, d, out + i * d, 1)
    elif source.layout == BY_COLUMN:
        height = PANEL_VALUES // panel_width(d)
        for i in range(ceil_div(n, height)):
            at = i * height
            convert_columns(source, first + at, min(height, n - at), out + at * d)
    else:
        memset(out, 0, n * d * sizeof(double))
        for i in range(n):
            for at in range(
                read_index(source.starts, first + i), read_index(source.starts, first + i + 1)
            ):
                read_values(array, at, 1, &value, 1)
                out[i * d + read_index(source.indices, at)] += value
