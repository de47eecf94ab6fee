"""BIRCH's Phase 1 in plain Python. Every entry keeps its points, and nothing is ever summarised."""

from itertools import combinations

import numpy as np
from helpers import measure


class Node:
    def __init__(self, entries, is_leaf):
        self.entries, self.is_leaf = entries, is_leaf  # arrays of points in a leaf, else nodes

    def point_sets(self):
        return self.entries if self.is_leaf else [np.vstack(e.point_sets()) for e in self.entries]

    def leaves(self):
        return [self] if self.is_leaf else [leaf for e in self.entries for leaf in e.leaves()]


class TextbookTree:
    def __init__(
        self, threshold, branching_factor, leaf_capacity=None, distance="euclidean",
        absorption="radius", merge_refinement=False, split_factor=np.inf,
    ):  # fmt: skip
        self.threshold, self.distance, self.absorption = threshold, distance, absorption
        self.capacity = {False: branching_factor, True: leaf_capacity or branching_factor}
        self.merge_refinement, self.split_factor = merge_refinement, split_factor
        self.root = Node([], True)

    def insert(self, X):
        for row in X:
            if sibling := self._insert(self.root, row[None]):
                self.root = Node([self.root, sibling], False)
        return self

    def leaf_centers(self):
        return [np.array([e.mean(axis=0) for e in leaf.entries]) for leaf in self.root.leaves()]

    def _insert(self, node, point):
        """Returns a new sibling for the node, if it needs one."""
        sets = node.point_sets()
        at = np.argmin([measure(self.distance, points, point) for points in sets] or [0])
        if node.is_leaf:
            together = np.vstack([*sets, point])
            if sets and len(together) * together.var(axis=0).sum() > self.split_factor:
                return Node([point], True)
            if sets and measure(self.absorption, sets[at], point) <= self.threshold:
                node.entries[at] = np.r_[sets[at], point]
                return None
            node.entries.append(point)
        elif sibling := self._insert(node.entries[at], point):
            node.entries.append(sibling)
            if self.merge_refinement and len(node.entries) <= self.capacity[False]:
                self._refine(node, (at, len(node.entries) - 1))
        return self._split(node) if len(node.entries) > self.capacity[node.is_leaf] else None

    def _pair(self, sets, choose):
        pairs = combinations(range(len(sets)), 2)
        return choose(pairs, key=lambda pair: measure(self.distance, *(sets[at] for at in pair)))

    def _split(self, node):
        sets, capacity = node.point_sets(), self.capacity[node.is_leaf]
        first, second = self._pair(sets, max)
        leans = np.array(
            [
                measure(self.distance, p, sets[first]) - measure(self.distance, p, sets[second])
                for p in sets
            ]
        )
        leans[[first, second]] = -np.inf, np.inf
        stay = np.argsort(leans)[: np.clip(np.sum(leans < 0), len(sets) - capacity, capacity)]
        moved = [entry for at, entry in enumerate(node.entries) if at not in stay]
        node.entries = [entry for at, entry in enumerate(node.entries) if at in stay]
        return Node(moved, node.is_leaf)

    def _refine(self, node, just_made):
        first, second = pair = self._pair(node.point_sets(), min)
        if pair != just_made:
            merged = node.entries[first]
            merged.entries += node.entries.pop(second).entries
            if len(merged.entries) > self.capacity[merged.is_leaf]:
                node.entries.insert(second, self._split(merged))
