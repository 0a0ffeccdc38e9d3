"""No command harms an input, shares an output with another, or is blocked by its own remains."""

import os
import shutil
import signal
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import pytest
import torch
from data_trees import read_class_list
from PIL import Image

import poda_nb
from poda_nb import guard
from poda_nb.data.catalogue import open_dataset
from poda_nb.engine.keys import Key
from poda_nb.engine.store import Entry, Store
from poda_nb.errors import InputError
from poda_nb.tasks.segment import Segmenter

SMOKE = ("--profile", "smoke", "--prompt", "driving at night")
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs links or SIGKILL")


@pytest.fixture(autouse=True)
def work(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make(*names):
    for path in map(Path, names):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".png", ".jpg"):
            Image.new("L", (40, 40), 1).save(path)
        else:
            path.write_text(CONTENTS.get(path.name, "mine"))


CONTENTS = {
    "classes.csv": "id,name\n0,soil\n1,crop\n",
    "coco.json": '{"images": [], "annotations": [], "categories": []}',
    "data.yaml": "train: day\nnames: [crop]",
    "dataset.yaml": "splits: {train: {images: seen, masks: truth}}",
}


def everything():
    """Each file's identity and time, and each folder."""
    found = Path().rglob("*")
    return {p: p.is_file() and (p.stat().st_ino, p.stat().st_mtime_ns) for p in found}


def assert_refused(cli, reason, *arguments):
    before, outcome = everything(), cli(*arguments)
    assert outcome.code == 2 and reason in outcome.err, outcome.err
    assert everything() == before


MASKS = ("d/images/a.png", "d/masks/a.png", "d/classes.csv")
SPLITS = tuple(f"d/{s}/{k}/a.png" for s in ("train", "val") for k in ("images", "annotations"))


@pytest.mark.parametrize(
    ("files", "out"),
    [
        (MASKS, "d"),
        (MASKS, "d/images"),
        (MASKS, "d/images/results"),
        (MASKS, "d/masks/new"),
        (MASKS, "photos/../d"),
        (("d/images/a.png",), "d"),
        (SPLITS, "d"),
        (SPLITS, "d/val"),
        (("d/train/cat/a.png", "d/train/dog/a.png"), "d/train"),
        (("d/train/cat/a.png", "d/train/dog/a.png"), "d/train/cat"),
        (("d/cat/a.png", "d/dog/a.png", "d/README.md"), "d"),
        (("d/img_dir/val/a.png", "d/ann_dir/val/a.png"), "d/ann_dir/val"),
        (("d/JPEGImages/a.jpg", "d/Annotations/a.xml"), "d"),
        (("d/a.jpg", "d/a.xml"), "d"),
        (("d/val2017/a.jpg", "d/val2017/coco.json"), "d/val2017"),
        (("d/data.yaml", "d/day/a.txt"), "d/day"),
        (("d/dataset.yaml", "d/seen/a.png", "d/truth/a.png"), "d/truth"),
    ],
)
def test_predictions_never_go_where_a_data_set_reads(cli, model_file, files, out):
    make("photos/a.png", *files)
    arguments = ("predict", model_file, "photos", "--out", out)
    assert_refused(cli, "data set", *arguments)
    assert_refused(cli, "data set", *arguments, "--overwrite")


@needs_posix
@pytest.mark.parametrize(("link", "target"), [("out", "d/val"), ("out/masks", "d/val/annotations")])
def test_nor_do_they_go_there_through_a_link(cli, model_file, link, target):
    make("photos/b.png", *SPLITS)
    Path(link).parent.mkdir(exist_ok=True)
    Path(link).symlink_to(Path(target).absolute())
    assert_refused(cli, "data set", "predict", model_file, "photos", "--out", "out", "--overwrite")


def test_true_masks_are_kept_in_any_layout(cli, model_file):
    make("d/frames/a.png", "d/masks/a.png")
    arguments = ("predict", model_file, "d/frames", "--out", "d", "--overwrite")
    assert_refused(cli, "not a result of `predict`", *arguments)


def test_results_never_join_a_folder_of_pictures(cli, model_file):
    make("pets/cat/a.png", "pets/dog/a.png")
    assert_refused(cli, "not a result", "predict", model_file, "pets/dog", "--out", "pets/cat")


@pytest.mark.parametrize("out", ["d/results", "d/test_results", "d/val/results", "d/test"])
def test_a_folder_of_results_changes_no_data_set(cli, model_file, own_folder, out):
    shutil.copytree(own_folder, "d")
    before = {name: split.fingerprint for name, split in open_dataset("d").splits.items()}
    for _ in range(2):
        assert cli("predict", model_file, "d/val/images", "--out", out, "--overwrite").code == 0
    assert {name: split.fingerprint for name, split in open_dataset("d").splits.items()} == before


@pytest.mark.parametrize("out", [".", "results", "test/out"])
def test_a_project_of_code_is_no_data_set(cli, model_file, out):
    make("photos/train/images/a.png", "photos/train/labels/a.png")
    make(
        "training-plots/loss.png",
        "train/run.py",
        "test/out/notes.txt",
        "results/notes.txt",
        "config.yaml",
    )
    for _ in range(2):
        assert cli("predict", model_file, "photos", "--out", out, "--overwrite").code == 0


@pytest.mark.parametrize("other", ["study.ipynb", "docs/notes.txt"])
def test_folders_of_photographs_among_other_work_are_not_classes(other):
    make("day/a.png", "night/a.png", other)
    with guard.claim(["scores.csv"]) as draft:
        make(draft(Path("scores.csv")))
    assert Path("scores.csv").exists()


def test_the_class_list_that_predict_writes_is_read_back(model_file):
    saved = poda_nb.read_model(model_file)
    classes = ("=1+1", "'t Zand", "-", "@home", "'=2", 'a, "b"', "道路", *saved.card.classes[7:])
    card = saved.card.model_copy(update={"classes": classes, "colours": None})
    replace(saved, card=card).save("m")
    make("photos/a.png")
    poda_nb.predict_files("m", "photos", "out")
    assert read_class_list(Path("out/classes.csv")).classes == classes


def test_a_download_is_never_written_to(cli, model_file, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", ".")
    make("photos/a.png", "camvid/frame.png")
    assert_refused(cli, "data set", "predict", model_file, "photos", "--out", "camvid/new")
    assert cli("predict", model_file, "photos", "--out", "results").code == 0


def test_a_project_folder_holds_data_models_and_results(cli, own_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(own_folder, tmp_path / "project"))
    for _ in range(2):
        assert cli("adapt", "--dataset", ".", *SMOKE, "--out", "m", "--overwrite").code == 0
        assert cli("predict", "m", "val/images", "--out", "results", "--overwrite").code == 0
    assert sorted(os.listdir()) == ["classes.csv", "m", "results", "train", "val"]  # noqa: PTH208


@needs_posix
@pytest.mark.parametrize("name", ["m", "./sub/../m", "soft", "hard", "here/m"])
def test_a_model_is_not_replaced_by_what_is_made_from_it(cli, source_file, name):
    shutil.copy(source_file, "m")
    Path("sub").mkdir()
    Path("soft").symlink_to("m")
    Path("hard").hardlink_to("m")
    Path("here").symlink_to(".")
    adapt = ("adapt", "--dataset", "streets", *SMOKE, "--source", "m", "--overwrite")
    assert_refused(cli, "is an input", "export", "m", "--out", name, "--overwrite")
    assert_refused(cli, "is an input", *adapt, "--out", name)
    assert_refused(cli, "is an input", *adapt, "--out", "new", "--save-styles", name)


def test_no_input_of_a_run_is_replaced(cli, own_folder, own_run, source_file, monkeypatch):
    shutil.copytree(own_folder, "d")
    shutil.copy(source_file, "m")
    make("photo.jpg", "bare/a.png")
    poda_nb.save_styles(own_run.styles(), "styles")
    os.link("d/val/labels/0000.png", "mask")
    adapt = ("adapt", "--dataset", "d", *SMOKE[:4], "--overwrite", "--out")
    for out in ("d/classes.csv", "d/train/images/0000.png", "mask"):
        assert_refused(cli, "data set" if "d/" in out else "is an input", *adapt, out, *SMOKE[4:])
    assert_refused(cli, "is an input", *adapt, "styles", "--styles", "styles")
    assert_refused(cli, "is an input", *adapt, "photo.jpg", "--photo", "photo.jpg")

    before = everything()
    run = poda_nb.Adaptation("smoke", dataset="d", source="m", mine_from="bare", photo="photo.jpg")
    for out in ("m", "photo.jpg", "bare/a.png", "mask", "d/val/labels/0001.png"):
        with pytest.raises(InputError, match="is an input"):
            poda_nb.save_model(run, out, overwrite=True)
    with pytest.raises(InputError, match="is an input"):
        guard.protect_inputs([run.weights_file], poda_nb.inference.saving.inputs_of(run))
    with pytest.raises(InputError, match="styles never replace"):
        poda_nb.save_styles(own_run.styles(), "m", overwrite=True)
    with pytest.raises(InputError, match="data set"):
        poda_nb.save_styles(own_run.styles(), "d/val/labels/new.png")
    assert everything() == before


def test_marks_never_replace_a_submission_and_are_not_one(cli):
    make("in/first.ipynb")
    grade = ("coursework", "grade", "pin", "in", "--overwrite", "--out")
    assert_refused(cli, "is an input", *grade, "in/first.ipynb")
    for _ in range(2):
        assert cli(*grade, "in/marks.csv").out == "'first.ipynb': unreadable\nWrote in/marks.csv\n"


@pytest.mark.parametrize(
    ("claimed", "command"),
    [
        ("out", ("adapt", "--dataset", "streets", *SMOKE, "--overwrite", "--out", "out")),
        ("out", ("adapt", "--dataset", "streets", *SMOKE, "--out", "m", "--save-styles", "out")),
        ("out", ("export", "MODEL", "--out", "out")),
        ("out/masks", ("predict", "MODEL", "in/a.png", "--out", "out")),
        ("out.ipynb", ("run", "quickstart", "-o", "out.ipynb")),
        ("_build", ("book",)),
        ("out/pin", ("coursework", "hand-out", "--out", "out")),
        ("out", ("coursework", "grade", "pin", "in", "--out", "out")),
    ],
)
def test_a_claimed_output_is_refused_before_any_work(
    cli, model_file, empty_store, claimed, command
):
    make("in/a.png")
    with guard.reserved(Path(claimed)):
        words = [model_file if word == "MODEL" else word for word in command]
        outcome = cli(*words)
    assert outcome.code == 2 and "Another command is writing" in outcome.err
    assert list(everything()) == [Path("in"), Path("in/a.png")]


@pytest.mark.parametrize(
    ("out", "reason"), [("x" * 300, "too long"), ("file/out", "not a writable")]
)
def test_an_impossible_place_is_named(cli, model_file, out, reason):
    make("in/a.png", "file")
    assert_refused(cli, reason, "predict", model_file, "in", "--out", out)


def test_a_file_that_appears_during_the_work_is_kept():
    with pytest.raises(InputError, match="already exists"), guard.claim(["a", "b"]) as draft:
        make(draft(Path("a")), draft(Path("b")), "b")
    assert list(everything()) == [Path("b")]


def test_an_interrupted_prediction_changes_nothing(model_file, monkeypatch):
    make("photos/a.png", "photos/b.png")
    poda_nb.predict_files(model_file, "photos", "earlier")
    before, outputs, stops = everything(), Segmenter.outputs, cycle([False, True])

    def interrupt_the_second(model, image, colours):
        if next(stops):
            raise KeyboardInterrupt
        return outputs(model, image, colours)

    monkeypatch.setattr(Segmenter, "outputs", interrupt_the_second)
    for out in ("earlier", "new/results"):
        with pytest.raises(KeyboardInterrupt):
            poda_nb.predict_files(model_file, "photos", out, overwrite=True)
    assert everything() == before


DIE_AFTER_MOVES = """
import os, signal, sys
from poda_nb import cli, guard
move, moves = guard.move_into_place, iter(range(int(sys.argv.pop(1))))
def move_or_die(draft, path):
    if ".partial" not in str(path) and next(moves, None) is None:
        os.kill(os.getpid(), signal.SIGKILL)
    move(draft, path)
guard.move_into_place = move_or_die
cli.main()
"""


@needs_posix
@pytest.mark.parametrize(
    ("moves", "command", "results"),
    [
        (3, ("predict", "MODEL", "in/a.png", "--out", "out"), 4),
        (
            1,
            ("adapt", "--dataset", "streets", *SMOKE, "--out", "out/m", "--save-styles", "out/s"),
            2,
        ),
    ],
)
def test_a_killed_command_can_be_run_again(cli, run_python, model_file, moves, command, results):
    make("in/a.png")
    words = [str(model_file) if word == "MODEL" else word for word in command]
    killed = run_python(DIE_AFTER_MOVES, str(moves), *words)
    assert killed.returncode == -signal.SIGKILL
    assert len(list(Path("out").glob("[!.]*"))) == moves
    assert cli(*words).code == 0
    assert len(list(Path("out").iterdir())) == results
    assert not list(Path().rglob("*.partial"))


def test_what_a_killed_run_left_in_the_store_goes_when_the_entry_is_made(cli, empty_store):
    store, keys = Store(), [Key("model", {"seed": seed}) for seed in (0, 1)]
    for path in map(store.path, keys):
        make(leftover := path.with_name(f".{path.name}.partial") / ".tmpAb12Cd")
        os.utime(leftover, (0, 0))
    store.get_or_make(keys[0], lambda: Entry({"x": torch.ones(1)}))
    assert len(list(empty_store.rglob("*.partial"))) == 1
    assert cli("store", "prune").code == 0
    assert not list(empty_store.rglob("*.partial"))


def test_a_lack_of_memory_is_not_blamed_on_the_file(model_file, monkeypatch):
    def exhaust(*arguments, **options):
        torch.empty(2**60, dtype=torch.uint8)

    make("theirs.pth")
    loaders = {
        "open_clip.create_model": poda_nb.load_clip,
        "torch.load": lambda: poda_nb.read_model("theirs.pth"),
        "poda_nb.models.described_file.safe_open": lambda: poda_nb.read_model(model_file),
    }
    for name, load in loaders.items():
        with monkeypatch.context() as patch, pytest.raises(InputError, match="not enough memory"):
            patch.setattr(name, exhaust)
            load()
