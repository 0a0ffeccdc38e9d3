import shutil
import subprocess
import sys

import pytest
import torch
from PIL import Image
from torchvision.transforms.v2.functional import pil_to_tensor

import poda_nb
from poda_nb.data.catalogue import open_dataset
from poda_nb.errors import InputError
from poda_nb.experiments.scoring import score
from poda_nb.tasks.scores import confusion_matrix

SMOKE = ("--profile", "smoke")
NIGHT = ("--prompt", "driving at night")


def same_weights(first, second):
    ours, theirs = (poda_nb.read_model(path).weights for path in (first, second))
    return all(torch.equal(tensor, theirs[name]) for name, tensor in ours.items())


def test_help_does_not_import_torch():
    script = "import sys, poda_nb.cli; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_camvid_as_an_own_folder_scores_as_the_built_in_reader(
    cli, camvid_folder, write_folder, tmp_path
):
    camvid = open_dataset("camvid")
    built_in = poda_nb.Run("smoke", dataset="camvid", method="poda-plus")
    splits = {"train": camvid["day-train"].thinned(20), "val": built_in.test_frames("dusk-test")}
    folder = write_folder(tmp_path / "copy", camvid.classes, splits)
    model, out = tmp_path / "model", tmp_path / "out"

    assert cli("data", "check", folder).code == 0
    assert cli("adapt", "--dataset", folder, *NIGHT, *SMOKE, "--out", model).code == 0
    printed = cli("evaluate", model, "--dataset", folder).out
    assert cli("predict", model, folder / "val/images", "--out", out).code == 0

    expected = score(built_in, "dusk-test")
    assert printed.split()[-2:] == ["mIoU", f"{expected.miou:.2f}"]
    masks = (pil_to_tensor(Image.open(path))[0] for path in sorted(out.glob("masks/*")))
    counts = (confusion_matrix(m, sample.label, 11) for m, sample in zip(masks, splits["val"]))
    assert torch.equal(sum(counts), expected.confusion)


def test_a_source_model_and_saved_styles_replace_their_stages(
    cli, own_folder, source_file, model_file, tmp_path, monkeypatch
):
    common = ("adapt", "--dataset", own_folder, "--source", source_file)
    styles = tmp_path / "styles"
    monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / "first"))
    assert cli(*common, *NIGHT, "--out", tmp_path / "a", "--save-styles", styles).code == 0
    assert len(list(tmp_path.glob("first/model/*.safetensors"))) == 1
    monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / "second"))
    assert cli(*common, "--styles", styles, "--out", tmp_path / "b").code == 0
    assert not (tmp_path / "second/styles").exists()

    assert same_weights(tmp_path / "a", model_file)
    assert same_weights(tmp_path / "b", model_file)
    assert not same_weights(source_file, model_file)
    clash = cli(*common, "--styles", styles, "--prompt", "snow", "--out", tmp_path / "c")
    assert "has prompt 'driving at night'" in clash.err


def test_other_files_are_other_entries_in_the_store(own_run, source_file, model_file, own_folder):
    runs = [own_run, own_run.but(source=source_file), own_run.but(source=model_file)]
    runs.append(own_run.but(mine_from=own_folder / "val/images"))
    assert len({run.model_key.hash for run in runs}) == len(runs)


def test_styles_are_mined_from_bare_images(own_run, tmp_path):
    Image.new("RGB", (50, 40), (200, 30, 30)).save(tmp_path / "red.png")
    run = own_run.but(mine_from=tmp_path)
    assert run.style_images().unique().tolist() == [30, 200]
    assert len(run.styles()) == 1
    assert not torch.equal(run.losses(), own_run.losses())


def test_set_changes_any_setting(cli, own_folder, tmp_path):
    changes = ("--set", "copies=none", "--set", "source_steps=1", "--set", "optimiser=sgd")
    command = ("adapt", "--dataset", own_folder, "--method", "source-only", *SMOKE, *changes)
    assert cli(*command, "--out", tmp_path / "m").code == 0
    settings = poda_nb.read_model(tmp_path / "m").card.settings
    assert [settings[name] for name in ("copies", "source_steps", "optimiser")] == [None, 1, "sgd"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "Give a --prompt"),
        (("--prompt", " "), "prompt is empty"),
        (("--prompt", "fog " * 90), "too long"),
        ((*NIGHT, "--out", "taken"), "already exists"),
        ((*NIGHT, "--out", "taken/m"), "not a writable folder"),
        ((*NIGHT, "--out", ".", "--overwrite"), "is a folder"),
        ((*NIGHT, "--out", "m.pth"), "authors' checkpoints"),
        ((*NIGHT, "--save-styles", "taken"), "already exists"),
        ((*NIGHT, "--save-styles", "m"), "same file"),
        ((*NIGHT, "--set", "styles"), "NAME=VALUE"),
        ((*NIGHT, "--set", "stlyes=2"), "Did you mean 'styles'"),
        ((*NIGHT, "--set", "styles=-1"), "Setting 'styles'"),
        ((*NIGHT, "--source", "absent"), "no model file"),
        ((*NIGHT, "--styles", "absent"), "no styles file"),
        ((*NIGHT, "--mine-from", "."), "no images to mine"),
        (("--method", "control", "--mine-from", "."), "would ignore 'mine_from'"),
    ],
)
def test_mistakes_are_named_before_any_work(
    cli, own_folder, empty_store, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    outcome = cli("adapt", "--dataset", own_folder, *SMOKE, "--out", "m", *arguments)
    assert outcome.code == 2
    assert cause in outcome.err
    assert not list(tmp_path.rglob("*.safetensors"))
    assert (tmp_path / "taken").read_text() == "mine"


def test_bad_files_are_named_before_any_work(cli, own_folder, empty_store, tmp_path):
    folder = shutil.copytree(own_folder, tmp_path / "copy")
    (folder / "train/labels/0001.png").unlink()
    (folder / "val/images/0000.png").write_bytes(b"cut")
    outcome = cli("adapt", "--dataset", folder, *NIGHT, *SMOKE, "--out", tmp_path / "m")
    assert outcome.code == 2
    assert "0001.png: missing mask" in outcome.err
    assert "0000.png: not a readable" in outcome.err
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_source_model_must_fit(own_run, source_file, own_folder, tmp_path):
    with pytest.raises(InputError, match="has head 'slim'"):
        own_run.but(source=source_file, head="fpn")
    with pytest.raises(InputError, match="there can be no source model"):
        own_run.but(source=source_file, pretrain=False)
    unchanged = own_run.but(source=source_file, method="source-only").model()
    given = poda_nb.load_model(source_file)
    torch.testing.assert_close(unchanged.state_dict(), given.state_dict(), rtol=0, atol=0)
    folder = shutil.copytree(own_folder, tmp_path / "copy")
    listing = folder / "classes.csv"
    listing.write_text(listing.read_text().replace("pole", "post"))
    with pytest.raises(InputError, match="class 2 is 'pole' in the model and 'post'"):
        own_run.but(source=source_file, dataset=folder).check()
    with pytest.raises(InputError, match="class 2 is 'pole' in the model and 'post'"):
        poda_nb.evaluate_model(source_file, folder)


def test_training_frames_are_scored_only_when_named(cli, model_file, own_folder, tmp_path):
    for split in ("train", "val"):
        shutil.copytree(own_folder / split, tmp_path / split)
        shutil.copy(own_folder / "classes.csv", tmp_path / split)
    unseen = poda_nb.evaluate_model(model_file, tmp_path / "val")
    assert torch.equal(unseen.confusion, poda_nb.evaluate_model(model_file, own_folder).confusion)

    refused = cli("evaluate", model_file, "--dataset", tmp_path / "train")
    assert (refused.code, refused.out) == (2, "")
    assert "trained on 4 of the 4 frames" in refused.err
    named = cli("evaluate", model_file, "--dataset", own_folder, "--split", "train")
    assert "mIoU" in named.out
    assert "trained on 4 of these frames" in named.err
