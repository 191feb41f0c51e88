"""Split a simulated monthly series into a trend, a season and the rest, and forecast two years."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

rng = np.random.default_rng(0)
t = np.arange(1, 97)
y = 200 + 0.4 * t - 15 * np.cos(2 * np.pi * t / 12) + 6 * (t % 12 == 0) + rng.normal(0, 3, 96)

fit = lsq.trend(y, period=12)
print(fit)

top, bottom = plt.subplots(2, sharex=True, layout="constrained")[1]
fit.plot(y, ax=top).plot(np.arange(97, 121), fit.forecast(24), "C1--")
bottom.plot(t, fit.residuals(y))
bottom.set_ylabel("de-trended and adjusted")
plt.show()
