import csv

import pytest

from poda_nb.errors import InputError
from poda_nb.experiments import sweep as sweeps
from poda_nb.experiments.catalogue import EXPERIMENTS, plan
from poda_nb.experiments.records import FIRST_COLUMNS, add_records, read_records

SMOKE = {"dataset": "streets", "profile": "smoke", "seeds": 1}
WARPED = {name for name, e in EXPERIMENTS.items() if e.trials.__module__.endswith("instance_warp")}
CONTROLLED_BY_A_SETTING = {*WARPED, "detection_boxes"}


@pytest.fixture
def empty_book(tmp_path, monkeypatch):
    for sign in ("notebooks/quickstart.py", "results/published/poda_table_01.csv"):
        (tmp_path / sign).parent.mkdir(parents=True)
        (tmp_path / sign).touch()
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_committed_records_cover_the_default_grid_and_nothing_stale(name):
    records = read_records(name).query("profile == 'laptop'")
    wanted = {(cell.recipe, cell.split) for cell in plan(name)}
    assert wanted == set(zip(records["recipe"], records["split"]))
    assert records["seed"].nunique() >= 3
    assert not records.duplicated(["recipe", "split", "metric"]).any()
    assert "control" in set(records["method"]) or name in CONTROLLED_BY_A_SETTING
    assert "warp" not in records or "none" in set(records["warp"])


@pytest.mark.parametrize("name", sorted(set(EXPERIMENTS) - {"uncommon_conditions"}))
def test_every_table_can_be_planned_for_the_papers_data(name):
    dataset, split = {
        **dict.fromkeys(WARPED, ("cityscapes", "acdc/all-val")),
        **dict.fromkeys(("warping", "detection_boxes"), ("cityscapes", "val")),
        **dict.fromkeys(("detection", "better_detection"), ("diverse-weather", "day-foggy")),
        "warp_detection": ("bdd100k", "dark-val"),
        "classification": ("cub", "cub-paintings/test"),
    }.get(name, ("cityscapes", "acdc/night-val"))
    assert split in {cell.split for cell in plan(name, dataset, "paper")}


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("one_model", {"dataset": "nightcity"}, "needs a condition"),
        ("warp_results", {"dataset": "nightcity"}, "nothing to run"),
        ("main", {"seeds": 0}, "at least one seed"),
        ("main", {"seeds": []}, "at least one seed"),
    ],
)
def test_a_grid_with_no_cells_is_refused(name, options, cause):
    with pytest.raises(InputError, match=cause):
        sweeps.results(name, **options)


def test_recorded_results_need_no_data_and_no_store(empty_store, tmp_path, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    assert set(sweeps.results("ablation_layers", layers=["1+3"])["origin"]) == {"records"}
    assert not empty_store.exists()


def test_only_missing_cells_are_computed(empty_book):
    add_records(
        "ablation_layers",
        sweeps.measure("ablation_layers", plan("ablation_layers", layers=[1], **SMOKE)),
    )
    rows = sweeps.results("ablation_layers", layers=["1+4", 1], **SMOKE)
    assert set(rows.query("origin == 'computed'")["layers"]) == {"1+4"}
    assert list(rows["layers"].unique()) == ["", "1+4", "1"]
    again = sweeps.results("ablation_layers", recompute=True, layers=[1], **SMOKE)
    assert set(again["origin"]) == {"computed"}


def test_smoke_is_never_recorded(empty_book):
    rows, path = sweeps.sweep("main", **SMOKE)
    assert path is None
    assert len(rows) == 3 * 3 * 12
    assert not (empty_book / "results/measured").exists()


@pytest.mark.parametrize("prompt", ["=1+1", "'tis night", "NA", 'wet, "dark" road', "007"])
def test_prompts_stay_text_and_other_rows_are_kept(empty_book, prompt):
    rows = sweeps.measure("main", plan("main", **SMOKE))
    add_records("main", rows)
    mine = rows.query("method == 'poda'").assign(prompt=prompt, recipe="012e45678901")
    add_records("main", mine)
    path = add_records("main", mine)

    records = read_records("main")
    assert len(records) == len(rows) + len(mine)
    assert set(records.query("recipe == '012e45678901'")["prompt"]) == {prompt}
    header, *lines = csv.reader(path.read_text("utf-8").splitlines())
    assert header[:8] == FIRST_COLUMNS
    assert not any(cell.startswith("=") for line in lines for cell in line)


def test_a_damaged_file_is_reported_and_left_alone(empty_book):
    path = empty_book / "results/measured/main.csv"
    path.parent.mkdir(parents=True)
    path.write_text("experiment;method\n")
    with pytest.raises(InputError, match="lacks the columns"):
        sweeps.sweep("main", dataset="streets")
    assert path.read_text() == "experiment;method\n"
