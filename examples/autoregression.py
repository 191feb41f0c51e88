"""Choose the order of an autoregression for simulated hourly temperatures, and forecast."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.signal import lfilter

import lsqcore as lsq

rng = np.random.default_rng(0)
weather = lfilter([1], [1, -0.9], rng.normal(0, 0.4, 744))
hours = pd.date_range("2025-05-01", periods=744, freq="h")
z = pd.Series(62 - 4 * np.cos(2 * np.pi * (hours.hour - 3) / 24) + weather, hours, name="°F")

fit = lsq.autoregress(z, 30, criterion="aic")
print(f"order {fit.order}: RMS {fit.rms:.2f}, against {np.diff(z).std():.2f} for 'as an hour ago'")

fit.plot(z.tail(120), forecast=48)
plt.show()
