"""Split a simulated monthly series into a trend, a season and the rest, and forecast two years."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lsqcore as lsq

rng = np.random.default_rng(0)
t = np.arange(1, 97)
y = 200 + 0.4 * t - 15 * np.cos(2 * np.pi * t / 12) + 6 * (t % 12 == 0) + rng.normal(0, 3, 96)
sales = pd.Series(y, pd.date_range("2018-01-01", periods=96, freq="MS"), name="sales")

fit = lsq.trend(sales, period=12)
print(fit.summary())

top, bottom = plt.subplots(2, sharex=True, height_ratios=[3, 1], layout="constrained")[1]
fit.plot(sales, forecast=24, ax=top).set_xlabel("")
bottom.plot(sales.index, fit.residuals(sales))
bottom.set(xlabel="month", ylabel="the rest")
plt.show()
