"""The file format of `Gram.save`, which docs/storage.md specifies."""

from __future__ import annotations

import json
import math
import os
import stat
import struct
import zlib
from functools import partial, reduce
from operator import add, mul
from pathlib import Path
from typing import Any

import numpy as np

from ..._basis.basis import Basis, Context, Product
from ..._basis.dense import Fourier, Linear, PiecewiseLinear
from ..._basis.design import Design
from ..._basis.polynomial import Polynomial
from ..._basis.sparse import OneHot, Spline
from ..._core import native
from ..._core.types import Array
from ..._data.dates import CLOCKS
from ..._data.table import Table
from ..._rows.summary import Summary
from ..regression.sample import Size
from ..regression.totals import Totals

MAGIC = b"\x89LSQGRAM"
VERSION = 3
VERSION_WITHOUT_PRODUCTS = 2  # It is written where it serves, so that earlier releases can read it.
PREFIX = struct.Struct("<8sIIQQ")  # magic, version, checksum, bytes of JSON, bytes of numbers
BASES: dict[str, Any] = {
    kind.__name__: kind for kind in (Linear, Polynomial, PiecewiseLinear, Spline, Fourier, OneHot)
}


def save(path: str | os.PathLike[str], basis: Basis | None, totals: Totals | None) -> None:
    header: dict[str, Any] = {"basis": basis and [_describe(part) for part in basis]}
    numbers = b""
    if totals is not None:
        summary, size = totals.summary.extended(), totals.size
        header |= {
            "inputs": totals.design.inputs,
            "named_inputs": totals.design.named,
            "responses": totals.responses,
            "named_responses": totals.named_responses,
            "vector": totals.vector,
            "rows": size.n,
            "decayed": size.decayed,
            "clocks": [totals.design.clocks.get(j) for j in range(len(totals.design.inputs))],
            "columns": summary.n,
            "exponents": summary.exponents.tolist(),
        }
        arrays = [size.weight, size.log_weight], totals.precision, summary.squares, summary.G
        numbers = np.concatenate(arrays, axis=None, dtype="<f8").tobytes()
    text = json.dumps(header, allow_nan=False).encode()
    checksum = zlib.crc32(numbers, zlib.crc32(text))
    has_products = any(isinstance(part, Product) for part in basis or ())
    version = VERSION if has_products else VERSION_WITHOUT_PRODUCTS
    prefix = PREFIX.pack(MAGIC, version, checksum, len(text), len(numbers))
    _replace(Path(path).resolve(), [prefix, text, numbers])


def _replace(target: Path, pieces: list[bytes]) -> None:
    """Write a file whole or not at all, and never with wider permissions than it had."""
    mode = stat.S_IMODE(target.stat().st_mode) if target.exists() else None
    temporary = target.with_name(f".{os.urandom(8).hex()}.gram.tmp")
    try:
        opener = partial(os.open, mode=0o666 if mode is None else mode)
        with open(temporary, "xb", opener=opener) as file:
            if mode is not None:
                os.fchmod(file.fileno(), mode)  # The umask may have narrowed it.
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)  # Until then, a crash could undo the renaming.
    finally:
        os.close(folder)


def _describe(basis: Basis) -> dict[str, Any]:
    if isinstance(basis, Product):
        return {"kind": "Product", "factors": list(map(_describe, basis.factors))}
    name = type(basis).__name__
    if BASES.get(name) is not type(basis):
        raise ValueError(f"a Gram with a {name} basis cannot be saved, as the file holds no code")
    if isinstance(basis, OneHot) and basis.levels is not None and not _are_plain(basis.levels):
        raise ValueError("to be saved, the levels of OneHot must be text or finite numbers")
    return {"kind": name, "arguments": basis.arguments(), "on": basis.columns}


def _are_plain(levels: Array) -> bool:
    """Whether JSON gives some labels back as they are."""
    return levels.dtype.kind not in "mM" and all(
        isinstance(level, str | int) or (isinstance(level, float) and math.isfinite(level))
        for level in levels.tolist()
    )


def load(path: str | os.PathLike[str]) -> tuple[Basis | None, Totals | None]:
    with open(path, "rb") as file:
        prefix, length = file.read(PREFIX.size), os.fstat(file.fileno()).st_size
        if not MAGIC.startswith(prefix[: len(MAGIC)]):
            raise ValueError(f"{path} is not a Gram file")
        if len(prefix) < PREFIX.size:
            raise ValueError(f"{path} is truncated: it has only {length} bytes")
        _, version, checksum, text_size, numbers_size = PREFIX.unpack(prefix)
        if version > VERSION:
            raise ValueError(
                f"{path} has format version {version}, newer than the {VERSION} that this "
                "lsqcore reads; upgrade lsqcore"
            )
        claimed = PREFIX.size + text_size + numbers_size
        if length < claimed:
            raise ValueError(f"{path} is truncated: it has {length} of its {claimed} bytes")
        if length > claimed or version < 1:
            raise ValueError(f"{path} is corrupt: its prefix does not match its contents")
        text, numbers = file.read(text_size), file.read(numbers_size)
    if zlib.crc32(numbers, zlib.crc32(text)) != checksum:
        raise ValueError(f"{path} is corrupt: its checksum does not match")
    try:
        return _parse(json.loads(text), np.frombuffer(numbers, "<f8").astype(np.float64))
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is corrupt: {error!r}") from None


def _parse(header: dict[str, Any], numbers: Any) -> tuple[Basis | None, Totals | None]:
    basis = header["basis"] and reduce(add, map(_rebuild, header["basis"]))
    if "inputs" not in header:
        return basis, None
    inputs, responses = list(map(str, header["inputs"])), list(map(str, header["responses"]))
    n, k = header["columns"], len(responses)
    if len(numbers) != 2 + len(inputs) + 3 * (n + 1) * (n + k) or np.isnan(numbers).any():
        raise ValueError("the numbers do not fit the header")
    factors = [factor for part in basis or () for factor in part.factors]
    counts = [getattr(factor, name, 0) for factor in factors for name in ("degree", "harmonics")]
    if max(counts, default=0) > n:
        raise ValueError("the basis does not fit the header")
    table = Table.empty(inputs, bool(header["named_inputs"]))
    design = Design(basis, Context(table, True, False, streaming=True))
    if design.n != n:
        raise ValueError("the basis does not fit the header")
    weights, precision, squares, G = np.split(numbers, np.cumsum([2, len(inputs), 3 * (n + k)]))
    exponents = np.array(header["exponents"], np.intc).reshape(n + k)
    error = native.kernels.summary_error(n)
    summary = Summary(G.reshape(n, n + k, 3), squares.reshape(n + k, 3), exponents, error)
    # Version 1 has neither of these.
    decayed, clocks = bool(header.get("decayed")), header.get("clocks", [None] * len(inputs))
    if len(clocks) != len(inputs) or not set(clocks) <= {None, *CLOCKS}:
        raise ValueError("the clocks do not fit the header")
    design.clocks = {j: clock for j, clock in enumerate(clocks) if clock}
    size = Size(int(header["rows"]), float(weights[0]), float(weights[1]), decayed)
    flags = bool(header["vector"]), bool(header["named_responses"])
    return basis, Totals(basis, design, summary, size, responses, *flags, precision)


def _rebuild(description: dict[str, Any]) -> Basis:
    if description["kind"] == "Product":
        return reduce(mul, map(_rebuild, description["factors"]))
    basis = BASES[description["kind"]](**description["arguments"])
    return basis if description["on"] is None else basis.on(description["on"])
