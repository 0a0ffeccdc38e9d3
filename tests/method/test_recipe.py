import ipywidgets
import pytest
import torch
from PIL import Image

import poda_nb
from poda_nb import Run
from poda_nb.errors import InputError
from poda_nb.report.explorer import Explorer
from poda_nb.seeding import generator_for
from poda_nb.styles.augment import RandomStyles


@pytest.mark.parametrize("profile", ["laptop", "gpu", "paper"])
def test_the_recipe_mines_a_quarter_as_long_and_trains_the_same(profile):
    plain, plus = (Run(profile, method=m).settings.flat() for m in ("poda", "poda-plus"))
    changed = {name for name in plain if plain[name] != plus[name]}
    assert changed == {"method", "mining_steps", "mining_rate", "style_mixing"}
    assert 4 * plus["mining_steps"] == plain["mining_steps"]


def test_a_share_of_images_keeps_its_own_style():
    features = torch.rand(400, 3, 4, 4)
    augment = RandomStyles({1: (torch.full((1, 3), 9.0), torch.ones(1, 3))}, unstyled=0.25)
    kept = (augment(1, features, generator_for(0)) == features).flatten(1).all(1)
    assert float(kept.float().mean()) == pytest.approx(0.25, abs=0.06)


def test_several_prompts_pool_the_styles_that_each_has_alone():
    both = Run("smoke", prompt="fog", more_prompts=["snow"])
    alone = [Run("smoke", prompt=prompt).styles().mean for prompt in ("fog", "snow")]
    assert torch.equal(both.styles().mean, torch.cat(alone))
    assert len(both.style_images()) == len(both.styles())


def test_mining_moves_towards_a_photograph(clip):
    run = Run("smoke")
    day, night = (run.test_frames(split)[0].image for split in ("day-test", "sim-night"))
    loss = poda_nb.mine_styles(clip, day[None], night, steps=8).loss[0]
    expected = 1 - torch.prod(clip.embed_images(torch.stack([day, night])), 0).sum()
    assert float(loss[0]) == pytest.approx(float(expected), abs=0.01)
    assert loss[-1] < loss[0]


def test_a_photo_is_known_by_its_pixels_and_saved_without_its_path(cli, tmp_path):
    photo, keys = tmp_path / "private" / "dusk.png", set()
    photo.parent.mkdir()
    for colour in ("navy", "black"):
        Image.new("RGB", (50, 30), colour).save(photo)
        keys.add(Run("smoke", photo=str(photo)).model_key.hash)
    assert len(keys) == 2
    command = ["adapt", "--dataset", "streets", "--profile", "smoke", "--out", tmp_path / "m"]
    assert "missing.png" in cli(*command, "--photo", tmp_path / "missing.png").err
    assert "'photo' takes its place" in cli(*command, "--photo", photo, "--prompt", "fog").err
    assert cli(*command, "--photo", photo).code == 0
    settings = poda_nb.read_model(tmp_path / "m").card.settings
    assert (settings["photo"], "prompt" in settings) == ("dusk.png", False)


def test_self_training_can_start_from_a_prompted_model():
    start = Run("smoke", method="poda-plus", copies=None, prompt="fog")
    run = start.but(
        method="self-training", start_from="poda-plus", warp="instance", warp_stages="adapt"
    )
    assert run.earlier.model_key.hash == start.model_key.hash
    assert run.model_key.hash != run.but(prompt="snow").model_key.hash
    assert run.losses().isfinite().all()


def test_the_explorers_button_explores_what_was_typed(monkeypatch, capsys):
    known = ("driving at night", "driving in snow", "driving under rain")
    monkeypatch.setattr("poda_nb.report.explorer.KNOWN_PROMPTS", known)
    explorer, shown = Explorer(Run("smoke", method="poda-plus")), []
    assert "snow" in explorer.nearest("a snowy road").frame.index[0]
    monkeypatch.setattr("poda_nb.report.explorer.display", shown.append)
    monkeypatch.setattr("matplotlib.pyplot.show", lambda: None)
    text, choices, _ = explorer.widget().children
    condition, button = choices.children
    assert isinstance(text, ipywidgets.Text)
    text.value, condition.value = "<b>smoke</b>", "fire"
    button.click()
    assert "&lt;b&gt;smoke" in shown[0]._repr_html_()
    assert len(shown) == 2
    text.value = " "
    button.click()
    assert "The prompt is empty" in capsys.readouterr().out
    assert not button.disabled
    with pytest.raises(InputError, match="condition"):
        explorer.show("fog", "fug")


def test_enter_explores_the_given_conditions_frames_and_typing_does_not(monkeypatch):
    explorer, explored = Explorer(Run("smoke", method="poda-plus")), []
    monkeypatch.setattr(explorer, "show", lambda *asked: explored.append(asked))
    text = explorer.widget("fire").children[0]
    assert text.layout.width.endswith("%")
    text.value = "a burning street"
    assert explored == []
    enter = {"method": "custom", "content": {"event": "submit"}}  # as the browser sends it
    text._handle_msg({"content": {"data": enter}, "buffers": []})
    assert explored == [("a burning street", "fire")]
    with pytest.raises(InputError, match="condition"):
        explorer.widget("fug")
