"""Picks the build of the compiled core that suits this processor."""

import importlib
import os
from typing import TYPE_CHECKING

from .._cpu import supported_levels

level = os.environ.get("BIRCH_FAST_SIMD", "").lower() or supported_levels()[-1]
if level not in supported_levels():
    raise ImportError(
        f"BIRCH_FAST_SIMD asks for {level!r}, but this processor supports only "
        f"{', '.join(supported_levels())}"
    )

if TYPE_CHECKING:
    from .. import _core_baseline as core
else:
    core = importlib.import_module(f".._core_{level}", __package__)

__all__ = ["core", "level"]
