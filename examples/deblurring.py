"""Undoing a blur magnifies the noise. A penalty on bends holds it back, and GCV says how much."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

t = np.linspace(0, 1, 200)
peaks = [(1.0, 0.25, 0.04), (0.8, 0.37, 0.04), (0.6, 0.72, 0.1)]
signal = sum(height * np.exp(-(((t - centre) / width) ** 2)) for height, centre, width in peaks)
blur = np.exp(-(((t[:, None] - t) / 0.08) ** 2))
blur /= blur.sum(axis=1).max()
measured = blur @ signal + np.random.default_rng(0).normal(0, 0.002, len(t))

bends = lsq.difference(len(t), order=2)
best = lsq.lstsq(blur, measured, ridge="gcv", penalty=bends)
print(f"GCV chooses a ridge of {best.ridge:.3g}, with {best.edf:.1f} degrees of freedom")

panels = plt.subplots(1, 3, figsize=(12, 4), sharey=True, layout="constrained")[1]
for ax, factor, title in zip(
    panels, (5e-3, 1, 1e4), ("too little", "GCV", "too much"), strict=True
):
    sol = lsq.lstsq(blur, measured, ridge=factor * best.ridge, penalty=bends)
    ax.plot(t, measured, ".", color="0.7", markersize=3, label="measured")
    ax.plot(t, signal, "k--", linewidth=1, label="signal")
    ax.plot(t, sol.x, label="restored")
    ax.set(title=f"{title}: ridge = {sol.ridge:.2g}", xlabel="t", ylim=(-0.5, 1.4))
panels[1].legend()
plt.show()
