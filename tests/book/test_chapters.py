import json
import re
import shutil
from pathlib import Path

import pytest

from poda_nb.book.chapters import Chapter, all_chapters
from poda_nb.book.execute import execute
from poda_nb.book.site import build_site
from poda_nb.settings.recipe import Settings

CHAPTERS = all_chapters()
ROOT = CHAPTERS["quickstart"].source.parents[1]
every_chapter = pytest.mark.parametrize("chapter", CHAPTERS.values(), ids=CHAPTERS)

# Small grids, unlike the recorded ones, so that each chapter also shows that its grid can change.
SMOKE = {
    "profile": "smoke",
    "dataset": "streets",
    "seeds": 2,
    "mining_steps": 4,
    "prompts": '["driving at night", "a $dark$ <road>"]',
    "conditions": "night,fog",
    "layers": "2,1+4",
    "counts": "3,all",
    "steps": "3,1",
    "noise_db": 10,
    "priors": "static,instance",
    "products": 64,
    "amplitudes": "1,2",
    "shares": 0.5,
    "strategies": "daformer,hrda",
}
SMOKE_EXCEPTIONS = {
    "classification": {"dataset": "colored-mnist"},
    "ablation_warp_placement": {"priors": "static"},
    "explorer": {"prompts": "a $dark$ <road>"},
}


def outputs_of(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", ())]


def assert_clean(notebook):
    assert not [output for output in outputs_of(notebook) if output.get("name") == "stderr"]
    # A picture's base64 can spell anything.
    text = re.sub(r'"image/\w+": "[^"]*"', "", json.dumps(outputs_of(notebook)))
    assert not any(
        debris in text for debris in ("it/s", "jupyter.widget", f"{ROOT}/", f"{Path.home()}/")
    )


@every_chapter
def test_runs_with_its_solutions_in_the_smoke_profile(chapter):
    given = SMOKE | SMOKE_EXCEPTIONS.get(chapter.name, {})
    notebook = execute(chapter, {n: value for n, value in given.items() if n in chapter.defaults})
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert_clean(notebook)


@every_chapter
def test_committed_output_is_current_small_and_shows_no_photographs(chapter):
    assert chapter.fault() is None, "run `poda-nb refresh`"
    notebook = chapter.committed()
    assert notebook["metadata"]["poda_nb"]["parameters"] == {}
    assert chapter.defaults.get("pictures", "streets") == "streets"
    assert chapter.executed.stat().st_size < 550_000
    assert_clean(notebook)
    sources = [cell.source for cell in chapter.read().cells]
    assert ["".join(cell["source"]) for cell in notebook["cells"]] == sources


@every_chapter
def test_prose_has_exercises_and_no_typed_score(chapter):
    prose = "\n".join(cell.source for cell in chapter.read().cells if cell.cell_type == "markdown")
    assert 2 <= prose.count("{exercise}") == prose.count("{solution-start}") <= 3
    words = re.sub(r"\$\$.*?\$\$|\$[^$]+\$|`[^`\n]+`|§\d\.\d", "", prose, flags=re.DOTALL)
    assert re.findall(r"\d+\.\d+", words) == []


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda cell, root: cell["outputs"].append({"output_type": "error"}), "crashed"),
        (lambda cell, root: cell.update(execution_count=None), "never ran"),
        (lambda cell, root: (root / "notebooks/quickstart.py").write_text("#"), "quickstart.py"),
        (lambda cell, root: (root / "results/measured/main.csv").write_text("#"), "main.csv"),
    ],
)
def test_spoilt_outputs_are_noticed(tmp_path, spoil, fault):
    for folder in ("notebooks", "results"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    chapter = Chapter(tmp_path / "notebooks/quickstart.py")
    notebook = chapter.committed()
    spoil(next(cell for cell in notebook["cells"] if cell["cell_type"] == "code"), tmp_path)
    chapter.executed.write_text(json.dumps(notebook))
    assert fault in chapter.fault()


def test_the_site_builds_without_warnings_and_loads_nothing_from_the_network(tmp_path):
    site = build_site({}, tmp_path).parent
    assert (site / "_static/katex/katex.min.css").is_file()
    for name in CHAPTERS:
        page = (site / f"notebooks/{name}.html").read_text("utf-8")
        assert not re.findall(r'<(?:script|link|img)[^>]+(?:src|href)="(?:https?:)?//', page)


def test_the_manual_lists_every_setting():
    manual = (ROOT / "book/manual/settings.md").read_text("utf-8")
    assert [name for name in Settings.model_fields if f"| `{name}` |" not in manual] == []
