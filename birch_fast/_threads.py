"""The threads that a call works with, and the progress they report."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ._simd import core

Progress = bool | Callable[[str, int, int | None], object]

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=core.end_resting_team,
        after_in_child=lambda: core.end_resting_team(True),
    )


def count_threads(n_jobs: int | None) -> int:
    """None is every core allowed. As in scikit-learn, -1 is all of them and -2 all but one."""
    if n_jobs is not None and n_jobs > 0:
        return n_jobs
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = cores or 1
    if n_jobs is not None:
        return max(cores + 1 + n_jobs, 1)
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(cores, int(limit) or cores) if limit.isdecimal() else cores


def start_team(n_jobs: int | None) -> core.Team:
    return core.hire_team(count_threads(n_jobs))


@contextmanager
def phase(team: core.Team, progress: Progress, name: str, total: int | None) -> Iterator[None]:
    """Report the rows that `team` gets through, to a tqdm bar or to a callable."""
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
    team.report()  # rows from before this phase
    team.on_rows = count if bar is None else bar.update
    try:
        yield
        team.report()
    finally:
        team.on_rows = None
        if bar is not None:
            bar.close()
