"""The compiled core that suits this processor, and the threads that run it."""

from .simd import core, level
from .threads import Progress, count_threads, phase, thread_pool

__all__ = ["Progress", "core", "count_threads", "level", "phase", "thread_pool"]
