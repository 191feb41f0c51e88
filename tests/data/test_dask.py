"""The rows of Dask collections stay paired, and only the columns in use are read."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import lsqcore as lsq
import lsqcore.sklearn as estimators

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two sets of Parquet files, which join to a frame where y = 1 + 2a + 3b up to ±1."""
    rng, folder, m = np.random.default_rng(5), tmp_path_factory.mktemp("parquet"), 4000
    a, b, w = np.repeat(rng.integers(1, 50, (3, m // 2)), 2, axis=1)
    y = 1 + 2 * a + 3 * b + np.resize([1, -1], m)
    whole = pd.DataFrame({"key": range(m), "a": a, "b": b, "w": w, "y": y, "id": y % 23})
    whole = whole.assign(**{f"unused{i}": rng.random(m) for i in range(8)})
    parts = {
        "whole": whole,
        "left": whole[["key", "a", "w"]],
        "right": whole.drop(columns=["a", "w"]),
    }
    for count, (name, frame) in zip((8, 5, 3), parts.items(), strict=True):
        frame = frame.sample(frac=1, random_state=count).reset_index(drop=True)
        dd.from_pandas(frame, npartitions=count).to_parquet(folder / name)
    return lambda name: dd.read_parquet(folder / name)


@pytest.fixture(scope="class", params=["threads", "processes"])
def scheduler(request):
    if request.param == "threads":
        yield
        return
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster, Client(cluster):
        yield


def join(files):
    return files("left").merge(files("right"), on="key", broadcast=False)


PIPELINES = {
    "read": lambda files: files("whole"),
    "filter": lambda files: (lambda p: p[p.a > 9])(files("whole")),
    "join": join,
    "shuffle": lambda files: files("whole").shuffle("id"),
    "all": lambda files: (lambda p: p[p.b < 40].shuffle("w"))(join(files)),
}


@pytest.mark.usefixtures("scheduler")
class TestOnEachScheduler:
    @pytest.mark.parametrize("name", PIPELINES)
    def test_rows_stay_paired(self, files, name):
        p = PIPELINES[name](files)
        local = p.compute()
        options = {"weights": p.w, "cov_type": lsq.Cluster(p.id)}
        fit = lsq.regress(p[["b", "a"]], p.y, **options)
        assert fit.params.tolist() == [1, 3, 2]
        options = {"weights": local.w, "cov_type": lsq.Cluster(local.id)}
        assert_allclose(
            fit.stderr, lsq.regress(local[["b", "a"]], local.y, **options).stderr, 1e-12
        )
        assert lsq.lstsq({"a": p.a, "b": p.b}, p.y - 1).x.tolist() == [2, 3]
        assert estimators.LinearRegression().fit(p[["a", "b"]], p.y).coef_.tolist() == [2, 3]

    def test_arrays_from_separate_shuffles_are_refused(self, files):
        p = join(files)
        for X in (p[["a", "b"]], p[["a", "b"]].values):
            with pytest.raises(ValueError, match="separate runs"):
                lsq.regress(X, p.y.values)
        for X in (p[["a"]].optimize(), dd.from_delayed(p[["a"]].to_delayed()), p[["a"]].persist()):
            with pytest.raises(ValueError, match="separate runs"):
                lsq.regress(X, p.y)
        local = files("left").compute().assign(y=lambda frame: 1 + 2 * frame.a)
        keys = dd.from_pandas(local[["key"]], npartitions=3)
        q = dd.from_pandas(local, npartitions=5).merge(keys, on="key", broadcast=False)
        assert lsq.regress(q.values[:, 1], q.y).params.tolist() == [1, 2]  # These share a shuffle.
        whole = p[["a", "b", "y"]].values
        assert lsq.regress(whole[:, :2], whole[:, 2]).params.tolist() == [1, 2, 3]


def test_calls_in_memory_compute_their_arguments_together(files):
    p = join(files)
    assert lsq.Gram().update(p[["a", "b"]], p.y).regress().params.tolist() == [1, 2, 3]
    assert lsq.formula("y ~ a + b", p, weights=p.w).params.tolist() == [1, 2, 3]
    assert (lsq.grouped(p.a, p.y - 3 * p.b, p.w).params == [1, 2]).all()


@pytest.mark.parametrize("name", ["read", "join"])
def test_a_whole_frame_stays_paired_with_its_columns(files, name):
    p = PIPELINES[name](files)
    assert lsq.formula("y ~ a + b", p, weights=p.a).params.tolist() == [1, 2, 3]
    assert set(lsq.formula("y ~ a + b", p).residuals(p, p.y)) == {-1, 1}
    opaque = p.map_partitions(lambda part: pd.DataFrame({"u": part.a, "v": part.b}))
    assert lsq.regress(opaque, p.y).params.tolist() == [1, 2, 3]
    assert estimators.Ridge().fit(opaque, p.y).score(opaque, p.y) > 0.999
    if name != "read":
        with pytest.raises(ValueError, match="another order each time"):
            lsq.factor(opaque).solve(p.y)


def test_only_the_columns_in_use_are_read(files, monkeypatch):
    from dask.dataframe.io.parquet.arrow import ArrowDatasetEngine as Engine

    read, original = set(), Engine.read_partition.__func__

    def spy(cls, fs, pieces, columns, *arguments, **options):
        read.update(columns)
        return original(cls, fs, pieces, columns, *arguments, **options)

    monkeypatch.setattr(Engine, "read_partition", classmethod(spy))
    p = files("whole")
    with dask.config.set(scheduler="threads"):
        lsq.lstsq(p[["a", "b"]], p.y)
        fit = lsq.regress(p, p.y, basis=lsq.Linear().on("a", 2), cov_type="hc1")
        assert {name for name in read if not name.startswith("__")} == {"a", "b", "y"}
        joined = join(files)
        lsq.regress(joined, joined.y, basis=lsq.Linear().on("a", "b"))
    assert {name for name in read if not name.startswith("__")} == {"a", "b", "y", "key"}
    assert fit.predict({"b": [1], "a": [10]}).tolist() == [24]


def test_partitions_are_matched_by_name():
    frame = pd.DataFrame({"a": [1, 2, 4, 7, 1, 0], "b": [3, 1, 0, 2, 5, 5]})
    pieces = [frame[:3], frame[3:][["b", "a"]]]
    X = dd.from_delayed(list(map(dask.delayed, pieces)), meta=frame[:0], verify_meta=False)
    y = 2 * X.a + 3 * X.b
    assert lsq.lstsq(X, y).x.tolist() == lsq.regress(X, y, intercept=False).coef.tolist() == [2, 3]


def test_an_empty_response_is_missing_throughout(files):
    p = files("whole")
    Y = {"y": p.y, "none": p.y * np.nan, "some": p.y.where(p.a > 20)}
    fit = lsq.regress(p[["a", "b"]], Y, missing="drop", cov_type="hc1")
    assert_allclose(fit.params, [[1, np.nan, 1], [2, np.nan, 2], [3, np.nan, 3]])
    assert fit.n.tolist() == [4000, 0, (p.a > 20).sum().compute()]


def test_a_list_of_clusters(rng):
    frame = pd.DataFrame(rng.integers(9, size=(200, 4)), columns=["x", "y", "a", "b"])
    lazy = dd.from_pandas(frame, npartitions=2)
    arrays = {name: lazy[name].to_dask_array(lengths=True) for name in frame}
    expected = lsq.regress(frame.x, frame.y, cov_type=lsq.Cluster(frame.a)).stderr
    for data in lazy, arrays:
        fit = lsq.regress(data["x"], data["y"], cov_type=lsq.Cluster([data["a"]]))
        assert_allclose(fit.stderr, expected, 1e-13)
        for ids in [data["a"], data["b"]], (frame.a, frame.b), lazy[["a", "b"]]:
            with pytest.raises(ValueError, match="several ways is not supported"):
                lsq.regress(data["x"], data["y"], cov_type=lsq.Cluster(ids))
