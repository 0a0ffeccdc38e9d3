"""The street-scene sets that share Cityscapes' classes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from poda_nb.data.boxes import Boxes
from poda_nb.data.frames import FileFrame
from poda_nb.data.legend import Legend
from poda_nb.data.masks import Mask
from poda_nb.data.published import (
    Frames,
    Layout,
    Published,
    Step,
    annotated,
    class_indices,
    coco_file,
    label_files,
    listed_in,
    roles,
)
from poda_nb.data.published import street_labels as street
from poda_nb.data.split import BONNET_ROWS

_ACDC_CONDITIONS = ("night", "snow", "rain", "fog")
_ADVERSE = {condition: f"acdc/{condition}-val" for condition in _ACDC_CONDITIONS} | {
    "nighttime-driving": "nighttime-driving/test",
    "nightcity": "nightcity/test",
    "dark-zurich": "dark-zurich/night-val",
    "adverse": "acdc/all-val",
}
_UNLABELLED_ADVERSE = {condition: f"acdc/{condition}-train" for condition in _ACDC_CONDITIONS} | {
    "nightcity": "nightcity/train",
    "dark-zurich": "dark-zurich/night-train",
    "adverse": "acdc/all-train",
}
_NON_COMMERCIAL = "Non-commercial use, under the licence that comes with the download."
_UNSTATED = "We found no licence text. Ask its authors before any use but research."

_street_roles = partial(roles, colours=street.COLOURS)
# Cityscapes has rectification artefacts above and a bonnet below. Instance-Warp's configs drop
# the same rows, 15 and 120 of 512, from ACDC and Dark Zurich too.
_bonnet_roles = partial(_street_roles, unreliable_rows=BONNET_ROWS)
# For a synthetic set that trains on every frame, so that its own score is on frames it has seen.
_to_cityscapes = partial(
    _street_roles,
    targets={"real": "cityscapes/val"},
    unlabelled={"real": "cityscapes/train"},
    target_tune="cityscapes/train",
    source_test="train-sample",
)


def _masked(
    images: str,
    masks: str,
    count: int,
    legend: Legend = street.LABEL_IDS,
    kind: Callable[..., Mask] = Mask,
) -> Layout:
    read = partial(label_files, masks, partial(kind, legend=legend))
    return Layout(images, count, ("masks",), (read,))


def _with_boxes(layout: Layout, step: Step) -> Layout:
    """A split of its own, so that segmentation neither needs nor reads the boxes."""
    return replace(layout, labels=("masks", "boxes"), steps=(*layout.steps, step), optional=True)


def _every_twentieth(root: Path, frames: Frames) -> Frames:
    return frames[::20]


def _whole_and_sample(layout: Layout) -> dict[str, Layout]:
    count, steps = len(range(0, layout.count, 20)), (*layout.steps, _every_twentieth)
    return {"train": layout, "train-sample": replace(layout, count=count, steps=steps)}


def _cityscapes(images: str) -> dict[str, Layout]:
    layouts = {}
    for split, count in (("train", 2975), ("val", 500)):
        labels = f"gtFine/{split}/*_gtFine_"
        layouts[split] = _masked(images.format(split), f"{labels}labelIds.png", count)
        boxes = partial(label_files, f"{labels}instanceIds.png", street.Instances)
        layouts[f"{split}-boxes"] = _with_boxes(layouts[split], boxes)
    return layouts


CITYSCAPES = Published(
    "Cordts and others (CVPR 2016)",
    _NON_COMMERCIAL,
    "leftImg8bit_trainvaltest.zip and gtFine_trainvaltest.zip from cityscapes-dataset.com",
    street.CLASSES,
    _cityscapes("leftImg8bit/{}/*_leftImg8bit"),
    _bonnet_roles(
        targets=_ADVERSE | {"game": "gta5/val", "foggy-cityscapes": "foggy-cityscapes/val"},
        unlabelled=_UNLABELLED_ADVERSE
        | {"game": "gta5/train", "foggy-cityscapes": "foggy-cityscapes/train"},
        target_tune="acdc/night-train",
    ),
)
FOGGY_CITYSCAPES = Published(
    "Sakaridis, Dai and Van Gool (IJCV 2018)",
    _NON_COMMERCIAL,
    "leftImg8bit_trainvaltest_foggy.zip and gtFine_trainvaltest.zip from cityscapes-dataset.com",
    street.CLASSES,
    _cityscapes("leftImg8bit_foggy/{}/*_leftImg8bit_foggy_beta_0.02"),
    _bonnet_roles(),
    simulated=True,
    shared_folder="cityscapes",
)


def _anonymised(folder: str, count: int) -> Layout:
    masks = f"gt/{folder}/*_gt_labelTrainIds.png"
    return _masked(f"rgb_anon/{folder}/*_rgb_anon", masks, count, street.TRAIN_IDS)


def _acdc() -> dict[str, Layout | list[Layout]]:
    boxes = partial(Boxes, indices=class_indices(street.CLASSES, {}), forgiving=True)
    each = {}
    for condition in _ACDC_CONDITIONS:
        for split, count in (("train", 400), ("val", 106 if condition == "night" else 100)):
            name = f"{condition}-{split}"
            file = f"gt_detection/{condition}/instancesonly_{condition}_{split}_gt_detection.json"
            each[name] = _anonymised(f"{condition}/{split}", count)
            each[f"{name}-boxes"] = _with_boxes(each[name], partial(coco_file, file, boxes))
    together = {
        f"all-{split}": [each[f"{condition}-{split}"] for condition in _ACDC_CONDITIONS]
        for split in ("train", "train-boxes", "val", "val-boxes")
    }
    return {**each, **together}


ACDC = Published(
    "Sakaridis, Dai and Van Gool (ICCV 2021)",
    _NON_COMMERCIAL,
    "rgb_anon_trainvaltest.zip, gt_trainval.zip and, for boxes, gt_detection_trainval.zip "
    "from acdc.vision.ee.ethz.ch",
    street.CLASSES,
    _acdc(),
    _bonnet_roles(
        targets={condition: f"{condition}-val" for condition in _ACDC_CONDITIONS},
        unlabelled={condition: f"{condition}-train" for condition in ("snow", "rain", "fog")},
        source_train="night-train",
        source_test="night-val",
    ),
)

_BLANK_GTA5_FRAMES = ("15188", "17705")
_MISFIT_GTA5_MASKS = frozenset(map(str, range(20801, 20861)))


def _gta5_mask(path: Path) -> Mask:
    kind = street.StretchedMask if path.stem in _MISFIT_GTA5_MASKS else Mask
    return kind(path, legend=street.LABEL_IDS)


def _not_blank(root: Path, frames: Frames) -> Iterator[FileFrame]:
    return (frame for frame in frames if frame.name not in _BLANK_GTA5_FRAMES)


def _centre_crops(root: Path, frames: Frames) -> Iterator[FileFrame]:
    return (annotated(frame, street.CentreCrop(1046, 1914)) for frame in frames)


def _gta5(count: int, choose: Step, *then: Step) -> Layout:
    read = partial(label_files, "labels/*.png", _gta5_mask)
    return Layout("images/*", count, ("masks",), (choose, read, *then))


_EVERY_GTA5_FRAME = _gta5(24_966 - len(_BLANK_GTA5_FRAMES), _not_blank)
GTA5 = Published(
    "Richter, Vineet, Roth and Koltun (ECCV 2016)",
    "Research and education only; see its download page.",
    "the ten image and ten label archives from download.visinf.tu-darmstadt.de/data/from_games",
    street.CLASSES,
    {
        "train": _gta5(12_382, partial(listed_in, "gtav_split_train.txt")),
        "val": _gta5(1000, partial(listed_in, "gtav_split_val.txt"), _centre_crops),
        "all": _EVERY_GTA5_FRAME,
    },
    _street_roles(
        targets=_ADVERSE | {"real": "cityscapes/val"},
        unlabelled=_UNLABELLED_ADVERSE | {"real": "cityscapes/train"},
        target_tune="acdc/night-train",
    ),
    simulated=True,
    # PØDA's own splits.
    lists_url="https://raw.githubusercontent.com/astra-vision/PODA/"
    "38c917c42a56e324aff9c9350b41b97d78db5e77/datasets/gta5_list/",
    lists={
        "gtav_split_train.txt": "6dba7d7f10274a279a61b0439b88d66d018688f76918722fe31e7ab37a68ccb7",
        "gtav_split_val.txt": "74e666bf488ef3596dbc2f5e2b0744f0aa9de90ecc852effd2ddf45803c72502",
    },
)
ALL_OF_GTA5 = replace(
    GTA5,
    layouts=_whole_and_sample(_EVERY_GTA5_FRAME),
    roles=_to_cityscapes(),
    shared_folder="gta5",
    shared_script=True,
)
SYNTHIA = Published(
    "Ros, Sellart, Materzynska, Vázquez and López (CVPR 2016)",
    _NON_COMMERCIAL,
    "SYNTHIA-RAND-CITYSCAPES from synthia-dataset.net",
    street.CLASSES,
    _whole_and_sample(
        _masked("RGB/*", "GT/LABELS/*.png", 9400, street.SYNTHIA_IDS, street.SynthiaMask)
    ),
    _to_cityscapes(
        scored_classes=tuple(c for c in street.CLASSES if c not in ("terrain", "truck", "train"))
    ),
    simulated=True,
)
DARK_ZURICH = Published(
    "Sakaridis, Dai and Van Gool (ICCV 2019)",
    _NON_COMMERCIAL,
    "Dark_Zurich_val_anon.zip and, for unlabelled frames, Dark_Zurich_train_anon.zip from "
    "trace.ethz.ch/publications/2019/GCMA_UIoU",
    street.CLASSES,
    {
        "night-val": _anonymised("val/night", 50),
        "night-train": Layout("rgb_anon/train/night/*_rgb_anon", 2416),
    },
    _bonnet_roles(
        targets={"night": "night-val"}, target_tune="night-train", source_test="night-val"
    ),
)
NIGHTTIME_DRIVING = Published(
    "Dai and Van Gool (ITSC 2018)",
    _UNSTATED,
    "data.vision.ee.ethz.ch/daid/NighttimeDriving/NighttimeDrivingTest.zip",
    street.CLASSES,
    {
        "test": _masked(
            "leftImg8bit/test/*_leftImg8bit",
            "gtCoarse_daytime_trainvaltest/test/*_gtCoarse_labelTrainIds.png",
            50,
            street.TRAIN_IDS,
        )
    },
    _street_roles(source_test="test"),
)


def _nightcity(split: str, count: int) -> Layout:
    masks = f"label/{split}/*_labelIds.png"
    return _masked(f"images/{split}/*", masks, count, kind=street.StretchedMask)


NIGHTCITY = Published(
    "Tan and others (IEEE Transactions on Image Processing, 2021)",
    _UNSTATED,
    "NightCity-images and NightCity-label from the paper's project page",
    street.CLASSES,
    {"train": _nightcity("train", 2998), "test": _nightcity("val", 1299)},
    _street_roles(source_test="test"),
)
