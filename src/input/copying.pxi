# Copying a batch on every thread, since one core alone cannot keep the memory busy.

cdef enum:
    COPIED_AT_ONCE = 1 << 18  # bytes

cdef struct Copying:
    uint8_t* target
    const uint8_t* source
    intp nbytes


cdef void copy_task(void* argument, intp task, intp _worker) noexcept nogil:
    cdef const Copying* job = <Copying*>argument
    cdef intp start = task * COPIED_AT_ONCE
    memcpy(job.target + start, job.source + start, min(job.nbytes - start, <intp>COPIED_AT_ONCE))


def copy_array(target, source, ThreadPool pool not None):
    """`target[...] = source`."""
    if source.nbytes < 4 * COPIED_AT_ONCE or not (
        source.flags.forc and target.flags.writeable
        and (source.dtype, source.shape, source.strides)
        == (target.dtype, target.shape, target.strides)
    ):
        target[...] = source
        return
    cdef Copying job = Copying(
        <uint8_t*>strided_array_of(target).data, <const uint8_t*>strided_array_of(source).data,
        source.nbytes,
    )
    with nogil:
        run_tasks(&pool.threads, copy_task, &job, ceil_div(job.nbytes, COPIED_AT_ONCE), job.nbytes)
