"""Split each pixel of a spectral image into shares of three materials, in one call."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

rng = np.random.default_rng(0)
spectra = np.exp(-(np.subtract.outer(np.linspace(0, 1, 40), [0.3, 0.5, 0.7]) ** 2) / 0.05)
u, v = np.mgrid[0:1:128j, 0:1:128j]
truth = np.maximum([np.sin(7 * u), np.cos(9 * u * v), 0.1 + 0 * v], 0).reshape(3, -1)
truth /= truth.sum(axis=0)
image = spectra @ truth + rng.normal(0, 0.02, (40, 128 * 128))

shares = lsq.nnls(spectra, image, eq=(np.ones(3), 1)).x
print(f"{shares.shape[1]} pixels, RMS error of a share {np.std(shares - truth):.4f}")

figure, panels = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
for number, (ax, share) in enumerate(zip(panels, shares, strict=True), 1):
    picture = ax.imshow(share.reshape(128, 128), vmin=0, vmax=1)
    ax.set(title=f"material {number}", xticks=[], yticks=[])
figure.colorbar(picture, label="share")
plt.show()
