"""Finding and reading photographs, however they were saved."""

import os
import unicodedata
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError
from torch import Tensor

from poda_nb.data.split import BadFiles
from poda_nb.errors import InputError

MAX_PIXELS = 64_000_000  # an 8K frame has 33 million
MAX_FOLDER_DEPTH = 8
IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff", ".bmp"),
    *(".gif", ".ppm", ".pgm"),
)
_UNREAD_SUFFIXES = (
    *(".heic", ".heif", ".jxl", ".jp2", ".j2k", ".exr", ".hdr", ".psd", ".tga", ".dcm", ".svs"),
    *(".raw", ".dng", ".cr2", ".cr3", ".nef", ".arw", ".orf", ".raf", ".rw2"),
)
# Pillow also knows formats, such as PostScript, that are programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM")
_FORMAT_NAMES = "JPEG, PNG, WebP, AVIF, TIFF, BMP, GIF or PPM"
# Cameras of up to 14 bits fill no more than this much of a 16-bit file's range.
_NARROW_RANGE = 2**14
# For each EXIF orientation: whether rows and columns swap, then whether x and y are reversed.
TURNS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}
_STRAYS = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")

# The pixels that labels were drawn on. With None, their size has to show which.
DrawnOn = Literal["stored", "upright"] | None


def is_stray(name: str) -> bool:
    """Whether an operating system, not the user, put this in the folder."""
    return name.startswith(".") or name.lower() in _STRAYS


def composed(text: str) -> str:
    """macOS stores accents in another form."""
    return unicodedata.normalize("NFC", text)


def frame_name(path: Path, folder: Path) -> str:
    """The path under `folder` without its suffix."""
    return composed(path.relative_to(folder).with_suffix("").as_posix())


def _walk(folder: Path, depth: int, passing: Callable[[Path], bool] | None) -> Iterator[Path]:
    if depth > MAX_FOLDER_DEPTH:
        raise InputError(f"{folder} is nested more than {MAX_FOLDER_DEPTH} folders deep.")
    for entry in list(os.scandir(folder)):
        path = folder / entry.name
        if not is_stray(entry.name) and not (passing and passing(path)):
            yield from _walk(path, depth + 1, passing) if entry.is_dir() else [path]


def list_files(
    folder: Path,
    suffixes: Collection[str] | None = None,
    passing: Callable[[Path], bool] | None = None,
) -> list[Path]:
    """The user's files in `folder` and below it, sorted by name, but for those `passing` picks."""
    try:
        files = _walk(folder, 0, passing)
        found = [path for path in files if suffixes is None or path.suffix.lower() in suffixes]
    except OSError as failure:
        raise InputError(f"{failure.filename} cannot be listed: {failure.strerror}.") from None
    return sorted(found, key=lambda path: (frame_name(path, folder), path.suffix))


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def why_unreadable(path: Path) -> str | None:
    """The problem with a file that is a picture, but has no ending that is read."""
    if path.suffix.lower() in _UNREAD_SUFFIXES:
        return f"{path}: this format is not read. Convert it to PNG or JPEG."
    try:
        with opened_picture(path) as picture:
            return f"{path}: it is a {picture.format} image. Give its name the usual ending."
    except InputError:
        return None


def list_images(folder: Path | str) -> list[Path]:
    """The images in `folder` and below it. Any that would be skipped or cut short are refused."""
    files, problems = list_files(Path(folder)), []
    for path in files:
        if not is_picture(path):
            problems.append(why_unreadable(path))
        elif path.suffix.lower() in (".tif", ".tiff", ".gif"):
            try:
                with opened_picture(path):
                    pass
            except InputError as problem:
                problems.append(str(problem))
    if any(problems):
        raise BadFiles(list(filter(None, problems)))
    return list(filter(is_picture, files))


@contextmanager
def opened_picture(path: Path) -> Iterator[Image.Image]:
    """The picture, not yet decoded. A failure to decode it inside the block names the file."""
    limit = f"the limit is {MAX_PIXELS:,} pixels. Shrink it or cut it into tiles"
    if not path.is_file():
        raise InputError(f"{path}: there is no such file.")
    try:
        with Image.open(path, formats=_FORMATS) as picture:
            if picture.width * picture.height > MAX_PIXELS:
                raise InputError(f"{path}: it is {picture.width}×{picture.height}; {limit}.")
            # A phone's JPEG may carry a preview or a depth map after the photograph.
            if picture.format != "MPO" and getattr(picture, "is_animated", False):
                raise InputError(f"{path}: it has several pages. Save each as a file of its own.")
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: it is too large; {limit}.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not a readable {_FORMAT_NAMES} image.") from None
    except (OSError, SyntaxError, ValueError, RuntimeError, EOFError) as failure:
        raise InputError(f"{path}: damaged or unreadable ({failure}).") from None


def has_deep_colour(picture: Image.Image) -> bool:
    """Whether it has 16 bits in each colour, of which Pillow keeps 8. Ask before decoding."""
    return picture.mode.startswith("RGB") and ";16" in str(getattr(picture, "tile", ""))


def _orientation(picture: Image.Image) -> int:
    code = picture.getexif().get(ExifTags.Base.Orientation, 1)
    return code if code in TURNS else 1


def turned(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """H×W or H×W×C pixels as stored, turned upright."""
    swap, reverse_x, reverse_y = TURNS[orientation]
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return pixels[:: -1 if reverse_y else 1, :: -1 if reverse_x else 1].copy()


def upright(picture: Image.Image, mode: str | None = None) -> tuple[np.ndarray, int]:
    """The pixels as a viewer shows them, and the EXIF orientation that they were stored in.

    Pillow's `exif_transpose` also rewrites the metadata, and fails on a malformed tag.
    """
    stored = _orientation(picture)
    picture.load()  # this turns a TIFF, and clears its tag
    pixels = np.asarray(picture.convert(mode) if mode else picture)
    return turned(pixels, _orientation(picture)), stored


def label_orientation(
    orientation: int,
    size: tuple[int, int],
    label_size: tuple[int, int] | None,
    drawn_on: DrawnOn,
    image: Path,
) -> int:
    """How to turn labels so that they fit an upright image of `size`."""
    if orientation == 1 or drawn_on:
        return orientation if drawn_on == "stored" else 1
    if TURNS[orientation][0] and label_size and size[0] != size[1]:
        return orientation if label_size == size[::-1] else 1
    raise InputError(
        f"{image}: EXIF turns it, and nothing shows which way up it was labelled. In dataset.yaml, "
        "write `exif: upright` if your tool showed it as a viewer does, or else `exif: stored`."
    )


def _is_narrow(deep: np.ndarray) -> bool:
    """Whether 16-bit pixels would lose most of their contrast with their low byte."""
    widened = not (deep % 257).any()  # from 8 bits, so nothing is lost
    return not widened and 0 < int(np.ptp(deep)) < _NARROW_RANGE


def _is_drawn_in_alpha(picture: Image.Image) -> bool:
    """As a sketch may be: all of it is one colour, and only its opacity varies."""
    if not picture.has_transparency_data:
        return False
    *colours, alpha = (band.getextrema() for band in picture.convert("RGBA").split())
    return all(extrema[0] == extrema[1] for extrema in colours) and alpha[0] != alpha[1]


def read_oriented(path: Path) -> tuple[Tensor, int]:
    """What `read_image` gives, and the EXIF orientation that it was stored in."""
    with opened_picture(path) as picture:
        deep_pgm = (picture.format, picture.mode) == ("PPM", "I")
        deep_grey = picture.mode.startswith("I;16") or deep_pgm
        if picture.mode in ("I", "F") and not deep_grey:
            raise InputError(
                f"{path}: signed or 32-bit pixels have no fixed white. Save it with 8 or 16 bits."
            )
        deep_colour = has_deep_colour(picture)
        pixels, orientation = upright(picture, None if deep_grey else "RGB")
        if not deep_grey and _is_drawn_in_alpha(picture):
            raise InputError(
                f"{path}: only its transparency varies, so it would be read as blank. Save it on "
                "a background."
            )
    # Stretching each image by its own range would give one level different greys, and turn
    # night into day.
    if (deep_grey and _is_narrow(pixels)) or (deep_colour and np.ptp(pixels) < _NARROW_RANGE >> 8):
        raise InputError(
            f"{path}: its values fill under a quarter of their 16 bits, so it would be read as "
            "nearly flat. Scale it to 8 bits, with the same black and white for all your images."
        )
    if deep_grey:  # Pillow's own conversion would clip at 255
        pixels = (pixels >> 8).astype(np.uint8)[..., None].repeat(3, 2)
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous(), orientation


def read_image(path: Path | str) -> Tensor:
    """3×H×W uint8 RGB, turned upright as an image viewer shows it."""
    return read_oriented(Path(path))[0]
