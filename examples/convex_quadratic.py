"""Fit a convex quadratic to data whose free fit is concave: the constraint leaves a line."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

rng = np.random.default_rng(0)
t = np.linspace(0, 1, 40)
y = 1 + 3 * t - t**2 + rng.normal(0, 0.05, 40)
A = np.vander(t, 3, increasing=True)

free = lsq.lstsq(A, y)
convex = lsq.lstsq(A, y, bounds=([None, None, 0], None))
print("free  ", free.x)
print("convex", convex.x, "active:", convex.active.bounds)
print("rss falls by", -2 * convex.multipliers.bounds[2], "for each unit that the bound gives way")

plt.plot(t, y, ".", color="0.6", label="data")
plt.plot(t, A @ free.x, label="free")
plt.plot(t, A @ convex.x, label="convex")
plt.gca().set(xlabel="t", ylabel="y")
plt.legend()
plt.show()
