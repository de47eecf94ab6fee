"""The table that describes a model's clusters."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._input import Floats

MOST_CLUSTERS_SHOWN = 30
MOST_FEATURES_SHOWN = 6


class ClusterSummary(dict[str, NDArray[Any]]):
    """A row for each cluster, as a dict of columns that `pandas.DataFrame` takes.

    The columns are "cluster", "size", "share" and "radius", and then each feature of the centre,
    in the input's units. The radius is in scaled units, and the shares are of the rows that have
    a cluster. Printed, it shows the features that decide the clusters.

    Attributes
    ----------
    feature_shares : dict
        Each feature's share of the variance between the centres, largest first.
    """

    def __init__(
        self, names: Sequence[str], centers: Floats, scale: Floats, sizes: Floats, radii: Floats
    ) -> None:
        ids = np.flatnonzero(~np.isnan(centers[:, 0]))
        centers, sizes, radii = centers[ids], sizes[ids], radii[ids]
        shares = sizes / (sizes.sum() or 1)
        is_whole = np.all((sizes == sizes.round()) & (sizes < 2**53))
        super().__init__(
            cluster=ids,
            size=sizes.astype(np.int64) if is_whole else sizes,
            share=shares,
            radius=radii,
        )
        for name, column in zip(names, centers.T, strict=True):
            self[free_name(name, self)] = column
        between = shares @ ((centers - shares @ centers) / scale) ** 2
        columns, between = list(self)[4:], between / (between.sum() or 1)
        self.feature_shares = {
            columns[at]: float(between[at]) for at in np.argsort(-between, kind="stable")
        }

    def __repr__(self) -> str:
        features = list(self)[4:]
        if len(features) > MOST_FEATURES_SHOWN:
            features = list(self.feature_shares)[:MOST_FEATURES_SHOWN]
        size = "," if self["size"].dtype.kind == "i" else ",.6g"
        formats = {"cluster": "", "size": size, "share": ".1%", "radius": ".4g"} | dict.fromkeys(
            features, ".6g"
        )
        columns = [
            [
                printable(name),
                *(format(value, form) for value in self[name][:MOST_CLUSTERS_SHOWN]),
            ]
            for name, form in formats.items()
        ]
        aligned = [[cell.rjust(max(map(len, cells))) for cell in cells] for cells in columns]
        lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
        n_clusters, n_features = len(self["cluster"]), len(self) - 4
        if n_clusters > MOST_CLUSTERS_SHOWN or n_features > len(features):
            lines.append(
                f"Shown: {len(lines) - 1} of {n_clusters:,} clusters, and the {len(features)} of "
                f"{n_features:,} features that decide most"
            )
        return "\n".join(lines)


def printable(name: str) -> str:
    return name if name.isprintable() else repr(name)


def free_name(name: str, taken: Any) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
