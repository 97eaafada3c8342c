"""
Unmixing spectra with dead readings
===================================

Each generated spectrum mixes a few of five materials, and a fifth of its readings are
lost. Non-negative dictionary learning finds the materials from the mixtures alone, and
the codes fill the gaps.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.preprocessing import normalize

from skpatchcode import L1Dictionary

rng = np.random.default_rng(0)
bands = np.linspace(400, 1000, 150)
centres, widths = rng.uniform(420, 980, (5, 3, 1)), rng.uniform(10, 40, (5, 3, 1))
materials = normalize(np.exp(-(((bands - centres) / widths) ** 2)).sum(axis=1))
amounts = rng.exponential(size=(3000, 5)) * (rng.random((3000, 5)) < 0.4)
clean = amounts @ materials
spectra = np.where(rng.random(clean.shape) < 0.2, np.nan, rng.normal(clean, 0.02))

learner = L1Dictionary(
    5,
    l1_penalty=0.1,
    positive_code=True,
    positive_dict=True,
    missing="ignore",
    random_state=0,
)
rebuilt = learner.inverse_transform(learner.fit_transform(spectra))

# %%
# The atoms come in any order, so each material is drawn with the one nearest to it.

figure, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
nearest = learner.components_[(materials @ learner.components_.T).argmax(axis=1)]
offsets = 0.4 * np.arange(5)
left.plot(bands, materials.T + offsets, color="0.8", linewidth=5)
left.plot(bands, nearest.T + offsets)
left.set(title="Learned atoms over the true materials", xlabel="nm", yticks=[])

row = np.count_nonzero(amounts, axis=1).argmax()
right.plot(bands, clean[row], color="0.8", linewidth=5, label="true")
right.plot(bands, spectra[row], ".", label="readings")
right.plot(bands, rebuilt[row], label="rebuilt")
right.set(title="One mixture", xlabel="nm")
right.legend()
plt.show()
