"""Classify the 8 × 8 handwritten digits of Alpaydin and Kaynak, which scikit-learn ships."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits

import lsqcore as lsq

X, labels = load_digits(return_X_y=True)
train, test = (X[:1200], labels[:1200]), (X[1200:], labels[1200:])

print(f"pixels alone: {lsq.classify(*train).confusion(*test).error_rate:.1%} test error")
model = lsq.classify(*train, basis=lsq.Linear() + lsq.RandomReLU(800, rng=0), ridge=1.0)
table = model.confusion(*test)
print(table)

left, right = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")[1]
table.plot(ax=left)
model.plot(*test, label=0, ax=right)
plt.show()
