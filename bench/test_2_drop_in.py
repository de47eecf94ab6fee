"""The drop-in, and its parts, against scikit-learn, SciPy and fastcluster."""

from functools import partial

import fastcluster
import numpy as np
import pytest
import sklearn.cluster
from report import Target
from scipy.cluster import hierarchy
from sklearn.metrics import adjusted_rand_score
from workloads import blobs, name_of

from birch_fast import Birch, CFTree, compat
from birch_fast._global.dendrogram import link
from birch_fast._runtime import thread_pool

# Shape, threshold, and the targets for fit and predict
CASES = [
    ((200_000, 2, 100), 0.6, Target(120, 250), Target(25, 60)),
    ((100_000, 16, 100), 3.7, Target(40, 100), Target(10, 25)),
    ((50_000, 128, 100), 11.1, Target(20, 40), Target(5, 15)),
    ((20_000, 768, 50), 27.4, Target(10, 20), Target(3, 10)),
]
TABLE = "The drop-in against scikit-learn"


@pytest.mark.parametrize(
    ("shape", "threshold", "fit", "predict"), CASES, ids=[name_of(c[0]) for c in CASES]
)
def test_fit_predict_and_transform(race, compare, shape, threshold, fit, predict):
    (X, _), parameters = blobs(*shape), {"threshold": threshold, "n_clusters": shape[2]}
    kinds = compat.Birch, sklearn.cluster.Birch, Birch
    own, peer, native = race(*(lambda kind=kind: kind(**parameters).fit(X) for kind in kinds))
    models = own.result, peer.result
    agreement = adjusted_rand_score(peer.result.labels_, own.result.labels_)
    more = {
        "Through `Birch`": f"{peer.seconds / native.seconds:.2f}×",
        "Subclusters": len(own.result.subcluster_centers_),
        "ARI to the peer's labels": f"{agreement:.4f}",
    }
    compare(TABLE, f"fit, {name_of(shape)}", own.seconds, peer.seconds, fit, **more)
    own, peer = race(*(partial(model.predict, X) for model in models))
    compare(TABLE, f"predict, {name_of(shape)}", own.seconds, peer.seconds, predict)
    own, peer = race(*(lambda model=model: len(model.transform(X[:10000])) for model in models))
    compare("`transform` of 10,000 rows against scikit-learn", name_of(shape), own.seconds,
            peer.seconds, Target(1, 2))  # fmt: skip


@pytest.mark.parametrize(
    "shape", [(1000, 2, 20), (1000, 16, 20), (1000, 768, 20), (5000, 128, 50), (30000, 2, 100), (30000, 16, 100)],
    ids=name_of,
)  # fmt: skip
def test_ward(race, compare, shape):
    leaves = CFTree(shape[1], 0.0).insert(blobs(*shape)[0])._summary.snapshot().subclusters
    links = [fastcluster.linkage_vector]
    if shape[0] <= 5000:  # beyond that, their distance matrices take gigabytes and longer
        links += [fastcluster.linkage, hierarchy.linkage]

    def ward():
        with thread_pool(None) as pool:
            return link(leaves, "ward", pool)

    own, *peers = race(ward, *(lambda f=f: f(leaves.centers.copy(), "ward") for f in links))
    np.testing.assert_allclose(own.result[:, 2], peers[0].result[:, 2], rtol=1e-6)
    compare("Ward against the faster of SciPy and fastcluster", f"{shape[0]:,} × {shape[1]}",
            own.seconds, min(peer.seconds for peer in peers), Target(2, 5))  # fmt: skip


@pytest.mark.parametrize("estimator", [Birch, compat.Birch], ids=["Birch", "compat.Birch"])
def test_partial_fit_of_one_row(request, race, compare, estimator):
    X, _ = blobs(20_000, 16, 20)

    def stream(kind):
        # No global step, which scikit-learn would run again for every row.
        model = kind(threshold=4.0, n_clusters=None).partial_fit(X[:19_000])
        return lambda: [model.partial_fit(row[None]) for row in X[-200:]]

    own, peer = race(stream(estimator), stream(sklearn.cluster.Birch))
    compare("`partial_fit` of one row against scikit-learn", request.node.callspec.id,
            own.seconds / 200, peer.seconds / 200, Target(3, 10))  # fmt: skip
