import json
import re
from dataclasses import replace

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import poda_nb
from poda_nb.errors import InputError


@pytest.fixture
def images(streets):
    return streets["day-test"][0].image[None]


def metadata_without_checksum(path):
    with safe_open(path, "pt") as file:
        return {name: text for name, text in file.metadata().items() if name != "checksum"}


def test_a_loaded_model_equals_the_run_and_needs_no_clip(model_file, own_run, images, monkeypatch):
    expected = own_run.model()(images)
    monkeypatch.setenv("PODA_NB_WEIGHTS", str(model_file.parent))
    before = torch.get_rng_state()
    loaded = poda_nb.load_model(model_file)
    assert torch.equal(torch.get_rng_state(), before)
    assert torch.equal(loaded(images), expected)
    assert loaded.classes == own_run.dataset.classes


def test_the_backbone_is_saved_in_full_precision(model_file, clip):
    saved = poda_nb.read_model(model_file).weights["backbone.layer4.2.conv3.weight"]
    assert torch.equal(saved, clip.model.visual.layer4[2].conv3.weight.cpu())


def test_a_trunk_that_trained_is_saved(own_run, images, tmp_path, clip):
    changes = {"method": "source-only", "frozen_layers": 0, "source_steps": 1, "head": "fpn"}
    run = own_run.but(**changes)
    poda_nb.save_model(run, tmp_path / "m")
    saved = poda_nb.read_model(tmp_path / "m")
    assert not torch.equal(
        saved.weights["backbone.conv1.weight"], clip.model.visual.conv1.weight.cpu()
    )
    assert torch.equal(saved.model()(images), run.model()(images))


def test_the_card_describes_the_model_and_names_no_path(model_file, own_run, own_folder):
    card = poda_nb.read_model(model_file).card
    assert card.colours == own_run.dataset.colours
    assert (card.architecture.head, card.preprocessing.scale) == ("slim", own_run.settings["scale"])
    assert (card.settings["dataset"], card.settings["prompt"]) == ("my frames", "driving at night")
    assert own_folder.parent.name not in card.model_dump_json()


def test_the_card_names_no_path_to_unlabelled_images(own_folder, tmp_path):
    run = poda_nb.Run("smoke", method="self-training", target_split=f"{own_folder}/train")
    poda_nb.save_model(run, tmp_path / "m")
    card = poda_nb.read_model(tmp_path / "m").card
    assert card.settings["target_split"] == f"{own_folder.name}/train"
    assert str(own_folder.parent) not in card.model_dump_json()


def test_an_existing_file_is_kept_unless_asked(own_run, tmp_path):
    path = tmp_path / "m"
    path.write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        poda_nb.save_model(own_run, path)
    assert path.read_text() == "mine"
    poda_nb.save_model(own_run, path, overwrite=True)
    assert poda_nb.read_model(path).card.classes == own_run.dataset.classes
    assert list(tmp_path.iterdir()) == [path]


def test_missing_foreign_and_truncated_files_are_errors(model_file, tmp_path):
    (tmp_path / "cut").write_bytes(model_file.read_bytes()[:1_000_000])
    (tmp_path / "empty").touch()
    save_file({"weight": torch.zeros(1)}, tmp_path / "foreign")
    causes = {"absent": "no model file", "cut": "cut short", "empty": "cut short"}
    for name, cause in (causes | {"foreign": "not a model file"}).items():
        with pytest.raises(InputError, match=cause):
            poda_nb.load_model(tmp_path / name)


@pytest.mark.parametrize(
    ("version", "change", "cause"),
    [
        ("4", {}, "format version '4'"),
        ("3", {}, "checksum is missing"),
        ("1", {"classes": ["one", "two"], "colours": None}, "for 2 classes"),
        ("1", {"classes": ["\x1b[2J"] * 11}, "not printable"),
        ("1", {"colours": [[0, 0, 0]]}, "one colour for each"),
        (
            "1",
            {"preprocessing": {"colour": "BGR", "mean": [0] * 3, "std": [1] * 3, "scale": 1}},
            "other preprocessing",
        ),
    ],
)
def test_a_description_that_does_not_fit_is_an_error(model_file, tmp_path, version, change, cause):
    metadata = metadata_without_checksum(model_file)
    card = json.dumps(json.loads(metadata["card"]) | change)
    metadata |= {"format_version": version, "card": card}
    save_file(load_file(model_file), tmp_path / "m", metadata)
    with pytest.raises(InputError, match=cause):
        poda_nb.load_model(tmp_path / "m")


def test_missing_or_broken_weights_are_errors(model_file, tmp_path):
    saved, name = poda_nb.read_model(model_file), "head.classifier.1.bias"
    without = {key: tensor for key, tensor in saved.weights.items() if key != name}
    broken = saved.weights | {name: saved.weights[name] * torch.nan}
    for weights, cause in ((without, "is missing"), (broken, "holds NaN")):
        replace(saved, weights=weights).save(tmp_path / "m", overwrite=True)
        with pytest.raises(InputError, match=f"{name} {cause}"):
            poda_nb.load_model(tmp_path / "m")


def test_styles_come_back_as_they_were_saved(own_run, tmp_path, model_file):
    styles = own_run.styles()
    poda_nb.save_styles(styles, tmp_path / "s", prompt="driving at night")
    torch.testing.assert_close(
        vars(poda_nb.load_styles(tmp_path / "s")), vars(styles), rtol=0, atol=0
    )
    with pytest.raises(InputError, match="already exists"):
        poda_nb.save_styles(styles, tmp_path / "s")
    with pytest.raises(InputError, match="layer of these styles"):
        poda_nb.load_styles(tmp_path / "s", layer=2)
    with pytest.raises(InputError, match="not a model file"):
        poda_nb.load_model(tmp_path / "s")
    with pytest.raises(InputError, match="not a styles file"):
        poda_nb.load_styles(model_file)


@pytest.mark.parametrize("version", ["1", "2"], ids=["0.1.0", "0.2.0 and 0.3.0"])
def test_a_model_of_an_earlier_release_opens_unchanged(model_file, images, tmp_path, version):
    card = json.loads(metadata_without_checksum(model_file)["card"])
    if version == "1":
        del card["architecture"]["resolutions"], card["preprocessing"]["short_side"]
    old = {"kind": "poda-nb model", "format_version": version, "card": json.dumps(card)}
    save_file(load_file(model_file), tmp_path / "old", old)
    assert torch.equal(
        *(poda_nb.load_model(f, "cpu")(images) for f in (tmp_path / "old", model_file))
    )


def test_styles_of_an_earlier_release_open_and_new_ones_need_their_checksum(own_run, tmp_path):
    tensors = {f"layer1.{name}": t.clone() for name, t in vars(own_run.styles()).items()}
    card = '{"layers":[1],"prompt":"driving at night","backbone":"RN50"}'
    old = {"kind": "poda-nb styles", "format_version": "1", "card": card}
    save_file(tensors, tmp_path / "old", old)
    assert torch.equal(poda_nb.load_styles(tmp_path / "old").mean, own_run.styles().mean)
    save_file(tensors, tmp_path / "new", old | {"format_version": "2"})
    with pytest.raises(InputError, match="checksum is missing"):
        poda_nb.load_styles(tmp_path / "new")


DAMAGE = {
    "second half zeroed": lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
    "one bit": lambda data: data[:-4] + bytes([data[-4] ^ 1]) + data[-3:],
    "card": lambda data: data.replace(b"at night", b"at light", 1),
    "version": lambda data: re.sub(rb'(format_version":")\d', rb"\g<1>1", data, count=1),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_damaged_models_and_styles_are_refused(cli, model_file, own_run, tmp_path, damage):
    model, styles = tmp_path / "model", tmp_path / "styles"
    model.write_bytes(damage(model_file.read_bytes()))
    outcome = cli("evaluate", model, "--dataset", "streets")
    assert outcome.code == 2 and "checksum does not match" in outcome.err
    poda_nb.save_styles(own_run.styles(), styles, prompt="driving at night")
    styles.write_bytes(damage(styles.read_bytes()))
    with pytest.raises(InputError, match="checksum does not match"):
        poda_nb.load_styles(styles)


def test_a_saved_model_has_the_permissions_of_any_new_file(model_file, tmp_path):
    (tmp_path / "new").touch()
    assert model_file.stat().st_mode == (tmp_path / "new").stat().st_mode
