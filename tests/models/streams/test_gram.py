"""Streams, their files, and Dask."""

import os
import pickle
import signal
import struct
import subprocess
import sys
import time
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import lsqcore as lsq
from lsqcore._models.regression.sample import Sample
from lsqcore._models.streams import storage

import oracle
from problems import integers, response, spectrum


def check_one_pass(sol, exact):
    promised = min(14, 29 - 2 * np.log10(exact.cond) - np.log10(max(1, exact.rho)))
    assert exact.digits(sol.x) >= promised
    assert exact.error(sol.x) <= sol.rel_error
    assert sol.rss >= 0


@given(
    seed=st.integers(0, 2**32),
    digits=st.floats(0, 12),
    noise=st.sampled_from([0, 1, 1e4]),
    cuts=st.lists(st.integers(0, 300), max_size=12),
    jump=st.sampled_from([1, 1e200, 1e-200]),
)
def test_any_split_and_merge_order(seed, digits, noise, cuts, jump):
    rng = np.random.default_rng(seed)
    A = spectrum(rng, 300, 4, 10**digits)
    b = response(rng, A, noise)
    A[150:], b[150:] = A[150:] * jump, b[150:] * jump
    grams = [lsq.Gram().update(A[rows], b[rows]) for rows in np.split(np.arange(300), sorted(cuts))]
    while len(grams) > 1:
        grams.append(sum(grams.pop(rng.integers(len(grams))) for _ in range(2)))
    check_one_pass(grams[0].solve(), oracle.lstsq(A, b))


def test_millions_of_single_rows():
    """The two rows alternate, so every rounding has the same sign."""
    A, b = np.array([[0.1, 0.7], [0.1, 0.7 + 1e-9]]), np.array([0.3, 0.9])
    gram = lsq.Gram()
    for row in [(A[[0]], b[[0]]), (A[[1]], b[[1]])] * 1_000_000:
        gram.update(*row)
    check_one_pass(gram.solve(), oracle.lstsq(A, b))


BASIS = (
    lsq.Polynomial(4, (1990, 2030)).on("year")
    + lsq.OneHot(["b", "a", "c"]).on("g")
    + lsq.Linear().on("u")
)


@pytest.fixture
def frame(rng):
    columns = {"year": rng.uniform(1990, 2030, 200), "g": rng.choice(list("abc"), 200)}
    return pd.DataFrame(columns | {name: rng.uniform(1, 2, 200) for name in "uwyz"})


def same_fit(fit, plain, rtol=1e-11):
    assert fit.names == plain.names
    for name in ("params", "stderr", "rms", "r2", "aic", "n", "df_resid"):
        assert_allclose(getattr(fit, name), getattr(plain, name), rtol, err_msg=name)


@pytest.mark.parametrize(
    "options",
    [{}, {"intercept": False}, {"ridge": 1e-3}, {"bounds": (-1e3, 1e3)}, {"cov_type": "known"}],
    ids=str,
)
def test_regress_with_a_basis(frame, options):
    chunks = [frame[:0], frame[:70], frame[70:][frame.columns[::-1]]]
    gram = lsq.Gram.from_chunks(((c, c[["y", "z"]], c.w) for c in chunks), basis=BASIS)
    plain = lsq.regress(frame, frame[["y", "z"]], basis=BASIS, weights=frame.w, **options)
    fit = pickle.loads(pickle.dumps(gram)).regress(**options)
    same_fit(fit, plain, 1e-7)
    assert_allclose(fit.predict(frame), plain.predict(frame), 1e-7)


def test_solve_products_and_decay(rng, capsys):
    A, b = rng.standard_normal((50, 3)), rng.standard_normal(50)
    gram = lsq.Gram.from_chunks([(A[:20], b[:20])], progress=True).decay(0.3).update(A[20:], b[20:])
    assert "1/1" in capsys.readouterr().err
    w = np.where(np.arange(50) < 20, 0.3, 1)
    assert_allclose(gram.xtx, A.T * w @ A, 1e-13)
    assert_allclose(gram.xty, A.T * w @ b, 1e-13)
    oracle.check(gram.solve(ridge=2), oracle.lstsq(A, b, w, ridge=2))
    limits = {"bounds": (0, 1), "eq": (np.ones((1, 3)), [1])}
    oracle.check(gram.solve(**limits), oracle.constrained(A, b, weights=w, **limits))
    for name in ("params", "rms", "r2"):
        assert_allclose(getattr(gram.regress(), name), getattr(lsq.regress(A, b, weights=w), name))
    before = gram.solve().x
    for _ in range(50):
        gram.decay(1e-30)
    assert_allclose(gram.solve().x, before, 1e-15)
    assert_allclose(gram.update(A[:3], b[:3]).solve().x, np.linalg.solve(A[:3], b[:3]))
    assert gram.decay(0).n == 0


def test_rank_in_one_pass(rng):
    A = np.column_stack([np.ones(90), np.eye(3)[np.arange(90) % 3], rng.normal(0, 1e-9, 90)])
    b = rng.standard_normal(90)
    sol = lsq.Gram().update(A, b).solve()
    assert sol.rank == 4
    assert oracle.lstsq(A, b).error(sol.x) <= min(sol.rel_error, 1e-14)
    short = rng.standard_normal((90, 1)) * [1, 1 / 3]
    assert lsq.Gram().update(short[:1], b[:1]).update(short.astype(np.float32), b).solve().rank == 1


def test_a_failed_update_changes_nothing(frame, monkeypatch):
    gram = lsq.Gram(BASIS).update(frame, frame.y)
    before = pickle.dumps(gram)
    cases = [
        (frame.assign(u=np.nan), frame.y, None, "column 'u'"),
        (frame.assign(g="d"), frame.y, None, "unseen level"),
        (frame.drop(columns="u"), frame.y, None, "no column 'u'"),
        (frame, frame[["y", "z"]], None, "must have 1 columns"),
        (frame, frame.y, -frame.w, "negative"),
    ]
    for *arguments, message in cases:
        with pytest.raises(ValueError, match=message):
            gram.update(*arguments)

    def interrupted(self):
        raise KeyboardInterrupt

    monkeypatch.setattr(Sample, "size", interrupted)
    with pytest.raises(KeyboardInterrupt):
        gram.update(frame, frame.y)
    assert pickle.dumps(gram) == before


def test_errors(frame):
    one = lsq.Gram().update(frame[["u"]], frame.y)
    cases = [
        (lambda: one + lsq.Gram().update(frame[["w"]], frame.y), "columns differ"),
        (lambda: one + lsq.Gram(BASIS), "bases differ"),
        (lambda: one.update(frame[["u", "w"]], frame.y), "must have 1 columns"),
        (lambda: one.regress(cov_type="hc1"), "needs the rows"),
        (lambda: one.decay(2), "between 0 and 1"),
        (lsq.Gram().solve, "empty"),
        (lambda: lsq.Gram(lsq.Polynomial(2)).update([1], [1]), "domain="),
        (lambda: lsq.Gram(lsq.OneHot()).update([1], [1]), "levels="),
        (lambda: lsq.Gram(lsq.Functions(np.sin)).save("never"), "cannot be saved"),
    ]
    for call, message in cases:
        with pytest.raises(ValueError, match=message):
            call()


def test_updates_from_threads_lose_nothing(rng):
    A, b, x, _ = integers(rng, 40_000, 4)
    gram = lsq.Gram()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(gram.update, np.split(A, 800), np.split(b, 800)))
    assert gram.n == 40_000
    assert (gram.solve().x == x).all()


STORED = (
    lsq.Spline([2], 2, (0, 5)).on("a")
    + lsq.Polynomial(2, (0, 7)).on("b")
    + lsq.OneHot(["p", "q"]).on("c")
)
STORED += lsq.Fourier(11, 1).on("d") + lsq.PiecewiseLinear(9).on("d") + lsq.Linear().on("e")


def stored_rows():
    i = np.arange(60)
    X = {"a": i % 6, "b": i % 7, "c": np.where(i % 4, "p", "q"), "d": i, "e": i**2 % 13 * 1e-100}
    return X, {"y": i**3 % 17}, 1 + i % 3


def test_version_1_still_opens(tmp_path):
    X, y, w = stored_rows()
    gram = lsq.Gram.load(Path(__file__).with_name("version1.gram"))
    same_fit(gram.regress(), lsq.regress(X, y, basis=STORED, weights=w))
    (gram + lsq.Gram(STORED).update(X, y, w)).save(tmp_path / "both")
    assert_allclose(lsq.Gram.load(tmp_path / "both").xtx, 2 * gram.xtx, 1e-13, 1e-13)
    lsq.Gram(STORED).save(tmp_path / "both")
    assert lsq.Gram.load(tmp_path / "both").update(X, y).n == 60
    assert [path.name for path in tmp_path.iterdir()] == ["both"]


def decayed_rows():
    days = np.arange(20_000, 20_012).astype("M8[D]")
    return {"day": days, "x": np.arange(12) % 5}, np.arange(12) ** 2 % 7


def test_version_2_still_opens():
    X, y = decayed_rows()
    fit = lsq.Gram.load(Path(__file__).with_name("version2.gram")).regress()
    assert_allclose(fit.predict(X), lsq.regress(X, y).predict(X), 1e-15)
    assert "do not hold after decay" in fit.summary()
    assert "day counts days" in fit.summary()


@pytest.mark.parametrize("name", ["version1.gram", "version2.gram"])
def test_an_old_file_keeps_every_word(name):
    path = Path(__file__).with_name(name)
    stored, held = storage.load(path)[1], lsq.Gram.load(path)._snapshot()
    upper = np.triu_indices(stored.summary.n, 0, len(stored.summary.squares))
    assert np.array_equal(held.summary.G[upper], stored.summary.G[upper])
    assert np.array_equal(held.summary.squares, stored.summary.squares)
    assert np.array_equal(held.summary.exponents, stored.summary.exponents)
    assert np.array_equal(held.precision, stored.precision)
    assert (held.size, held.design.clocks) == (stored.size, stored.design.clocks)


@pytest.mark.parametrize("n", [1, 3, 8, 19])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_rows_as_vectors_with_decay(kernels, rng, n, scale):
    A, b = scale * rng.standard_normal((40, n)), rng.standard_normal(40)
    gram = lsq.Gram()
    for row, value in zip(np.asfortranarray(A), b, strict=True):
        gram.decay(0.75).update(row, value)
    weights = 0.75 ** np.arange(39, -1, -1)
    assert_allclose(gram.solve().x, lsq.lstsq(A, b, weights=weights).x, 1e-12)
    with pytest.raises(ValueError, match="finite"):
        gram.update(row, np.nan)
    assert gram.n == 40


def test_inference_is_refused_after_decay(tmp_path, rng):
    gram = lsq.Gram()
    for x, y in rng.standard_normal((30, 2, 5)):
        gram.decay(0.9).update(x, y)
    gram.save(tmp_path / "g")
    fresh = lsq.Gram().decay(0.5).update(x, y).decay(1)
    assert fresh.regress().stderr.all()
    for same in (gram, lsq.Gram.load(tmp_path / "g"), fresh + gram):
        for fit in (same.regress(), same.regress(cov_type="known")):
            for name in ("stderr", "cov", "pvalues", "sigma", "fvalue", "r2_adj", "aic"):
                with pytest.raises(ValueError, match="after decay"):
                    getattr(fit, name)
            with pytest.raises(ValueError, match="after decay"):
                fit.interval([0])
    assert gram.decay(0).update(x, y).regress().stderr.all()


@pytest.mark.parametrize(
    "levels", [[(1, 2), (3, 4)], [b"a"], np.arange(2).astype("M8[ns]"), [None]]
)
def test_levels_that_would_not_come_back_are_not_saved(tmp_path, levels):
    with pytest.raises(ValueError, match="text or finite numbers"):
        lsq.Gram(lsq.OneHot(levels)).save(tmp_path / "g")
    assert not list(tmp_path.iterdir())


def test_saving_keeps_permissions_and_syncs_the_folder(tmp_path, monkeypatch):
    path, gram, modes = tmp_path / ("界" * 80), lsq.Gram().update([1], [1]), []
    gram.save(path)
    path.chmod(0o600)

    def spy(function):
        return lambda fd, *rest: modes.append(os.fstat(fd).st_mode) or function(fd, *rest)

    monkeypatch.setattr(os, "fchmod", spy(os.fchmod))
    monkeypatch.setattr(os, "fsync", spy(os.fsync))
    gram.save(path)
    assert [*modes, path.stat().st_mode] == [0o100600] * 2 + [tmp_path.stat().st_mode, 0o100600]
    assert lsq.Gram.load(path).n == 1


def test_damaged_files(tmp_path):
    path = tmp_path / "g"
    lsq.Gram().update([[1, 2], [3, 5]], [1, 2]).save(path)
    good = path.read_bytes()
    size = struct.unpack_from("<Q", good, 16)[0]
    body = good[32:].replace(b'"columns": 3', b'"columns": 99999999')
    lying = good[:12] + struct.pack("<IQ", zlib.crc32(body), size + 7) + good[24:32] + body
    cases = [(good[:end], "truncated") for end in (0, 5, 31, 40, len(good) - 1)]
    cases += [
        (good[:i] + bytes([good[i] ^ 1]) + good[i + 1 :], "corrupt")
        for i in (12, 40, len(good) - 9)
    ]
    cases += [
        (good + b"\0", "corrupt"),
        (lying, "corrupt"),
        (pickle.dumps(np.eye(3)), "not a Gram file"),
        (good[:8] + b"\4" + good[9:], "version 4, newer"),
        (good[:24] + struct.pack("<Q", 2**60) + good[32:], "truncated"),
    ]
    tracemalloc.start()
    for content, message in cases:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            lsq.Gram.load(path)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1e6


def test_a_process_killed_while_saving_leaves_the_old_file(tmp_path):
    lsq.Gram().update([1], [1]).save(tmp_path / "g")
    script = (
        "import os, sys, lsqcore as lsq; os.fsync = lambda fd: os.kill(os.getpid(), 9);"
        "lsq.Gram().update([1, 2], [1, 2]).save(sys.argv[1])"
    )
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "g"]).returncode == -9
    assert lsq.Gram.load(tmp_path / "g").n == 1


@pytest.mark.parametrize("chunks", [(300, 4), (7, 3), ((0, 1, 299), (4,))])
def test_dask_arrays(rng, chunks):
    A, w = spectrum(rng, 300, 4, 1e7), rng.uniform(0, 1, 300)
    b, lazy = response(rng, A), da.from_array(A, chunks)
    check_one_pass(lsq.lstsq(lazy, da.from_array(b, 11), weights=w), oracle.lstsq(A, b, w))
    assert_allclose(lsq.nnls(lazy, b[:, None], ridge=1e-3).x, lsq.nnls(A, b[:, None], ridge=1e-3).x)
    same_fit(lsq.regress(lazy, b), lsq.regress(A, b))
    with pytest.raises(ValueError, match="b must have 300 rows"):
        lsq.lstsq(lazy, b[1:])
    with pytest.raises(ValueError, match="is masked"):
        lsq.lstsq(lazy, np.ma.masked_greater(b, 0))
    b[250] = np.nan
    with pytest.raises(ValueError, match=r"in block \d+ .* is NaN"):
        lsq.lstsq(lazy, b)


@pytest.mark.parametrize("kind", ["classical", "hc3", "hac", "cluster"])
def test_dask_frames(frame, kind):
    frame = frame.assign(id=np.arange(200) % 9, z=frame.z.where(frame.index != 5))
    lazy = dd.from_pandas(frame, npartitions=25)
    fits = []
    for data in (lazy[lazy.u > 1.6], frame[frame.u > 1.6]):
        cov_type = {"hac": lsq.HAC(6), "cluster": lsq.Cluster(data.id)}.get(kind, kind)
        options = {"basis": BASIS, "weights": data.w, "cov_type": cov_type, "missing": "drop"}
        fits.append(lsq.regress(data, data[["y", "z"]], **options))
    same_fit(*fits)
    assert_allclose(lsq.lstsq(lazy[["u", "w"]], lazy.y).x, lsq.lstsq(frame[["u", "w"]], frame.y).x)


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
def test_a_killed_worker_changes_nothing(tmp_path, rng):
    A, b, x, _ = integers(rng, 4000, 3)

    def read(block, block_id=None):
        time.sleep(0.01)
        if block_id[0] == 17 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy = da.from_array(A, (100, 3)).map_blocks(read, meta=A[:0])
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        assert (lsq.lstsq(lazy, b).x == x).all()
        same_fit(lsq.regress(lazy, b + 1, cov_type="hc1"), lsq.regress(A, b + 1, cov_type="hc1"))
    assert (tmp_path / "killed").exists()


def test_functions_that_need_the_whole_matrix_compute_a_dask_frame(rng):
    A = rng.standard_normal((9, 3))
    assert (lsq.pinv(dd.from_pandas(pd.DataFrame(A), npartitions=2)) == lsq.pinv(A)).all()


@pytest.mark.parametrize("container", [np.asarray, list, pd.Series])
@pytest.mark.parametrize("scale", [1, 1e200])
def test_single_rows_with_decay_have_the_last_digits(rng, container, scale):
    A, b = scale * (rng.standard_normal((60, 3)) + 1e4), rng.standard_normal(60)
    gram = lsq.Gram()
    for row, value in zip(A, b, strict=True):
        gram.decay(0.75).update(container(row), value)
    weights = np.array([oracle.rational([0.75])[0] ** age for age in range(59, -1, -1)])
    assert gram.n == 60
    assert oracle.lstsq(A, b, weights).digits(gram.solve().x) > 14


def test_a_single_row_may_have_names_a_weight_and_several_responses(rng):
    data = pd.DataFrame(rng.standard_normal((9, 4)), columns=list("abyz"))
    X, Y, w = data[["a", "b"]], data[["y", "z"]], np.arange(1.0, 10)
    gram = lsq.Gram().update(X[:4], Y[:4], w[:4])
    for i in range(4, 9):
        gram.update(X.iloc[i, ::-1], Y.iloc[i, ::-1], w[i])
    assert (gram.solve().x == lsq.lstsq(X, Y, weights=w).x).all()
    for row, message in [([1.0, 2, 3], "must have 2 columns"), ([1.0, np.nan], "NaN")]:
        with pytest.raises(ValueError, match=message):
            gram.update(np.array(row), np.ones(2))
    assert gram.n == 9
