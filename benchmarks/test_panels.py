"""Fixed effects on a million rows, clustered by worker, beside pyfixest."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import lsqcore as lsq

from harness import close


def panel(rng, mobility, workers=100_000, firms=5000, years=10):
    """Firms are assigned at random, or else 3% of workers a year try a neighbouring one."""
    worker, year = np.divmod(np.arange(workers * years), years)
    if mobility == "thin":
        moves = (rng.random((workers, years)) < 0.03) * rng.choice([-1, 1], (workers, years))
        firm = (rng.integers(firms, size=(workers, 1)) + moves).clip(0, firms - 1).ravel()
    else:
        firm = rng.integers(firms, size=len(year))
    effects = rng.standard_normal(workers)[worker] + rng.standard_normal(firms)[firm] + year / 9
    columns = {f"x{j}": rng.standard_normal(len(year)) + effects / 2 for j in range(5)}
    y = sum(columns.values()) + effects + rng.standard_normal(len(year))
    return pd.DataFrame(columns | {"y": y, "worker": worker, "firm": firm, "year": year})


@pytest.mark.filterwarnings("ignore:::pyfixest")
@pytest.mark.parametrize("labels", ["integer", "text"])
@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(("mobility", "goal"), [("none", 10), ("random", 10), ("thin", 15)])
def test_panel(race, rng, mobility, goal, library, labels):
    pyfixest = pytest.importorskip("pyfixest")
    data = panel(rng, mobility)
    if labels == "text":
        data = data.assign(worker="w" + data.worker.astype(str), firm="f" + data.firm.astype(str))
    data = data if library == "pandas" else pl.from_pandas(data)
    spec = "y ~ x0 + x1 + x2 + x3 + x4 | worker + year" + " + firm" * (mobility != "none")
    options = {"demeaner": pyfixest.LsmrDemeaner()} if mobility == "thin" else {}
    ours, theirs = race(
        lambda: lsq.formula(spec, data, cov_type=lsq.Cluster("worker")),
        lambda: pyfixest.feols(spec, data, vcov={"CRV1": "worker"}, **options),
        4,
        goal,
    )
    assert close(ours.params, theirs.coef().to_numpy(), 1e-6)
    assert close(ours.stderr, theirs.se().to_numpy(), 1e-4)
