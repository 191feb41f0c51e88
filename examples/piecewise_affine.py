"""Fit a broken line with two knots, and draw it with its interval."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

rng = np.random.default_rng(0)
x = rng.uniform(-2, 2, 100)
y = 1 + 2 * (x - 1) - 3 * abs(x + 1) + 2 * abs(x - 1) + rng.normal(0, 0.3, 100)

fit = lsq.regress(x, y, basis=lsq.PiecewiseLinear([-1, 1]))
print(fit.summary())
fit.plot(x, y)
plt.show()
