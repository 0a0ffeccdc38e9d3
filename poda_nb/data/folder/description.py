"""Where a folder keeps its images and labels. Users state it in `dataset.yaml`."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from poda_nb.data.class_list import read_text
from poda_nb.data.images import DrawnOn
from poda_nb.data.split import Dataset, Split
from poda_nb.errors import InputError, printable, unknown

DESCRIPTION_FILE = "dataset.yaml"
DESCRIPTION_FILES = (DESCRIPTION_FILE, "dataset.yml")
WHOLE_FOLDER = "all"
_ROLES = {
    "train": {"train", "training", "trainval"},
    "val": {"val", "valid", "validation", "eval", "evaluation"},
    "test": {"test", "testing"},
    "target": {"target"},
}


def role(name: str) -> str | None:
    """What a split's name says that it is for: `train2017` and `seg_train` are for training."""
    words = set(re.findall("[a-z]+", name.lower()))
    return next((use for use, names in _ROLES.items() if names & words), None)


def by_roles(
    name: str, splits: Mapping[str, Split], train: str | None = None, test: str | None = None
) -> Dataset:
    """The splits, put to the uses that their names suggest. `train` and `val` may not exist."""
    for stated in (train, test):
        if stated and stated not in splits:
            raise InputError(f"{DESCRIPTION_FILE}: {unknown('split', stated, splits)}")
    names = [split for split in splits if not split.endswith("-boxes")]
    training = [n for n in names if role(n) == "train"] or [n for n in names if n == WHOLE_FOLDER]
    train = train or (training[0] if len(training) == 1 else "train")
    labelled = [split for split in names if splits[split].labels and split != train]
    scoring = (n for use in ("val", "test") for n in sorted(labelled, key=len) if role(n) == use)
    test = test or next(scoring, "val")
    tune = next((split for split in names if role(split) == "target"), None)
    targets = {split: split for split in labelled if split not in (test, tune)}
    return Dataset(name, splits, targets, tune, train, test)


def _as_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _plain_path(text: object) -> object:
    if not isinstance(text, str):
        return text
    folder, _, name = text.replace("\\", "/").rpartition("/")
    if "*" in folder or name.count("*") > 1:
        raise ValueError("a pattern has one *, after the last /. It covers sub-folders too")
    return text.replace("\\", "/")


OneOrMore = BeforeValidator(_as_list)
Text = Annotated[str, Field(pattern=r"^[^\x00]+$")]
# A folder, a file, or a pattern such as `masks/*_mask.png`, whose * is a frame's name.
Place = Annotated[Text, BeforeValidator(_plain_path)]


class Part(BaseModel):
    """One folder of images with its labels. A split is one part or several."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    images: Place
    masks: Place | None = None
    boxes: Place | None = None  # a COCO file, or VOC's or YOLO's file for each frame
    frames: Place | None = None  # a text file that chooses among the images
    class_folders: bool = False


Splits = dict[str, list[Part]]


class Description(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    splits: dict[
        Annotated[str, Field(pattern="^[^/]+$")],
        Annotated[list[Part], OneOrMore, Field(min_length=1)],
    ] = {}
    train_on: Text | None = None
    score_on: Text | None = None
    classes: Text | list[str] | dict[str, str] | None = None
    ignore: Annotated[list[Text], OneOrMore] = []
    palettes: Literal["indices", "colours"] | None = None
    exif: DrawnOn = None
    missing_labels: Literal["refuse", "empty", "skip"] | None = None
    missing_images: Literal["refuse", "skip"] = "refuse"
    skip: Annotated[list[Text], OneOrMore] = []


class _TextLoader(yaml.BaseLoader):
    """Every value stays text, so a class can be called `no` or `010`, and no tag runs code."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys that have a value."""
    try:
        content = yaml.load(read_text(path).replace("\xa0", " "), _TextLoader) or {}
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(
            f"{path}, line {line}: {error.problem}. Indent with spaces, and put text that starts "
            "with * or # in quotes."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}.") from None
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold lines of the form `key: value`.")
    return {key: value for key, value in content.items() if value not in ("null", "~")}


def validated(content: Mapping[str, Any], path: Path) -> Description:
    try:
        return Description(**content)
    except ValidationError as failure:
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    keys = [str(key) for key in error["loc"]]
    if error["type"] == "extra_forbidden":
        known = (Description if len(keys) == 1 else Part).model_fields
        raise InputError(f"{path}: {unknown('key', keys[-1], known)}")
    problem = error["msg"]
    if error["input"] == "":
        problem = "it has no value. A colour needs quotes, as # starts a comment"
    elif keys[0] == "classes":
        keys, problem = keys[:1], "give a list of names, `id: name` lines or a file's name"
    elif error["type"] == "model_type":
        problem = "it needs an indented line `images: FOLDER`"
    raise InputError(f"{path}: {'.'.join(key for key in keys if key != '0')}: {problem}.")


def ambiguity(cause: str, *choices: Mapping[str, Any]) -> InputError:
    """A refusal that shows each way to settle it, as lines for `dataset.yaml`."""
    blocks = [
        yaml.safe_dump(dict(choice), sort_keys=False, allow_unicode=True, width=1000)
        for choice in choices
    ]
    lines = "\nor:\n\n".join(blocks).rstrip()
    return InputError(printable(f"{cause} Write in {DESCRIPTION_FILE}:\n\n{lines}"))


def as_lines(splits: Splits) -> dict[str, Any]:
    dumped = {
        name: [part.model_dump(exclude_defaults=True) for part in parts]
        for name, parts in splits.items()
    }
    return {"splits": {name: p[0] if len(p) == 1 else p for name, p in dumped.items()}}
