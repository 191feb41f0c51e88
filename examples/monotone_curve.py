"""Fit a curve that never falls: a broken line whose corner heights are in order."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

rng = np.random.default_rng(0)
t, corners = rng.uniform(0, 1, 200), np.linspace(0, 1, 25)
y = np.tanh(12 * (t - 0.5)) + rng.normal(0, 0.3, 200)
A = np.column_stack([np.interp(t, corners, hat) for hat in np.eye(25)])

rising = lsq.lstsq(A, y, ineq=(-np.diff(np.eye(25), axis=0), 0))
print(f"{rising.active.ineq.sum()} of 24 steps are flat")

plt.plot(t, y, ".", color="0.7", label="data")
plt.plot(corners, lsq.lstsq(A, y).x, label="free")
plt.plot(corners, rising.x, label="monotone")
plt.gca().set(xlabel="t", ylabel="y")
plt.legend()
plt.show()
