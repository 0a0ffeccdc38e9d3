import ast
import json
import re
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

import pytest
from nbformat.v4 import new_output
from papermill import PapermillExecutionError

import poda_nb
from poda_nb import report
from poda_nb.engine.resolve import setting_names
from poda_nb.experiments.parameters import Parameters
from poda_nb.tools.book.chapters import Chapter, all_chapters, is_install_cell
from poda_nb.tools.book.execute import execute

CHAPTERS = all_chapters()
ROOT = CHAPTERS["quickstart"].source.parents[1]
every_chapter = pytest.mark.parametrize("chapter", CHAPTERS.values(), ids=CHAPTERS)

# Small grids, unlike the recorded ones, so that each chapter also shows that its grid can change.
SMOKE = {
    "profile": "smoke",
    "dataset": "streets",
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
    "shifts": {"conditions": "CamVid dusk"},
}
# The costliest grids. They also show that a chapter runs where there is no interval to give.
ONE_SEED = (
    *("ablation_freezing", "architectures", "baselines", "better_recipe", "classification"),
    *("detection", "warp_detection", "warp_meets_pin", "warp_results", "warp_strategies"),
    "shifts",
)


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
def test_runs_with_its_solutions_in_the_smoke_profile(chapter, warm_kernels, request):
    if chapter.name == "shifts":  # it has no simulated data
        request.getfixturevalue("camvid_folder")
    given = SMOKE | SMOKE_EXCEPTIONS.get(chapter.name, {})
    given["seeds"] = 1 if chapter.name in ONE_SEED else 2
    notebook = execute(chapter, {n: value for n, value in given.items() if n in chapter.defaults})
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
    assert_clean(notebook)


@pytest.mark.parametrize("is_author", [True, False])
def test_a_false_claim_about_a_run_stops_only_its_author(is_author, tmp_path, warm_kernels):
    source = tmp_path / "claim.py"
    source.write_text(
        CHAPTERS["pin"].source.read_text("utf-8").partition("# %%")[0]
        + '# %% tags=["parameters"]\nseed = 0\n\n# %% tags=["with-defaults"]\nassert seed > 5\n'
    )
    with pytest.raises(PapermillExecutionError) if is_author else nullcontext():
        execute(Chapter(source), {}, with_claims=is_author)


@every_chapter
def test_committed_output_is_current_small_and_shows_no_photographs(chapter):
    assert chapter.fault() is None, "run `poda-nb refresh`"
    notebook = chapter.committed()
    assert notebook["metadata"]["poda_nb"]["parameters"] == {}
    assert chapter.defaults.get("pictures", "streets") == "streets"
    assert chapter.executed.stat().st_size < 550_000
    assert_clean(notebook)
    sources = [cell.source for cell in chapter.read().cells]
    assert [cell.source for cell in notebook.cells if not is_install_cell(cell)] == sources


@every_chapter
def test_prose_has_exercises_and_no_typed_score(chapter):
    prose = "\n".join(cell.source for cell in chapter.read().cells if cell.cell_type == "markdown")
    assert 2 <= prose.count("{exercise}") == prose.count("{solution-start}") <= 3
    words = re.sub(r"\$\$.*?\$\$|\$[^$]+\$|`[^`\n]+`|§\d\.\d", "", prose, flags=re.DOTALL)
    assert re.findall(r"\d+\.\d+", words) == []
    assert re.findall(r"(?<!\*)\{glue:text\}`\w+_published`", prose) == []
    solutions = re.findall(r":class: dropdown\n```(.*?)```\{solution-end\}", prose, re.DOTALL)
    assert all(len(explanation.split()) >= 5 for explanation in solutions)


@every_chapter
def test_every_solution_with_code_asserts_something(chapter):
    source = chapter.source.read_text("utf-8")
    for label, solution in re.findall(r"(?s)\{solution-start\} (\S+)(.*?)\{solution-end", source):
        code = re.findall(r"(?m)^[^#\n].*", solution)
        assert not code or any("assert" in line.lower() for line in code), label


def package_names(source):
    """Each name that a notebook takes from the package, in full."""
    for node in ast.walk(ast.parse(source.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            names = [re.sub(r"^report\.", "poda_nb.report.", ast.unparse(node))]
        else:
            continue
        yield from (name for name in names if name.startswith("poda_nb."))


@pytest.mark.parametrize("folder", ["notebooks", "coursework"])
def test_notebooks_use_only_public_names(folder):
    public = {f"{room.__name__}.{name}" for room in (poda_nb, report) for name in room.__all__}
    used = {name for source in (ROOT / folder).glob("*.py") for name in package_names(source)}
    assert used & public
    if folder == "coursework":
        used = {name for name in used if not name.startswith("poda_nb.tools.coursework.checks.")}
    assert used - public <= {"poda_nb.report"}


@every_chapter
def test_each_parameter_is_stated_once(chapter):
    """A later variable of the same name would spoil the set-up cell when it runs again."""
    source = chapter.source.read_text("utf-8")
    assert source.count("poda_nb.parameters()") == 1
    assigned = [
        node.id
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    ]
    assert [name for name in chapter.defaults if assigned.count(name) != 1] == []


@pytest.mark.parametrize("name", [name for name in CHAPTERS if name.startswith("ablation_")])
def test_each_plot_of_an_ablation_offers_its_numbers(name):
    shown = [output.get("data", {}) for output in outputs_of(CHAPTERS[name].committed())]
    captions = [after for plot, after in pairwise(shown) if "image/png" in plot]
    assert captions
    assert all("data:text/csv" in caption["text/html"] for caption in captions)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (
            lambda cell, root: cell["outputs"].append(new_output("error", ename="", evalue="")),
            "crashed",
        ),
        (lambda cell, root: cell.update(source="seed = 7"), "its code is not"),
        (lambda cell, root: cell.update(execution_count=None), "never ran"),
        (lambda cell, root: (root / "notebooks/quickstart.py").write_text("#"), "quickstart.py"),
        (lambda cell, root: (root / "results/measured/shifts.csv").write_text("#"), "shifts.csv"),
    ],
)
def test_spoilt_outputs_are_noticed(clone, spoil, fault):
    chapter = Chapter(clone / "notebooks/quickstart.py")
    notebook = chapter.committed()
    spoil([cell for cell in notebook.cells if cell.cell_type == "code"][-1], clone)
    chapter.executed.write_text(json.dumps(notebook))
    assert fault in chapter.fault()


def test_the_manual_lists_every_setting_and_parameter():
    used = {name for chapter in CHAPTERS.values() for name in chapter.defaults}
    assert used == set(Parameters.model_fields)
    manual = (ROOT / "book/manual/settings.md").read_text("utf-8")
    assert [name for name in setting_names() if f"| `{name}` |" not in manual] == []
