"""
Filling missing pixels
======================

``SparseInpainter`` fills whatever is NaN, and leaves the rest as it is. Here it removes
a mast from a launch pad, and rebuilds a photograph from a fifth of its pixels.
"""

import matplotlib.pyplot as plt
import numpy as np
from skimage import data

from skpatchcode import SparseInpainter

pad = data.rocket()[100:300, 370:570] / 255
without_mast = pad.copy()
without_mast[15:, 60:104] = np.nan

cat = data.chelsea()[70:270, 130:330] / 255
sparse_cat = cat.copy()
sparse_cat[np.random.default_rng(0).random(cat.shape[:2]) < 0.8] = np.nan

filled = SparseInpainter().fit_transform([without_mast, sparse_cat])

images = {
    "Launch pad": pad,
    "Mast removed": filled[0],
    "80% missing": np.nan_to_num(sparse_cat),
    "Filled": filled[1],
}
figure, axes = plt.subplots(1, 4, figsize=(12, 3.4), layout="constrained")
for ax, (name, image) in zip(axes, images.items(), strict=True):
    ax.imshow(image.clip(0, 1))
    ax.set_title(name)
    ax.set_axis_off()
plt.show()
