"""A higher degree always fits the data better, but soon predicts new data worse."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

rng = np.random.default_rng(2)
x, new_x = rng.uniform(-1, 1, (2, 60))
y, new_y = (t**3 - t + 0.4 / (1 + 25 * t**2) + rng.normal(0, 0.08, 60) for t in (x, new_x))

choice = lsq.select(x, y, basis=[lsq.Polynomial(d) for d in range(21)], test=(new_x, new_y))
print(choice)

errors, best, worst = plt.subplots(1, 3, figsize=(12, 4), layout="constrained")[1]
choice.plot(ax=errors)
choice.fit.plot(x, y, ax=best).set_title(f"degree {choice.best.degree}")
lsq.regress(x, y, basis=lsq.Polynomial(20)).plot(x, y, ax=worst).set(
    title="degree 20", ylim=best.get_ylim()
)
worst.get_legend().remove()
best.legend(fontsize="small")
plt.show()
