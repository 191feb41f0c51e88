"""The code in the docstrings, the README and the manual runs, and so do the examples."""

import doctest
import pkgutil
import re
import runpy
import sys
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import lsqcore as lsq

ROOT = Path(__file__).parents[1]


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        plt, "show", lambda: [plt.figure(n).canvas.draw() for n in plt.get_fignums()]
    )


def test_docstrings():
    modules = [import_module(m.name) for m in pkgutil.walk_packages(lsq.__path__, "lsqcore.")]
    results = [doctest.testmod(module, extraglobs={"lsq": lsq, "np": np}) for module in modules]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_pages(page):
    text = page.read_text()
    session = "\n".join(re.findall(r"```pycon\n(.*?)```", text, re.DOTALL))
    test = doctest.DocTestParser().get_doctest(session, {}, page.name, str(page), 0)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed
    assert "```python" not in text, "samples are sessions, so that they are checked"
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_examples(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
