"""The names of the data sets, and telling a name from a folder."""

import os
from pathlib import Path

from poda_nb.errors import InputError, unknown

DATASETS = (
    *("streets", "camvid", "dawn", "cityscapes", "foggy-cityscapes", "acdc", "gta5", "synthia"),
    *("dark-zurich", "nighttime-driving", "nightcity", "bdd100k", "diverse-weather", "dense"),
    *("cub", "cub-paintings", "colored-mnist", "colored-mnist-full"),
)


def name_or_folder(value: object) -> str:
    """A name as it is, or a folder as an absolute path. A name wins: `./camvid` is the folder."""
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
