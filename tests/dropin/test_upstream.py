"""The tests that NumPy and SciPy ship, with the drop-ins in place of the originals."""

import subprocess
import sys

SCRIPT = """
import sys, numpy, pytest, scipy.linalg, scipy.optimize
from lsqcore import dropin

unused = set(dropin.__all__)
def patch(module, original, name):
    def counted(*arguments, **options):
        unused.discard(name)
        return getattr(dropin, name)(*arguments, **options)
    setattr(module, original, counted)

patch(numpy.linalg, "lstsq", "lstsq")
patch(numpy.linalg, "pinv", "pinv")
patch(numpy, "polyfit", "polyfit")
patch(scipy.linalg, "lstsq", "scipy_lstsq")
patch(scipy.optimize, "nnls", "nnls")
patch(scipy.optimize, "lsq_linear", "lsq_linear")
patch(scipy.optimize, "curve_fit", "curve_fit")
options = ["-q", "-p", "no:cacheprovider", "--noconftest", "--assert=plain", "--pyargs"]
sys.exit(pytest.main(options + sys.argv[1:]) or unused or None)
"""

MODULES = [
    "numpy.linalg.tests.test_linalg",
    "numpy.matrixlib.tests.test_matrix_linalg",
    "numpy.lib.tests.test_polynomial",
    "numpy.lib.tests.test_regression",
    "scipy.linalg.tests.test_basic::TestLstsq",
    "scipy.linalg.tests.test_batch",
    "scipy.optimize.tests.test_nnls",
    "scipy.optimize.tests.test_lsq_linear",
    "scipy.optimize.tests.test_minpack::TestCurveFit",
]
SELECTED = ["lstsq", "polyfit", "nnls", "lsq_linear", "(pinv and linalg.py)", "byteorder_check"]
SELECTED += ["CurveFit"]

# Each of these expects the original to fall short. docs/moving.md lists them.
DIFFERENCES = [
    "(nnls and maxiter)",  # No iteration limit can stop ours.
    "test_sparse_ill_conditioned",  # Ours converges with the default settings.
    "(TestLstsq and test_rcond)",  # Rounding has to give an exactly singular matrix full rank.
]


def test_upstream(tmp_path):
    selection = f"({' or '.join(SELECTED)}) and not ({' or '.join(DIFFERENCES)})"
    command = [sys.executable, "-c", SCRIPT, *MODULES, "-k", selection]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-9000:] + done.stderr[-1000:]
