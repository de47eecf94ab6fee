# Reading NumPy's numeric types, at any stride and in either byte order, as float64.

cdef enum DataType:
    FLOAT64, FLOAT32, FLOAT16, LONG_DOUBLE
    INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64

cdef dict DATA_TYPES = {
    ("f", 8): FLOAT64, ("f", 4): FLOAT32, ("f", 2): FLOAT16,
    ("f", 12): LONG_DOUBLE, ("f", 16): LONG_DOUBLE, ("b", 1): UINT8,
    ("i", 1): INT8, ("i", 2): INT16, ("i", 4): INT32, ("i", 8): INT64,
    ("u", 1): UINT8, ("u", 2): UINT16, ("u", 4): UINT32, ("u", 8): UINT64,
}

# Values at a fixed distance from one another.
cdef struct StridedArray:
    const char* data
    intp step      # in bytes
    DataType type
    intp size      # bytes in one value
    bint swapped   # stored in the other byte order

ctypedef long double longdouble

ctypedef fused stored:
    double
    float
    longdouble
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t


cdef StridedArray strided_array_of(ndarray) except *:
    """The first axis of an array, which the caller keeps alive."""
    cdef Py_buffer view
    PyObject_GetBuffer(ndarray, &view, PyBUF_STRIDES)
    PyBuffer_Release(&view)
    dtype = ndarray.dtype
    return StridedArray(
        <const char*>view.buf, ndarray.strides[0], DATA_TYPES[dtype.kind, view.itemsize],
        view.itemsize, not dtype.isnative,
    )


cdef inline void widen(
    const stored* data, intp step, intp n, double* out, intp out_step
) noexcept nogil:
    cdef const char* bytes = <const char*>data
    cdef stored value
    cdef intp i
    # memcpy, because NumPy arrays need not be aligned. The first loop vectorises.
    if step == sizeof(stored) and out_step == 1:
        for i in range(n):
            memcpy(&value, bytes + i * sizeof(stored), sizeof(stored))
            out[i] = <double>value
    else:
        for i in range(n):
            memcpy(&value, bytes + i * step, sizeof(stored))
            out[i * out_step] = <double>value


cdef double widen_half(const char* data) noexcept nogil:
    cdef uint16_t bits
    memcpy(&bits, data, 2)
    cdef int exponent = (bits >> 10) & 31, fraction = bits & 1023
    cdef double value = (fraction + (1024 if exponent else 0)) * <double>(1 << max(exponent, 1))
    if exponent == 31:
        value = NAN if fraction else INFINITY
    return (-value if bits >> 15 else value) / (1 << 25)


cdef void read_values(
    StridedArray array, intp first, intp n, double* out, intp out_step
) noexcept nogil:
    cdef const char* data = array.data + first * array.step
    cdef char transposed[16]
    cdef intp i, byte, step = array.step
    cdef StridedArray native
    if array.swapped:
        native = StridedArray(&transposed[0], 0, array.type, array.size, False)
        for i in range(n):
            for byte in range(array.size):
                transposed[byte] = data[i * step + array.size - 1 - byte]
            read_values(native, 0, 1, out + i * out_step, 1)
    elif array.type == FLOAT64:
        widen(<const double*>data, step, n, out, out_step)
    elif array.type == FLOAT32:
        widen(<const float*>data, step, n, out, out_step)
    elif array.type == FLOAT16:
        for i in range(n):
            out[i * out_step] = widen_half(data + i * step)
    elif array.type == LONG_DOUBLE:
        widen[longdouble](<const longdouble*>data, step, n, out, out_step)
    elif array.type == INT8:
        widen(<const int8_t*>data, step, n, out, out_step)
    elif array.type == INT16:
        widen(<const int16_t*>data, step, n, out, out_step)
    elif array.type == INT32:
        widen(<const int32_t*>data, step, n, out, out_step)
    elif array.type == INT64:
        widen(<const int64_t*>data, step, n, out, out_step)
    elif array.type == UINT8:
        widen(<const uint8_t*>data, step, n, out, out_step)
    elif array.type == UINT16:
        widen(<const uint16_t*>data, step, n, out, out_step)
    elif array.type == UINT32:
        widen(<const uint32_t*>data, step, n, out, out_step)
    else:
        widen(<const uint64_t*>data, step, n, out, out_step)


cdef inline bint holds_doubles(StridedArray array) noexcept nogil:
    """Whether the array is a plain C array of them."""
    return (
        array.type == FLOAT64 and array.step == sizeof(double) and not array.swapped
        and <uintptr_t>array.data % sizeof(double) == 0
    )


cdef inline const double* as_doubles(
    StridedArray array, intp first, intp n, double* room
) noexcept nogil:
    if holds_doubles(array):
        return <const double*>array.data + first
    read_values(array, first, n, room, 1)
    return room


cdef inline int64_t read_index(StridedArray array, intp at) noexcept nogil:
    """One entry of a SciPy index array, which is a native int32 or int64."""
    cdef const char* data = array.data + at * array.step
    return (<const int32_t*>data)[0] if array.type == INT32 else (<const int64_t*>data)[0]
