"""Cluster a stream, stop halfway, and resume from a file with the very same result."""

import numpy as np

from birch_fast import Birch


def batch(day):
    rng = np.random.default_rng(day)
    return rng.normal(size=(5000, 4)) + 6 * rng.integers(5, size=(5000, 1))


model, unbroken = Birch(5), Birch(5)
for day in range(10):
    model.partial_fit(batch(day))
model.save("checkpoint.birch")

model = Birch.load("checkpoint.birch")
for day in range(10, 20):
    model.partial_fit(batch(day))

for day in range(20):
    unbroken.partial_fit(batch(day))
print(model.cluster_centers_.round(2))
assert np.array_equal(model.cluster_centers_, unbroken.cluster_centers_)
