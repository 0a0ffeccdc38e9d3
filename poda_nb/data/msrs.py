"""MSRS (Tang and others, 2022): streets by day and on real nights, with boxes. For reporting only.

It is drawn from MFNet. The splits are its test frames without the 50 that `mfnet` has, some of
which train models and choose settings.
"""

from functools import partial

from poda_nb.data.boxes import Boxes, Drawing, read_yolo
from poda_nb.data.published import roles
from poda_nb.data.published.pinned import (
    NO_LICENCE,
    Part,
    Pinned,
    listed_checksums,
    listed_layouts,
    listed_rows,
)

_IMAGES_URL = (
    "https://raw.githubusercontent.com/Linfeng-Tang/MSRS/"
    "2052589d3a714d0285c8792e24d2db290d84b6ea/test/vi/"
)
_BOXES_URL = (
    "https://raw.githubusercontent.com/Lele-3/MSRS-detection-label/"
    "cb6ffc0a3ee64f979d79a6a0ebf666761decb16a/visible/test/"
)
_CLASSES = ("person", "bicycle", "car")
_INDICES = {str(index): index for index in range(len(_CLASSES))}
_ROWS = listed_rows("msrs_splits.csv")


class YoloBoxes(Boxes):
    def read(self) -> Drawing:
        return read_yolo(self.source)


MSRS = Pinned(
    "Tang, Yuan, Zhang, Jiang and Ma (Information Fusion, 2022), with boxes by the author of "
    "github.com/Lele-3/MSRS-detection-label",
    NO_LICENCE,
    "311 frames (about 100 MB) and their boxes from github.com/Linfeng-Tang/MSRS and that "
    "repository, or from your own archives of the two",
    _CLASSES,
    listed_layouts(_ROWS, "boxes", ".txt", partial(YoloBoxes, indices=_INDICES)),
    roles(targets={"night": "night"}, source_test="day"),
    # The same names are also used for the infrared images, and for the boxes drawn on those.
    parts=(
        Part("images", "test*/vi", listed_checksums(_ROWS, "image_sha256", ".png"), _IMAGES_URL),
        Part("labels", "visible/test", listed_checksums(_ROWS, "label_sha256", ".txt"), _BOXES_URL),
    ),
)
