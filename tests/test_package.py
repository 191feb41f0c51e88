"""The package as a whole: its floors, and its types as a user sees them."""

import ast
from pathlib import Path

import lsqcore as lsq

FLOORS = [
    "_core",
    "_data",
    "_rows",
    "_solve",
    "_basis",
    "_plots",
    "_models",
    "dropin",
    "sklearn",
    "_config",
    "__init__",
]


def test_imports_point_down_the_floors():
    root, seen = Path(lsq.__file__).parent, 0
    for path in root.rglob("*.py"):
        parts = path.relative_to(root).with_suffix("").parts
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.level == len(parts):
                for target in [node.module] if node.module else [name.name for name in node.names]:
                    assert FLOORS.index(target.split(".")[0]) < FLOORS.index(parts[0]), path
                    seen += 1
            elif isinstance(node, ast.Import | ast.ImportFrom) and parts != ("_core", "native"):
                names = [getattr(node, "module", None) or "", *(name.name for name in node.names)]
                assert not any(name.split(".")[0] in ("lsqcore", "_lsqcore") for name in names), (
                    path
                )
    assert seen > 50


def test_every_public_name_is_documented():
    reference = (Path(__file__).parents[1] / "docs" / "reference.md").read_text()
    for name in set(lsq.__all__) - {"__version__"}:
        assert getattr(lsq, name).__doc__
        assert f"::: lsqcore.{name}\n" in reference
