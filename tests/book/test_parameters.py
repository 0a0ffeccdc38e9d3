import runpy
import subprocess
import sys

import nbformat
import papermill
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from poda_nb.cli import main
from poda_nb.errors import InputError
from poda_nb.experiments.parameters import check_parameters
from poda_nb.tools.book.chapters import all_chapters, find_chapter


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["poda-nb", *words])
        with pytest.raises(SystemExit) as stop:
            main()
        printed = capsys.readouterr()
        return stop.value.code, printed.out + printed.err

    return run


CELL = 'profile = "smoke"\nseeds = 2  # a count\nconditions = "all"\ndevice = "cpu"'
PARSED = {"profile": "smoke", "seeds": [0, 1], "conditions": None, "device": "cpu"}
SET_UP = "import poda_nb\nchosen = poda_nb.parameters()"


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    """Runs cells, which may fail, and then the set-up cell, which may not."""
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])  # IPython replaces it
    config = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell(config=config, ipython_dir=str(tmp_path))

    def run(*cells):
        for cell in cells:
            shell.run_cell(cell, store_history=True)
        shell.run_cell(SET_UP, store_history=True).raise_error()
        return shell.user_ns

    yield run
    shell.cleanup()


@pytest.mark.parametrize(
    ("cells", "changes"),
    [
        ([CELL], {}),
        ([CELL, "# Parameters\nseeds = '[4]'\n"], {"seeds": [4]}),
        ([CELL, SET_UP, CELL.replace("2", "1")], {"seeds": [0]}),
        ([CELL, SET_UP, "steps = {'a': 1}\nframe = object()", "for seed in 'ab': pass"], {}),
        ([CELL, SET_UP, CELL + "\nsteps = '1,2'\nmine: int = 7"], {"steps": [1, 2], "mine": 7}),
        ([CELL + "\nseed = 1\nsede = 1", SET_UP, CELL], {}),
        ([CELL, "profile = 'gpu'\nseeds = 1\nframe = ''"] * 2, {"profile": "gpu", "seeds": [0]}),
        ([SET_UP, "profile = 'gpu'\nframe = ''", CELL], {}),
        ([CELL, "# Parameters\nsede = 1\n", SET_UP, CELL], {}),
        (["import os\n" + CELL.replace("2", "range(2)"), "profile = (", "%time 1"], {}),
    ],
)
def test_parameters_are_found_in_whatever_order_cells_run(kernel, cells, changes):
    variables = kernel(*cells)
    assert variables["chosen"] == PARSED | changes
    assert {name: variables[name] for name in variables["chosen"]} == PARSED | changes


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([], "Run the parameters cell"),
        ([CELL.replace('"all"', "night")], "Run the parameters cell"),
        ([CELL, "seeds = 0"], "'seeds'"),
        ([CELL, "# Parameters\nsedes = 1\n"], "Did you mean 'seeds'"),
        ([CELL, f"# Parameters\n{CELL}\nframe = 1\n"], "'frame'"),
    ],
)
def test_the_set_up_cell_refuses(kernel, cells, message):
    with pytest.raises(InputError, match=message):
        kernel(*cells)


def test_a_chapter_finds_its_parameters_as_a_script(tmp_path):
    script = tmp_path / "chapter.py"
    script.write_text(f'# %% tags=["parameters"]\n{CELL}\n# %%\n{SET_UP}\n# %%\nsteps = 1\n')
    assert runpy.run_path(str(script))["chosen"] == PARSED


def test_parsed_defaults_parse_to_themselves():
    """The set-up cell writes them back, and a reader may run it twice."""
    for chapter in all_chapters().values():
        parsed = check_parameters(chapter.defaults, chapter.defaults)
        assert check_parameters(parsed, parsed) == parsed


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("recompute", "false", False),
        ("seed", "3", 3),
        ("seeds", "3", [0, 1, 2]),
        ("seeds", "[4, 7]", [4, 7]),
        ("counts", "1, 4,all", [1, 4, None]),
        ("layers", "3+1,2", [[1, 3], [2]]),
        ("noise_db", "1e1", [10.0]),
        ("prompt", "1984", "1984"),
        ("prompts", "dark, wet roads", ["dark, wet roads"]),
        ("prompts", '["dark, wet", no]', ["dark, wet", "no"]),
        ("conditions", "all", None),
    ],
)
def test_values_are_read_as_typed(name, text, value):
    assert check_parameters({name: text}, [name]) == {name: value}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("seeds", 0),
        ("seeds", 10**9),
        ("seed", 1.5),
        ("layers", "1+5"),
        ("prompts", "[a"),
        ("seed", None),
    ],
)
def test_bad_values_are_named(name, value):
    with pytest.raises(InputError, match=f"'{name}'"):
        check_parameters({name: value}, [name])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", "quikstart"), "Did you mean 'quickstart'"),
        (("run", "quickstart", "-p", "sede", "1"), "'sede'. Did you mean 'seed'"),
        (("run", "quickstart", "-p", "dataset", "camvd"), "Did you mean 'camvid'"),
        (("run", "quickstart", "-p", "profile", "labtop"), "Did you mean 'laptop'"),
        (("run", "quickstart", "-p", "condition", "nigt"), "Did you mean 'night'"),
        (("run", "quickstart", "-p", "prompt", " "), "empty"),
        (("run", "quickstart", "-p", "prompt", "night " * 70), "too long"),
        (("run", "quickstart", "-p", "prompt", "at", "night"), "quotes"),
        (("run", "quickstart", "-p", "seed"), "both a name and a value"),
        (("run", "quickstart", "-o", "notes.txt"), ".ipynb"),
        (("sweep", "ablation_layer"), "Did you mean 'ablation_layers'"),
        (("sweep", "ablation_layers", "-p", "layer", "2"), "Did you mean 'layers'"),
        (("sweep", "uncommon_conditions", "-p", "conditions", "fir"), "Did you mean 'fire'"),
        (("book", "--execute", "al"), "Did you mean 'all'"),
    ],
)
def test_mistakes_fail_before_any_work(
    command, warm_kernels, empty_store, tmp_path, words, message
):
    code, printed = command(*words)
    assert code == 2
    assert message in printed
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("given", "message"),
    [({"sede": 1}, "Did you mean 'seed'"), ({"profile": "smok"}, "Did you mean 'smoke'")],
)
def test_plain_papermill_fails_too(warm_kernels, empty_store, tmp_path, given, message):
    nbformat.write(find_chapter("quickstart").read(), tmp_path / "in.ipynb")
    with pytest.raises(papermill.PapermillExecutionError, match=message):
        papermill.execute_notebook(tmp_path / "in.ipynb", tmp_path / "out.ipynb", given)
    assert not empty_store.exists()


def test_run_prints_scores_and_keeps_a_prompt_as_text(command, warm_kernels, tmp_path):
    prompt = 'night"\\ {x} $a^$ <b>'
    code, printed = command("run", "quickstart", "-p", "profile", "smoke", "-p", "prompt", prompt)
    assert code == 0
    assert "PØDA" in printed
    saved = nbformat.read(tmp_path / "runs/quickstart-1.ipynb", 4)
    assert saved.metadata.poda_nb.parameters["prompt"] == prompt


def test_list_shows_parameters_times_and_experiments(command):
    code, printed = command("list")
    assert code == 0
    assert all(text in printed for text in ("quickstart (", " s on ", "seed = 0", "Table 5"))


def test_help_does_not_import_torch():
    probe = "import sys, poda_nb.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", probe], check=False).returncode == 0


def test_dusk_is_another_name_for_night():
    given = {"condition": "dusk", "conditions": "dusk,fog"}
    assert check_parameters(given, given) == {"condition": "night", "conditions": ["night", "fog"]}
