# The kernels. The modules avx2 and avx512 have the same interface.

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]
_Array: TypeAlias = NDArray[Any]
_Chunk: TypeAlias = tuple[Any, ...]
_Fields: TypeAlias = dict[str, Any] | Literal[False] | None

def summary_error(n: int) -> float: ...
def relative_errors(errors: _Floats, sizes: _Floats) -> _Floats: ...
def direct_work(m: float, n: float, k: float) -> float: ...
def active_set_work(n: float, variables: float) -> float: ...
def has_full_rank(smallest: float, largest: float, relative: float, absolute: float) -> bool: ...
def has_gap(kept: float, discarded: float) -> bool: ...

# Passes over rows
def copy_rows(chunk: _Chunk, exponents: _Array, out: _Floats) -> None: ...
def append_chunk(
    chunk: _Chunk, exponents: _Array, R: _Floats, rss: _Floats, check: bool
) -> bool: ...
def summarize(
    chunk: _Chunk,
    G: _Floats,
    squares: _Floats,
    exponents: _Array,
    stripe: int = 0,
    stripes: int = 1,
) -> bool: ...
def summarize_sparse(
    chunk: _Chunk, G: _Floats, squares: _Floats, stripes: int, stripe: int
) -> bool: ...
def gradient(
    chunk: _Chunk, exponents: _Array, X: _Floats, words: int, sums: _Floats, threads: int = 0
) -> None: ...
def summarize_unscaled(
    chunk: _Chunk, G: _Floats, squares: _Floats, exponents: _Array, threads: int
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
def project(X: _Floats, W: _Floats, out: _Floats, least: float) -> None: ...

# Summaries
def accumulate(total: _Floats, part: _Floats, triangle: bool = False) -> None: ...
def take_entries(G: _Floats, chosen: _Array, n: int) -> _Floats: ...
def summary_rss(G: _Floats, squares: _Floats, X: _Floats) -> _Floats: ...

# Matrices of pairs
def subtract_product(C: _Floats, A: _Floats, B: _Floats) -> None: ...
def multiply_add_pairs(a: _Floats, b: _Floats, c: _Floats) -> _Floats: ...
def pivot(T: _Floats, p: int, q: int) -> None: ...
def minimum_norm(
    W: _Floats, order: _Array, exponents: _Array, free: int, noise: float
) -> tuple[_Floats, _Floats, _Array, _Array]: ...

# Factors
def factor_summary(
    G: _Floats, penalty: _Floats | None
) -> tuple[_Floats, _Floats, _Floats, float, float]: ...
def pivoted_cholesky(G: _Floats, norms: _Floats, floor: float) -> tuple[_Floats, _Array]: ...
def solve_triangular(R: _Floats, X: _Floats, transpose: bool = False) -> None: ...
def unit_gram(G: _Floats, diagonal: _Floats, norms: _Floats) -> _Floats: ...
def factor_panel(T: _Floats, first: int, last: int, floor: float) -> object: ...
def update_rows(T: _Floats, packed: object, first: int, last: int) -> None: ...
def extreme_singular_values(T: _Floats) -> tuple[float, float]: ...

# Solutions
def first_solutions(
    factor: Any, Z: _Floats, squares: _Floats, ridge: _Floats | None, epsilon: float
) -> tuple[_Floats, _Floats, bool]: ...
def solve_direct(
    A: Any,
    b: Any,
    weights: Any,
    ridge: Any,
    tolerance: Any,
    most_work: float,
    threads: int,
    inside: bool = False,
    factor: Any = None,
) -> _Fields: ...
def solve_direct_wide(
    A: Any,
    b: Any,
    weights: Any,
    ridge: float | None,
    tolerance: Any,
    most_work: float,
    threads: int,
    inside: bool = False,
    constants: _Floats | None = None,
) -> _Fields: ...
def solve_direct_bounded(
    A: Any, b: Any, weights: Any, tolerance: Any, most_work: float, most_finish: float, bounds: Any
) -> _Fields: ...
def sum_path(
    chunk: _Chunk,
    exponents: _Array,
    X: _Floats,
    root: _Floats,
    keep: _Floats,
    moves: _Floats,
    least_room: float,
) -> tuple[_Floats, _Array]: ...

polling: Any

def solve_stack(problem: Any, results: Any, in_lanes: bool, needs_rank: bool) -> None: ...
def solve_bounded_stack(problem: Any, results: Any) -> None: ...
def solve_wide_stack(problem: Any, results: Any, b: _Floats, weights: _Floats | None) -> None: ...
def whiten_stack(W: _Floats, M: _Floats) -> _Floats: ...
def solve_constrained(
    summary: Any,
    squares: _Floats,
    ridge: _Floats | None,
    spectrum: tuple[float, float, float],
    constraints: tuple[Any, ...],
    outcome: tuple[_Array, ...],
    idle: list[object],
    responses: _Array,
    sums: _Floats | None,
    words: int,
    warm: bool,
) -> int: ...
def solve_direct_constrained(
    A: Any,
    b: Any,
    weights: Any,
    ridge: Any,
    tolerance: Any,
    most_work: float,
    threads: int,
    constraints: Any,
) -> _Fields: ...

class Refinement:
    def __init__(
        self,
        X: _Floats,
        table: _Floats,
        factor: Any,
        ridge: _Floats | None,
        linear: _Floats | None,
        noise: float,
        accuracy: float,
    ) -> None: ...
    @property
    def words(self) -> int: ...
    def correct(self, sums: _Floats, solve: Callable[[_Floats], _Floats]) -> bool: ...
