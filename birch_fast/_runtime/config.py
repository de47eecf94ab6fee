"""The version, and what this installation runs on."""

import platform

from .._cpu import supported_levels
from .simd import level
from .threads import count_threads

__version__ = "0.1.0"


def show_config() -> None:
    """Print the versions, the SIMD level and the number of threads in use.

    Examples
    --------
    >>> import birch_fast
    >>> birch_fast.show_config()  # doctest: +ELLIPSIS
    birch_fast ...
    """
    from importlib.metadata import version  # slow to import

    print(f"birch_fast    {__version__}")
    print(f"Python        {platform.python_version()} on {platform.system()} {platform.machine()}")
    print(f"NumPy         {version('numpy')}")
    print(f"scikit-learn  {version('scikit-learn')}")
    print(f"SIMD level    {level} (supported: {', '.join(supported_levels())})")
    print(f"threads       {count_threads(None)}")
