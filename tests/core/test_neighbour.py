"""Memory, threads, fork, Ctrl-C and what the process sees of lsqcore."""

import contextlib
import gc
import os
import subprocess
import sys
import textwrap
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
import threadpoolctl
from scipy.optimize import Bounds

import lsqcore as lsq
from lsqcore._core import native
from lsqcore._core.threads import run, thread_count

from problems import integers, spectrum


def python(code, **environment):
    script = "import numpy as np, lsqcore as lsq\n" + textwrap.dedent(code)
    done = subprocess.run(
        [sys.executable, "-c", script],
        capture_output=True,
        text=True,
        timeout=120,
        env=os.environ | environment,
    )
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "kind", ["C", "F", "strided", "float32", "int", "mapped", "complex", "deficient", "qr"]
)
def test_a_tall_matrix_is_read_in_place(tmp_path, rng, kind):
    A = rng.integers(-99, 99, (1_000_000, 12))
    if kind == "deficient":
        A[:, 3] = A[:, 1]
    dtype = {"int": np.int32, "float32": np.float32, "complex": complex}.get(kind, float)
    A = A.astype(dtype, order="F" if kind == "F" else "C")
    if kind == "mapped":
        np.save(tmp_path / "A.npy", A)
        A = np.load(tmp_path / "A.npy", mmap_mode="r")
    A = A[:, ::2] if kind == "strided" else A
    b, weights = rng.standard_normal(len(A)), rng.uniform(0, 1, len(A))
    tracemalloc.start()  # The kernels allocate through Python, so it sees their memory too.
    with lsq.threads(2):
        lsq.lstsq(A, b, weights=weights, method="qr" if kind == "qr" else "auto")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (16e6 if kind == "complex" else 4e6)


@pytest.mark.parametrize("shape", [(20, 3), (3, 20), (5000, 120), (4, 9, 2)])
@pytest.mark.parametrize("deficient", [False, True])
def test_inputs_are_neither_written_nor_kept(rng, shape, deficient):
    A = np.ones(shape) if deficient else rng.standard_normal(shape)
    arrays = [A, rng.standard_normal(shape[:-1]), np.ones(shape[:-1])]
    before = [array.copy() for array in arrays]
    sol = lsq.lstsq(*arrays[:2], weights=arrays[2])
    assert all(map(np.array_equal, arrays, before))
    references = [weakref.ref(array) for array in arrays]
    del A, arrays
    gc.collect()
    assert all(reference() is None for reference in references)
    assert sol.null_space is not None


@pytest.mark.parametrize("shape", [(20_000, 9), (900_000, 9), (9000, 100), (2000, 400)])
def test_the_thread_count_does_not_change_results(rng, shape):
    A, b = spectrum(rng, *shape, 1e4), rng.standard_normal(shape[0])
    results = set()
    for count in (1, 2, 5):
        with lsq.threads(count):
            sol = lsq.lstsq(A, b)
        results.add((sol.x.tobytes(), sol.rss, sol.cond))
    assert len(results) == 1


def test_concurrent_calls(rng):
    problems = [integers(rng, m, n) for m, n in [(20, 3), (100_000, 8), (3000, 150)] * 6]
    with ThreadPoolExecutor(6) as pool:
        results = pool.map(lambda p: (lsq.lstsq(*p[:2]).x == p[2]).all(), problems)
    assert all(results)


def test_idle_threads_sleep_and_wake(rng):
    A, b, x, _ = integers(rng, 20_000, 8)
    with lsq.threads(4):
        for pause in np.resize([0, 1e-4, 3e-4, 1e-3], 200):
            assert (lsq.lstsq(A, b).x == x).all()
            time.sleep(pause)
    time.sleep(0.3)
    before = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - before < 0.1


def test_threadpoolctl_sets_and_restores_the_threads(monkeypatch):
    default = thread_count()
    with threadpoolctl.threadpool_limits(default + 1, user_api="lsqcore"):
        [info] = threadpoolctl.ThreadpoolController().select(user_api="lsqcore").info()
        assert thread_count() == info["num_threads"] == default + 1
    with lsq.threads(7):
        with threadpoolctl.threadpool_limits(1):
            assert thread_count() == 1
        with threadpoolctl.threadpool_limits(1, user_api="blas"):
            assert thread_count() == 7
        assert thread_count() == 7
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # The default has come back, and not its number.
    assert thread_count() == 1


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="threads are counted in /proc")
def test_threadpoolctl_limits_both_pools():
    code = """
        import os, threadpoolctl
        lsq.threads(3)
        A = np.random.default_rng(0).random((20_000, 9))
        for limit in 1, 3:
            with threadpoolctl.threadpool_limits(limit, user_api="lsqcore"):
                for call in lsq.lstsq, lambda A, b: lsq.regress(b, b, basis=lsq.Fourier(1, 100)):
                    before = len(os.listdir("/proc/self/task"))
                    call(A, A[:, 0])
                    print(len(os.listdir("/proc/self/task")) > before, end=" ")
    """
    assert python(code, OPENBLAS_NUM_THREADS="1").split() == ["False", "False", "True", "True"]


def solutions(rng):
    """Calls that reach each place where a `Solution` is made."""
    A, b, W = rng.standard_normal((30, 4)), rng.standard_normal(30), rng.uniform(1, 2, (30, 2))
    B, singular, L = np.column_stack([b, b**2]), A[:, [0, 1, 2, 2]], lsq.difference(4)
    band = scipy.sparse.eye_array(500, 400) + scipy.sparse.eye_array(500, 400, k=-1)
    factored, gram = lsq.factor(singular), lsq.Gram()
    gram.update(A, b)
    return [
        lambda: lsq.lstsq(singular, b),
        lambda: lsq.lstsq(A.tolist(), B, ridge=1),
        lambda: lsq.lstsq(A.T, b[:4]),
        lambda: lsq.lstsq(A * 1j, b),
        lambda: lsq.lstsq(A, b * 1j),
        lambda: lsq.lstsq(A[:0], b[:0]),
        lambda: lsq.lstsq(A, b, method="svd", refine=False),
        lambda: lsq.lstsq(A, B, weights=W),
        lambda: lsq.lstsq(A, B, ridge="gcv"),
        lambda: lsq.lstsq(A, b, ridge=2, penalty=L),
        lambda: lsq.nnls(singular, b),
        lambda: lsq.nnls(singular.reshape(3, 10, 4), b.reshape(3, 10)),
        lambda: lsq.lstsq(A.reshape(3, 10, 4), b.reshape(3, 10), ridge=2, penalty=L),
        lambda: lsq.lstsq(band, np.ones(500), ridge=1),
        lambda: lsq.lstsq(scipy.sparse.linalg.aslinearoperator(A), b),
        lambda: factored.solve(b),
        lambda: gram.solve(),
    ]


def test_writing_to_x_changes_nothing_else(route, rng):
    def described(sol):
        found = [sol.rss, sol.rank, sol.cond, sol.rel_error, sol.multipliers, sol.active]
        for name in "edf", "null_space":
            with contextlib.suppress(ValueError):
                found.append(getattr(sol, name))
        return repr(found)

    for solve in solutions(rng):
        untouched, written = solve(), solve()
        written.x *= np.nan
        with pytest.raises(AttributeError, match="cannot assign"):
            written.x = untouched.x
        assert described(written) == described(untouched)
        np.testing.assert_array_equal(solve().x, untouched.x)
        assert np.isfinite(untouched.x).all()


@pytest.mark.parametrize("ends", [(0, np.inf), (-np.inf, 0.1), ([0, -1], [1, 0.1]), (0, [1, 0.1])])
def test_bounds_may_be_scipys(rng, ends):
    X = rng.standard_normal((20, 2))
    y, frame, gram = X @ [-1, 2], {"a": X[:, 0], "b": X[:, 1]}, lsq.Gram()
    gram.update(X, y)

    def plane(u, theta):
        return theta[0] * u[:, 0] + theta[1] * u[:, 1]

    calls = [
        lambda **o: lsq.lstsq(X, y, **o).x,
        lambda **o: lsq.lstsq(X[None], y[None], ineq=([1, 1], 5), **o).x,
        lambda **o: lsq.regress(frame, y, **o).params,
        lambda **o: lsq.formula("y ~ a + b", frame | {"y": y}, **o).params,
        lambda **o: lsq.cross_validate(X, y, **o).rms,
        lambda **o: gram.solve(**o).x,
        lambda **o: gram.regress(**o).params,
        lambda **o: lsq.nonlinear(plane, X, y, {"a": 0.05, "b": 0.05}, **o).params,
        lambda **o: lsq.nonlinear_stack(plane, X, y[None], [0.05, 0.05], **o).params,
    ]
    for call in calls:
        np.testing.assert_array_equal(call(bounds=Bounds(*ends)), call(bounds=ends))
        assert not np.allclose(call(bounds=ends), call())
    with pytest.raises(ValueError, match="shape"):
        lsq.lstsq(X, y, bounds=Bounds(np.zeros(3), 1))


def test_threads_setting(monkeypatch):
    default = thread_count()
    with lsq.threads(7):
        assert thread_count() == 7
    assert thread_count() == default
    lsq.threads(3)
    assert thread_count() == 3
    lsq.threads(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert thread_count() == 1
    with pytest.raises(ValueError, match="at least 1"):
        lsq.threads(0)
    with pytest.raises(TypeError):
        lsq.threads(1.5)


def test_tasks_overlap_and_an_error_stops_them():
    barrier, done = threading.Barrier(3, timeout=30), []

    def task(i):
        if i < 3:
            barrier.wait()
        done.append(1 / (i - 5))

    with lsq.threads(3), pytest.raises(ZeroDivisionError):
        run(task, range(10**7))
    assert len(done) < 10**6


@pytest.mark.parametrize("m", [30_000, 900_000])
def test_fork(m):
    output = python(f"""
        import os
        A, b = np.random.default_rng(0).standard_normal(({m}, 10)), np.ones({m})
        lsq.threads(2)
        x = lsq.lstsq(A, b).x
        if (child := os.fork()) == 0:
            os._exit(int((lsq.lstsq(A, b).x != x).any()))
        print("status", os.waitpid(child, 0)[1])
    """)
    assert "status 0" in output


def test_square_matrices_after_fork():
    """With four threads or more, the LU factorization of OpenBLAS 0.3.30 would hang here."""
    output = python("""
        import os, signal, threadpoolctl
        threadpoolctl.threadpool_limits(4, "blas")
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)
        signal.alarm(60)
        A = np.eye(200) + 0.01
        print(lsq.lstsq(A, A[0]).method, np.allclose(lsq.pinv(A) @ A, np.eye(200)))
    """)
    assert "lu True" in output


@pytest.mark.parametrize("shape", [(10**10, 20), (10**7, 1000), (10**6, 300, 30)])
def test_ctrl_c(shape):
    output = python(f"""
        import os, signal, threading, time
        signal.signal(signal.SIGINT, signal.default_int_handler)
        A = np.broadcast_to(np.random.default_rng(0).random({shape}[1:]), {shape})
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        start = time.perf_counter()
        try:
            lsq.lstsq(A, A[..., 0])
        except KeyboardInterrupt:
            print("prompt", time.perf_counter() - start < 1.3, lsq.lstsq([[2]], [1]).x)
    """)
    assert "prompt True [0.5]" in output


def test_import_is_light():
    script = "import sys, scipy.linalg; old = {*sys.modules}; import lsqcore\n"
    script += "print(*{name.split('.')[0] for name in {*sys.modules} - old})"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    packages = {name for name in loaded if name[0] != "_"} - sys.stdlib_module_names
    assert packages <= {"lsqcore", "threadpoolctl"}  # It has to be told of our threads.


@pytest.mark.parametrize("name", native.AVAILABLE)
def test_instruction_set_can_be_chosen(name):
    assert f"kernels  {name} " in python("lsq.show_config()", LSQCORE_KERNELS=name)


def test_unknown_instruction_set():
    assert "LSQCORE_KERNELS is 'mmx'" in python("", LSQCORE_KERNELS="mmx")


def test_solves_run_after_the_main_thread_has_ended():
    output = python("""
        import atexit, threading
        A = np.random.default_rng(0).standard_normal((3000, 400))

        def solve(when):
            print(when, round(lsq.regress(A, A[:, 0]).coef[0], 9), flush=True)

        def late():
            threading.main_thread().join()
            solve("late")

        lsq.threads(2)
        atexit.register(solve, "exit")
        threading.Thread(target=late).start()
    """)
    assert output == "late 1.0\nexit 1.0\n"


def test_fork_while_other_threads_are_inside_lsqcore():
    output = python("""
        import os, signal, threading
        from lsqcore._models.regression.part import Part
        from lsqcore._models.streams.columns import Columns

        gram = lsq.Gram().update([0, 1, 2], [1, 3, 4])
        fit, inside, parent = gram.regress(), threading.Barrier(3), os.getpid()

        def stalled(function):
            def call(*arguments):
                if os.getpid() == parent:
                    inside.wait()
                    threading.Event().wait()
                return function(*arguments)
            return call

        Columns.coarsened, Part.errors = stalled(Columns.coarsened), stalled(Part.errors)
        for target in (lambda: gram.update(np.float32([3]), [8]), lambda: fit.stderr):
            threading.Thread(target=target, daemon=True).start()
        inside.wait()
        if (child := os.fork()) == 0:
            signal.alarm(20)
            errors = gram.update(np.float32([3]), [8]).regress().stderr
            os._exit(int(errors.round(3).tolist() != [0.794, 0.424]))
        print("status", os.waitpid(child, 0)[1])
    """)
    assert "status 0" in output


def test_the_limits_of_a_container_are_respected():
    output = python("""
        import proclimits, types
        proclimits.get_cpu_limit = lambda: 0.5
        proclimits.get_memory_budget = lambda: types.SimpleNamespace(limit=10**8)
        lsq.show_config()
        lsq.lstsq(np.broadcast_to(1.0, (2000, 2000)), np.ones(2000))
    """)
    assert "threads  1\n" in output
    assert "this process may use 0.1 GB" in output
