"""The committed files that are made from others: the pages' tables, the cover, install cells."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path

import nbformat

from poda_nb.config import settings
from poda_nb.config.fields import Validated
from poda_nb.config.settings import as_text
from poda_nb.engine.resolve import opened, resolve
from poda_nb.experiments.parameters import Parameters
from poda_nb.experiments.records import read_records
from poda_nb.methods import METHODS, Method
from poda_nb.models.backbones import BACKBONES
from poda_nb.outputs import replacing
from poda_nb.report.style import COLOUR_NAMES, COLOURS
from poda_nb.tasks import TASKS
from poda_nb.tools.book.chapters import all_chapters, find_chapter, readable
from poda_nb.tools.book.execute import save
from poda_nb.tools.book.headlines import QUESTIONS, gain_lines, headline_verdicts, verdict_lines
from poda_nb.tools.book.site import read_config, repository, set_install_cell

_GENERATED = re.compile(r"(<!-- generated: ([\w ,-]+) -->\n).*?(<!-- end -->)", re.DOTALL)
_PROFILES = ("paper", "gpu", "laptop", "smoke")
_MOST_CHAPTERS_NAMED = 6

Line = Sequence[str | None]


def _table(titles: Sequence[str], lines: Iterable[Line]) -> str:
    rows = [titles, ["---"] * len(titles), *lines]
    return "\n".join(f"| {' | '.join(cell or '' for cell in row)} |" for row in rows)


def _code(names: Iterable[str]) -> list[str]:
    return [f"`{name}`" for name in names]


def _defaults(profiles: Sequence[str], **asked: object) -> list[dict[str, str]]:
    """Each profile's settings, by flat name."""
    found = (resolve(opened({"profile": profile, **asked}))[0].flat() for profile in profiles)
    return [{name: as_text(value) or "none" for name, value in flat.items()} for flat in found]


def _values(name: str, profiles: Sequence[dict[str, str]]) -> list[str]:
    """The setting in each profile, left empty where it repeats the first."""
    first, *rest = (values[name] for values in profiles)
    return [first, *("" if value == first else value for value in rest)]


def _lines(groups: Iterable[type[Validated]], profiles: Sequence[dict[str, str]]) -> list[Line]:
    declared = (pair for group in groups for pair in group.names().items())
    return [[f"`{name}`", field.description, *_values(name, profiles)] for name, field in declared]


def _by_profile(*groups: type[Validated], **asked: object) -> str:
    lines = _lines(groups, _defaults(_PROFILES, **asked))
    return _table(["Setting", "Meaning", *_code(_PROFILES)], lines)


def _with_defaults(*groups: type[Validated]) -> str:
    return _table(["Setting", "Meaning", "Default"], _lines(groups, _defaults(["laptop"])))


def _method_options() -> str:
    """A table for each group of options, with the values of a method that changes none."""
    users: dict[type[Validated], list[Method]] = {}
    for method in METHODS.values():
        for group in method.options:
            users.setdefault(group, []).append(method)
    parts = []
    for group, methods in users.items():
        plain = min(methods, key=lambda method: len(method.defaults({})))
        parts.append(f"Options of {', '.join(_code(method.name for method in methods))}:")
        parts.append(_by_profile(group, method=plain))
    return "\n\n".join(parts)


def _changed_by(setup: str, task: str) -> str:
    profiles = _PROFILES[:3]
    changed = _defaults(profiles, setup=setup, task=task)
    # With the usual values of its method's options too.
    of_method = _defaults(profiles, method=changed[0]["method"])
    usual = [own | shared for own, shared in zip(of_method, _defaults(profiles))]
    lines = (
        [f"`{name}`", *_values(name, changed)]
        for name in changed[0]
        if name not in ("setup", "task") and _values(name, usual) != _values(name, changed)
    )
    return _table(["Changed", *_code(profiles)], lines)


def _yes_or_no(*facts: bool) -> list[str]:
    return ["yes" if fact else "no" for fact in facts]


def _backbones() -> str:
    lines = (
        [f"`{name}`", kind.description, *_yes_or_no(kind.is_clip, kind.can_dilate)]
        for name, kind in BACKBONES.items()
    )
    return _table(["`backbone`", "Is", "Can mine styles", "Can `dilate`"], lines)


def _heads() -> str:
    lines = (
        [*_code([name, task.name]), *_yes_or_no(head.cacheable)]
        for task in TASKS.values()
        for name, head in task.heads.items()
    )
    return _table(["`head`", "`task`", "Can use the cache"], lines)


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


def _findings() -> str:
    cells = headline_verdicts()
    gains = ["Gain over the control, on CamVid", "Seeds", "Real dusk (mIoU)", "Day (mIoU)"]
    verdicts = _table(["Real shift", *QUESTIONS], verdict_lines(cells))
    both = f"{verdicts}\n\n{_table(gains, gain_lines(cells))}"
    return re.sub(r"(?<=\d,) (?=[+−])", "&nbsp;", both)  # keeps an interval on one line


def _waits() -> str:
    rows = read_records("speed", prefer_own=False).query("metric == 'our_seconds'")
    rows = rows[rows["method"].str.startswith("newcomer-")]
    lines = zip(rows["work"], rows["processor"], rows["value"].map("{:.0f}".format))
    return _table(["Command", "Processor", "Seconds"], lines)


_TABLES: dict[str, Callable[[], str]] = {
    "findings": _findings,
    "waits": _waits,
    "colours": _colours,
    "parameters": _parameters,
    "run": lambda: _with_defaults(settings.RunSettings),
    "model": lambda: _by_profile(settings.ModelSettings),
    "frames": lambda: _by_profile(settings.FrameSettings, settings.ViewSettings),
    "training": lambda: _by_profile(
        settings.OptimiserSettings, settings.SourceSchedule, settings.AdaptSchedule
    ),
    "scoring": lambda: _by_profile(settings.ScoreSettings),
    "warping": lambda: _with_defaults(settings.WarpSettings),
    "options": _method_options,
    "backbones": _backbones,
    "heads": _heads,
    "poda, detect": lambda: _changed_by("poda", "detect"),
    "poda, classify": lambda: _changed_by("poda", "classify"),
    "instance-warp, segment": lambda: _changed_by("instance-warp", "segment"),
    "instance-warp, detect": lambda: _changed_by("instance-warp", "detect"),
}


def with_current_tables(pages: dict[Path, str]) -> dict[Path, str]:
    """`pages` with each part between `<!-- generated: NAME -->` and `<!-- end -->` made anew."""
    made = cache(lambda name: _TABLES[name]())
    return {
        page: _GENERATED.sub(lambda part: f"{part[1]}\n{made(part[2])}\n\n{part[3]}", text)
        for page, text in pages.items()
    }


def _cover() -> bytes:
    """The README's picture: the output of the quickstart's cell tagged `cover`."""
    notebook = find_chapter("quickstart").committed()
    assert notebook, "the quickstart has never run"
    cell = next(cell for cell in notebook.cells if "cover" in cell.metadata.get("tags", ()))
    return b64decode(cell.outputs[0].data["image/jpeg"])


def outdated_files(root: Path) -> dict[Path, bytes]:
    """The pages and the cover, where they differ from what their sources now give."""
    found = (*root.glob("README.md"), *root.glob("book/**/*.md"))
    pages = {page: page.read_text("utf-8") for page in found}
    current = with_current_tables(pages)
    outdated = {page: text.encode() for page, text in current.items() if text != pages[page]}
    cover, picture = root / "book/_static/cover.jpg", _cover()
    if not cover.exists() or cover.read_bytes() != picture:
        outdated[cover] = picture
    return outdated


def refresh_derived_files(root: Path) -> None:
    found = repository(read_config())
    for chapter in all_chapters().values():
        if notebook := chapter.committed():
            set_install_cell(notebook, found)
            # It also shows other chapters' titles and numbers, which may have changed.
            if (current := readable(notebook)) != nbformat.read(chapter.executed, 4):
                save(current, chapter.executed)
    for path, content in outdated_files(root).items():
        with replacing(path) as partial:
            partial.write_bytes(content)
