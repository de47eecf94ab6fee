"""Clusters of any shape, and their count, against HDBSCAN, PLSCAN, Genie and Gaussian mixtures."""

from functools import partial

import betula_cluster
import numpy as np
import pytest
from fast_plscan import PLSCAN
from genieclust import Genie
from report import Target
from scipy import sparse
from sklearn.cluster import HDBSCAN
from sklearn.datasets import load_digits, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from workloads import CORES, blobs, load_set, name_of, rotated_gaussians, settings

from birch_fast import Birch, cluster

pytestmark = pytest.mark.filterwarnings("ignore")
TABLE = "Mean ARI on the public suite of shapes"
CONTESTS = {
    '`"auto"`': (lambda _: Birch("auto"), "HDBSCAN", lambda _: HDBSCAN(15), Target(0.68, 0.78)),
    '`shape="any"`': (partial(Birch, shape="any"), "Genie", Genie, Target(0.76, 0.85)),
    '`shape="elliptical"`': (partial(Birch, shape="elliptical"), "`GaussianMixture`",
                             partial(GaussianMixture, random_state=0), Target(0.56, 0.62)),
}  # fmt: skip


def ari(reference, labels):
    """Over the rows that the reference does not call noise. Each -1 is a cluster of its own."""
    labels = np.where(labels < 0, -1 - np.arange(len(labels)), labels)
    return adjusted_rand_score(reference[reference > 0], labels[reference > 0])


@pytest.mark.parametrize("name", CONTESTS)
def test_the_suite(record, data_folder, name):
    ours, peer, theirs, target = CONTESTS[name]
    scores = {}
    for path in sorted(data_folder.glob("shapes/*.npz")):
        X, references = np.load(path)["X"], np.load(path)["labelings"]
        references = references if "auto" in name else references[:1]
        found = (make(int(references[0].max())).fit_predict(X) for make in (ours, theirs))
        scores[path.stem] = [max(ari(each, labels) for each in references) for labels in found]
    own, other = np.mean(list(scores.values()), axis=0)
    losses = ", ".join(name for name, (a, b) in scores.items() if a < b - 0.1)
    columns = {"Ours with": name, "ARI": f"{own:.3f}", "Peer": peer, "Its ARI": f"{other:.3f}",
               "Sets lost by over 0.1": losses}  # fmt: skip
    record(TABLE, columns, own, target)


@pytest.mark.parametrize("name", ["digits", "pendigits"])
def test_digits(record, data_folder, name):
    X, truth = (
        load_digits(return_X_y=True)
        if name == "digits"
        else load_set(data_folder / "pendigits.npz")[:2]
    )
    labels = Birch("auto").fit_predict(X)
    own, other = (ari(truth + 1, each) for each in (labels, PLSCAN().fit_predict(X)))
    columns = {
        "Set": name,
        "Clusters": labels.max() + 1,
        "ARI": f"{own:.3f}",
        "PLSCAN's": f"{other:.3f}",
    }
    record('`"auto"` on handwritten digits', columns, own, Target(0.65, 0.78))


@pytest.mark.parametrize(
    ("name", "count"), [("birch1", 100), ("s1", 15), ("a1", 20), ("d31", 31), ("unbalance", 8)]
)
def test_known_counts(record, data_folder, name, count):
    found = cluster(load_set(data_folder / f"{name}.npz")[0], "auto").n_clusters
    record('`"auto"` on sets of known count', {"Set": name, "True": count, "Found": found},
           abs(found - count), Target(0, None, True))  # fmt: skip


def against_betula(race, compare, work, X, truth, model, target, **method):
    own, peer = race(
        lambda: model.fit_predict(X),
        lambda: betula_cluster.fit_predict(X, n_shards=CORES, **method),
    )
    scores = (adjusted_rand_score(truth[:50000], each.result[:50000]) for each in (own, peer))
    compare("Other shapes of cluster against betula-cluster", work, own.seconds, peer.seconds, target,
            **{"ARI (peer's)": "{:.3f} ({:.3f})".format(*scores)})  # fmt: skip


@pytest.mark.parametrize(
    "shape", [(1_000_000, 2, 10), (500_000, 16, 10), (100_000, 64, 10)], ids=name_of
)
def test_elliptical(race, compare, shape):
    against_betula(race, compare, f"elliptical, {name_of(shape)}", *rotated_gaussians(*shape),
                   Birch(shape[2], shape="elliptical"), Target(4, 10),
                   n_clusters=shape[2], method="gmm-full", feature="full")  # fmt: skip


@pytest.mark.parametrize("count", [2, "auto"])
def test_moons(race, compare, count):
    X, truth = make_moons(10**6, noise=0.06, random_state=settings["seed"])
    against_betula(race, compare, f"1M rows of two moons, {count}", X, truth, Birch(count, shape="any"),
                   Target(3, 6), method="hdbscan")  # fmt: skip


@pytest.mark.parametrize("shape", [(1_000_000, 2, 9), (10_000, 16, 10), (200_000, 128, 30), (50_000, 768, 20), None],
                         ids=str)  # fmt: skip
def test_what_auto_costs(race, compare, data_folder, shape):
    X = blobs(*shape)[0] if shape else sparse.load_npz(next(data_folder.glob("*_counts.npz")))
    fit = partial(cluster, X, normalize=shape is None)
    count = fit("auto").n_clusters
    own, given = race(partial(fit, "auto"), partial(fit, count))
    compare('`"auto"`, against a fit with the count that it finds', name_of(shape) if shape else "sparse text",
            own.seconds, given.seconds, Target(3, 1.5, True), Found=count)  # fmt: skip
