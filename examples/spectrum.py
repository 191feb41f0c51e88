"""Fit two overlapping lines in a simulated spectrum that cosmic rays have struck."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq


def lines(nm, theta):
    height1, centre1, height2, centre2, width, background = theta
    first, second = (1 / (1 + ((nm - centre) / width) ** 2) for centre in (centre1, centre2))
    return height1 * first + height2 * second + background


rng = np.random.default_rng(0)
nm = np.linspace(587, 592, 300)
counts = lines(nm, [900, 589.0, 450, 589.6, 0.15, 100]) + rng.normal(0, 15, len(nm))
counts[rng.choice(len(nm), 20)] += rng.uniform(200, 1500, 20)

start = {"height1": 700, "centre1": 588.9, "height2": 500, "centre2": 589.7}
start |= {"width": 0.2, "background": 50}
plain = lsq.nonlinear(lines, nm, counts, start)
robust = lsq.nonlinear(lines, nm, counts, start, loss="tukey")
print(robust.summary())

ax = robust.plot(nm, counts)
ax.plot(nm, plain.predict(nm), "k--", label="least squares")
ax.set(xlabel="wavelength, nm", ylabel="counts", title="Tukey's loss ignores the spikes")
ax.legend()
plt.show()
