"""Adjust a free levelling network. It measures only differences, so the heights get mean zero."""

import matplotlib.pyplot as plt
import numpy as np
import scipy.sparse
from scipy.spatial import Delaunay

import lsqcore as lsq

rng = np.random.default_rng(0)
marks = rng.uniform(0, 50, (30_000, 2))  # km
heights = 40 * np.sin(marks[:, 0] / 9) * np.cos(marks[:, 1] / 7) + marks[:, 0]  # m
corners = Delaunay(marks).simplices
lines = np.unique(np.sort(np.vstack([corners[:, :2], corners[:, 1:]]), axis=1), axis=0)

# The variance of a line grows with its length: one millimetre for the root of a kilometre.
variances = 1e-6 * np.hypot(*(marks[lines[:, 0]] - marks[lines[:, 1]]).T)
unit = scipy.sparse.eye_array(len(marks), format="csr")
A = unit[lines[:, 1]] - unit[lines[:, 0]]
measured = A @ heights + rng.normal(0, np.sqrt(variances))

sol = lsq.lstsq(A, measured, weights=1 / variances)
print(f"{len(lines)} lines between {len(marks)} marks have rank {sol.rank}")
print(f"the standard deviation of unit weight is {np.sqrt(sol.rss / (len(lines) - sol.rank)):.3f}")

figure, panels = plt.subplots(1, 2, figsize=(11, 4.5), layout="constrained")
errors = 1000 * (sol.x - (heights - heights.mean()))
for ax, values, title in zip(panels, (sol.x, errors), ("height, m", "error, mm"), strict=True):
    figure.colorbar(ax.tripcolor(*marks.T, corners, values, shading="gouraud"))
    ax.set(title=title, xlabel="km", ylabel="km", aspect="equal")
plt.show()
