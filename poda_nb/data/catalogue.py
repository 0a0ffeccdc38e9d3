"""Data sets by name or folder. Opening a named one reads none of its files."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path

from poda_nb.data import streets, weather
from poda_nb.data.camvid import camvid_splits
from poda_nb.data.digits import colored_mnist
from poda_nb.data.folder import open_folder
from poda_nb.data.published import PUBLISHED
from poda_nb.data.sample import STREET_CLASSES, Sample
from poda_nb.data.split import Dataset, Frame, Labels, Split
from poda_nb.errors import InputError
from poda_nb.locations import data_folder
from poda_nb.settings.datasets import DATASETS, name_or_folder

# Scene seeds. No scene is in two of these.
_TRAIN_SCENES = range(256)
_TEST_SCENES = range(10_000, 10_048)
_TUNE_SCENES = range(20_000, 20_048)
_SIMULATED = {condition: f"sim-{condition}" for condition in weather.CONDITIONS}

# Training comes back to each scene several times, and one takes about 2 MB.
_render = lru_cache(maxsize=len(_TRAIN_SCENES))(streets.render_street)


@dataclass(frozen=True)
class StreetFrame:
    seed: int
    condition: str

    def load(self) -> Sample:
        shared = _render(self.seed, self.condition)
        return replace(shared, image=shared.image.clone(), label=shared.label.clone())

    def fingerprint(self) -> str:
        return f"streets {streets.VERSION} {weather.VERSION} {self.seed} {self.condition}"


@dataclass(frozen=True)
class WeatheredFrame:
    clear: Frame
    condition: str
    seed: int

    def load(self) -> Sample:
        return weather.simulate(self.clear.load(), self.condition, self.seed)

    def fingerprint(self) -> str:
        return f"{self.clear.fingerprint()} {weather.VERSION} {self.condition} {self.seed}"


def _street_split(name: str, scenes: range, condition: str) -> Split:
    frames = tuple(StreetFrame(seed, condition) for seed in scenes)
    return Split(name, STREET_CLASSES, frames, simulated=True)


def _weathered(clear: Split, condition: str) -> Split:
    frames = tuple(WeatheredFrame(frame, condition, i) for i, frame in enumerate(clear.frames))
    return Split(f"sim-{condition}", clear.classes, frames, simulated=True)


@cache
def _streets() -> Dataset:
    splits = [
        _street_split("day-train", _TRAIN_SCENES, "day"),
        _street_split("day-test", _TEST_SCENES, "day"),
        _street_split("sim-night-tune", _TUNE_SCENES, "night"),
        _street_split("sim-fog-tune", _TUNE_SCENES, "fog"),
        *(_street_split(f"sim-{name}", _TEST_SCENES, name) for name in weather.CONDITIONS),
    ]
    return Dataset("streets", {s.name: s for s in splits}, _SIMULATED, "sim-night-tune")


@cache
def _camvid(root: Path) -> Dataset:
    real = {split.name: split for split in camvid_splits(root)}
    simulated = [_weathered(real["day-test"], name) for name in weather.CONDITIONS]
    # As Foggy Cityscapes does, this puts fog on the source frames themselves.
    simulated.append(replace(_weathered(real["day-train"], "fog"), name="sim-fog-tune"))
    targets = {"night": "dusk-test", "deep-night": "sim-night", "game": "streets/day-test"}
    splits = real | {split.name: split for split in simulated}
    return Dataset("camvid", splits, _SIMULATED | targets, "dusk-tune")


_digits = cache(colored_mnist)


def open_dataset(wanted: str | Path) -> Dataset:
    """A data set by its name, or the user's own by its folder."""
    name = name_or_folder(wanted)
    if name in PUBLISHED:
        return PUBLISHED[name].open(data_folder())
    if name not in DATASETS:
        return open_folder(Path(name))
    if name.startswith("colored-mnist"):
        return _digits(name, data_folder() if name.endswith("-full") else None)
    return _streets() if name == "streets" else _camvid(data_folder() / "camvid")


def find_split(dataset: Dataset, name: str, labels: Labels | None = "masks") -> Split:
    """A split of `dataset`, or of another with the same classes, as in `streets/day-test`.

    It must have `labels`, unless it is the tuning split, of which methods see only the images.
    """
    other, _, split = name.rpartition("/")
    owner = open_dataset(other) if other else dataset
    if labels == "boxes":  # masks can give boxes too, but annotated ones are better
        return owner[f"{split}-boxes" if f"{split}-boxes" in owner.splits else split]
    found = owner[split]
    if labels and name != dataset.target_tune:
        found.require(labels)
    if other and labels == "masks" and found.labels and found.classes != dataset.classes:
        raise InputError(f"{name} does not have the classes of {dataset.name}.")
    return found
