import csv
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

from poda_nb.errors import InputError
from poda_nb.experiments import sweep as sweeps
from poda_nb.experiments.catalogue import EXPERIMENTS, plan
from poda_nb.experiments.measuring import FrameMarks, measure
from poda_nb.experiments.old_records import old_recipe
from poda_nb.experiments.records import FIRST_COLUMNS, add_records, read_records, records_file
from poda_nb.experiments.trial import Trial
from poda_nb.methods import METHODS

OLD = Path(__file__).parents[1] / "reference" / "records_0.3.0.csv"
SMOKE = {"dataset": "streets", "profile": "smoke", "seeds": 1}
WARPED = {name for name, e in EXPERIMENTS.items() if e.trials.__module__.endswith("instance_warp")}
# Where the book has records of only a part of the default grid.
RECORDED_PART = {"shifts": {"conditions": ["CamVid dusk"]}}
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
    trials = plan(name, **RECORDED_PART.get(name, {}))
    wanted = {(trial.recipe, split) for trial in trials for split in trial.splits}
    assert wanted == set(zip(records["recipe"], records["split"]))
    assert records["seed"].nunique() >= 3
    assert not records.duplicated(["recipe", "split", "metric"]).any()
    assert "control" in set(records["method"]) or name in CONTROLLED_BY_A_SETTING
    assert "warp" not in records or "none" in set(records["warp"])


@pytest.mark.parametrize("name", sorted(set(EXPERIMENTS) - {"uncommon_conditions", "shifts"}))
def test_every_table_can_be_planned_for_the_papers_data(name):
    dataset, split = {
        **dict.fromkeys(WARPED, ("cityscapes", "acdc/all-val")),
        **dict.fromkeys(("warping", "detection_boxes"), ("cityscapes", "val")),
        **dict.fromkeys(("detection", "better_detection"), ("diverse-weather", "day-foggy")),
        "warp_detection": ("bdd100k", "dark-val"),
        "classification": ("cub", "cub-paintings/test"),
    }.get(name, ("cityscapes", "acdc/night-val"))
    assert split in {split for trial in plan(name, dataset, "paper", 1) for split in trial.splits}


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
    assert set(sweeps.results("ablation_layers", layers=["1+3"])["origin"]) == {"recorded"}
    assert not empty_store.exists()


def test_only_missing_cells_are_computed_and_each_says_where_it_came_from(empty_book, empty_store):
    trials = plan("ablation_layers", layers=[1], **SMOKE)
    add_records(records_file("ablation_layers"), measure("ablation_layers", trials, ["miou"]))
    rows = sweeps.results("ablation_layers", layers=["1+4", 1], **SMOKE)
    origins = dict(zip(rows["layers"], rows["origin"]))
    assert origins == {"": "recorded", "1+4": "computed", "1": "recorded"}
    assert list(rows["layers"].unique()) == ["", "1+4", "1"]
    again = sweeps.results("ablation_layers", recompute=True, layers=[1], **SMOKE)
    assert set(again["origin"]) == {"stored"}


def test_smoke_is_never_recorded(empty_book):
    rows, path = sweeps.sweep("main", **SMOKE)
    assert path is None
    assert len(rows) == 3 * 3 * 12
    assert not list(empty_book.glob("*/measured"))


@pytest.mark.parametrize("prompt", ["=1+1", "'tis night", "NA", 'wet, "dark" road', "007"])
def test_prompts_stay_text_and_other_rows_are_kept(empty_book, prompt):
    rows = measure("main", plan("main", **SMOKE))
    path = records_file("main")
    add_records(path, rows)
    mine = rows.query("method == 'poda'").assign(prompt=prompt, recipe="r012e45678901")
    add_records(path, mine)
    add_records(path, mine)

    records = read_records("main")
    assert len(records) == len(rows) + len(mine)
    assert set(records.query("recipe == 'r012e45678901'")["prompt"]) == {prompt}
    header, *lines = csv.reader(path.read_text("utf-8").splitlines())
    assert header[:8] == FIRST_COLUMNS
    assert not any(cell.startswith("=") for line in lines for cell in line)


def _cut_at_a_line(lines):
    return lines[:-5]


def _cut_in_a_line(lines):
    return [*lines[:-1], lines[-1][:-2]]


def _twice(lines):
    return lines + lines[1:]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda lines: ["experiment;method"], "lacks the columns"),
        (lambda lines: lines[:1], "cut short"),
        (_cut_at_a_line, "cut short"),
        (_cut_in_a_line, "cut short"),
        (_twice, "added or removed"),
        (lambda lines: [lines[0], lines[2], *lines[2:]], "line 3 repeats"),
    ],
)
def test_a_damaged_file_is_reported_and_left_alone(damage, cause, empty_book, empty_store):
    whole = Path(__file__).parents[2] / "results/measured/ablation_init.csv"
    path = records_file("ablation_init")
    path.parent.mkdir(parents=True)
    path.write_text(text := "\n".join(damage(whole.read_text().splitlines())))
    for read in (sweeps.sweep, sweeps.results):
        with pytest.raises(InputError, match=cause):
            read("ablation_init", dataset="streets")
    assert path.read_text() == text
    assert not empty_store.exists()


def test_a_spreadsheet_takes_no_hash_for_a_number():
    for name in EXPERIMENTS:
        hashes = read_records(name)[["recipe", "fingerprint"]].stack()
        assert hashes.str.fullmatch("[rf][0-9a-f]{12}").all()


# The `laptop` profile, since `smoke` is never recorded.
TINY = {
    "frames": 2,
    "test_frames": 1,
    "crop": 64,
    "scale": 0.25,
    "source_steps": 1,
    "adapt_steps": 1,
}
TINY |= {"source_batch": 2, "adapt_batch": 2, "styles": 1, "mining_crop": 64, "mining_batch": 1}
TINY_WORDS = [word for name, value in TINY.items() for word in ("-p", name, value)]


def test_a_readers_sweep_of_any_setting_leaves_the_books_records_alone(empty_book, cli):
    (books := empty_book / "results/measured").mkdir()
    shutil.copy(Path(__file__).parents[2] / "results/measured/main.csv", books)
    before = (books / "main.csv").read_bytes()
    asked = ["sweep", "main", "--dataset", "streets", "--seeds", 1, *TINY_WORDS]
    asked += ["-p", "mining_steps", 0, "-p", "adapt_rate", "0.002,0.01"]
    assert cli(*asked).code == 0
    assert (books / "main.csv").read_bytes() == before

    own = pd.read_csv(empty_book / "runs/measured/main.csv", dtype=str, keep_default_na=False)
    assert set(zip(own["method"], own["adapt_rate"], own["mining_steps"])) == {
        ("source-only", "", ""),
        *(("control", rate, "") for rate in ("0.002", "0.01")),
        *(("poda", rate, "0") for rate in ("0.002", "0.01")),
    }
    assert len(read_records("main")) == len(own) + len(before.splitlines()) - 1
    assert cli(*asked, "--update-book").code == 0
    assert len(pd.read_csv(books / "main.csv")) == len(own) + len(before.splitlines()) - 1


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("adapt_rat", "1"), "Did you mean 'adapt_rate'"),
        (("mic", "true"), "would ignore 'mic'"),
        (("adapt_rate", "0.1,fast"), "'adapt_rate'"),
        (("seeds", "2"), "not set with -p"),
    ],
)
def test_a_sweep_refuses_a_wrong_setting(words, cause, cli, empty_store):
    refused = cli("sweep", "main", "--profile", "smoke", "--dataset", "streets", "-p", *words)
    assert refused.code == 2
    assert cause in refused.err
    assert not empty_store.exists()


def test_the_committed_records_are_of_the_real_frames(camvid_folder):
    marks = FrameMarks()
    for name in ("main_results", "baselines", "warp_results"):
        records = read_records(name).set_index(["recipe", "split"])["fingerprint"].to_dict()
        for trial in plan(name, seeds=1):
            for split in trial.splits:
                assert marks.of(trial.run, split) == records[trial.recipe, split]


def test_records_hold_only_for_the_frames_that_they_were_measured_on(
    miniatures, empty_book, monkeypatch
):
    data = empty_book / "data"
    for name in ("cityscapes", "acdc"):
        shutil.copytree(miniatures / name, data / name)
    monkeypatch.setenv("PODA_NB_DATA", str(data))
    asked = {"dataset": "cityscapes", "profile": "smoke", "seeds": 1, "starts": []}
    asked["settings"] = {"test_frames": [None]}

    def origins():
        rows = sweeps.results("ablation_init", **asked)
        return dict(zip(rows["split"], rows["origin"])), rows

    _, rows = origins()
    assert rows["fingerprint"].str.startswith("partial-").all()
    add_records(records_file("ablation_init"), rows)
    assert set(origins()[0].values()) == {"recorded"}

    image = min((data / "cityscapes").rglob("val/*/*_leftImg8bit.png"))
    for file in (data / "cityscapes").rglob(image.name.replace("leftImg8bit.png", "*")):
        shutil.copy(file, file.with_name(f"z{file.name}"))
    assert origins()[0] == {"acdc/night-val": "recorded", "val": "computed"}

    # A part of a data set never stands in for the whole on a machine that has none of it.
    monkeypatch.setenv("PODA_NB_DATA", str(empty_book / "nothing"))
    with pytest.raises(InputError, match="data_scripts"):
        origins()


def test_a_raised_version_outdates_the_records_that_it_touches(monkeypatch):
    def recipes():
        return [trial.recipe for trial in plan("main", "streets", seeds=1)]

    before = recipes()
    monkeypatch.setattr(METHODS["poda"], "version", 2)
    assert [new == old for new, old in zip(recipes(), before)] == [True, True, False]
    monkeypatch.undo()
    newer = replace(plan("main", "streets", seeds=1)[0].run.dataset, version="streets 99")
    assert not {trial.recipe for trial in plan("main", newer, seeds=1)} & set(before)


def test_records_of_earlier_versions_open_whole_and_are_found(tmp_path, monkeypatch):
    """Outside a clone, those versions wrote a reader's records to results/measured."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    old = pd.read_csv(OLD, dtype={"recipe": str})
    path = records_file("ablation_pretraining")
    path.parent.mkdir(parents=True)
    old.assign(value=old["value"] + 100).to_csv(path, index=False)

    assert len(read_records("ablation_pretraining").query("value > 100")) == len(old)
    rows = sweeps.results("ablation_pretraining", seeds=1, conditions=["night"])
    # What `pretrain` false computes has changed since, so there the book's own rows stand.
    assert list(rows["value"] > 100) == list(rows["pretrain"] != "false")
    assert set(rows["origin"]) == {"recorded"}

    add_records(path, rows.query("pretrain == 'false'"))
    assert len(read_records("ablation_pretraining").query("value > 100")) == len(old)

    for damaged in (OLD.read_text()[:-5], OLD.read_text().replace(old["recipe"][0], "6.66E+15")):
        path.write_text(damaged)
        with pytest.raises(InputError, match="cut short, or a spreadsheet"):
            read_records("ablation_pretraining")


@pytest.mark.parametrize(
    ("method", "changes", "recipe"),
    [
        (
            "source-only",
            {"setup": "instance-warp", "task": "detect", "night_aug": True, "warp": "none"},
            "50debc99c79a",
        ),
        ("control", {"copies": None, "start_from": "poda", "style_seed": 0}, "ab51dffd4de5"),
        ("poda", {"prompt": "driving in snow", "style_seed": 0}, "c364a0a6adab"),
        ("self-training", {"setup": "instance-warp"}, None),
        ("poda", {"test_scale": 2}, None),
    ],
)
def test_old_recipes_are_those_that_version_0_3_wrote(method, changes, recipe):
    assert old_recipe(Trial(method, (), changes, {"dataset": "camvid"}).run) == recipe
