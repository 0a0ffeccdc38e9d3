"""Finding and reading photographs, however they were saved."""

import os
import unicodedata
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from PIL import ExifTags, Image, UnidentifiedImageError
from torch import Tensor

from poda_nb.errors import InputError

MAX_PIXELS = 64_000_000  # an 8K frame has 33 million
MAX_FOLDER_DEPTH = 8
IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
# Pillow also knows formats, such as PostScript, that are programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_STRAYS = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")


def is_stray(name: str) -> bool:
    """Whether an operating system, not the user, put this in the folder."""
    return name.startswith(".") or name.lower() in _STRAYS


def frame_name(path: Path, folder: Path) -> str:
    """The path under `folder` without its suffix. macOS stores accents in another form."""
    return unicodedata.normalize("NFC", path.relative_to(folder).with_suffix("").as_posix())


def _walk(folder: Path, depth: int) -> Iterator[Path]:
    if depth > MAX_FOLDER_DEPTH:
        raise InputError(f"{folder} is nested more than {MAX_FOLDER_DEPTH} folders deep.")
    for entry in list(os.scandir(folder)):
        if not is_stray(entry.name):
            yield from _walk(Path(entry), depth + 1) if entry.is_dir() else [Path(entry)]


def list_files(folder: Path, suffixes: Collection[str] | None = None) -> list[Path]:
    """The user's files in `folder` and below it, sorted by name."""
    try:
        found = [p for p in _walk(folder, 0) if suffixes is None or p.suffix.lower() in suffixes]
    except OSError as failure:
        raise InputError(f"{failure.filename} cannot be listed: {failure.strerror}.") from None
    return sorted(found, key=lambda path: (frame_name(path, folder), path.suffix))


def list_images(folder: Path | str) -> list[Path]:
    return list_files(Path(folder), IMAGE_SUFFIXES)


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
            yield picture
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(f"{path}: it is too large; {limit}.") from None
    except UnidentifiedImageError:
        raise InputError(f"{path}: not a readable JPEG, PNG, WebP, TIFF or BMP image.") from None
    except (OSError, SyntaxError, ValueError) as failure:
        raise InputError(f"{path}: damaged or unreadable ({failure}).") from None


def exif_orientation(path: Path) -> int:
    """1 for a picture that is stored upright, else EXIF's code for how to turn it."""
    with opened_picture(path) as picture:
        return picture.getexif().get(ExifTags.Base.Orientation, 1)


def upright(picture: Image.Image) -> Image.Image:
    """Pillow's `exif_transpose` also rewrites the metadata, and fails on a malformed tag."""
    picture.load()  # this turns a TIFF, and clears its tag
    turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    return picture if turn is None else picture.transpose(turn)


def read_image(path: Path | str) -> Tensor:
    """3×H×W uint8 RGB, turned upright as an image viewer shows it."""
    with opened_picture(Path(path)) as picture:
        if picture.mode in ("I", "F"):
            raise InputError(
                f"{path}: signed or 32-bit pixels have no fixed white. Save it with 8 or 16 bits."
            )
        picture = upright(picture)
        if picture.mode.startswith("I;16"):
            # Pillow's own conversion would clip at 255, not scale.
            pixels = (np.asarray(picture) >> 8).astype(np.uint8)[..., None].repeat(3, 2)
        else:
            pixels = np.array(picture.convert("RGB"))
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous()
