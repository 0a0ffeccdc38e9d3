"""An executed chapter as one HTML file, which needs no other file and no network."""

from collections.abc import Iterator
from html import escape
from importlib.resources import files

from markdown_it import MarkdownIt
from mdit_py_plugins.dollarmath import dollarmath_plugin
from nbformat import NotebookNode
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from poda_nb.locations import book_folder

_MARKDOWN = MarkdownIt().enable("table").use(dollarmath_plugin)
# Links lead to the book's other files, which do not travel with this one.
_MARKDOWN.add_render_rule("link_open", lambda *_: "<i>")
_MARKDOWN.add_render_rule("link_close", lambda *_: "</i>")
_STYLE = """
html { --pst-color-border: #ccc; --pst-color-text-muted: #555; background: white; color: #222; }
body { max-width: 52rem; margin: auto; padding: 1rem; font: 1rem/1.55 system-ui, sans-serif; }
img { max-width: 100%; }
pre { background: #f6f6f6; padding: 0.6rem; font-size: 0.82rem; }
pre, .math.block { overflow-x: auto; }
summary { cursor: pointer; color: var(--pst-color-text-muted); }
td, th { padding: 0.2rem 0.5rem; text-align: left; }
b.mathjax_ignore { color: var(--measured); }
i.mathjax_ignore { color: var(--published); }
"""
# As MathML, formulas need none of KaTeX's fonts.
_TYPESET = """
for (const part of document.querySelectorAll(".math"))
  katex.render(part.textContent, part, {output: "mathml", displayMode: part.tagName == "DIV"});
"""


def _output(output: NotebookNode) -> str:
    data = output.get("data", {})
    if kind := next((kind for kind in ("image/png", "image/jpeg") if kind in data), None):
        alt = escape(output.get("metadata", {}).get(kind, {}).get("alt", ""))
        return f'<img alt="{alt}" src="data:{kind};base64,{data[kind]}">'
    if "text/markdown" in data:
        return _MARKDOWN.render(data["text/markdown"])
    text = output.get("text") or data.get("text/plain")
    return data.get("text/html") or (f"<pre>{escape(text)}</pre>" if text else "")


def _parts(cell: NotebookNode) -> Iterator[str]:
    tags = set(cell.metadata.get("tags", ()))
    if cell.cell_type == "markdown":
        yield _MARKDOWN.render(cell.source)
    elif "remove-cell" not in tags:
        if "replaces" not in cell.metadata and "remove-input" not in tags:
            code = highlight(cell.source, PythonLexer(), HtmlFormatter(noclasses=True))
            is_folded = "hide-input" in tags
            yield f"<details><summary>Code</summary>{code}</details>" if is_folded else code
        yield from map(_output, cell.outputs)


def as_page(notebook: NotebookNode) -> str:
    """`notebook` is in the form for readers."""
    title = notebook.cells[0].source.partition("\n")[0].lstrip("# ")
    style = (book_folder() / "book/_static/book.css").read_text("utf-8")
    katex = files("sphinxcontrib").joinpath("katex.min.js").read_text("utf-8")
    body = "\n".join(part for cell in notebook.cells for part in _parts(cell))
    return (
        '<!doctype html>\n<html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width">'
        '<link rel="icon" href="data:,">'
        f"<title>{escape(title)}</title><style>{style}{_STYLE}</style>\n"
        f'<body><article class="bd-content">\n{body}\n</article>'
        f"<script>{katex}</script><script>{_TYPESET}</script></html>\n"
    )
