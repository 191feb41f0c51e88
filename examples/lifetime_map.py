"""Fit a decay at every pixel of a simulated image, and draw the map of its lifetimes."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq


def decay(t, theta):
    return theta["brightness"] * np.exp(-t / theta["lifetime"]) + theta["background"]


rng = np.random.default_rng(0)
t = np.linspace(0, 12, 48)
x, y = np.mgrid[-1:1:96j, -1:1:96j][..., None]
lifetime = 2 + 0.5 * x + 1.5 * (np.hypot(x - 0.2, y + 0.3) < 0.3)
movie = rng.poisson(decay(t, {"brightness": 400, "lifetime": lifetime, "background": 10})) * 1.0
movie[np.hypot(x, y)[..., 0] > 1] = np.nan  # These pixels lie outside the field of view.

start = {"brightness": movie[..., 0], "lifetime": 1, "background": 0}
fits = lsq.nonlinear_stack(
    decay, t, movie, start, bounds=({"lifetime": 0.01}, None), missing="drop"
)
print(f"{fits.converged.sum()} of {np.count_nonzero(fits.n)} pixels with data converged")

panels = {"lifetime, ns": fits["lifetime"], "standard error, ns": fits.stderr[..., 1]}
axes = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")[1]
for ax, (title, image) in zip(axes, panels.items(), strict=True):
    plt.colorbar(ax.imshow(image), label=title)
    ax.set(xticks=[], yticks=[])
plt.show()
