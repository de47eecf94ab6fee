"""Random sequences of operations on a tree, against the plain list of all that went into it."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_tree, assert_summarizes
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from birch_fast import CFTree

SEEDS = st.integers(0, 2**16)
SIZES = st.sampled_from([1, 3, 70, 900])
PARAMETERS = st.fixed_dictionaries(
    {"threshold": st.sampled_from(["auto", "auto", 0.0, 0.5])},
    optional={
        "branching_factor": st.sampled_from([2, 3, 9]),
        "leaf_capacity": st.sampled_from([2, 4, 17]),
        "max_subclusters": st.sampled_from([1, 10, 200]),
        "memory_limit": st.just("400KB"),
        "distance": st.sampled_from(["manhattan", "intercluster", "intracluster", "variance"]),
        "absorption": st.sampled_from(["radius", "diameter", "euclidean", "manhattan"]),
        "merge_refinement": st.booleans(),
        "half_life": st.sampled_from([3, 400, 10**5]),
        "outliers": st.booleans(),
        "order": st.sampled_from(["given", "representative", "canonical"]),
    },
)
CONTRADICT_DECAY = {
    "order": ("representative", "canonical"),
    "distance": ["intracluster"],
    "absorption": ["diameter"],
}


class Trees(RuleBasedStateMachine):
    """`tree` is copied, saved and loaded along the way. `twin` never is, and must stay equal."""

    @initialize(n_features=st.sampled_from([1, 2, 5, 26, 70]), parameters=PARAMETERS)
    def plant(self, n_features, parameters):
        self.half_life = parameters.get("half_life", np.inf)
        for name, words in CONTRADICT_DECAY.items():
            if "half_life" in parameters and parameters.get(name) in words:
                del parameters[name]
        self.n_features, self.parameters = n_features, parameters
        self.tree, self.twin = (CFTree(n_features, **parameters) for _ in range(2))
        self.rows, self.weights = np.empty((0, n_features)), np.empty(0)

    def draw_rows(self, seed, size):
        rng = np.random.default_rng(seed)
        X = rng.standard_t(3, (size, self.n_features)) + rng.normal(0, 5, self.n_features)
        return [X, X.round(), X * (rng.random(X.shape) < 0.05)][seed % 3], rng.integers(0, 4, size)

    def record(self, X, weights):
        self.rows, self.weights = np.r_[self.rows, X], np.r_[self.weights, weights]

    @rule(seed=SEEDS, size=SIZES, weighted=st.booleans(), as_sparse=st.booleans())
    def insert(self, seed, size, weighted, as_sparse):
        X, weights = self.draw_rows(seed, size)
        for tree in (self.tree, self.twin):
            tree.insert(sparse.csr_array(X) if as_sparse else X, weights if weighted else None)
        weights = weights if weighted else np.ones(size)
        arrived = np.cumsum(weights > 0)  # an absent row ages nothing
        self.weights = self.weights * 0.5 ** (np.count_nonzero(weights) / self.half_life)
        self.record(X, weights * 0.5 ** ((np.count_nonzero(weights) - arrived) / self.half_life))

    @rule(seed=SEEDS, size=SIZES)
    def insert_a_bad_batch(self, seed, size):
        X, _ = self.draw_rows(seed, size)
        X[-1, -1] = np.nan
        with pytest.raises(ValueError, match="NaN"):
            self.tree.insert(X)

    @rule(seed=SEEDS, size=SIZES, threshold=st.sampled_from(["auto", 0.1, 3.0]))
    def merge(self, seed, size, threshold):
        X, weights = self.draw_rows(seed, size)
        other = CFTree(self.n_features, threshold).insert(X, weights)
        for tree in (self.tree, self.twin):
            tree.merge(other)
        self.record(X, weights)

    @rule(most=st.sampled_from([1, 2, 15, 300]))
    def condense(self, most):
        for tree in (self.tree, self.twin):
            assert len(tree.condense(most)) <= most

    @rule(by_pickle=st.booleans())
    def copy(self, by_pickle):
        self.tree = pickle.loads(pickle.dumps(self.tree)) if by_pickle else self.tree.copy()

    @rule()
    def save_and_load(self):
        with tempfile.TemporaryDirectory() as folder:
            self.tree.save(Path(folder) / "tree")
            self.tree = CFTree.load(Path(folder) / "tree")

    @invariant()
    def agrees_with_the_rows(self):
        tree = self.tree
        tree.check()
        assert_same_tree(tree, self.twin)
        # Faded subclusters leave, with a hundredth of a row's weight each.
        lost = self.weights.sum() - tree.weights.sum() - tree.outlier_weight
        assert (
            lost == 0
            if self.half_life == np.inf
            else -1e-6 < lost <= 0.02 * self.weights.sum() + 1e-9
        )
        assert len(tree) <= self.parameters.get("max_subclusters", np.inf)
        assert tree.nbytes <= (400000 if "memory_limit" in self.parameters else np.inf)
        if len(tree):
            probes = self.rows[-20:]
            assert_allclose(tree.nearest(probes)[1], cdist(probes, tree.centers).min(axis=1))
        if len(tree) and not tree.outlier_weight and lost <= 1e-12 * self.weights.sum():
            assert_summarizes(tree, self.rows, self.weights)


TestTrees = Trees.TestCase
TestTrees.settings = settings(stateful_step_count=15)
