"""Both estimators among scikit-learn's tools, and the drop-in against the original."""

import inspect
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.cluster
from helpers import ari, assert_same_partition, assert_same_set, blobs, random_blobs, run_python
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from birch_fast import Birch, compat

BOTH = pytest.mark.parametrize("estimator", [Birch, compat.Birch], ids=["Birch", "compat"])

# KMeans is excused from the same two.
REPEATS_DIFFER = "the order of the rows numbers the clusters, and repeating rows changes it"
EXCUSED = {
    f"check_sample_weight_equivalence_on_{kind}_data": REPEATS_DIFFER
    for kind in ("dense", "sparse")
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@parametrize_with_checks([Birch(), compat.Birch()], expected_failed_checks=lambda _: EXCUSED)
def test_the_checks_of_scikit_learn(estimator, check):
    check(estimator)


def test_scikit_learns_own_tests_pass_on_the_drop_in():
    code = """
        import pytest, sklearn.cluster, birch_fast.compat, pathlib, sys
        sklearn.cluster.Birch = birch_fast.compat.Birch
        tests = pathlib.Path(sklearn.cluster.__file__).parent / "tests" / "test_birch.py"
        flags = ["-q", "-p", "no:cacheprovider", "-k", "not copy_deprecated"]  # there is no `copy`
        status = pytest.main([*flags, f"--confcutdir={tests.parents[2]}", str(tests)])
        assert sys.modules["sklearn.cluster.tests.test_birch"].Birch is birch_fast.compat.Birch
        sys.exit(status)
    """
    summary = run_python(code, SKLEARN_RUN_FLOAT32_TESTS="1").splitlines()[-1]
    assert "passed" in summary and "skipped" not in summary


@pytest.mark.parametrize("seed", range(200))
def test_the_drop_in_gives_the_same_answers(seed):
    rng = np.random.default_rng(seed)
    n_features = int(rng.choice([1, 2, 3, 5, 10, 40]))
    X, _ = random_blobs(int(rng.integers(50, 400)), n_features, int(rng.integers(1, 8)), seed)
    parameters = {
        "threshold": rng.uniform(0.2, 0.9) * np.sqrt(n_features),
        "branching_factor": int(rng.choice([3, 5, 20, 50])),
        "n_clusters": [None, 2, 3, 7][seed % 4],
    }
    for batches in ([X], np.array_split(X, 3)):
        ours, theirs = compat.Birch(**parameters), sklearn.cluster.Birch(**parameters)
        caught = []
        for model in (ours, theirs):
            with warnings.catch_warnings(record=True) as record:
                warnings.simplefilter("always")
                for batch in batches:
                    model.fit(batch) if len(batches) == 1 else model.partial_fit(batch)
            caught.append([(each.category, str(each.message)) for each in record])
        assert caught[0] == caught[1]
        assert_same_set(ours.subcluster_centers_, theirs.subcluster_centers_)
        assert_same_partition(ours.predict(X), theirs.predict(X))
        if parameters["n_clusters"] and np.bincount(theirs.subcluster_labels_).min() > 1:
            assert_array_equal(ours.labels_, theirs.labels_)


def test_the_drop_in_has_the_same_signature_and_types():
    original = inspect.signature(sklearn.cluster.Birch).parameters
    for name, parameter in inspect.signature(compat.Birch).parameters.items():
        assert (parameter.default, parameter.kind) == (original[name].default, original[name].kind)
    for dtype in (np.float32, np.float64, np.int32):
        X = blobs(200)[0].astype(dtype)
        ours, theirs = compat.Birch().fit(X), sklearn.cluster.Birch().fit(X)
        for read in (
            lambda model: model.labels_,
            lambda model: model.subcluster_centers_,
            lambda model: model.subcluster_labels_,
            lambda model: model.root_.centroids_,
            lambda model, X=X: model.transform(X),
        ):
            assert read(ours).dtype == read(theirs).dtype


def test_scripts_can_walk_the_drop_ins_tree():
    def describe(node):
        entries = sorted(node.subclusters_, key=lambda entry: entry.centroid_[0])
        assert_allclose(node.centroids_, [entry.centroid_ for entry in node.subclusters_])
        return [
            value
            for entry in entries
            for value in (
                node.is_leaf, entry.n_samples_, *entry.centroid_, *entry.linear_sum_,
                entry.squared_sum_, entry.radius, *(describe(entry.child_) if entry.child_ else ()),
            )
        ]  # fmt: skip

    X, _ = blobs(400)
    ours, theirs = (
        kind(branching_factor=4).fit(X) for kind in (compat.Birch, sklearn.cluster.Birch)
    )
    assert_allclose(describe(ours.root_), describe(theirs.root_), atol=1e-6)
    leaves = ours._get_leaves()
    assert [leaf.prev_leaf_ for leaf in leaves] == [ours.dummy_leaf_, *leaves[:-1]]
    assert [leaf.next_leaf_ for leaf in [ours.dummy_leaf_, *leaves]] == [*leaves, None]
    with pytest.raises(AttributeError, match="read-only"):
        leaves[0].subclusters_[0].n_samples_ = 0


@BOTH
@pytest.mark.parametrize(("library", "output"), [(pd, "pandas"), (pl, "polars")])
def test_frames_in_and_out_of_a_pipeline(estimator, library, output):
    X, labels = blobs(500)
    frame = library.DataFrame({"a": X[:, 0], "b": X[:, 1]})
    pipeline = make_pipeline(StandardScaler(), estimator(n_clusters=4)).set_output(transform=output)
    assert ari(labels, pipeline.fit_predict(frame)) == 1
    assert list(pipeline[-1].feature_names_in_) == ["a", "b"]
    distances = pipeline.transform(frame)
    assert isinstance(distances, library.DataFrame) and distances.columns[0] == "birch0"


@BOTH
def test_a_grid_search(estimator):
    search = GridSearchCV(
        estimator(), {"n_clusters": [2, 4, 7]}, scoring="adjusted_rand_score", cv=2
    )
    assert search.fit(*blobs(600)).best_params_ == {"n_clusters": 4}


def test_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=False),
            Birch(4).set_fit_request(sample_weight=True),
        )
        for fit in (pipeline.fit, pipeline.fit_predict, pipeline.fit_transform):
            fit(blobs(100)[0], sample_weight=np.full(100, 3))
            assert pipeline[-1].cluster_weights_.sum() == 300


@BOTH
def test_before_a_fit(estimator):
    assert not hasattr(estimator(), "labels_") and not hasattr(estimator(), "subcluster_centers_")
    with pytest.raises(NotFittedError):
        estimator().predict([[1, 2]])
