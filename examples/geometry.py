"""The residual is orthogonal to the range; and a quadratic through two points is not unique."""

import matplotlib.pyplot as plt
import numpy as np

import lsqcore as lsq

left, right = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")[1]

a, b = np.array([2.0, 1.0]), np.array([1.0, 3.0])
projection = a * lsq.lstsq(a[:, None], b).x
print("aᵀr =", a @ (b - projection))
left.axline((0, 0), a, color="0.7", label="range of A")
for name, start, end in [("b", 0 * b, b), ("Ax", 0 * b, projection), ("r", projection, b)]:
    left.plot(*np.transpose([start, end]), "o-", label=name)
left.set(title="projection", aspect="equal", xlim=(-0.5, 3.5), ylim=(-0.5, 3.5))
left.legend()

t, y, grid = np.array([-1, 2]), np.array([1, 3]), np.linspace(-2, 3)
sol = lsq.lstsq(np.vander(t, 3), y)
print("least norm:", sol.x, "plus any multiple of", sol.null_space[:, 0])
for step in (-2, -1, 1, 2):
    right.plot(grid, np.polyval(sol.x + step * sol.null_space[:, 0], grid), color="0.8")
right.plot(grid, np.polyval(sol.x, grid), label="least norm")
right.plot(t, y, "ko")
right.set(title="quadratics through two points", xlabel="t", ylabel="y")
right.legend()
plt.show()
