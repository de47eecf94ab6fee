# The threads of a call. They wait a moment for another call, and end before any fork.
# Tasks never depend on the number of threads, and so neither do results.

cdef extern from "pythread.h" nogil:
    ctypedef void* PyThread_type_lock
    PyThread_type_lock PyThread_allocate_lock()
    void PyThread_free_lock(PyThread_type_lock)
    int PyThread_acquire_lock(PyThread_type_lock, int wait)
    int PyThread_acquire_lock_timed(PyThread_type_lock, long long microseconds, int interruptible)
    void PyThread_release_lock(PyThread_type_lock)
    unsigned long PyThread_start_new_thread(void (*)(void*) noexcept nogil, void*)
    unsigned long PyThread_get_thread_ident()

cdef extern from "<time.h>" nogil:
    struct timespec:
        long tv_sec
        long tv_nsec
    int TIME_UTC
    int timespec_get(timespec*, int)

cdef extern from "<stdatomic.h>" nogil:
    ctypedef intp atomic_intptr_t
    intp atomic_fetch_add(atomic_intptr_t*, intp)

cdef enum:
    MAX_THREADS = 256

ctypedef void (*Task)(void* job, intp task, intp worker) noexcept nogil

cdef enum PoolState:
    BUSY
    IDLE  # between two calls
    EXPIRED  # a worker has waited too long, and is gone

cdef struct Worker:
    Threads* threads
    intp worker
    PyThread_type_lock start  # released to set the worker going
    PyThread_type_lock done   # released by the worker when no task is left

cdef struct Threads:
    intp size                 # threads allowed, the caller's included
    intp n_workers            # threads started so far
    Worker workers[MAX_THREADS]
    PyThread_type_lock state_lock
    PoolState state
    Task task                 # NULL tells the workers to end
    void* job
    intp n_tasks
    char line_before[64]      # every thread writes `next_task`, so it has a cache line to itself
    atomic_intptr_t next_task
    char line_after[64]
    void* pool                # the ThreadPool to call at checkpoints; NULL never takes the GIL
    double last_checkpoint
    int64_t rows_done
    bint interrupted          # `is_interrupted` holds an exception for the next checkpoint


cdef double seconds_now() noexcept nogil:
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec % 2 ** 20 + 1e-9 * now.tv_nsec


cdef bint acquire_soon(PyThread_type_lock lock) noexcept nogil:
    cdef int _spin
    for _spin in range(SPINS):
        if PyThread_acquire_lock(lock, 0):
            return True
        relax()
    return False


cdef void acquire_eagerly(PyThread_type_lock lock) noexcept nogil:
    if not acquire_soon(lock):
        PyThread_acquire_lock(lock, 1)


cdef PoolState leave_idle(Threads* threads, PoolState outcome) noexcept nogil:
    """A new call and a worker that times out may both try. Returns the outcome that stands."""
    acquire_eagerly(threads.state_lock)
    if threads.state == IDLE:
        threads.state = outcome
    outcome = threads.state
    PyThread_release_lock(threads.state_lock)
    return outcome


cdef void run_claimed_tasks(Threads* threads, intp worker) noexcept nogil:
    cdef intp task
    while True:
        task = atomic_fetch_add(&threads.next_task, 1)
        if task >= threads.n_tasks:
            return
        threads.task(threads.job, task, worker)


cdef bint await_start(Worker* own) noexcept nogil:
    if not acquire_soon(own.start):
        while not PyThread_acquire_lock_timed(own.start, IDLE_MICROSECONDS, 0):
            if leave_idle(own.threads, EXPIRED) == EXPIRED:
                return False
    return True


cdef void run_worker(void* argument) noexcept nogil:
    cdef Worker* own = <Worker*>argument
    cdef bint wanted = True
    while wanted:
        wanted = await_start(own) and own.threads.task != NULL
        if wanted:
            run_claimed_tasks(own.threads, own.worker)
        PyThread_release_lock(own.done)


cdef void free_locks(Worker* own) noexcept nogil:
    if own.start != NULL:
        PyThread_free_lock(own.start)
    if own.done != NULL:
        PyThread_free_lock(own.done)


cdef bint start_worker(Threads* threads) noexcept nogil:
    """Start one more worker. Where the system has none to give, the others do its share."""
    cdef Worker* own = &threads.workers[threads.n_workers]
    own[0] = Worker(
        threads, threads.n_workers + 1, PyThread_allocate_lock(), PyThread_allocate_lock()
    )
    if own.start != NULL and own.done != NULL:
        PyThread_acquire_lock(own.start, 1)
        PyThread_acquire_lock(own.done, 1)
        if PyThread_start_new_thread(run_worker, own) != <unsigned long>-1:
            threads.n_workers += 1
            return True
    free_locks(own)
    return False


cdef void stop_workers(Threads* threads) noexcept nogil:
    cdef intp i
    threads.task = NULL
    for i in range(threads.n_workers):
        PyThread_release_lock(threads.workers[i].start)
    for i in range(threads.n_workers):
        acquire_eagerly(threads.workers[i].done)
        free_locks(&threads.workers[i])
    threads.n_workers = 0


cdef bint is_recording = False
cdef list task_log = []


cdef void record_tasks(Task task, void* job, intp n_tasks, intp n_threads) noexcept nogil:
    cdef double start, longest = 0, first = seconds_now()
    cdef intp i
    for i in range(n_tasks):
        start = seconds_now()
        task(job, i, 0)
        longest = max(longest, seconds_now() - start)
    start = seconds_now()
    with gil:
        task_log.append((start - first, longest, n_threads))


def time_tasks(call):
    """Call with every task on one thread, for a model of the speed-up on many.

    Returns (seconds, those of the longest task, threads it would use) for each parallel section.
    """
    global is_recording
    task_log.clear()
    is_recording = True
    try:
        call()
    finally:
        is_recording = False
    return task_log.copy()


cdef void run_tasks(
    Threads* threads, Task task, void* job, intp n_tasks, double work
) noexcept nogil:
    """Run every task and wait for them. `work` is a rough count of their multiply-adds."""
    cdef intp i, n_workers = <intp>min(min(threads.size, n_tasks) - 1, work / WORK_TO_SHARE)
    if is_recording:
        record_tasks(task, job, n_tasks, n_workers + 1)
        return
    if n_workers <= 0:
        for i in range(n_tasks):
            task(job, i, 0)
        return
    while threads.n_workers < n_workers and start_worker(threads):
        pass
    n_workers = min(n_workers, threads.n_workers)
    threads.task, threads.job, threads.n_tasks, threads.next_task = task, job, n_tasks, 0
    for i in range(n_workers):
        PyThread_release_lock(threads.workers[i].start)
    run_claimed_tasks(threads, 0)
    for i in range(n_workers):
        # A worker that has not woken yet is called off instead of awaited.
        if not PyThread_acquire_lock(threads.workers[i].start, 0):
            acquire_eagerly(threads.workers[i].done)


cdef int run_python_callbacks(Threads* threads) except -1 with gil:
    PyErr_CheckSignals()
    (<ThreadPool>threads.pool).report()
    threads.last_checkpoint = seconds_now()
    return 0


cdef void hold_interruption(Threads* threads) noexcept with gil:
    try:
        run_python_callbacks(threads)
    except BaseException as error:
        (<ThreadPool>threads.pool).interruption, threads.interrupted = error, True


cdef int raise_interruption(Threads* threads) except -1 with gil:
    cdef ThreadPool pool = <ThreadPool>threads.pool
    error, pool.interruption, threads.interrupted = pool.interruption, None, False
    raise error


cdef inline bint is_checkpoint_due(const Threads* threads) noexcept nogil:
    return threads.pool != NULL and (
        fabs(seconds_now() - threads.last_checkpoint) > SECONDS_BETWEEN_CHECKPOINTS
    )


cdef int checkpoint(Threads* threads) except -1 nogil:
    """Now and then, let Ctrl-C and progress through. Call it only where stopping is safe."""
    if threads.interrupted:
        raise_interruption(threads)
    if is_checkpoint_due(threads):
        run_python_callbacks(threads)
    return 0


cdef bint is_interrupted(Threads* threads, intp worker) noexcept nogil:
    """For a long step that cannot stop halfway: whether the next checkpoint will end the call."""
    if worker == 0 and not threads.interrupted and is_checkpoint_due(threads):
        hold_interruption(threads)
    return threads.interrupted


cdef void init_single_thread(Threads* threads) noexcept nogil:
    threads.size, threads.n_workers, threads.pool, threads.rows_done = 1, 0, NULL, 0
    threads.interrupted = False


@cython.final
cdef class ThreadPool:
    """The threads of a call, as a context manager. `on_rows` is told of rows newly done."""

    cdef Threads threads
    cdef public object on_rows
    cdef object interruption

    def __cinit__(self, intp n_threads):
        init_single_thread(&self.threads)
        self.threads.state_lock = PyThread_allocate_lock()
        if self.threads.state_lock == NULL:
            out_of_memory()
        self.threads.size = clamp(n_threads, 1, MAX_THREADS)
        self.threads.pool = <void*>self
        self.threads.last_checkpoint = seconds_now()

    def __dealloc__(self):
        stop_workers(&self.threads)
        if self.threads.state_lock != NULL:
            PyThread_free_lock(self.threads.state_lock)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        global idle_pool
        self.interruption, self.threads.interrupted = None, False
        if self.threads.n_workers:
            acquire_eagerly(self.threads.state_lock)
            self.threads.state = IDLE
            PyThread_release_lock(self.threads.state_lock)
            stop_idle_pool()
            idle_pool = self

    cpdef report(self):
        n_rows, self.threads.rows_done = self.threads.rows_done, 0
        if n_rows and self.on_rows is not None:
            self.on_rows(n_rows)


cdef ThreadPool idle_pool = None


def acquire_pool(intp n_threads):
    """The last call's pool if it still waits: a new thread starts too late for a short call."""
    global idle_pool
    cdef ThreadPool pool = idle_pool
    if pool is None or pool.threads.size != n_threads:
        return ThreadPool(n_threads)
    if leave_idle(&pool.threads, BUSY) == EXPIRED:
        stop_idle_pool()
        return ThreadPool(n_threads)
    idle_pool, pool.threads.rows_done = None, 0
    return pool


cpdef stop_idle_pool(bint in_child=False):
    """Now, since a traceback may keep the pool. A forked child has no threads to wait for."""
    global idle_pool
    if idle_pool is not None:
        if in_child:
            idle_pool.threads.n_workers = 0
        stop_workers(&idle_pool.threads)
        idle_pool = None
