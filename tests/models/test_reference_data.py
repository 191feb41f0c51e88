"""Published figures. These tests skip when the data sets are absent."""

import json

import numpy as np
import pandas as pd
import pytest

import lsqcore as lsq

NIST = [
    "Norris",
    "Pontius",
    "NoInt1",
    "NoInt2",
    "Filip",
    "Longley",
    *(f"Wampler{i}" for i in range(1, 6)),
]


@pytest.mark.parametrize("name", NIST)
def test_nist(data, kernels, name):
    case = json.loads((data / "nist" / "certified.json").read_text())[name]
    x, y = np.array(case["x"], float), np.array(case["y"], float)
    basis = lsq.Polynomial(case["degree"]) if case["model"] == "polynomial" else None
    fit = lsq.regress(x, y, basis=basis, intercept=case["intercept"])
    ours = {
        "coef": fit.params,
        "stderr": fit.stderr,
        "sigma": fit.sigma,
        "r2": fit.r2,
        "f": fit.fvalue,
    }
    for key, value in ours.items():
        certified = np.array(case[key], float)
        if np.isfinite(certified).all():
            assert (
                abs(value - certified) <= 1e-13 * np.where(certified, abs(certified), 1)
            ).all(), key


HOUSE = (
    lsq.PiecewiseLinear([1.5]).on("area")
    + lsq.Linear().on(["beds", "condo"])
    + lsq.OneHot().on("location")
)


def test_house_prices(data):
    sales = pd.read_csv(data / "house_sales.csv")
    simple = lsq.regress(sales[["area", "beds"]], sales.price)
    assert simple.rms == pytest.approx(74.8457164959, abs=1e-10)
    assert simple.params == pytest.approx(
        [54.4016736039, 148.7250726003, -18.8533578778], abs=1e-10
    )
    fit = lsq.regress(sales, sales.price, basis=HOUSE)
    assert fit.rms == pytest.approx(68.3442869904, abs=1e-10)
    expected = [115.6168236703, 175.41314064, -42.7477679678, -17.8783552352, -19.0447256505]
    expected += [-100.9105030861, -108.7911222209, -24.7652473471]
    assert fit.params == pytest.approx(expected, abs=1e-10)
    folds = lsq.cross_validate(sales, sales.price, basis=HOUSE)
    assert folds.test_rms == pytest.approx([64.9458, 71.3736, 83.7207, 50.8207, 72.3714], abs=1e-4)


def test_series(data):
    oil = lsq.trend(pd.read_csv(data / "petroleum.csv").consumption)
    assert (oil.intercept, oil.slope, oil.rms) == pytest.approx(
        (55604.9304813, 1032.57035905, 1731.90707671), rel=1e-11
    )
    miles = lsq.trend(pd.read_csv(data / "vehicle_miles.csv").miles, 12)
    assert (miles.slope, miles.rms) == pytest.approx((96.8786706349, 5312.99719013), rel=1e-11)
    lax = lsq.autoregress(pd.read_csv(data / "lax_temperature.csv").temperature, 8, intercept=False)
    assert (lax.n, lax.rms) == pytest.approx((736, 1.01296326127), rel=1e-11)
    expected = [1.2337654889, 0.0079105234, -0.2148937486, 0.0434160771, -0.1181763646]
    assert lax.params == pytest.approx(
        [*expected, -0.1318137984, 0.0914798929, 0.0881676089], abs=1e-10
    )


def test_mnist(data):
    mnist = np.load(data / "mnist" / "mnist.npz")
    used = (mnist["train_images"] > 0).sum(axis=0) >= 600
    train, test = ((mnist[f"{s}_images"][:, used], mnist[f"{s}_labels"]) for s in ("train", "test"))
    digits = lsq.classify(*train)
    assert [round(digits.confusion(*s).error_rate * len(s[1])) for s in (train, test)] == [
        8668,
        1393,
    ]
    zero = lsq.classify(train[0], train[1] == 0)
    assert zero.confusion(test[0], test[1] == 0).counts.tolist() == [[8978, 42], [116, 864]]
    assert zero.confusion(train[0], train[1] == 0).counts.tolist() == [[53910, 167], [765, 5158]]
