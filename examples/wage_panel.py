"""From a panel of wages to a table of three models.

The panel is simulated. Joining a union raises the log wage by 0.10, but abler workers join more
often, which biases the pooled fit. So do good years for a worker, which biases the fit with fixed
effects too. A union drive at the workplace comes at random, and serves as an instrument.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import lsqcore as lsq

rng = np.random.default_rng(0)
workers, years = 2000, 8
worker, year = np.divmod(np.arange(workers * years), years)
ability = rng.normal(size=workers)[worker]
luck, whim = rng.normal(size=(2, len(worker)))
drive = rng.random(len(worker)) < 0.3
union = 0.5 * ability + 0.3 * luck + 1.5 * drive + whim > 1
married = year >= rng.integers(-4, 12, workers)[worker]
wage = np.exp(2.5 + 0.10 * union + 0.05 * married + 0.03 * year + 0.3 * ability + 0.2 * luck)
wage[rng.random(len(wage)) < 0.02] = np.nan
columns = {
    "worker": worker,
    "year": 2010 + year,
    "union": union,
    "married": married,
    "drive": drive,
}
panel = pd.DataFrame(columns, dtype=int).assign(log_wage=np.log(wage))

pooled, within, instrumented = (
    lsq.formula(spec, panel, cov_type=lsq.Cluster("worker"), missing="drop")
    for spec in (
        "log_wage ~ union + married",
        "log_wage ~ union + married | worker + year",
        "log_wage ~ [union ~ drive] + married | worker + year",
    )
)
fits = {"pooled": pooled, "within": within, "instrumented": instrumented}
table = lsq.table(*fits.values(), titles=list(fits))
print(table, end="\n\n")
print(instrumented.summary(), end="\n\n")
print(instrumented.test("union = 0.10, married = 0.05"), end="\n\n")
print(table.to_latex())

ax = plt.subplots(figsize=(7, 3), layout="constrained")[1]
for title, fit in fits.items():
    row = fit.to_frame().set_index("name").loc["union"]
    ax.errorbar(row["estimate"], title, xerr=row["high"] - row["estimate"], fmt="o", capsize=4)
ax.axvline(0.10, color="black", ls="--", label="truth")
ax.set(xlabel="effect of a union on the log wage, with its 95% interval", ylim=(2.5, -0.5))
ax.legend(loc="lower right")
plt.show()
