"""The vector kernels: one module, compiled once for each instruction set.

Python hands a chunk of rows to a kernel, which works without the GIL. Arrays of double-double
numbers ("pairs") are C-contiguous with a last axis of two words, the high one first. Column j of
the data enters every kernel divided by 2**exponents[j], so squares neither overflow nor underflow.

Loops with a named step use Cython's `for ... from ... by`, as its `range` needs a literal one.
"""

import threading
import warnings
from concurrent.futures import CancelledError

import numpy as np

cimport cython
cimport lapack
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals, PyErr_Clear
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (
    NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_start_new_thread, PyThread_type_lock,
)
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.float cimport DBL_EPSILON, DBL_MAX, DBL_MIN, FLT_EPSILON
from libc.math cimport (
    INFINITY, NAN, ceil, exp, exp2, fabs, fma, hypot, ilogb, isfinite, isnan, ldexp, log, log2,
    sqrt,
)
from libc.stdint cimport (
    int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t,
)
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memmove, memset
from posix.unistd cimport getpid

from atomic cimport compare_and_swap, fetch_and_add, sched_yield
from lapack_int cimport blas_int
from pages cimport advise_huge_pages
from simd cimport (
    LANES, SANITIZED, duo, duo_add_product, duo_first, duo_of, lane, prefetch, sfma, shold, singles,
    splat, ssplat, standalone, vabs, vbinade, vec, vexchange, vfma, vhold, vkeep, vload,
    vload_first, vload_halves, vmin, vnarrow, vsqrt, vstore, vstore_first, vstream, vsum, vsums,
    vtranspose, vtranspose_from, vwiden_bytes, vwiden_first, vwiden_floats, vwiden_ints,
    vwiden_longs,
)
from thread_storage cimport (
    Py_tss_t, PyGILState_GetThisThreadState, PyThread_tss_alloc, PyThread_tss_create,
    PyThread_tss_get, PyThread_tss_set,
)

cnp.import_array()

include "base/tolerances.pxi"
include "base/tuning.pxi"
include "base/status.pxi"
include "base/constraints.pxi"
include "base/arithmetic.pxi"
include "base/workspace.pxi"
include "base/interruption.pxi"
include "base/arrays.pxi"
include "base/pool.pxi"
include "base/tasks.pxi"

include "dense/matrix.pxi"
include "dense/vectors.pxi"
include "dense/entrywise.pxi"
include "dense/products.pxi"
include "dense/orthogonal.pxi"
include "dense/cholesky.pxi"
include "dense/float_cholesky.pxi"
include "dense/lu.pxi"
include "dense/condition.pxi"
include "dense/pivoting.pxi"

include "passes/pack.pxi"
include "passes/reader.pxi"
include "passes/residual.pxi"
include "passes/row_major.pxi"
include "passes/in_place.pxi"
include "passes/gradient.pxi"
include "passes/gram_tiles.pxi"
include "passes/strips.pxi"
include "passes/float_gram.pxi"
include "passes/gram.pxi"
include "passes/summary.pxi"
include "passes/running.pxi"
include "passes/householder.pxi"
include "passes/parallel.pxi"
include "passes/sparse.pxi"
include "passes/segments.pxi"
include "passes/source.pxi"
include "passes/arrays.pxi"
include "passes/gram_source.pxi"

include "sparse/tuning.pxi"
include "sparse/columns.pxi"
include "sparse/rows.pxi"
include "sparse/sorting.pxi"
include "sparse/passes.pxi"
include "sparse/measure.pxi"
include "sparse/pattern.pxi"
include "sparse/ordering.pxi"
include "sparse/symbolic.pxi"
include "sparse/band.pxi"
include "sparse/fronts.pxi"
include "sparse/multifrontal.pxi"
include "sparse/direct.pxi"
include "sparse/long_rows.pxi"
include "sparse/normal.pxi"
include "sparse/operator.pxi"
include "sparse/iteration.pxi"

include "factors/error_bounds.pxi"
include "factors/factor.pxi"
include "factors/householder.pxi"
include "factors/refinement.pxi"
include "factors/rank.pxi"
include "factors/relations.pxi"
include "factors/minimum_norm.pxi"
include "factors/truncation.pxi"
include "factors/subspace.pxi"

include "constraints/tolerances.pxi"
include "constraints/tuning.pxi"
include "constraints/tableau.pxi"
include "constraints/active_set.pxi"
include "constraints/constraint_rows.pxi"
include "constraints/dual_active_set.pxi"
include "constraints/noise.pxi"
include "constraints/scaled_problem.pxi"
include "constraints/optimality.pxi"
include "constraints/minimizer.pxi"
include "constraints/dual_search.pxi"
include "constraints/constrained.pxi"
include "constraints/lane_bounds.pxi"
include "constraints/responses.pxi"
include "constraints/float_bounds.pxi"

include "solve/problem.pxi"
include "solve/options.pxi"
include "solve/correlated.pxi"
include "solve/sparse_source.pxi"
include "solve/plan.pxi"
include "solve/deficient.pxi"
include "solve/stiffness.pxi"
include "solve/forecast.pxi"
include "solve/report.pxi"
include "solve/bordered.pxi"
include "solve/primal.pxi"
include "solve/square.pxi"
include "solve/plain_svd.pxi"
include "solve/dual.pxi"
include "solve/dual_solution.pxi"
include "solve/active_set_route.pxi"
include "solve/column_bounds.pxi"
include "solve/working_set.pxi"
include "solve/column_basis.pxi"
include "solve/sparse_routes.pxi"
include "solve/solver.pxi"

include "batch/lane_solver.pxi"
include "batch/lanes.pxi"
include "batch/stack.pxi"
include "batch/deficient_errors.pxi"
include "batch/batch.pxi"
include "batch/second_pass.pxi"
include "batch/windows.pxi"
include "batch/row_windows.pxi"
include "batch/decay.pxi"
include "batch/spans.pxi"
include "batch/curve_tolerances.pxi"
include "batch/curve.pxi"
include "batch/curve_linear.pxi"
include "batch/curve_sums.pxi"
include "batch/curve_differences.pxi"
include "batch/curve_steps.pxi"
include "batch/curve_secant.pxi"
include "batch/curve_attempts.pxi"
include "batch/curve_iteration.pxi"

include "features/products.pxi"
include "features/predictions.pxi"
include "features/leverage.pxi"
include "features/scores.pxi"
include "features/sweeps.pxi"
include "features/effects.pxi"
include "features/basis.pxi"
include "features/polynomial.pxi"
include "features/series.pxi"
include "features/smoothing.pxi"
include "features/generalized_svd.pxi"
include "features/quantile.pxi"
include "features/loss_tolerances.pxi"
include "features/losses.pxi"
include "features/loss_scale.pxi"
include "features/reweighting.pxi"

include "api/names.pxi"
include "api/rows.pxi"
include "api/factored.pxi"
include "api/streams.pxi"
include "api/penalty.pxi"
include "api/solve.pxi"
include "api/stack.pxi"
include "api/curves.pxi"
include "api/losses.pxi"
include "api/sparse.pxi"
include "api/gcv.pxi"
include "api/c_api.pxi"
