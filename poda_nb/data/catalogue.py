"""The registry of data sets, and opening one by name or folder.

Importing this does not import PyTorch, and opening a named set reads none of its files.
"""

import os
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from poda_nb.errors import InputError, unknown
from poda_nb.locations import data_folder

if TYPE_CHECKING:
    from poda_nb.data.split import Dataset, Labels, Split

# Each name, and where its opener lives. An opener takes that name and the data folder.
DATASETS = {
    "streets": "poda_nb.data.streets:open_streets",
    "camvid": "poda_nb.data.camvid:open_camvid",
    "dawn": "poda_nb.data.published.detection:DAWN",
    "mfnet": "poda_nb.data.mfnet:MFNET",
    "msrs": "poda_nb.data.msrs:MSRS",
    "pacs": "poda_nb.data.pacs:PACS",
    "cityscapes": "poda_nb.data.published.segmentation:CITYSCAPES",
    "foggy-cityscapes": "poda_nb.data.published.segmentation:FOGGY_CITYSCAPES",
    "acdc": "poda_nb.data.published.segmentation:ACDC",
    "gta5": "poda_nb.data.published.segmentation:GTA5",
    "gta5-all": "poda_nb.data.published.segmentation:ALL_OF_GTA5",
    "synthia": "poda_nb.data.published.segmentation:SYNTHIA",
    "dark-zurich": "poda_nb.data.published.segmentation:DARK_ZURICH",
    "nighttime-driving": "poda_nb.data.published.segmentation:NIGHTTIME_DRIVING",
    "nightcity": "poda_nb.data.published.segmentation:NIGHTCITY",
    "bdd100k": "poda_nb.data.published.detection:BDD100K",
    "bdd100k-clear": "poda_nb.data.published.detection:CLEAR_BDD100K",
    "diverse-weather": "poda_nb.data.published.detection:DIVERSE_WEATHER",
    "dense": "poda_nb.data.published.detection:DENSE",
    "cub": "poda_nb.data.published.classification:CUB",
    "cub-paintings": "poda_nb.data.published.classification:CUB_PAINTINGS",
    "colored-mnist": "poda_nb.data.digits:open_built_in",
    "colored-mnist-full": "poda_nb.data.digits:open_downloaded",
}


def opener_of(name: str) -> Callable[[str, Path], "Dataset"]:
    return resolve_name(DATASETS[name])


def name_or_folder(value: object) -> str:
    """A name as it is, or a folder as an absolute path. `./camvid` is the folder of that name."""
    if not isinstance(value, str | Path) or value == "":
        raise InputError(f"A data set is a name or a folder; got {value!r}.")
    if value in DATASETS:
        return str(value)
    # Unlike Path's methods, these do not raise for an unknown user or an overlong name.
    folder = os.path.expanduser(value)  # noqa: PTH111
    if os.path.isdir(folder):  # noqa: PTH112
        return str(Path(folder).resolve())
    if isinstance(value, Path) or Path(value).name != value or os.path.exists(folder):  # noqa: PTH110
        raise InputError(f"The data set {Path(folder).absolute()} is not a folder.")
    raise InputError(f"{unknown('data set', value, DATASETS)} Or give the path of a folder.")


def open_dataset(wanted: str | Path) -> "Dataset":
    """A data set by its name, or the user's own by its folder."""
    name = name_or_folder(wanted)
    if name in DATASETS:
        return opener_of(name)(name, data_folder())
    from poda_nb.data.folder import open_folder

    return open_folder(Path(name))


def owner_of(dataset: "Dataset", split: str) -> "Dataset":
    """The data set that a split belongs to: `dataset`, or another, as in `streets/day-test`."""
    other = split.rpartition("/")[0]
    return open_dataset(other) if other else dataset


def find_split(dataset: "Dataset", name: str, labels: "Labels | None" = "masks") -> "Split":
    """A split of `dataset`, or of another with the same classes, as in `streets/day-test`.

    It must have `labels`, unless it is the tuning split, of which methods see only the images.
    """
    owner, split = owner_of(dataset, name), name.rpartition("/")[2]
    if labels == "boxes":  # masks can give boxes too, but annotated ones are better
        return owner[f"{split}-boxes" if f"{split}-boxes" in owner.splits else split]
    found = owner[split]
    if labels and name != dataset.target_tune:
        found.require(labels)
    borrowed_masks = owner is not dataset and labels == "masks" and found.labels
    if borrowed_masks and found.classes != dataset.classes:
        raise InputError(f"{name} does not have the classes of {dataset.name}.")
    return found
