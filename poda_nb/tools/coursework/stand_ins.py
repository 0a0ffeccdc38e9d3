"""What takes the place of an earlier answer while a later one is checked.

Students can read this file. Each stand-in only calls the package, which earns no marks as an
answer. It has its answer's name and parameters, after a first that holds the student's version.
The imports wait until they are needed, because checks on tables need no PyTorch.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any


def style_of(theirs: Any, features: Any) -> tuple[Any, ...]:
    import torch

    from poda_nb.styles.pin import channel_statistics

    style = channel_statistics(features)
    # Their later code expects the shape that their own version gives.
    with suppress(Exception, SystemExit), torch.no_grad():
        if theirs(features.detach().clone())[0].ndim == features.ndim:
            return tuple(part[..., None, None].clone() for part in style)
    return style


def restyle(_: Any, features: Any, mean: Any, std: Any) -> Any:
    from poda_nb.styles.pin import pin

    return pin(features, mean.flatten(1), std.flatten(1))


def distance_to(_: Any, embeddings: Any, text: Any) -> Any:
    from torch.nn.functional import normalize

    from poda_nb.styles.mining import cosine_distance

    return cosine_distance(normalize(embeddings), normalize(text.flatten(), dim=0))


def paired_interval(_: Any, first: Any, second: Any) -> tuple[float, float, float]:
    from poda_nb.report.evidence import paired

    found = paired(first, second)
    return found.mean, found.low, found.high


def read_at(_: Any, maps: Any, x: Any, y: Any) -> Any:
    from poda_nb.warp.resample import resample

    return resample(maps, x[None], y[None])


def inverse_of(_: Any, curve: Any, length: int) -> Any:
    from poda_nb.warp.grid import Warp

    knots = curve[None]
    return Warp(knots, knots, (length, length), saliency=knots).inverse((length, length))[0][0]


def count_pixels(_: Any, predicted: Any, label: Any, count: int) -> Any:
    from poda_nb.tasks.scores import confusion_matrix

    return confusion_matrix(predicted, label, count)


_ALL = (style_of, restyle, distance_to, paired_interval, read_at, inverse_of, count_pixels)
STAND_INS: dict[str, Callable[..., Any]] = {function.__name__: function for function in _ALL}
