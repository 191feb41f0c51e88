"""Fit a surface to scattered, noisy heights with a tensor spline, sized by cross-validation."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq


def terrain(east, north):
    return np.sin(5 * east * north) + np.exp(-30 * ((east - 0.3) ** 2 + (north - 0.3) ** 2))


rng = np.random.default_rng(0)
sites = {"east": rng.uniform(size=5000), "north": rng.uniform(size=5000)}
height = terrain(**sites) + rng.normal(0, 0.2, 5000)

bases = [lsq.Spline(df=df).on("east") * lsq.Spline(df=df).on("north") for df in range(3, 13)]
choice = lsq.select(sites, height, basis=bases)
fit = choice.fit

east, north = np.meshgrid(*[np.linspace(0, 1, 100)] * 2)
surface = fit.predict({"east": east.ravel(), "north": north.ravel()}).reshape(east.shape)
print(choice)
print(f"noise {fit.sigma:.3f}, error of the surface {np.std(surface - terrain(east, north)):.3f}")

figure, (left, right) = plt.subplots(1, 2, sharey=True, figsize=(9, 4), layout="constrained")
colours = {"vmin": -1.2, "vmax": 1.6}
figure.colorbar(left.scatter(*sites.values(), c=height, s=6, **colours), ax=right, label="height")
right.contourf(east, north, surface, 20, **colours)
left.set(title="data", xlabel="east", ylabel="north", xlim=(0, 1), ylim=(0, 1))
right.set(title="tensor spline", xlabel="east")
plt.show()
