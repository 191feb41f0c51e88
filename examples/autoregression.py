"""Choose the order of an autoregression for simulated hourly temperatures, and forecast."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.signal import lfilter

import lsqcore as lsq

rng = np.random.default_rng(0)
weather = lfilter([1], [1, -0.9], rng.normal(0, 0.4, 744))
z = 62 + 4 * np.sin(2 * np.pi * np.arange(744) / 24) + weather

fit = lsq.autoregress(z, 30, criterion="aic")
print(f"order {fit.order}: RMS {fit.rms:.2f}, against {np.diff(z).std():.2f} for 'as an hour ago'")

ax, future = fit.plot(z), np.arange(745, 793)
ax.plot(future, fit.forecast(48), "C1--")
ax.fill_between(future, *fit.forecast_interval(48), color="C1", alpha=0.25, lw=0)
ax.set_xlim(620, 793)
plt.show()
