"""MkDocs hooks that hand the manual's code to markdown-exec, and keep the figures that it draws.

Pages hold plain `python` and `pycon` blocks, which read well anywhere and which the tests run. Each
block that calls `plt.show()` is followed by its figure. Each such script in examples/ gets a page,
and a card in the gallery.
"""

import ast
import itertools
import re
import tempfile
import warnings
from pathlib import Path

import matplotlib
from mkdocs.structure.files import File
from mkdocs.utils import get_relative_url

EXAMPLES = Path(__file__).parents[1] / "examples"
SAMPLE = re.compile(r"^```(python|pycon)\n(.*?)^```$", re.DOTALL | re.MULTILINE)
SHOW = "plt.show()"
SCRATCH = tempfile.TemporaryDirectory()  # Some samples write files.


def on_pre_build(config):
    matplotlib.use("agg")
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")


def on_files(files, config):
    for name, summary, remarks, code in examples():
        page = f"# {title(name)}\n\n{summary}\n\n{remarks}\n\nThis is `examples/{name}.py`.\n\n"
        page += f"```python\n{code}```\n"
        files.append(File.generated(config, f"gallery/{name}.md", content=page))
    return files


def on_page_markdown(markdown, page, config, files):
    if page.file.src_uri == "gallery.md":
        return f'{markdown}\n<div class="gallery" markdown>\n\n{"".join(cards())}</div>\n'
    if SHOW not in markdown:
        return markdown
    name, numbers = page.file.src_uri.removesuffix(".md"), itertools.count(1)

    def run(sample):
        language, code = sample.groups()
        options = 'interactive="on"' if language == "pycon" else 'source="above"'
        if language == "python" and "print(" in code:
            options += ' result="text"'
        block = f'```{language} exec="on" session="{name}" workdir="{SCRATCH.name}" {options}\n'
        block += f"{code}```"
        if SHOW not in code:
            return block
        picture = picture_path(name, next(numbers))
        image = (
            f'<p><img src="{get_relative_url(picture, page.url)}" alt="What the code draws"></p>'
        )
        parts = [block, saving(Path(config.site_dir, picture))]
        return "\n\n".join([image, *parts] if name.startswith("gallery/") else [*parts, image])

    return SAMPLE.sub(run, markdown)


def saving(path):
    """A block that shows nothing, and moves the current figure into a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    code = f"plt.savefig({str(path)!r}, bbox_inches='tight')\nplt.close('all')"
    return f'```python exec="on"\nimport matplotlib.pyplot as plt\n{code}\n```'


def picture_path(page_name, number):
    return f"pictures/{page_name}-{number}.png"


def examples():
    """Of each script that draws: its name, its summary, the rest of its docstring and its code."""
    for path in sorted(EXAMPLES.glob("*.py")):
        source = path.read_text(encoding="utf-8")
        if SHOW in source:
            module = ast.parse(source)
            summary, _, remarks = ast.get_docstring(module).partition("\n\n")
            lines = source.splitlines(keepends=True)[module.body[1].lineno - 1 :]
            yield path.stem, summary, remarks, "".join(lines)


def cards():
    for name, summary, _, _ in examples():
        image = f'<img src="{picture_path(f"gallery/{name}", 1)}" alt="">'
        yield f"- [{image}**{title(name)}**](gallery/{name}.md)\n\n    {summary}\n\n"


def title(name):
    return name.replace("_", " ").capitalize()
