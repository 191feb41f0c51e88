"""The package as a whole: its layers, and its public names."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import lsqcore as lsq

ROOT = Path(__file__).parents[1]
LAYERS = ["_core", "_data", "_rows", "_solve", "_basis", "_plots", "_models"]
LAYERS += ["dropin", "sklearn", "cython_api", "numba", "_config", "__init__"]
KERNEL_LAYERS = ["base", "dense", "passes", "sparse", "factors", "constraints", "solve"]
KERNEL_LAYERS += ["batch", "features", "api"]


def imports():
    """For each module of the package, as a tuple of names, the modules of it that it imports."""
    package = Path(lsq.__file__).parent
    paths = {p.relative_to(package).with_suffix("").parts: p for p in package.rglob("*.py")}
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level:
                inner = tuple(node.module.split(".")) if node.module else ()
                base = module[: -node.level] + inner
                named = [base, *((*base, alias.name) for alias in node.names)]
                graph[module].update(target for target in named if target in paths)
            elif isinstance(node, ast.Import | ast.ImportFrom) and module != ("_core", "native"):
                names = [getattr(node, "module", None) or "", *(a.name for a in node.names)]
                assert not any(n.split(".")[0] in ("lsqcore", "_lsqcore") for n in names), path
    return graph


def test_imports_point_down_the_layers():
    graph = imports()
    assert sum(map(len, graph.values())) > 500
    for module, targets in graph.items():
        for target in targets:
            assert LAYERS.index(target[0]) <= LAYERS.index(module[0]), (module, target)


def test_there_is_no_import_circle():
    graph = imports()
    assert len(list(TopologicalSorter(graph).static_order())) == len(graph)


def test_kernels_use_only_their_own_layer_and_those_below():
    definition = re.compile(r"^(?:cdef|cpdef|def|ctypedef)\b[^\n(=:]*?(\w+)\s*[(:]", re.MULTILINE)
    code = {
        path: re.sub(r'""".*?"""|#[^\n]*', "", path.read_text(), flags=re.DOTALL)
        for path in ROOT.glob("src/*/*.pxi")
    }
    layers = {path: KERNEL_LAYERS.index(path.parent.name) for path in code}
    homes = {name: layers[path] for path in code for name in definition.findall(code[path])}
    assert len(homes) > 200
    for path, text in code.items():
        called = re.findall(r"(?<![.\w])(\w+)\((?!\s*self)", text)
        types = re.findall(r"(?<![.\w])([A-Z][a-z]\w*)", text)
        assert not [name for name in called + types if homes.get(name, 0) > layers[path]], path


def test_every_public_name_is_documented():
    reference = (ROOT / "docs" / "reference.md").read_text()
    for name in set(lsq.__all__) - {"__version__"}:
        assert getattr(lsq, name).__doc__
        assert f"::: lsqcore.{name}\n" in reference
