"""The threads that a call works with, and the progress they report."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import threadpoolctl

from .simd import core

Progress = bool | Callable[[str, int, int | None], object]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=core.stop_idle_pool,
        after_in_child=lambda: core.stop_idle_pool(True),
    )


class ThreadLimit(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` reach this package's threads."""

    user_api = internal_api = "birch_fast"
    filename_prefixes = ("_core_",)
    check_symbols = (f"PyInit_{core.__name__.rpartition('.')[2]}",)
    limit: int | None = None

    def get_num_threads(self) -> int:
        return count_threads(None)

    def set_num_threads(self, num_threads: int) -> None:
        ThreadLimit.limit = None
        if num_threads < count_threads(None):  # else an earlier limit is being lifted
            ThreadLimit.limit = max(num_threads, 1)

    def get_version(self) -> None:
        return None


threadpoolctl.register(ThreadLimit)


@cache
def count_cores() -> int:
    """Those that affinity and a container's CPU quota allow."""
    import joblib  # slow to import

    return joblib.cpu_count()


def count_threads(n_jobs: int | None) -> int:
    """None is every core allowed. As in scikit-learn, -1 is all of them and -2 all but one."""
    if n_jobs is not None:
        return n_jobs if n_jobs > 0 else max(count_cores() + 1 + n_jobs, 1)
    variable = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    limits = count_cores(), ThreadLimit.limit, int(variable) if variable.isdecimal() else None
    return min(filter(None, limits))


def thread_pool(n_jobs: int | None) -> core.ThreadPool:
    return core.acquire_pool(count_threads(n_jobs))


@contextmanager
def phase(
    pool: core.ThreadPool, progress: Progress, name: str, total: int | None
) -> Iterator[None]:
    """Report the rows that `pool` gets through, to a tqdm bar or to a callable."""
    if progress is False:
        yield
        return
    bar, done = None, 0
    if callable(progress):
        report = progress

        def count(n_rows: int) -> None:
            nonlocal done
            done += n_rows
            report(name, done, total)

        count(0)
    else:
        try:
            from tqdm.auto import tqdm
        except ImportError as error:
            raise ImportError("progress=True needs tqdm: pip install tqdm") from error
        bar = tqdm(desc=name, total=total, unit=" rows", unit_scale=True, leave=False)
    pool.report()  # rows from before this phase
    pool.on_rows = count if bar is None else bar.update
    try:
        yield
        pool.report()
    finally:
        pool.on_rows = None
        if bar is not None:
            bar.close()
