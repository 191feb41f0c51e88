"""Short names for the candidates of `select`."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from ..._basis.basis import Basis
from ..._basis.dense import Functions

# These arguments are long, and seldom what candidates differ in.
UNSHOWN = ("domain", "levels", "rng")
# Longer lists are given by their length.
MOST_ENTRIES = 3


def basis_labels(bases: Sequence[Basis | None]) -> list[str]:
    """A label for each basis. Those that would look alike are numbered from 1, by position."""
    labels = ["Linear" if basis is None else _label(basis) for basis in bases]
    return [
        f"{label} #{i}" if labels.count(label) > 1 else label for i, label in enumerate(labels, 1)
    ]


def varying_argument(bases: Sequence[Basis | None]) -> tuple[str, list[Any]] | None:
    """The name and the values of the one number in which all the bases differ, if there is one."""
    layouts, arguments = set(), []
    for basis in bases:
        if basis is None:
            return None
        factors = [factor for part in basis for factor in part.factors]
        layouts.add(tuple((type(f), f.columns, *f.arguments()) for f in factors))
        arguments.append([item for f in factors for item in f.arguments().items()])
    if len(layouts) > 1:
        return None
    varying = [own for own in zip(*arguments, strict=True) if own.count(own[0]) < len(own)]
    if not varying or varying.count(varying[0]) < len(varying):
        return None
    name, values = varying[0][0][0], [value for _, value in varying[0]]
    are_numbers = name not in UNSHOWN and not isinstance(values[0], list)
    return (name, values) if are_numbers and len(set(values)) == len(values) else None


def _label(basis: Basis) -> str:
    return " + ".join(" * ".join(map(_factor_label, part.factors)) for part in basis)


def _factor_label(basis: Basis) -> str:
    words = [*map(str, basis.columns or ())]
    if isinstance(basis, Functions):
        words += basis.names
    defaults = inspect.signature(type(basis)).parameters
    for name, value in basis.arguments().items():
        if name in UNSHOWN or value == defaults[name].default:
            continue
        if not isinstance(value, list):
            words.append(f"{name}={value:g}")
        elif len(value) > MOST_ENTRIES or basis.clocks:
            words.append(f"{name}: {len(value)}")
        else:
            words.append(f"{name}=[{', '.join(f'{entry:.4g}' for entry in value)}]")
    return type(basis).__name__ + (f"({', '.join(words)})" if words else "")
