"""MFNet (Ha and others, 2017): streets by day and on real nights, with masks.

Each image has a fourth channel, which is thermal and not opacity. It is dropped, as every image's
fourth channel is. The splits name their frames, so mirrored `_flip` copies are never read.
"""

from functools import partial

from poda_nb.data.legend import Legend
from poda_nb.data.masks import Mask
from poda_nb.data.published import roles
from poda_nb.data.published.pinned import (
    NO_LICENCE,
    Part,
    Pinned,
    listed_checksums,
    listed_layouts,
    listed_rows,
)
from poda_nb.data.sample import IGNORE

_URL = (
    "https://raw.githubusercontent.com/QPQQQQ/multisource/"
    "cf53b947a4d102cef0543e2d11e39ac5dff7dea6/dataset/"
)
_CLASSES = ("background", "car", "person", "bike", "kerb", "car stop", "cone")
# Guardrails (6) and bumps (8) are too rare in these frames to learn or to score.
_LEGEND = Legend(_CLASSES, {0: 0, 1: 1, 2: 2, 3: 3, 4: 4, 5: 5, 6: IGNORE, 7: 6, 8: IGNORE})
_ROWS = listed_rows("mfnet_splits.csv")

MFNET = Pinned(
    "Ha, Watanabe, Karasawa, Ushiku and Harada (IROS 2017)",
    NO_LICENCE,
    "220 frames (about 95 MB) from a third party's copy, or from its authors' ir_seg_dataset.zip, "
    "which www.mi.t.u-tokyo.ac.jp/static/projects/mil_multispectral offers",
    _CLASSES,
    listed_layouts(_ROWS, "masks", ".png", partial(Mask, legend=_LEGEND)),
    roles(
        targets={"night": "night-test"},
        target_tune="night-tune",
        source_train="day-train",
        source_test="day-test",
    ),
    parts=(
        Part("images", "images", listed_checksums(_ROWS, "image_sha256", ".png"), f"{_URL}images/"),
        Part("labels", "labels", listed_checksums(_ROWS, "label_sha256", ".png"), f"{_URL}labels/"),
    ),
)
