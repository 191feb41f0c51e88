"""Every shortcut equals the plain refit; and the classifiers."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._core import limits

M = 43
LEVELS = ["a", "b", "c"]
FOLDS = {
    "blocks": (4, np.array_split(np.arange(M), 4)),
    "labels": (np.array(list("xyz"))[np.arange(M) % 3], [np.arange(i, M, 3) for i in range(3)]),
    "loo": ("loo", np.arange(M)[:, None]),
    "forward": (lsq.Forward(2), np.array_split(np.arange(M), 3)[1:]),
}


def draw(rng, kind):
    X = pd.DataFrame(
        {"x": rng.uniform(0, 1, M), "t": 1.76e9 + np.arange(M), "g": np.tile(["b", "c"], M)[:M]}
    )
    y = np.sin(3 * X.x) + rng.normal(0, 0.1, M)
    X.loc[[0, 30], "g"] = "a"
    if kind == "category":
        X.loc[0, "g"] = "b"
    if kind == "x outlier":
        X.loc[40, "x"] = 1e3
    if kind == "y outlier":
        y[40] = 1e25
    return X, y, {"weights": rng.uniform(1, 2, M)} if kind == "weights" else {}


def refits(X, y, name, weights=None, **options):
    """Rows of params, training RMS and test RMS; and the pooled test RMS."""
    w, rows, squares = np.ones(M) if weights is None else weights, [], []
    for test in FOLDS[name][1]:
        train = np.arange(test[0]) if name == "forward" else np.delete(np.arange(M), test)
        with warnings.catch_warnings(action="ignore", category=lsq.RankWarning):
            fit = lsq.regress(X.iloc[train], y.iloc[train], weights=w[train], **options)
        r = fit.residuals(X.iloc[test], y.iloc[test])
        if np.isnan(r).any():  # A level that the fit never saw has its coefficient of least norm.
            r = y.iloc[test].to_numpy() - fit._predict_least_norm(X.iloc[test])
        squares.append([w[test] @ r**2, w[test].sum()])
        rows.append([*fit.params, fit.rms, np.divide(*squares[-1]) ** 0.5])
    return np.array(rows), np.divide(*np.sum(squares, axis=0)) ** 0.5


def basis(degree):
    return lsq.Polynomial(degree).on("x") + lsq.Linear().on("t") + lsq.OneHot(LEVELS).on("g")


KINDS = ["plain", "weights", "category", "x outlier", "y outlier"]


@pytest.mark.parametrize("name", FOLDS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ridge", [0.0, 0.01])
def test_cross_validate(rng, name, kind, ridge):
    X, y, options = draw(rng, kind)
    options |= {"basis": basis(3), "ridge": ridge}
    result, (expected, pooled) = (
        lsq.cross_validate(X, y, FOLDS[name][0], **options),
        refits(X, y, name, **options),
    )
    assert_allclose(
        np.column_stack([result.params, result.train_rms, result.test_rms]), expected, 1e-9
    )
    assert result.rms == pytest.approx(pooled, rel=1e-9)
    assert "test RMS" in repr(result)


@pytest.mark.parametrize("name", FOLDS)
@pytest.mark.parametrize("kind", KINDS)
def test_select(rng, name, kind):
    X, y, options = draw(rng, kind)
    bases, ridges = [basis(1), basis(3), lsq.Fourier(2, 2).on("x")], [1.0, 0, 1e-9, 1e-3, 1e5]
    result = lsq.select(X, y, basis=bases, ridge=ridges, folds=FOLDS[name][0], **options)
    expected = [refits(X, y, name, basis=b, ridge=r, **options)[1] for b, r in result.candidates]
    assert_allclose(result.rms, expected, 1e-9)
    best = lsq.regress(X, y, basis=result.best[0], ridge=result.best[1], **options)
    assert (result.fit.params == best.params).all()


def test_ridge_path_in_wild_units(rng):
    X, Y = rng.standard_normal((M, 5)) * np.logspace(-6, 6, 5), rng.standard_normal((M, 2))
    ridges = np.logspace(-14, 14, 29)
    expected = [np.mean(lsq.cross_validate(X, Y, "loo", ridge=r).rms ** 2) ** 0.5 for r in ridges]
    result = lsq.select(X, Y, ridge=ridges, folds="loo")
    assert_allclose(result.rms, expected, 1e-11)
    assert result.plot().get_xscale() == "log"


def test_ridge_path_on_a_tiny_column(rng):
    x, y = rng.standard_normal((2, M))
    expected = [lsq.cross_validate(x, y, "loo", ridge=r).rms for r in (1e300, 0)]
    assert_allclose(lsq.select(x * 1e-170, y, ridge=[1, 0], folds="loo").rms, expected)


def test_holdout(rng):
    x, new = rng.uniform(-1, 1, (2, 60))
    y, truth = x**3 + rng.normal(0, 0.02, 60), new**3
    bases = [lsq.Polynomial(d) for d in range(9)]
    result = lsq.select(x, y, basis=bases, test=(new, truth))
    fits = [lsq.regress(x, y, basis=b) for b in bases]
    assert_allclose(result.rms, [np.mean(f.residuals(new, truth) ** 2) ** 0.5 for f in fits], 1e-11)
    assert_allclose(result.train_rms, [f.rms for f in fits], 1e-11)
    assert result.plot().get_xlabel() == "degree"
    assert "best" in result._repr_html_()


def test_shuffled_constrained_and_incomplete(rng):
    X, y = rng.standard_normal((M, 2)), rng.standard_normal(M)
    labels = np.empty(M, int)
    for label, rows in enumerate(np.array_split(np.random.default_rng(3).permutation(M), 5)):
        labels[rows] = label
    shuffled = lsq.cross_validate(X, y, rng=3, bounds=(0, None))
    assert_allclose(
        shuffled.params[1], lsq.regress(X[labels != 1], y[labels != 1], bounds=(0, None)).params
    )
    y[4] = np.nan
    with pytest.raises(ValueError, match=r"y\[4\] is NaN"):
        lsq.cross_validate(X, y, rng=1)
    for folds in (5, "loo"):
        dropped = lsq.cross_validate(X, y, folds, missing="drop")
        assert_allclose(
            dropped.test_rms,
            lsq.cross_validate(np.delete(X, 4, 0), np.delete(y, 4), folds).test_rms,
        )
    assert len(dropped.plot().lines) == 2


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (6, "more folds than rows"),
        (lsq.Forward(5), "more folds"),
        (1, "at least 2"),
        ("lo", "folds must be"),
        ([0] * 5, "two different"),
    ],
)
def test_bad_folds(folds, message):
    with pytest.raises(ValueError, match=message):
        lsq.cross_validate(np.arange(5), np.arange(5), folds)


@pytest.mark.parametrize(
    "convert",
    [
        np.array,
        lambda c: [f"$c_{i}_" for i in c],
        lambda c: pl.Series(c.astype(str)),
        lambda c: pd.Series(c, dtype="category"),
        lambda c: c > 0,
        lambda c: c.astype("M8[D]"),
    ],
)
def test_classifier(rng, convert):
    codes = rng.integers(0, 3, 200)
    X, labels = rng.standard_normal((200, 3)) + 3 * np.eye(3)[codes], convert(codes)
    model = lsq.classify(X, labels, ridge=0.1)
    targets = np.where(np.asarray(labels)[:, None] == model.classes, 1, -1)
    targets = targets[:, 1] if len(model.classes) == 2 else targets
    assert (model.params == lsq.regress(X, targets, ridge=0.1).params).all()
    table = model.confusion(X, labels)
    assert 0 < table.error_rate == np.mean(model.predict(X) != np.asarray(labels)) < 0.1
    assert repr(table).splitlines()[-2].split()[:: len(model.classes) + 1] == ["total", "200"]
    for ax in (table.plot(), model.plot(X, labels), model.plot(X, labels, label=model.classes[1])):
        ax.figure.canvas.draw()


def test_ties_unseen_outcomes_and_a_single_class():
    model = lsq.classify([-1, 1], ["no", "yes"])
    assert model.predict([0]).tolist() == ["yes"]
    assert model.confusion([-1, 1], ["maybe", "yes"]).counts.tolist() == [
        [0, 1, 0],
        [0, 0, 0],
        [0, 0, 1],
    ]
    with pytest.raises(ValueError, match="at least two classes"):
        lsq.classify([1, 2], ["a", "a"])
    with pytest.raises(ValueError, match=r"labels\[1\] is missing"):
        lsq.classify([1, 2, 3], ["a", None, "b"])


def test_dead_and_duplicated_features(rng, capsys):
    X = rng.integers(0, 256, (3000, 200), np.uint8)
    labels = X[:, :4].argmax(axis=1)
    padded = np.column_stack([X[:, :3], 0 * X[:, 0], X, 0 * X[:, 0] + 7])
    model = lsq.classify(padded, labels, progress=True)
    assert "3000/3000" in capsys.readouterr().err
    plain = lsq.classify(X, labels)
    assert_allclose(model.decision_function(padded), plain.decision_function(X), atol=1e-14)
    assert_allclose(model.params[1:4], plain.params[1:4] / 2, 1e-14)


def test_many_folds_keep_few_summaries(rng):
    X, y, folds = rng.standard_normal((2000, 60)), rng.standard_normal(2000), np.arange(2000) % 500
    tracemalloc.start()
    result = lsq.cross_validate(X, y, folds)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # The summaries of all the folds take 30 MB, and their sums twice that.
    for fold in (0, 21, 22, 499):
        fit = lsq.regress(X[folds != fold], y[folds != fold])
        assert_allclose(result.params[fold], fit.params, 1e-14)


def test_forward_folds_in_two_passes(monkeypatch, rng):
    X, y = rng.standard_normal((400, 2)), rng.standard_normal(400)
    expected = lsq.select(X, y, ridge=[0, 9], folds=lsq.Forward(30)).rms
    monkeypatch.setattr(limits, "FOLD_BYTES", 0)
    assert_allclose(lsq.select(X, y, ridge=[0, 9], folds=lsq.Forward(30)).rms, expected, 1e-14)
