"""The coefficients of a model, in the groups that an analysis of variance tests together."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from ..._basis.dense import Columns
from ..._basis.design import Design
from ..._basis.products import ProductTerm


class ModelTerm(NamedTuple):
    name: str
    columns: list[int]
    factors: frozenset[str]
    is_product: bool = False

    def contains(self, other: ModelTerm) -> bool:
        """Whether this is an interaction of the other term with something else."""
        return self.is_product and other.factors < self.factors


def design_terms(design: Design) -> list[ModelTerm]:
    """A term for each plain column and for each other part of the basis, named by its inputs."""
    terms, first = [], design.intercept
    for term in design.terms:
        columns = list(range(first, first + len(term.names)))
        inputs = list(dict.fromkeys(design.inputs[j] for j in term.inputs))
        first += len(columns)
        if isinstance(term, Columns):
            named = zip(term.names, columns, strict=True)
            terms += [ModelTerm(name, [j], frozenset([name])) for name, j in named]
        elif columns:
            is_product = isinstance(term, ProductTerm)
            name = (":" if is_product else ", ").join(inputs)
            terms.append(ModelTerm(name, columns, frozenset(inputs), is_product))
    counts = Counter(term.name for term in terms)
    return [t if counts[t.name] == 1 else _named_by_columns(t, design.names) for t in terms]


def _named_by_columns(term: ModelTerm, names: list[str]) -> ModelTerm:
    ends = dict.fromkeys([names[term.columns[0]], names[term.columns[-1]]])
    return term._replace(name=" to ".join(ends))
