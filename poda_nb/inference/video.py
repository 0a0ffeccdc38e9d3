"""Finding, reading and writing video, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import torch
from av.stream import Discard, Disposition
from torch import Tensor

from poda_nb.data.images import MAX_PIXELS
from poda_nb.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi")
_UNREAD_SUFFIXES = (".mpg", ".mpeg", ".mts", ".m2ts", ".vob", ".wmv", ".flv", ".ogv", ".mxf")
# FFmpeg also knows playlists, which would open other files and addresses.
_CONTAINERS = "mov,matroska,avi"
_UNREAD_CONTAINERS = "mpeg,mpegts,asf,flv,ogg,mxf,dv,rm,nut,ivf,h264,hevc,yuv4mpegpipe"
_TICK = Fraction(1, 90_000)


class Frame(NamedTuple):
    image: Tensor  # upright, 3×H×W uint8 RGB
    seconds: float = 0.0
    pixel_aspect: Fraction = Fraction(1)  # a pixel's width over its height


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def _open(path: Path, containers: str = _CONTAINERS, **options: str) -> Any:
    return av.open(path.absolute(), options={"format_whitelist": containers} | options)


def _film(container: Any) -> Any:
    """The first video stream that is not a cover picture, if there is one."""
    streams = container.streams.video
    return next((s for s in streams if not s.disposition & Disposition.attached_pic), None)


def why_unreadable(path: Path) -> str | None:
    """The problem with a file that is a video, but has no ending that is read."""
    problem = f"{path}: a video must be an MP4, MOV, MKV, WebM or AVI file. Convert or rename it."
    if path.suffix.lower() in _UNREAD_SUFFIXES:
        return problem
    if not path.is_file():
        return None
    try:
        with _open(path, f"{_CONTAINERS},{_UNREAD_CONTAINERS}") as container:
            return problem if _film(container) else None
    except av.FFmpegError:
        return None


def _damaged(path: Path, cause: object) -> InputError:
    return InputError(
        f"{path}: it is cut short, damaged or not a video ({cause}). Copy it again, or save "
        "what is left of it as a new video."
    )


@contextmanager
def _logged_errors() -> Iterator[list[tuple[int, str, str]]]:
    level, skipped = av.logging.get_level(), av.logging.get_skip_repeated()
    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)
    try:
        with av.logging.Capture() as errors:
            yield errors
    finally:
        av.logging.set_level(level)
        av.logging.set_skip_repeated(skipped)


def _check_whole(path: Path) -> None:
    """FFmpeg reads a cut file as a shorter one, and raises no error."""
    with _logged_errors() as errors, _open(path, fflags="noparse") as container:
        if (stream := _film(container)) is None:
            raise InputError(f"{path}: it holds no video.")
        if stream.codec_context is None:
            raise InputError(f"{path}: its codec is not known. Convert it to H.264.")
        if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
            raise InputError(f"{path}: the limit is {MAX_PIXELS:,} pixels a frame.")
        # An AVI's header counts its empty packets too, which repeat a frame. Parsers drop them.
        stream.discard = Discard.none
        packets = container.demux(stream)
        found = sum(not p.is_corrupt for p in packets if p.size or p.dts is not None)
        # An MP4's header also counts the frames that an edit has hidden; its index does not.
        stated = stream.frames if container.format.name == "avi" else len(stream.index_entries)
    if found < stated:
        raise _damaged(path, f"{found:,} of its {stated:,} frames are there")
    # Matroska counts no frames. Its reader logs where the file's structure breaks off.
    for _, reader, message in errors:
        if reader.startswith("matroska"):
            raise _damaged(path, message.strip())


def _upright(frame: Any, pixel_aspect: Fraction) -> tuple[Tensor, Fraction]:
    """A display matrix shows the pixel (x, y) at (ax + cy, bx + dy), so it can also mirror."""
    image = torch.from_numpy(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist()
        if abs(b) > abs(a):
            image, pixel_aspect, a, d = image.transpose(1, 2), 1 / pixel_aspect, c, b
        image = image.flip([axis for axis, sign in ((2, a), (1, d)) if sign < 0])
    return image.contiguous(), pixel_aspect


def read_video(path: Path) -> Iterator[Frame]:
    try:
        _check_whole(path)
        with _open(path) as container:
            stream = _film(container)
            interval, seconds = 1 / float(stream.guessed_rate or 25), None
            stored = stream.sample_aspect_ratio or 1
            stored_aspect = Fraction(stored.numerator, stored.denominator)
            for number, frame in enumerate(container.decode(stream)):
                if frame.is_corrupt:
                    raise _damaged(path, f"frame {number:,} is corrupt")
                # Some containers give no times, or give them out of order.
                earliest = 0.0 if seconds is None else seconds + interval / 100
                stated = frame.time or 0.0
                seconds = stated if stated >= earliest else (seconds or 0.0) + interval
                image, pixel_aspect = _upright(frame, stored_aspect)
                yield Frame(image, seconds, pixel_aspect)
            if seconds is None:
                raise InputError(f"{path}: it holds no frames.")
    except av.FFmpegError as failure:
        raise _damaged(path, failure.strerror) from None


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Frame], None]]:
    """Yield a function that adds a frame to an H.264 MP4."""
    with av.open(path.absolute(), "w", format="mp4") as container:
        stream = container.add_stream("libx264")
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.time_base = "yuv420p", _TICK

        def add(frame: Frame) -> None:
            if not encoder.is_open:
                # Players need even sides; the encoder stretches an odd one by a pixel.
                encoder.height, encoder.width = (side + side % 2 for side in frame.image.shape[1:])
                encoder.sample_aspect_ratio = frame.pixel_aspect
            pixels = np.stack([*frame.image.numpy()], 2)
            picture = av.VideoFrame.from_ndarray(pixels, "rgb24")
            picture.pts, picture.time_base = round(frame.seconds / _TICK), _TICK
            container.mux(stream.encode(picture))

        yield add
        container.mux(stream.encode())
