"""Text that stays text in LaTeX and in Markdown."""

import re

from .text import cell

LATEX = str.maketrans(
    {symbol: "\\" + symbol for symbol in "&%$#_{}"}
    # After the end of a row, a bracket or a star would be read as an argument.
    | {symbol: "{" + symbol + "}" for symbol in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "²": r"\textsuperscript{2}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
# Not every dialect allows a backslash before the last few, but all know entities.
MARKDOWN = str.maketrans(
    {symbol: "\\" + symbol for symbol in "\\`*_[]|"}
    | {"&": "&amp;", "<": "&lt;", ">": "&gt;", "~": "&#126;", "$": "&#36;", "^": "&#94;"}
)


def latex(text: str) -> str:
    """Escape the special characters, and keep repeated hyphens from becoming a dash."""
    return re.sub("-(?=-)", "-{}", cell(text).translate(LATEX))


def markdown(text: str) -> str:
    return cell(text).translate(MARKDOWN)
