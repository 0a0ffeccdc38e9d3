"""The committed files that are made from others: the manual's tables, the cover, install cells."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from poda_nb.config.fields import Validated
from poda_nb.experiments.parameters import Parameters
from poda_nb.experiments.records import as_text
from poda_nb.outputs import replacing
from poda_nb.report.style import COLOUR_NAMES, COLOURS
from poda_nb.settings import recipe
from poda_nb.settings.profiles import make_settings
from poda_nb.tools.book.chapters import all_chapters, find_chapter
from poda_nb.tools.book.execute import save
from poda_nb.tools.book.site import read_config, repository, set_install_cell

_GENERATED = re.compile(r"(<!-- generated: ([\w ,-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_PROFILES = ("paper", "gpu", "laptop", "smoke")
_FIELDS = recipe.Settings.model_fields
_MOST_CHAPTERS_NAMED = 6


def _table(titles: Sequence[str], lines: Iterable[Sequence[str | None]]) -> str:
    rows = [titles, ["---"] * len(titles), *lines]
    return "\n".join(f"| {' | '.join(cell or '' for cell in row)} |" for row in rows)


def _names(*groups: type[Validated]) -> list[str]:
    return [name for group in groups for name in group.model_fields]


def _values(name: str, profiles: Sequence[recipe.Settings]) -> list[str]:
    """The setting in each profile, left empty where it repeats the first."""
    first, *rest = (as_text(getattr(settings, name)) or "none" for settings in profiles)
    return [first, *("" if value == first else value for value in rest)]


def _by_profile(*groups: type[Validated]) -> str:
    profiles = [make_settings(profile) for profile in _PROFILES]
    lines = ([f"`{n}`", _FIELDS[n].description, *_values(n, profiles)] for n in _names(*groups))
    return _table(["Setting", "Meaning", *map("`{}`".format, _PROFILES)], lines)


def _with_defaults(names: Iterable[str]) -> str:
    usual = [make_settings()]
    lines = ([f"`{n}`", _FIELDS[n].description, *_values(n, usual)] for n in names)
    return _table(["Setting", "Meaning", "Default"], lines)


def _changed_by(setup: str, task: str) -> str:
    usual = [make_settings(profile) for profile in _PROFILES[:3]]
    changed = [make_settings(profile, setup=setup, task=task) for profile in _PROFILES[:3]]
    names = [
        name
        for name in _FIELDS
        if name not in ("setup", "task") and _values(name, usual) != _values(name, changed)
    ]
    lines = ([f"`{name}`", *_values(name, changed)] for name in names)
    return _table(["Changed", *map("`{}`".format, _PROFILES[:3])], lines)


def _parameters() -> str:
    chapters = all_chapters().values()

    def users(name: str) -> str:
        found = [chapter.name for chapter in chapters if name in chapter.defaults]
        if len(found) > _MOST_CHAPTERS_NAMED:
            return f"{len(found)} of the {len(chapters)}"
        return ", ".join(f"[{name}](../../notebooks/{name}.ipynb)" for name in found)

    declared = Parameters.model_fields.items()
    lines = ([f"`{name}`", field.description, users(name)] for name, field in declared)
    return _table(["Parameter", "Meaning", "Chapters"], lines)


def _colours() -> str:
    swatch = '<span class="swatch" style="background: {}"></span>'.format
    lines = ([swatch(colour), COLOUR_NAMES[name]] for name, colour in COLOURS.items())
    return _table(["Colour", "Method"], lines)


_TABLES: dict[str, Callable[[], str]] = {
    "colours": _colours,
    "parameters": _parameters,
    "run": lambda: _with_defaults(recipe.Settings.__annotations__),
    "source": lambda: _by_profile(*recipe.SHARED_GROUPS),
    "mining": lambda: _by_profile(recipe.MiningSettings, recipe.StyleSettings),
    "adapting": lambda: _by_profile(
        recipe.AdaptSettings, recipe.ScoreSettings, recipe.StylerSettings
    ),
    "warping": lambda: _with_defaults(_names(recipe.WarpSettings, recipe.SelfTrainingSettings)),
    "poda, detect": lambda: _changed_by("poda", "detect"),
    "poda, classify": lambda: _changed_by("poda", "classify"),
    "instance-warp, segment": lambda: _changed_by("instance-warp", "segment"),
    "instance-warp, detect": lambda: _changed_by("instance-warp", "detect"),
}


def with_current_tables(page: str) -> str:
    """`page` with each part between `<!-- generated: NAME -->` and `<!-- end -->` made anew."""
    return _GENERATED.sub(lambda part: f"{part[1]}\n{_TABLES[part[2]]()}\n\n{part[3]}", page)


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
