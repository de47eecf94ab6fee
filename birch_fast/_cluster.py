"""`cluster`: the whole job as one function, without scikit-learn."""

from typing import Any

from numpy.typing import ArrayLike

from ._clustering import Clustering
from ._input import Batches, MakeBatches, Matrix, read_table, source_of
from ._model import fit, fit_tree
from ._parameters import Parameters
from ._tree import CFTree, summary_of


def cluster(
    X: Matrix | CFTree | MakeBatches,
    n_clusters: Any = 3,
    *,
    sample_weight: ArrayLike | None = None,
    **parameters: Any,
) -> Clustering:
    """Cluster rows by BIRCH.

    Parameters
    ----------
    X : array-like, CFTree or callable
        The rows; or a tree, which is left as it is; or a callable that returns a fresh iterator
        over batches of rows for each scan.
    n_clusters : int, "auto", None or an object with fit_predict, default=3
    sample_weight : array-like of shape (n_rows,), optional
    **parameters
        Those of `Birch`.

    Returns
    -------
    Clustering

    Examples
    --------
    >>> from birch_fast import cluster
    >>> cluster([[0, 0], [0, 1], [9, 9]], 2).labels.tolist() in ([0, 0, 1], [1, 1, 0])
    True
    """
    if sample_weight is not None and (isinstance(X, CFTree) or callable(X)):
        raise ValueError("sample_weight needs X to be a matrix, not a tree or batches")
    if isinstance(X, CFTree):
        return Clustering(fit_tree(summary_of(X), n_clusters, parameters))
    checked = Parameters.checked(n_clusters=n_clusters, **parameters)
    source = Batches(X) if callable(X) else source_of(read_table(X, sample_weight))
    return Clustering(fit(source, checked))
