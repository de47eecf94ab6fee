"""Find faulty readings from a machine that runs in three normal modes."""

import numpy as np

from birch_fast import Birch

rng = np.random.default_rng(0)
modes = np.array([[20.0, 1000, 0.1], [60, 3000, 0.5], [80, 4500, 0.9]])  # heat, speed, vibration
readings = modes[rng.integers(3, size=200_000)] + rng.normal(size=(200_000, 3)) * [2, 80, 0.02]
faulty = rng.choice(len(readings), 25, replace=False)
readings[faulty, 2] += rng.uniform(0.3, 2, 25)

model = Birch(3, feature_scale="standard", outliers=True, outlier_factor=4).fit(readings)
worst = np.argsort(model.score_samples(readings))[:25]

print(f"{np.sum(model.labels_ == -1)} readings are labelled as outliers")
assert set(worst) == set(faulty)
