"""
Denoising in one line
=====================

``SparseDenoiser`` measures each image's noise, so it needs no parameters. On the left
is a photograph with its own grain. On the right is a camera's noise, simulated so that
the result can be scored: it grows with brightness, and demosaicing spreads it over
nearby pixels.
"""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage
from skimage import data
from skimage.metrics import peak_signal_noise_ratio

from skpatchcode import SparseDenoiser


def demosaic(image):
    known = np.zeros(image.shape)
    known[::2, ::2, 0] = known[1::2, 1::2, 2] = 1
    known[::2, 1::2, 1] = known[1::2, ::2, 1] = 1
    kernel = np.outer([1, 2, 1], [1, 2, 1])[..., None]
    between = ndimage.convolve(image * known, kernel) / ndimage.convolve(known, kernel)
    return np.where(known, image, between)


coins = data.coins()
scene = data.astronaut()[30:230, 130:330]
clean, noisy = (
    demosaic(scene),
    demosaic(4 * np.random.default_rng(0).poisson(scene / 4)),
)

denoiser = SparseDenoiser(random_state=0)
(quiet_coins,) = denoiser.fit_transform([coins])
(denoised,) = denoiser.fit_transform([noisy])
print("Variance per unit of brightness:", denoiser.noise_model_.gain.round(1))

before, after = (
    peak_signal_noise_ratio(clean, image, data_range=255) for image in (noisy, denoised)
)
images = {
    "Photograph": coins[10:130, 10:130],
    "Denoised": quiet_coins[10:130, 10:130],
    f"Camera, {before:.1f} dB": noisy,
    f"Denoised, {after:.1f} dB": denoised,
}
figure, axes = plt.subplots(1, 4, figsize=(12, 3.4), layout="constrained")
for ax, (name, image) in zip(axes, images.items(), strict=True):
    ax.imshow(image.clip(0, 255) / 255, cmap="gray", vmin=0, vmax=1)
    ax.set_title(name)
    ax.set_axis_off()
plt.show()
