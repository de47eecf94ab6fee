"""Noticing an input file that changes while the command reads it."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

if sys.platform == "win32":

    def read_zeros_past_the_end(wanted: bool) -> None:
        """Windows does not let a mapped file shrink."""
else:
    from .._mapping import read_zeros_past_the_end


@contextmanager
def watching(paths: Sequence[str]) -> Iterator[Callable[[], None]]:
    """Gives a check to make before any output. A change also explains any error within."""
    before = {path: _stamp(path) for path in paths}

    def require_unchanged() -> None:
        for path, stamp in before.items():
            if _stamp(path) != stamp:
                raise ValueError(f"{path} changed while it was being read. Nothing was written")

    read_zeros_past_the_end(True)
    try:
        yield require_unchanged
    except Exception:
        require_unchanged()
        raise
    finally:
        read_zeros_past_the_end(False)


def _stamp(path: str) -> tuple[int, ...] | None:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return None
