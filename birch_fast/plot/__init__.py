"""Pictures of a fitted model, on matplotlib.

Each function takes a `Birch`, a `compat.Birch` or a `Clustering`, and returns the axes it drew on.
A cluster's colour follows from its id alone, so it is the same in every picture. Outliers are grey.
"""

from ._clusters import clusters
from ._dendrogram import dendrogram
from ._profile import profile
from ._subclusters import subclusters
from ._tree import tree

__all__ = ["clusters", "dendrogram", "profile", "subclusters", "tree"]

# So that help() and pickles name this package, not the private file that holds a picture.
for _name in __all__:
    globals()[_name].__module__ = __name__
