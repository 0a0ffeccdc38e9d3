import csv
import json
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

import poda_nb
from poda_nb.data.images import read_image
from poda_nb.errors import InputError
from poda_nb.inference.video import read_video


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def write_image(path, height=48, width=70):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(height, width)).save(path)
    return path


def write_video(path, frames, rotation=0):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264rgb", rate=10, options={"crf": "0"})
        stream.height, stream.width, stream.pix_fmt = 45, 67, "rgb24"
        stream.set_display_rotation(rotation)
        for seed in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise(45, 67, seed))))
        container.mux(stream.encode())
    return path


def names_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def test_a_folder_gives_each_image_its_own_results(model_file, tmp_path):
    photos = tmp_path / "photos"
    for name in ("a.png", "a.JPG", "été 1.v2.webp", "inner/a.png"):
        write_image(photos / name)
    write_image(photos / "tiny.png", 3, 5)
    (photos / ".DS_Store").touch()
    out = photos / "results"
    for _ in range(2):
        poda_nb.predict_files(model_file, photos, out, overwrite=True)

    stems = ["a.JPG", "a.png", "inner/a", "tiny", "été 1.v2"]
    assert names_in(out / "masks") == [f"{stem}.png" for stem in stems]
    assert names_in(out / "overlays") == [f"{stem}.jpg" for stem in stems]
    assert Image.open(out / "masks/tiny.png").size == (5, 3)
    mask = Image.open(out / "masks/a.png.png")
    expected = poda_nb.load_model(model_file).predict(read_image(photos / "a.png")[None])[0]
    assert np.array_equal(mask, expected)
    colours = np.array(poda_nb.read_model(model_file).card.colours)
    assert np.array_equal(mask.convert("RGB"), colours[expected])


def test_nothing_is_overwritten_unasked_and_an_input_never(cli, model_file, tmp_path):
    image, mine = write_image(tmp_path / "a.png"), write_image(tmp_path / "out/masks/a.png")
    before = mine.read_bytes()
    assert "already exists" in cli("predict", model_file, image, "--out", tmp_path / "out").err
    again = cli("predict", model_file, mine, "--out", tmp_path / "out", "--overwrite")
    assert "is an input" in again.err
    assert (names_in(tmp_path / "out"), mine.read_bytes()) == (["masks/a.png"], before)


def test_bad_inputs_are_all_named_and_nothing_is_written(model_file, tmp_path):
    good = write_image(tmp_path / "in/good.png")
    (tmp_path / "in/cut.png").write_bytes(good.read_bytes()[:200])
    (tmp_path / "in/text.mp4").write_text("not a video")
    with pytest.raises(InputError, match=r"(?s)2 problems.*cut\.png.*text\.mp4"):
        poda_nb.predict_files(model_file, tmp_path / "in", tmp_path / "out")
    with pytest.raises(InputError, match="would share"):
        twin = write_image(tmp_path / "good.png")
        poda_nb.predict_files(model_file, [good, twin], tmp_path / "out")
    with pytest.raises(InputError, match="There is no image"):
        poda_nb.predict_files(model_file, tmp_path / "absent.png", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_class_names_stay_text(model_file, tmp_path):
    saved = poda_nb.read_model(model_file)
    classes = (r"$\notacommand$", "=1+1", 'a, "b"', "_é", *saved.card.classes[4:])
    card = saved.card.model_copy(update={"classes": classes, "colours": None})
    replace(saved, card=card).save(tmp_path / "m")
    poda_nb.predict_files(tmp_path / "m", write_image(tmp_path / "a.png"), tmp_path / "out")
    rows = list(csv.DictReader((tmp_path / "out/classes.csv").read_text("utf-8-sig").splitlines()))
    assert [row["name"] for row in rows[:4]] == [classes[0], "'=1+1", *classes[2:4]]
    assert len({row["color"] for row in rows}) == len(classes)
    assert Image.open(tmp_path / "out/legend.png").height > 100


def test_a_video_gives_a_mask_per_frame_and_a_video(model_file, tmp_path):
    out = tmp_path / "out"
    poda_nb.predict_files(model_file, write_video(tmp_path / "drive.mp4", 5), out)
    poda_nb.predict_files(model_file, write_video(tmp_path / "drive.mp4", 3), out, overwrite=True)
    assert names_in(out / "masks") == [f"drive/00000{number}.png" for number in range(3)]
    last = torch.from_numpy(noise(45, 67, 2)).permute(2, 0, 1)[None]
    expected = poda_nb.load_model(model_file).predict(last)[0]
    assert np.array_equal(Image.open(out / "masks/drive/000002.png"), expected)
    times = [seconds for _, seconds in read_video(out / "overlays/drive.mp4")]
    assert times == pytest.approx([0, 0.1, 0.2])


def test_a_video_and_its_extracted_frames_do_not_collide(model_file, tmp_path):
    write_image(tmp_path / "in/drive/000000.png")
    write_video(tmp_path / "in/drive.mp4", 1)
    poda_nb.predict_files(model_file, tmp_path / "in", tmp_path / "out")
    assert names_in(tmp_path / "out/masks") == ["drive.mp4/000000.png", "drive/000000.png"]


def test_a_phone_video_is_turned_upright(tmp_path):
    ((image, _),) = read_video(write_video(tmp_path / "upright.mp4", 1, rotation=90))
    assert np.array_equal(image.permute(1, 2, 0), np.rot90(noise(45, 67)))


def test_onnx_gives_pytorchs_logits_at_any_size(cli, model_file, streets, tmp_path):
    path = tmp_path / "model.onnx"
    assert cli("export", model_file, "--out", path).code == 0
    assert "already exists" in cli("export", model_file, "--out", path).err
    assert list(tmp_path.iterdir()) == [path]
    for home in (Path(poda_nb.__file__).parent, Path(torch.__file__).parent):
        assert bytes(home) not in path.read_bytes()

    model = poda_nb.load_model(model_file, "cpu", "float32")
    runtime = onnxruntime.InferenceSession(path)
    card = json.loads(runtime.get_modelmeta().custom_metadata_map["card"])
    assert tuple(card["classes"]) == model.classes
    frame = streets["day-test"][0].image[None]
    for images in (frame, frame[..., :133, :254], frame[..., :9, :20]):
        logits, mask = runtime.run(None, {"images": images.numpy()})
        torch.testing.assert_close(torch.from_numpy(logits), model(images / 255), rtol=0, atol=1e-3)
        assert np.array_equal(mask, logits.argmax(1))
