"""Redraw a photo in 32 colours. The pixels are read in place, as bytes."""

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from birch_fast import cluster

photo = load_sample_image("flower.jpg")
model = cluster(photo.reshape(-1, 3), 32)

palette = model.centers.round().astype(np.uint8)
redrawn = palette[model.labels].reshape(photo.shape)
Image.fromarray(redrawn).save("flower-32.png")

error = np.sqrt(np.mean((redrawn - photo.astype(float)) ** 2))
print(f"root mean square error: {error:.1f} of 255")
assert error < 8
