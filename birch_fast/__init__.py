"""BIRCH clustering: complete, fast, and in bounded memory."""

import pkgutil

# In a checkout this folder hides the installed package, which holds the compiled modules.
__path__ = pkgutil.extend_path(__path__, __name__)

from typing import TYPE_CHECKING

from ._cluster import cluster
from ._clustering import Clustering
from ._feature import ClusteringFeature
from ._runtime.config import __version__, show_config
from ._tree import CFTree

if TYPE_CHECKING:
    from ._estimator import Birch
else:

    def __getattr__(name: str) -> object:
        # These import scikit-learn or more, which takes longer than most clusterings do.
        import importlib

        if name == "Birch":
            return importlib.import_module("._estimator", __name__).Birch
        if name in ("compat", "dask", "plot"):
            return importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


__all__ = [
    "Birch",
    "CFTree",
    "Clustering",
    "ClusteringFeature",
    "__version__",
    "cluster",
    "show_config",
]
