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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def draw_and_close():
    (number,) = plt.get_fignums()  # The manual keeps one figure for each call.
    plt.figure(number).draw_without_rendering()
    plt.close(number)


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", draw_and_close)


def test_docstrings():
    modules = [import_module(m.name) for m in pkgutil.walk_packages(lsq.__path__, "lsqcore.")]
    results = [doctest.testmod(module, extraglobs={"lsq": lsq, "np": np}) for module in modules]
    assert sum(result.attempted for result in results) > 20
    assert not any(result.failed for result in results)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_pages(page):
    """The samples of a page run in order, and its sessions give the answers that they show."""
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for sample in re.finditer(r"^```(\w*)\n(.*?)^```$", text, re.DOTALL | re.MULTILINE):
        (language, code), line = sample.groups(), text.count("\n", 0, sample.start(2))
        if language == "python":
            exec(compile("\n" * line + code, str(page), "exec"), names)
        elif language == "pycon":
            session = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), line)
            assert not runner.run(session, clear_globs=False).failed
            names = session.globs
        else:  # The Cython sample is compiled in test_cython_api.py.
            assert language in ("cython", "sh", "text")
    for target in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / target).exists()


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda p: p.name)
def test_examples(script, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out
