"""Reading and writing video, a frame at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import torch
from torch import Tensor

from poda_nb.data.images import MAX_PIXELS
from poda_nb.errors import InputError

VIDEO_SUFFIXES = (".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi")
# FFmpeg also knows playlists, which would open other files and addresses.
_CONTAINERS = {"format_whitelist": "mov,matroska,avi"}
_TICK = Fraction(1, 90_000)


def read_video(path: Path) -> Iterator[tuple[Tensor, float]]:
    """Each frame, upright and as 3×H×W uint8 RGB, with its time in seconds."""
    try:
        with av.open(path.absolute(), options=_CONTAINERS) as container:
            if not container.streams.video:
                raise InputError(f"{path}: it holds no video.")
            stream = container.streams.video[0]
            if stream.width * stream.height > MAX_PIXELS:
                raise InputError(f"{path}: the limit is {MAX_PIXELS:,} pixels a frame.")
            interval, seconds = 1 / float(stream.guessed_rate or 25), None
            for frame in container.decode(stream):
                # Some containers give no times, or give them out of order.
                earliest = 0.0 if seconds is None else seconds + interval / 100
                stated = frame.time or 0.0
                seconds = stated if stated >= earliest else (seconds or 0.0) + interval
                pixels = torch.from_numpy(frame.to_ndarray(format="rgb24")).permute(2, 0, 1)
                yield pixels.rot90(round(frame.rotation / 90), (1, 2)).contiguous(), seconds
            if seconds is None:
                raise InputError(f"{path}: it holds no frames.")
    except av.FFmpegError as failure:
        raise InputError(f"{path}: damaged, or not a video ({failure.strerror}).") from None


@contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Tensor, float], None]]:
    """Yield a function that adds a frame at a time in seconds to an H.264 MP4."""
    with av.open(path.absolute(), "w", format="mp4") as container:
        stream = container.add_stream("libx264")
        stream.pix_fmt, stream.codec_context.time_base = "yuv420p", _TICK

        def add(image: Tensor, seconds: float) -> None:
            if not stream.codec_context.is_open:
                # Players need even sides; the encoder stretches an odd one by a pixel.
                stream.height, stream.width = (side + side % 2 for side in image.shape[1:])
            frame = av.VideoFrame.from_ndarray(image.permute(1, 2, 0).contiguous().numpy(), "rgb24")
            frame.pts, frame.time_base = round(seconds / _TICK), _TICK
            container.mux(stream.encode(frame))

        yield add
        container.mux(stream.encode())
