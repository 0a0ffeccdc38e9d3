"""Photographs of 200 bird species, and paintings of the same species."""

from functools import partial

from poda_nb.data.published import steps
from poda_nb.data.published.description import Layout, Published

# Named by number, which both sets' folders share, so that they open without their files.
_SPECIES = tuple(f"species {number:03}" for number in range(1, 201))
_BY_FOLDER = partial(steps.numbered_folders, len(_SPECIES))


def _photographs(training: bool, count: int) -> Layout:
    choose = partial(steps.cub_half, training)
    return Layout("images/*", count, ("image classes",), (choose, _BY_FOLDER))


SETS = (
    Published(
        "cub",
        "Wah, Branson, Welinder, Perona and Belongie (2011)",
        "Non-commercial research and education; the photographers keep their copyright.",
        "CUB_200_2011.tgz from data.caltech.edu/records/65de6-vp158",
        _SPECIES,
        {"train": _photographs(True, 5994), "test": _photographs(False, 5794)},
        {"painting": "cub-paintings/test"},
        source_test="test",
    ),
    Published(
        "cub-paintings",
        "Wang, Chen, Wang, Long and Wang (CVPR 2020)",
        "We found no licence text. Ask its authors before any use but research.",
        "CUB-200-Paintings from the authors of github.com/thuml/PAN",
        _SPECIES,
        {"test": Layout("*", 3047, ("image classes",), (_BY_FOLDER,))},
        source_test="test",
    ),
)
