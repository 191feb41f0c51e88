"""Smooth a simulated series with irregular dates and a gap, choosing the smoothness by GCV."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

rng = np.random.default_rng(0)
days = rng.integers(0, 1100, 500)  # They are unsorted, and some occur twice.
days = days[(days < 600) | (days > 700)]
readings = {"date": np.datetime64("2023-01-01") + days}
level = {"level": np.sin(days / 58) + days / 500 + rng.normal(0, 0.3, len(days))}

spline = lsq.smooth(readings, level)
print(spline)

top, bottom = plt.subplots(2, figsize=(9, 6), sharex=True, layout="constrained")[1]
spline.plot(readings, level, ax=top).set_xlabel("")
grid = np.arange(readings["date"].min(), readings["date"].max())
bottom.plot(grid, spline.to_function().derivative()(grid.astype(float)), "C1")
bottom.set_ylabel("change a day")
plt.show()
