import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from poda_nb.experiments.records import read_file, read_records
from poda_nb.tools.bench import benchmark, versions
from poda_nb.tools.bench.seeds import agreement
from poda_nb.tools.bench.timing import Setting, ratio_of
from poda_nb.tools.bench.versions import Duel, Version

MAIN = Path(__file__).parents[2] / "results" / "measured" / "main.csv"
# Notes how it was called, and leaves what the real command would.
STAND_IN = """
import json, os, pathlib, shutil, sys
store = pathlib.Path(os.environ["PODA_NB_CACHE"])
store.mkdir()  # fails unless it is new
with open({log!r}, "a") as log:
    print(json.dumps(sys.argv[1:]), file=log)
if sys.argv[1] == "sweep":
    os.makedirs("results/measured")
    shutil.copy({records!r}, "results/measured")
elif sys.argv[1] == "adapt":
    pathlib.Path(sys.argv[sys.argv.index("--out") + 1]).touch()
elif sys.argv[1] == "predict":
    assert os.path.exists(sys.argv[2]) and os.path.exists(sys.argv[3])
"""


def checkout(folder, program):
    (folder / "poda_nb").mkdir(parents=True)
    (folder / "poda_nb" / "__init__.py").touch()
    (folder / "poda_nb" / "__main__.py").write_text(program)
    (folder / "pyproject.toml").write_text('[project]\nversion = "0.0.1"\n')
    return folder


@pytest.fixture
def other(tmp_path, monkeypatch):
    """Another version's checkout. It and this version are both stand-ins that keep a log."""
    for name in ("ours", "theirs"):
        log = str(tmp_path / f"{name}.log")
        checkout(tmp_path / name, STAND_IN.format(log=log, records=str(MAIN)))
    monkeypatch.setattr(versions, "THIS_VERSION", Version("this version", tmp_path / "ours"))
    monkeypatch.chdir(tmp_path)
    return tmp_path / "theirs"


def calls(name):
    return [json.loads(line) for line in Path(f"{name}.log").read_text().splitlines()]


def test_both_versions_sweep_alike_and_the_checkout_is_left_alone(cli, other):
    before = sorted(other.rglob("*"))
    options = ("--against", other, "--device", "cpu", "--seeds", 3, "--rounds", 2)
    assert cli("bench", "seeds-main", *options).code == 0
    assert calls("ours") == calls("theirs") and len(calls("ours")) == 2
    assert calls("ours")[0][:4] == ["sweep", "main", "--seeds", "3"]
    assert sorted(other.rglob("*")) == before
    rows = read_file(Path("results/measured/speed.csv"))
    assert {*rows["work"], *rows["against"]} == {"sweep main --seeds 3", "0.0.1"}
    found = dict(zip(rows["metric"], rows["value"]))
    assert found["ratio_low"] <= found["ratio"] <= found["ratio_high"]
    assert found["our_seeds_an_hour"] == pytest.approx(3 * 3600 / found["our_seconds"], rel=0.01)
    assert found["largest_score_gap"] == 0 < found["seed_spread"]


def test_a_newcomers_commands_are_timed_in_both_versions(other):
    timed = [rows["method"][0] for rows in benchmark(["newcomer"], "smoke", against=other)]
    assert timed == [f"newcomer-{name}" for name in ("book", "adapt", "photographs", "video")]
    for name in ("ours", "theirs"):
        assert [call[0] for call in calls(name)] == ["book", *["adapt"] * 2, *["predict"] * 2]


def test_scores_are_compared_cell_by_cell():
    theirs = read_records("main").query("profile == 'laptop' and seed == 0")
    ours = theirs.assign(value=theirs["value"] - 3 * (theirs["method"] == "poda"))
    found = agreement("main", ours[ours["method"] != "source-only"], theirs)
    assert found["score_gap"] == pytest.approx(-1.5)
    assert found["largest_score_gap"] == pytest.approx(3)
    assert found["shared_cells"] == found["our_cells"] < found["their_cells"]
    assert 0 < found["seed_spread"] < 5  # from the book's records, as there is one seed


def test_a_ratio_is_taken_within_each_round():
    found = ratio_of("ratio", [4, 40, 6], [2, 20, 1])
    assert found == pytest.approx({"ratio": 2, "ratio_low": 2, "ratio_high": 5.2})


def test_hidden_bfloat16_is_not_found_and_costs_no_import(tmp_path):
    version = versions.THIS_VERSION
    duel = Duel(Setting("smoke", torch.device("cpu"), None, tmp_path), version, True)
    program = (
        "import sys; assert 'torch' not in sys.modules; import torch; "
        "from poda_nb.models.hardware import choose_dtype; "
        "print(choose_dtype(torch.device('cpu'), 'fastest'), type(torch.cpu.__loader__).__module__)"
    )
    variables = duel.variables(version, tmp_path)
    said = subprocess.check_output([sys.executable, "-c", program], env=variables, text=True)
    assert said.split() == ["torch.float32", "sitecustomize"]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        (["seeds"], "--against CHECKOUT"),
        (["warp", "--against", "theirs"], "Leave out --against"),
        (["warp", "--without-bfloat16"], "need --against"),
        (["seeds", "--against", "theirs", "--precision", "float32"], "--without-bfloat16"),
        (["seeds", "--against", "."], "not a checkout"),
        (["seeds-main", "--against", "broken"], "failed in 0.0.1:\nno weights"),
        (["seeds-main", "--against", "theirs", "--without-bfloat16"], "although it was hidden"),
    ],
)
def test_a_comparison_that_cannot_be_made_records_nothing(cli, other, arguments, remedy):
    checkout(Path("broken"), "raise SystemExit('no weights')")
    outcome = cli("bench", *arguments, "--device", "cpu")
    assert outcome.code == 2 and remedy in outcome.err
    assert not Path("results").exists()
