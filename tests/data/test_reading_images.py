import pickle

import numpy as np
import pytest
from data_trees import noise, orientation, save, save_deep_png, write
from PIL import Image, ImageOps

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.images import MAX_FOLDER_DEPTH, MAX_PIXELS, list_images, read_image
from poda_nb.errors import InputError

RGB = noise()
GREY = RGB[..., 0]
GREY_RGB = np.dstack([GREY] * 3)


def pixels(path):
    return read_image(path).permute(1, 2, 0).numpy()


@pytest.mark.parametrize(
    ("name", "picture", "expected"),
    [
        ("a.PNG", RGB, RGB),
        ("a.TIFF", RGB, RGB),
        ("a.WEBP", RGB, RGB),
        ("grey.png", GREY, GREY_RGB),
        ("alpha.png", np.dstack([RGB, GREY]), RGB),
        ("deep.png", GREY.astype(np.uint16) * 257, GREY_RGB),
        ("deep.tif", GREY.astype(np.uint16) * 257, GREY_RGB),
        ("deep.pgm", GREY.astype(np.uint16) * 257, GREY_RGB),
        ("grey.gif", GREY, GREY_RGB),
        ("cmyk.tif", Image.fromarray(RGB).convert("CMYK"), RGB),
    ],
)
def test_every_form_gives_the_same_pixels(tmp_path, name, picture, expected):
    assert np.array_equal(pixels(save(tmp_path / name, picture, lossless=True)), expected)


def test_sixteen_bit_colour_is_scaled(tmp_path):
    assert np.array_equal(pixels(save_deep_png(tmp_path / "a.png", RGB.astype(int) * 257)), RGB)


@pytest.mark.parametrize(("black", "step"), [(7700, 1), (0, 16), (0, 64)])
def test_a_camera_that_fills_little_of_sixteen_bits_is_refused(tmp_path, black, step):
    ramp = np.arange(256, dtype=np.uint16).reshape(16, 16)
    with pytest.raises(InputError, match="same black and white"):
        read_image(save(tmp_path / "a.png", black + step * ramp))


def test_a_sixteen_bit_level_gives_the_same_grey_in_every_image(tmp_path):
    for darkest, brightest in ((0, 65_535), (20_000, 40_000), (30_000, 30_000)):
        levels = np.array([[darkest, 30_000, brightest]], np.uint16)
        assert pixels(save(tmp_path / "a.png", levels))[0, 1, 0] == 30_000 >> 8


@pytest.mark.parametrize("channels", [1, 3])
def test_a_drawing_in_the_alpha_channel_is_refused_rather_than_read_as_black(tmp_path, channels):
    black = [np.zeros_like(GREY)] * channels
    with pytest.raises(InputError, match="only its transparency"):
        read_image(save(tmp_path / "a.png", np.dstack([*black, GREY])))
    assert not pixels(save(tmp_path / "b.png", np.dstack([*black, black[0] + 255]))).any()


def test_a_dark_picture_that_was_widened_to_sixteen_bits_stays_dark(tmp_path):
    dark = GREY // 16
    assert np.array_equal(pixels(save(tmp_path / "a.png", dark * np.uint16(257)))[..., 0], dark)


def test_twelve_bit_colour_is_refused_rather_than_read_as_black(tmp_path):
    with pytest.raises(InputError, match="Scale it to 8 bits"):
        read_image(save_deep_png(tmp_path / "a.png", RGB.astype(int) * 16))


def test_listing_names_every_picture_that_it_would_lose(tmp_path):
    wanted = [save(tmp_path / "a.avif"), save(tmp_path / "b.jfif", format="JPEG")]
    assert list_images(tmp_path) == wanted
    assert [pixels(path).shape for path in wanted] == [RGB.shape] * 2
    write(tmp_path / "phone.HEIC", "x")
    save(tmp_path / "download", format="PNG")
    for name in ("pages.tif", "film.gif"):
        save(tmp_path / name, save_all=True, append_images=[Image.fromarray(noise(1))])
    with pytest.raises(InputError, match=r"(?s)download.*film.*several pages.*pages.tif.*HEIC"):
        list_images(tmp_path)


def test_cmyk_jpeg_is_not_inverted(tmp_path):
    orange = Image.new("RGB", (8, 8), (250, 120, 10)).convert("CMYK")
    assert np.allclose(pixels(save(tmp_path / "a.JPG", orange)), (250, 120, 10), atol=3)


@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("code", range(1, 9))
def test_exif_rotation_is_applied_once(tmp_path, suffix, code):
    path = save(tmp_path / f"a.{suffix}", RGB, exif=orientation(code), lossless=True)
    shown = ImageOps.exif_transpose(Image.open(save(tmp_path / "b.png", exif=orientation(code))))
    assert np.array_equal(pixels(path), shown)


def test_a_malformed_tag_does_not_stop_the_rotation(tmp_path):
    exif = orientation(6)
    exif[0x010F] = "a camera"
    # The maker's name, moved to the tag for the width, which must be a number.
    raw = exif.tobytes().replace(b"\x01\x0f\x00\x02", b"\x01\x00\x00\x02")
    assert raw != exif.tobytes()
    assert np.array_equal(pixels(save(tmp_path / "a.png", exif=raw)), np.rot90(RGB, -1))


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp", "tif"])
@pytest.mark.parametrize("kept", [0, 0.02, 0.7])
def test_a_truncated_file_is_named(tmp_path, suffix, kept):
    path = save(tmp_path / f"cut.{suffix}", noise(height=64, width=64))
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * kept)])
    with pytest.raises(InputError, match=path.name):
        read_image(path)


@pytest.mark.parametrize("side", [8001, 60_000])
def test_the_pixel_limit_is_enforced_from_the_header(tmp_path, side):
    assert MAX_PIXELS > 8192 * 4320
    with pytest.raises(InputError, match="64,000,000 pixels"):
        read_image(save_deep_png(tmp_path / "a.png", RGB, size=(side, side)))


def test_a_program_disguised_as_a_picture_is_refused(tmp_path):
    path = write(tmp_path / "a.png", "%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    with pytest.raises(InputError, match="not a readable"):
        read_image(path)


def test_listing_skips_what_the_system_left(tmp_path):
    wanted = [save(tmp_path / name) for name in ("a.JPG", "b é.png", "c/d.tif")]
    for stray in (".DS_Store", "._a.JPG", "Thumbs.db", "__MACOSX/a.jpg", ".cache/a.png", "a.txt"):
        write(tmp_path / stray, "x")
    assert list_images(tmp_path) == wanted


def test_deep_nesting_is_refused(tmp_path):
    save(tmp_path.joinpath(*"a" * (MAX_FOLDER_DEPTH + 1), "a.png"))
    with pytest.raises(InputError, match="folders deep"):
        list_images(tmp_path)


def test_a_pickled_digit_carries_only_its_own_pixels():
    frame = open_dataset("colored-mnist")["biased-test"].frames[7]
    assert len(pickle.dumps(frame)) < 2 * 28 * 28
    assert pickle.loads(pickle.dumps(frame)).load().image.equal(frame.load().image)
