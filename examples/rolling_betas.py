"""Plot the 90-day market betas of three simulated assets against dates."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lsqcore as lsq

rng = np.random.default_rng(0)
dates = pd.bdate_range("2022-01-03", "2024-12-31")
market, progress = rng.normal(0, 0.01, len(dates)), np.linspace(0, 1, len(dates))
true_betas = {"utility": 0.5, "bank": 0.9 + 0.6 * (progress > 0.5), "software": 2 - progress}
panel = pd.concat(
    pd.DataFrame({"date": dates, "asset": asset, "market": market, "excess": beta * market})
    for asset, beta in true_betas.items()
).sort_values("date", kind="stable", ignore_index=True)
panel["excess"] += rng.normal(0, 0.006, len(panel))

fits = lsq.rolling(
    panel[["market"]],
    panel["excess"],
    "90D",
    times=panel["date"],
    by=panel["asset"],
    min_periods=40,
).to_frame()
print(fits.tail(3))

ax = plt.subplots(figsize=(9, 4.5), layout="constrained")[1]
for asset in true_betas:
    own = fits.loc[asset]
    beta, margin = own["market"], 2 * own["market_stderr"]
    ax.plot(own.index, beta, label=asset)
    ax.fill_between(own.index, beta - margin, beta + margin, alpha=0.2)
ax.set_ylabel("90-day beta, ± 2 standard errors")
ax.legend(ncols=3)
plt.show()
