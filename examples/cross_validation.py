"""Five folds, then a ridge path by leaving one out, on the diabetes data of Efron et al. (2004)."""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes

import lsqcore as lsq

X, y = load_diabetes(return_X_y=True, as_frame=True)
print(lsq.cross_validate(X, y, 5))

basis = lsq.Linear() + lsq.RandomReLU(150, rng=0)
choice = lsq.select(X, y, basis=basis, ridge=np.logspace(-3, 4, 29), folds="loo")
print(f"with random features, ridge {choice.best:.3g} gives a test RMS of {choice.rms.min():.1f}")
choice.plot()
plt.show()
