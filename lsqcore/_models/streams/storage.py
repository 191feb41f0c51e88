"""The file format of `Gram.save`, which docs/streaming.md specifies."""

from __future__ import annotations

import json
import os
import struct
import zlib
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np

from ..._basis.basis import Basis, Context
from ..._basis.dense import Fourier, Linear, PiecewiseLinear
from ..._basis.design import Design
from ..._basis.polynomial import Polynomial
from ..._basis.sparse import OneHot, Spline
from ..._core import native
from ..._rows.summary import Summary
from ..regression.sample import Size
from ..regression.totals import Totals, empty_table

MAGIC = b"\x89LSQGRAM"
VERSION = 1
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
            "columns": summary.n,
            "exponents": summary.exponents.tolist(),
        }
        arrays = [size.weight, size.log_weight], totals.precision, summary.squares, summary.G
        numbers = np.concatenate(arrays, axis=None, dtype="<f8").tobytes()
    try:
        text = json.dumps(header, allow_nan=False).encode()
    except (TypeError, ValueError):
        raise ValueError("to be saved, the levels of OneHot must be text or numbers") from None
    checksum = zlib.crc32(numbers, zlib.crc32(text))

    target = Path(path).resolve()
    temporary = target.with_name(f".{target.name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            file.writelines(
                [PREFIX.pack(MAGIC, VERSION, checksum, len(text), len(numbers)), text, numbers]
            )
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def _describe(basis: Basis) -> dict[str, Any]:
    name = type(basis).__name__
    if BASES.get(name) is not type(basis):
        raise ValueError(f"a Gram with a {name} basis cannot be saved, as the file holds no code")
    return {"kind": name, "arguments": basis.arguments(), "on": basis.columns}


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
    counts = [getattr(part, name, 0) for part in basis or () for name in ("degree", "harmonics")]
    if max(counts, default=0) > n:
        raise ValueError("the basis does not fit the header")
    table = empty_table(inputs, bool(header["named_inputs"]))
    design = Design(basis, Context(table, True, False, streaming=True))
    if design.n != n:
        raise ValueError("the basis does not fit the header")
    weights, precision, squares, G = np.split(numbers, np.cumsum([2, len(inputs), 3 * (n + k)]))
    exponents = np.array(header["exponents"], np.intc).reshape(n + k)
    error = native.kernels.summary_error(n)
    summary = Summary(G.reshape(n, n + k, 3), squares.reshape(n + k, 3), exponents, error)
    size = Size(int(header["rows"]), *weights.tolist())
    flags = bool(header["vector"]), bool(header["named_responses"])
    return basis, Totals(basis, design, summary, size, responses, *flags, precision)


def _rebuild(description: dict[str, Any]) -> Basis:
    basis = BASES[description["kind"]](**description["arguments"])
    return basis if description["on"] is None else basis.on(description["on"])
