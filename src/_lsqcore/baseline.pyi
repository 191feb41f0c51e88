# The kernels. The modules avx2 and avx512 have the same interface.

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Array: TypeAlias = NDArray[Any]
_Chunk: TypeAlias = tuple[Any, ...]
_Summary: TypeAlias = tuple[_Floats, _Floats, _Array, float]
_Threading: TypeAlias = tuple[Callable[..., Any], Callable[..., Any]]

LIMITS: dict[str, Any]
ROUTES: tuple[str | None, ...]
STATUS_MESSAGES: dict[int, str]
polling: Any
__pyx_capi__: dict[str, Any]

def summary_error(n: int, words: int = 2) -> float: ...
def dual_crossover(m: float) -> float: ...
def force(route: str | None = None, chunks: bool = False) -> None: ...

# Passes over rows
def copy_rows(chunk: _Chunk, exponents: _Array, out: _Floats) -> None: ...
def reflect_chunk(
    chunk: _Chunk, exponents: _Array, unchecked: bool, R: _Floats, rss: _Floats
) -> bool: ...
def append_triangle(R: _Floats, block: _Floats, rss: _Floats) -> None: ...
def summarize(
    chunk: _Chunk,
    G: _Floats,
    squares: _Floats,
    exponents: _Array,
    words: int,
    stripe: int = 0,
    stripes: int = 1,
) -> bool: ...
def summarize_sparse(
    chunk: _Chunk, G: _Floats, squares: _Floats, stripes: int, stripe: int
) -> bool: ...
def gradient(
    chunk: _Chunk, exponents: _Array, X: _Floats | None, words: int, sums: _Floats, threads: int = 0
) -> None: ...
def summarize_unscaled(
    chunk: _Chunk, G: _Floats, squares: _Floats, exponents: _Array, words: int, threads: int
) -> bool: ...
def gradient_sparse(chunk: _Chunk, columns: int, X: _Floats, sums: _Floats) -> None: ...
def residuals(
    chunk: _Chunk, exponents: _Array, X: _Floats, out: _Floats, threads: int = 0
) -> None: ...
def residuals_sparse(chunk: _Chunk, columns: int, X: _Floats, out: _Floats) -> None: ...

# Runs of rows
def gather_rows(source: _Array, order: _Array) -> _Array: ...
def counting_sort(keys: _Array, stop: int, first: int) -> tuple[_Array, _Array]: ...
def summarize_segments(chunk: _Chunk, n: int, starts: _Array, out: _Floats) -> None: ...
def scatter(items: _Floats, places: _Array, G: _Floats, squares: _Floats) -> None: ...
def find_spans(
    times: _Array, starts: _Array, span: float, begins: _Array, ends: _Array
) -> None: ...
def split_growth(times: _Floats, doubling: _Floats, factors: _Floats, powers: _Array) -> None: ...

class SpanSums:
    def __init__(
        self,
        chunk: _Chunk,
        n: int,
        k: int,
        block: int,
        growth: tuple[_Floats, _Array] | None,
        tree: tuple[_Floats, _Array] | None,
    ) -> None: ...
    def sum_blocks(self, first: int, last: int) -> None: ...
    def join_blocks(self) -> None: ...
    def fit(self, batch: Batch, begins: _Array, ends: _Array, targets: _Array) -> None: ...

def fit_windows(
    batch: Batch,
    chunk: _Chunk,
    first: int,
    last: int,
    window: int,
    block: int,
    middles: _Floats | None,
) -> None: ...

class Batch:
    def __init__(
        self,
        options: Any,
        penalty: _Floats | None,
        least: int,
        counts: _Array,
        params: _Floats,
        stderr: _Floats,
        statistics: _Floats,
        ranks: _Array,
    ) -> None: ...
    def fit_segments(self, chunk: _Chunk, starts: _Array, first: int) -> None: ...
    def fit_item(self, item: _Floats, target: int) -> None: ...

# Scores
def sum_by_code(scores: _Floats, codes: _Array, count: int) -> _Floats: ...
def moving_sums(scores: _Floats, length: int) -> _Floats: ...
def add_scores(Q: _Floats, r: _Floats, codes: _Array, sums: _Floats) -> None: ...
def normalize_sums(sums: _Floats) -> None: ...
def new_table(*shape: int) -> _Floats: ...
def sweep_effects(
    columns: list[_Floats],
    scales: _Floats,
    codes: _Array,
    weights: _Floats | None,
    effects: _Floats,
    sums: _Floats | None,
    other_sums: _Floats | None,
    out: _Floats | None,
) -> None: ...
def correct_effects(effects: _Floats, correction: _Floats) -> None: ...
def drop_singletons(codes: _Array, counts: _Array) -> None: ...
def eliminate_groups(
    starts: _Array,
    others: _Array,
    weights: _Floats | None,
    group_weights: _Floats,
    given: _Floats | None,
    x: _Floats,
    solved: _Floats | None,
    out: _Floats | None,
) -> None: ...
def merge_equal_levels(starts: _Array, others: _Array, count: int) -> tuple[_Array, _Array]: ...
def schur_edges(
    starts: _Array,
    others: _Array,
    weights: _Floats | None,
    group_weights: _Floats,
    count: int,
    most_products: float,
) -> Any: ...

# Bases
def polynomials(
    x: _Floats, degree: int, mapping: tuple[float, float] | None, constant_term: bool
) -> _Floats: ...
def chebyshev_sums(
    chunk: _Chunk, G: _Floats, degree: int, centre: float, factor: float
) -> bool: ...
def chebyshev_coefficients(degree: int, centre: float, factor: float) -> _Floats: ...
def hinges(x: _Floats, knots: _Floats) -> _Floats: ...
def intervals(x: _Floats, knots: _Floats) -> _Array: ...
def bsplines(x: _Floats, interval: _Array, knots: _Floats, degree: int) -> _Floats: ...
def smooth_points(
    x: _Floats, y: _Floats, weights: _Floats, ridges: list[float], out: _Floats | None = ...
) -> _Floats: ...
def project(X: _Floats, W: _Floats, out: _Floats, least: float) -> None: ...
def multiply_chunk(
    chunk: _Chunk, exponents: _Array, Xt: _Floats, norms: _Floats, out: _Floats
) -> None: ...
def multiply_csr(
    starts: _Array, indices: _Array, values: _Floats, table: _Floats, out: _Floats
) -> None: ...

# Summaries
def accumulate(total: _Floats, part: _Floats, triangle: bool = False) -> None: ...
def select_summary_columns(summary: Any, chosen: _Array, n: int) -> _Summary: ...
def penalized_exponents(summary: Any, ridge: _Floats) -> _Array: ...
def summary_rss(summary: Any, X: _Floats) -> _Floats: ...

class Stream:
    def __init__(self, n: int, k: int, is_vector: bool) -> None: ...
    @property
    def rows(self) -> int: ...
    def add_arrays(self, A: Any, b: Any, threading: _Threading) -> bool: ...
    def add(
        self, summary: Any, rows: int, weight: float, log_weight: float, decayed: bool
    ) -> None: ...
    def decay(self, factor: float) -> None: ...
    def export(self) -> tuple[_Summary, tuple[int, float, float, bool]]: ...

# Matrices of pairs
def subtract_product(C: _Floats, A: _Floats, B: _Floats) -> None: ...
def multiply_add_pairs(a: _Floats, b: _Floats, c: _Floats) -> _Floats: ...
def pivot(T: _Floats, p: int, q: int) -> None: ...
def factor_pairs(G: _Floats) -> tuple[_Floats, float, float]: ...
def singular_values(A: _Array) -> _Floats: ...

# The solver
def solve(
    data: Any,
    options: tuple[Any, ...],
    constraints: tuple[Any, ...] | None,
    start: Any,
    known: Any,
    wanted: str | None,
    threading: _Threading,
) -> tuple[str, Any]: ...
def solve_scaled(
    data: Any, options: tuple[Any, ...], known: Any, threading: _Threading
) -> tuple[str, Any]: ...
def solve_stack(
    A: _Array,
    b: _Array,
    weights: _Array | None,
    weight_matrix: _Array | None,
    options: tuple[Any, ...],
    constraints: tuple[Any, ...] | None,
    start: _Floats | None,
    threading: _Threading,
) -> tuple[tuple[Any, ...], list[int], list[int], _Array]: ...

# Sparse problems
class SparseSolver:
    in_range: bool
    route: str
    is_singular: bool
    is_doubtful: bool
    cond: float
    squares: _Floats
    is_held: _Array
    def __init__(self, n: int, blocks: list[Any], operator: Any = None) -> None: ...
    def prepare(
        self,
        options: tuple[Any, ...],
        needs_factor: bool,
        room: float,
        progress: Any,
        threading: _Threading,
    ) -> None: ...
    def log_determinant(self) -> float: ...
    def solve(
        self,
        responses: list[Any],
        X: _Floats,
        linear: _Floats | None,
        accuracy: float,
        progress: Any,
        threading: _Threading,
    ) -> tuple[float, float, float, float, float]: ...

class Spectrum:
    def __init__(
        self,
        summaries: list[Any],
        weights: list[float],
        varied: int,
        m: float,
        threading: _Threading,
    ) -> None: ...
    def span(self, c: int) -> tuple[float, float]: ...
    def score(self, c: int, t: float) -> float: ...
    def slope(self, c: int, t: float) -> float: ...

def balanced_ridge_bits(data: Any, penalty: Any) -> float: ...
def sparse_pays(order: float, k: float, entries: float) -> bool: ...
def sparse_residuals(
    block: tuple[Any, ...], b: _Floats | None, X: _Floats, out: _Floats | None = None
) -> float: ...
def bound_relative_error(error: float, size: float) -> float: ...

# Factored matrices
def triangle(known: Any) -> _Floats: ...
def null_rows(known: Any) -> _Floats: ...
def expand_solutions(known: Any, basic: _Floats, threading: _Threading) -> _Floats: ...
def inverse_factor(known: Any, threading: _Threading) -> _Floats: ...
def rotate_solutions(known: Any, X: _Floats) -> _Floats: ...
def solve_normal(known: Any, rows: Any, linear: _Floats, threading: _Threading) -> _Floats: ...
def sum_path(
    chunk: _Chunk,
    exponents: _Array,
    X: _Floats,
    root: _Floats,
    keep: _Floats,
    moves: _Floats,
    least_room: _Floats,
) -> tuple[_Floats, _Array]: ...

# Robust losses
LOSSES: tuple[str, ...]

class Reweighting:
    def __init__(
        self,
        loss: str,
        scale: float | None,
        Y: _Floats,
        prior: _Floats | None,
        parameters: Any,
        remaining: float,
    ) -> None: ...
    def cautious_weights(self, guesses: _Floats) -> _Floats: ...
    def minimize(self, refit: Any, first: _Floats) -> tuple[_Floats, _Array, _Array]: ...
    def pseudo_observations(self, parameters: Any) -> _Floats: ...

def are_within(weights: _Floats, others: _Floats, share: float) -> bool: ...
def correct_solution(known: Any, rows: Any, X: _Floats, threading: _Threading) -> _Floats: ...

# Curves
def curve_rank_tol(roundoff: float, has_jacobian: bool) -> float: ...
def fit_curves(
    evaluate: Any,
    convert: Any,
    evaluate_many: Any,
    differentiate: Any,
    Y: _Floats,
    weights: _Floats | None,
    starts: _Floats,
    lower: _Floats,
    upper: _Floats,
    roundoff: float,
    slots: int = 1,
    iterates: bool = True,
    triangles: _Floats | None = None,
    jacobians: _Floats | None = None,
    first: _Floats | None = None,
    resumes: bool = False,
) -> tuple[_Floats, _Floats, _Floats, _Array]: ...
