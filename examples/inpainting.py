"""Restore an image from a twentieth of its pixels, by asking it to bend as little as it can."""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse

import lsqcore as lsq

u, v = np.meshgrid(*[np.linspace(-1, 1, 256)] * 2)
image = np.cos(14 * np.hypot(u - 0.3, v)) * np.exp(-(u**2) - v**2) + np.tanh(12 * (u + v + 0.9))
is_known = np.random.default_rng(0).random(image.shape) < 0.05
pick = scipy.sparse.eye_array(image.size, format="csr")[is_known.ravel()]

pictures = {"image": image, "known pixels": np.where(is_known, image, np.nan)}
for title, order in ("a membrane", 1), ("a plate", 2):
    sol = lsq.lstsq(pick, image[is_known], ridge=1e-3, penalty=lsq.difference(image.shape, order))
    pictures[title] = sol.x.reshape(image.shape)
    print(f"{title}: rms error {np.std(pictures[title] - image):.3f}, by the route {sol.method!r}")

panels = plt.subplots(1, 4, figsize=(13, 3.6), layout="constrained")[1]
for ax, (title, picture) in zip(panels, pictures.items(), strict=True):
    ax.imshow(picture, vmin=image.min(), vmax=image.max(), interpolation="nearest")
    ax.set(title=title, xticks=[], yticks=[], facecolor="black")
plt.show()
