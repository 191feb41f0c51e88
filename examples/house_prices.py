"""House prices from a data frame: a bend in the area, and a category. The sales are simulated."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lsqcore as lsq

rng = np.random.default_rng(0)
area, location = rng.lognormal(0.4, 0.35, 600), rng.choice(list("ABCD"), 600)
sales = pd.DataFrame(
    {"area": area, "beds": np.rint(1 + rng.normal(1.4 * area, 0.5)), "location": location}
)
sales["price"] = 110 + 175 * area - 60 * np.maximum(area - 1.5, 0) - 18 * sales.beds
sales["price"] += sales.location.map({"A": 0, "B": -100, "C": -110, "D": -25})
sales["price"] += rng.normal(0, 40, 600)

simple = lsq.regress(sales[["area", "beds"]], sales.price)
basis = (
    lsq.PiecewiseLinear([1.5]).on("area") + lsq.Linear().on("beds") + lsq.OneHot().on("location")
)
rich = lsq.regress(sales, sales.price, basis=basis)
print(rich.summary())

panels = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")[1]
fits = {"area and beds": simple, "with bend and location": rich}
for ax, (title, fit) in zip(panels, fits.items(), strict=True):
    fit.plot(sales, sales.price, ax=ax).set_title(f"{title}: RMS error {fit.rms:.0f}")
plt.show()
