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

cdef enum:
    MAX_THREADS = 256
    SPINS = 4000             # tries before a waiting thread sleeps: some 0.2 ms
    LINGER = 20000           # microseconds that threads wait for the next call
    WORK_TO_SHARE = 600000   # multiply-adds below which waking a thread is a loss

cdef double SECONDS_BETWEEN_CHECKPOINTS = 0.05

ctypedef void (*Task)(void* job, intp task, intp worker) noexcept nogil

cdef enum Rest:
    AT_WORK
    RESTING  # between two calls
    EXPIRED  # a helper has waited too long, and is gone

cdef struct Helper:
    Crew* crew
    intp worker
    PyThread_type_lock start  # released to set the helper going
    PyThread_type_lock done   # released by the helper when no task is left

cdef struct Crew:
    intp size                 # threads allowed, the caller's included
    intp n_helpers            # threads started so far
    Helper helpers[MAX_THREADS]
    PyThread_type_lock claim  # guards next_task and rest
    Rest rest
    Task task                 # NULL tells the helpers to end
    void* job
    intp n_tasks
    intp next_task
    void* team                # the Team to call at checkpoints; NULL never takes the GIL
    double last_checkpoint
    int64_t rows_done
    bint interrupted          # `should_hurry` holds an exception for the next checkpoint


cdef double seconds_now() noexcept nogil:
    cdef timespec now
    timespec_get(&now, TIME_UTC)
    return now.tv_sec + 1e-9 * now.tv_nsec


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


cdef Rest end_rest(Crew* crew, Rest outcome) noexcept nogil:
    """A new call and a tired helper may both try. Returns the outcome that stands."""
    acquire_eagerly(crew.claim)
    if crew.rest == RESTING:
        crew.rest = outcome
    outcome = crew.rest
    PyThread_release_lock(crew.claim)
    return outcome


cdef void work_off_tasks(Crew* crew, intp worker) noexcept nogil:
    cdef intp task
    while True:
        acquire_eagerly(crew.claim)
        task = crew.next_task
        crew.next_task += 1
        PyThread_release_lock(crew.claim)
        if task >= crew.n_tasks:
            return
        crew.task(crew.job, task, worker)


cdef bint await_start(Helper* helper) noexcept nogil:
    if not acquire_soon(helper.start):
        while not PyThread_acquire_lock_timed(helper.start, LINGER, 0):
            if end_rest(helper.crew, EXPIRED) == EXPIRED:
                return False
    return True


cdef void serve(void* argument) noexcept nogil:
    cdef Helper* helper = <Helper*>argument
    cdef bint wanted = True
    while wanted:
        wanted = await_start(helper) and helper.crew.task != NULL
        if wanted:
            work_off_tasks(helper.crew, helper.worker)
        PyThread_release_lock(helper.done)


cdef void free_locks(Helper* helper) noexcept nogil:
    if helper.start != NULL:
        PyThread_free_lock(helper.start)
    if helper.done != NULL:
        PyThread_free_lock(helper.done)


cdef bint hire(Crew* crew) noexcept nogil:
    """Start one more helper. Where the system has none to give, the others do its share."""
    cdef Helper* helper = &crew.helpers[crew.n_helpers]
    helper[0] = Helper(crew, crew.n_helpers + 1, PyThread_allocate_lock(), PyThread_allocate_lock())
    if helper.start != NULL and helper.done != NULL:
        PyThread_acquire_lock(helper.start, 1)
        PyThread_acquire_lock(helper.done, 1)
        if PyThread_start_new_thread(serve, helper) != <unsigned long>-1:
            crew.n_helpers += 1
            return True
    free_locks(helper)
    return False


cdef void dismiss(Crew* crew) noexcept nogil:
    cdef intp i
    crew.task = NULL
    for i in range(crew.n_helpers):
        PyThread_release_lock(crew.helpers[i].start)
    for i in range(crew.n_helpers):
        acquire_eagerly(crew.helpers[i].done)
        free_locks(&crew.helpers[i])
    crew.n_helpers = 0


cdef void run_tasks(Crew* crew, Task task, void* job, intp n_tasks, double work) noexcept nogil:
    """Run every task and wait for them. `work` is a rough count of their multiply-adds."""
    cdef intp i, n_helpers = <intp>min(min(crew.size, n_tasks) - 1, work / WORK_TO_SHARE)
    if n_helpers <= 0:
        for i in range(n_tasks):
            task(job, i, 0)
        return
    while crew.n_helpers < n_helpers and hire(crew):
        pass
    n_helpers = min(n_helpers, crew.n_helpers)
    crew.task, crew.job, crew.n_tasks, crew.next_task = task, job, n_tasks, 0
    for i in range(n_helpers):
        PyThread_release_lock(crew.helpers[i].start)
    work_off_tasks(crew, 0)
    for i in range(n_helpers):
        # A helper that has not woken yet is called off instead of awaited.
        if not PyThread_acquire_lock(crew.helpers[i].start, 0):
            acquire_eagerly(crew.helpers[i].done)


cdef int visit_python(Crew* crew) except -1 with gil:
    PyErr_CheckSignals()
    (<Team>crew.team).report()
    crew.last_checkpoint = seconds_now()
    return 0


cdef void hold_interruption(Crew* crew) noexcept with gil:
    try:
        visit_python(crew)
    except BaseException as error:
        (<Team>crew.team).interruption, crew.interrupted = error, True


cdef int raise_interruption(Crew* crew) except -1 with gil:
    cdef Team team = <Team>crew.team
    error, team.interruption, crew.interrupted = team.interruption, None, False
    raise error


cdef inline bint is_checkpoint_due(const Crew* crew) noexcept nogil:
    return crew.team != NULL and (
        fabs(seconds_now() - crew.last_checkpoint) > SECONDS_BETWEEN_CHECKPOINTS
    )


cdef int checkpoint(Crew* crew) except -1 nogil:
    """Now and then, let Ctrl-C and progress through. Call it only where stopping is safe."""
    if crew.interrupted:
        raise_interruption(crew)
    if is_checkpoint_due(crew):
        visit_python(crew)
    return 0


cdef bint should_hurry(Crew* crew, intp worker) noexcept nogil:
    """For a long step that cannot stop halfway: whether the next checkpoint will end the call."""
    if worker == 0 and not crew.interrupted and is_checkpoint_due(crew):
        hold_interruption(crew)
    return crew.interrupted


cdef void work_alone(Crew* crew) noexcept nogil:
    crew.size, crew.n_helpers, crew.team, crew.rows_done = 1, 0, NULL, 0
    crew.interrupted = False


@cython.final
cdef class Team:
    """The threads of a call, as a context manager. `on_rows` is told of rows newly done."""

    cdef Crew crew
    cdef public object on_rows
    cdef object interruption

    def __cinit__(self, intp n_threads):
        work_alone(&self.crew)
        self.crew.claim = PyThread_allocate_lock()
        if self.crew.claim == NULL:
            out_of_memory()
        self.crew.size = clamp(n_threads, 1, MAX_THREADS)
        self.crew.team = <void*>self
        self.crew.last_checkpoint = seconds_now()

    def __dealloc__(self):
        dismiss(&self.crew)
        if self.crew.claim != NULL:
            PyThread_free_lock(self.crew.claim)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        global resting_team
        self.interruption, self.crew.interrupted = None, False
        if self.crew.n_helpers:
            acquire_eagerly(self.crew.claim)
            self.crew.rest = RESTING
            PyThread_release_lock(self.crew.claim)
            end_resting_team()
            resting_team = self

    cpdef report(self):
        n_rows, self.crew.rows_done = self.crew.rows_done, 0
        if n_rows and self.on_rows is not None:
            self.on_rows(n_rows)


cdef Team resting_team = None


def hire_team(intp n_threads):
    """The last call's team if it still waits: a new thread starts too late for a short call."""
    global resting_team
    cdef Team team = resting_team
    if team is None or team.crew.size != n_threads:
        return Team(n_threads)
    if end_rest(&team.crew, AT_WORK) == EXPIRED:
        end_resting_team()
        return Team(n_threads)
    resting_team, team.crew.rows_done = None, 0
    return team


cpdef end_resting_team(bint in_child=False):
    """Now, since a traceback may keep the team. A forked child has no threads to wait for."""
    global resting_team
    if resting_team is not None:
        if in_child:
            resting_team.crew.n_helpers = 0
        dismiss(&resting_team.crew)
        resting_team = None
