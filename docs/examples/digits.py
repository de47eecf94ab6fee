"""Cluster 8 x 8 handwritten digits, and see which digit each cluster mostly holds."""

import numpy as np
from sklearn.datasets import load_digits

from birch_fast import Birch

X, digits = load_digits(return_X_y=True)
labels = Birch(n_clusters=10).fit_predict(X)

agreeing = 0
for label in range(10):
    counts = np.bincount(digits[labels == label])
    agreeing += counts.max()
    print(f"cluster {label}: {counts.max()} of {counts.sum()} images show a {counts.argmax()}")
assert agreeing > 0.7 * len(X)
