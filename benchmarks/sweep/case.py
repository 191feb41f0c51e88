"""The random choices of one case, and a label that records them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse as sp

from . import matrices

CONTAINERS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "strided": lambda A: np.repeat(A, 2, axis=1)[:, ::2],
    "float32": np.float32,
    "int": lambda A: (100 * A).astype(int),
    "pandas": lambda A: pd.DataFrame(A).add_prefix("x"),
    "polars": lambda A: pl.DataFrame(A, orient="row"),
    "complex": lambda A: A * np.exp(1j * np.sqrt(np.add.outer(*map(np.arange, A.shape)))),
    "sparse": sp.csr_array,
}
ARRAYS = ("C", "C", "C", "F", "strided", "float32", "int")
TABLES = (*ARRAYS, "pandas", "polars")


@dataclass
class Case:
    rng: np.random.Generator
    work: float
    label: str = ""

    def size(self, low, high):
        return int(np.exp(self.rng.uniform(np.log(low), np.log(max(low, high) + 1))))

    def note(self, text):
        self.label += f" {text}"

    def flag(self, name, chance=0.25):
        chosen = self.rng.random() < chance
        if chosen:
            self.note(name)
        return chosen

    def choose(self, options):
        chosen = options[self.rng.integers(len(options))]
        self.note(getattr(chosen, "__name__", chosen))
        return chosen

    def weights(self, m):
        return self.rng.uniform(1, 2, m) if self.flag("weights") else None

    def shape(self, columns=(1, 3000), responses=1, tall=False, cost=1):
        """m, n and k. Each entry counts as 100 flops, and `cost` multiplies the peer's work."""
        while True:
            m, n = self.size(5, 10**7), self.size(*columns)
            k = self.size(1, responses) if self.rng.random() < 0.3 else 1
            flops = cost * m * (n + k) * (min(m, n) + 100)
            if flops < self.work and not (tall and m < 2 * n + 10):
                self.note(f"{m}x{n}" + f" k={k}" * (k > 1))
                return m, n, k

    def structure(self, structures=matrices.STRUCTURED):
        return self.choose(structures) if self.rng.random() < 0.5 else matrices.gaussian

    def response(self, A, k=1):
        """A combination of the columns, with noise of from 0.1% to 100% of its size."""
        b = A @ self.rng.standard_normal((A.shape[1], k))
        b = b + 10 ** self.rng.uniform(-3, 0) * b.std() * self.rng.standard_normal(b.shape)
        return b if k > 1 else b[:, 0].copy()

    def data(self, containers=TABLES, structures=matrices.STRUCTURED, **limits):
        m, n, k = self.shape(**limits)
        A, container = self.structure(structures)(self.rng, m, n), self.choose(containers)
        if container == "sparse":
            A = A * (self.rng.random((m, n)) < max(0.01, 3 / min(m, n)))
        A = CONTAINERS[container](A)
        return A, self.response(dense(A), k)

    def regression(self, containers=TABLES, columns=(1, 100), **limits):
        """Tall data of full rank."""
        return self.data(containers, matrices.REGRESSORS, columns=columns, tall=True, **limits)


def dense(A):
    return A.toarray() if sp.issparse(A) else np.asarray(A)
