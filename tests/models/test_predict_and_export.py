import csv
import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import onnxruntime
import pytest
import torch
from fontTools.ttLib import TTFont
from matplotlib import font_manager
from PIL import Image

import poda_nb
from poda_nb.data.images import read_image
from poda_nb.errors import InputError
from poda_nb.inference.video import read_video
from poda_nb.tasks import painting


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(256, size=(height, width, 3), dtype=np.uint8)


def write_image(path, height=48, width=70):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(noise(height, width)).save(path)
    return path


def write_video(path, frames, rotation=0, mirrored=False):
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264rgb", rate=10, options={"crf": "0"})
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = 45, 67, "rgb24"
        stream.set_display_rotation(rotation, hflip=mirrored)
        for seed in range(frames):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise(45, 67, seed))))
        container.mux(stream.encode())
    return path


def write_film(path, codec, aspect=1, **options):
    """Thirty frames, with the codec and layout that such a file usually has."""
    with av.open(path, "w", options=options) as container:
        stream = container.add_stream(codec, rate=10)
        stream.codec_context.height, stream.codec_context.width = 48, 64
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        for seed in range(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noise(48, 64, seed))))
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
    assert "not a result" in cli("predict", model_file, image, "--out", tmp_path / "out").err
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
    times = [frame.seconds for frame in read_video(out / "overlays/drive.mp4")]
    assert times == pytest.approx([0, 0.1, 0.2])


def test_a_video_and_its_extracted_frames_do_not_collide(model_file, tmp_path):
    write_image(tmp_path / "in/drive/000000.png")
    write_video(tmp_path / "in/drive.mp4", 1)
    poda_nb.predict_files(model_file, tmp_path / "in", tmp_path / "out")
    assert names_in(tmp_path / "out/masks") == ["drive.mp4/000000.png", "drive/000000.png"]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("turns", range(4))
def test_a_phone_video_is_read_as_a_player_shows_it(tmp_path, turns, mirrored):
    (frame,) = read_video(write_video(tmp_path / "phone.mp4", 1, 90 * turns, mirrored))
    shown = np.rot90(noise(45, 67), turns)
    assert np.array_equal(frame.image.permute(1, 2, 0), shown[:, ::-1] if mirrored else shown)


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mkv", "libx264", {}),
        ("a.webm", "libvpx", {}),
        ("streamed.webm", "libvpx", {"live": "1"}),
        ("a.avi", "mpeg4", {}),
        ("a.mp4", "libx264", {}),
        ("for-the-web.mp4", "libx264", {"movflags": "faststart"}),
        ("in-fragments.mp4", "libx264", {"movflags": "frag_keyframe+empty_moov"}),
    ],
)
def test_a_cut_video_is_refused(tmp_path, name, codec, options):
    path = write_film(tmp_path / name, codec, **options)
    assert len(list(read_video(path))) == 30
    with av.open(path) as container:
        last_frame = max(packet.pos for packet in container.demux() if packet.size)
    whole = path.read_bytes()
    cut = whole[: len(whole) * 6 // 10]
    for damaged in (cut, cut.ljust(len(whole), b"\0"), whole[:last_frame]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="cut short"):
            list(read_video(path))


@pytest.mark.parametrize("name", ["a.avi", "a.mkv", "a.mp4"])
def test_a_video_with_pauses_a_trimmed_start_or_longer_sound_is_whole(tmp_path, name):
    times = [-2, -1, 0, 1, 9] if name == "a.mp4" else [0, 1, 9]
    with av.open(tmp_path / name, "w") as container:
        stream, sound = container.add_stream("mpeg4", rate=10), container.add_stream("aac", 8000)
        stream.codec_context.height, stream.codec_context.width = 48, 64
        for time in times:
            frame = av.VideoFrame.from_ndarray(noise(48, 64))
            frame.pts = time
            container.mux(stream.encode(frame))
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 40_000), "f4"), "fltp", "stereo")
        silence.sample_rate = 8000
        container.mux([*stream.encode(), *sound.encode(silence), *sound.encode()])
    assert len(list(read_video(tmp_path / name))) == 3


def test_an_overlay_keeps_the_shape_of_a_videos_pixels(model_file, tmp_path):
    write_film(tmp_path / "wide.mp4", "libx264", aspect="4/3")
    poda_nb.predict_files(model_file, tmp_path / "wide.mp4", tmp_path / "out")
    with av.open(tmp_path / "out/overlays/wide.mp4") as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


def test_no_image_or_video_is_skipped_in_silence(model_file, tmp_path):
    photos = tmp_path / "in"
    for name in ("a.avif", "b.jfif", "c.gif"):
        write_image(photos / name)
    for name in ("notes.txt", "script.ts"):
        (photos / name).write_text("let these be")
    assert len(poda_nb.predict_files(model_file, photos, tmp_path / "out")) == 3

    (photos / "d.heic").write_bytes(b"from a phone")
    page = Image.fromarray(noise(40, 40))
    page.save(photos / "e.tif", save_all=True, append_images=[page])
    (photos / "f.wmv").write_bytes(b"from a camcorder")
    write_film(photos / "g.ts", "mpeg2video")
    write_video(photos / "h.mp4", 1).rename(photos / "no ending")
    with pytest.raises(InputError, match="5 problems") as refusal:
        poda_nb.predict_files(model_file, photos, tmp_path / "again")
    assert all(n in str(refusal.value) for n in ("d.heic", "e.tif", "f.wmv", "g.ts", "no ending"))


@pytest.fixture
def installed_fonts(monkeypatch):
    """Leaves only Matplotlib's own font, and whichever a test adds."""
    own = [font for font in font_manager.fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", own)
    painting._font_for.cache_clear()
    yield font_manager.fontManager
    painting._font_for.cache_clear()


@pytest.mark.filterwarnings("error")  # Matplotlib warns of every letter that it draws as a box
def test_class_names_in_any_script_are_never_drawn_as_boxes(installed_fonts, tmp_path):
    found = {"boxes": torch.tensor([[2.0, 2, 90, 40]]), "labels": torch.tensor([0])}
    found["scores"], black = torch.ones(1), torch.zeros(3, 48, 96, dtype=torch.uint8)

    def drawn(name):
        painting.write_legend(tmp_path / "legend.png", [name], [(255, 0, 0)])
        boxes = painting.outlined(black, found, [name], [(255, 0, 0)])
        return (tmp_path / "legend.png").read_bytes(), boxes.numpy().tobytes()

    assert drawn("道") == (drawn("(see classes.csv)")[0], drawn("#0")[1])

    font = TTFont(font_manager.findfont("DejaVu Sans"))
    for table in font["cmap"].tables:
        if table.isUnicode():
            table.cmap[ord("道")] = table.cmap[ord("Ω")]
    font.save(tmp_path / "chinese.ttf")
    installed_fonts.addfont(tmp_path / "chinese.ttf")
    painting._font_for.cache_clear()
    assert drawn("道") == drawn("Ω")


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
