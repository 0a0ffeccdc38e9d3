"""Rewriting the committed files that are made from others."""

from base64 import b64decode
from pathlib import Path

from poda_nb.outputs import replacing
from poda_nb.tools.book.chapters import all_chapters, find_chapter
from poda_nb.tools.book.execute import save
from poda_nb.tools.book.launch import read_config, repository, set_install_cell
from poda_nb.tools.book.manual import with_current_tables


def _cover() -> bytes:
    """The README's picture: the output of the quickstart's cell tagged `cover`."""
    notebook = find_chapter("quickstart").committed()
    assert notebook, "the quickstart has never run"
    cell = next(cell for cell in notebook.cells if "cover" in cell.metadata.get("tags", ()))
    return b64decode(cell.outputs[0].data["image/jpeg"])


def outdated_files(root: Path) -> dict[Path, bytes]:
    """The manual's pages and the cover, where they differ from what their sources now give."""
    pages = {page: page.read_text("utf-8") for page in root.glob("book/manual/*.md")}
    current = {page: with_current_tables(text) for page, text in pages.items()}
    outdated = {page: text.encode() for page, text in current.items() if text != pages[page]}
    cover, picture = root / "book/_static/cover.jpg", _cover()
    if not cover.exists() or cover.read_bytes() != picture:
        outdated[cover] = picture
    return outdated


def refresh_derived_files(root: Path) -> None:
    found = repository(read_config())
    for chapter in all_chapters().values():
        if (notebook := chapter.committed()) and set_install_cell(notebook, found):
            save(notebook, chapter.executed)
    for path, content in outdated_files(root).items():
        with replacing(path) as partial:
            partial.write_bytes(content)
