"""The street-scene sets that share Cityscapes' classes."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from poda_nb.data.boxes import Boxes
from poda_nb.data.legend import Legend
from poda_nb.data.masks import Mask
from poda_nb.data.published import steps
from poda_nb.data.published import street_labels as street
from poda_nb.data.published.description import Layout, Published, Step

# PØDA's own GTA5 splits. They are downloaded, not shipped.
GTA5_LISTS_URL = (
    "https://raw.githubusercontent.com/astra-vision/PODA/"
    "38c917c42a56e324aff9c9350b41b97d78db5e77/datasets/gta5_list/"
)
GTA5_LISTS = {
    "gtav_split_train.txt": "6dba7d7f10274a279a61b0439b88d66d018688f76918722fe31e7ab37a68ccb7",
    "gtav_split_val.txt": "74e666bf488ef3596dbc2f5e2b0744f0aa9de90ecc852effd2ddf45803c72502",
}
# The first two are blank, and the rest differ in size from their masks.
_BAD_GTA5_FRAMES = frozenset(map(str, (15188, 17705, *range(20801, 20861))))
_ACDC_CONDITIONS = ("night", "snow", "rain", "fog")
_ADVERSE = {condition: f"acdc/{condition}-val" for condition in _ACDC_CONDITIONS} | {
    "nighttime-driving": "nighttime-driving/test",
    "nightcity": "nightcity/test",
    "dark-zurich": "dark-zurich/night-val",
    "adverse": "acdc/all-val",
}
_NON_COMMERCIAL = "Non-commercial use, under the licence that comes with the download."
_UNSTATED = "We found no licence text. Ask its authors before any use but research."
_street_set = partial(Published, classes=street.CLASSES, colours=street.COLOURS)


def _masked(
    images: str,
    masks: str,
    count: int,
    legend: Legend = street.LABEL_IDS,
    kind: Callable[..., Mask] = Mask,
    choose: tuple[Step, ...] = (),
) -> Layout:
    read = partial(steps.label_files, masks, partial(kind, legend=legend))
    return Layout(images, count, ("masks",), (*choose, read))


def _with_boxes(layout: Layout, step: Step) -> Layout:
    """A split of its own, so that segmentation neither needs nor reads the boxes."""
    return replace(layout, labels=("masks", "boxes"), steps=(*layout.steps, step), optional=True)


def _cityscapes(images: str) -> dict[str, Layout]:
    layouts = {}
    for split, count in (("train", 2975), ("val", 500)):
        labels = f"gtFine/{split}/*_gtFine_"
        layouts[split] = _masked(images.format(split), f"{labels}labelIds.png", count)
        boxes = partial(steps.label_files, f"{labels}instanceIds.png", street.Instances)
        layouts[f"{split}-boxes"] = _with_boxes(layouts[split], boxes)
    return layouts


def _anonymised(folder: str, count: int) -> Layout:
    masks = f"gt/{folder}/*_gt_labelTrainIds.png"
    return _masked(f"rgb_anon/{folder}/*_rgb_anon", masks, count, street.TRAIN_IDS)


def _acdc(condition: str, split: str) -> dict[str, Layout]:
    count = 400 if split == "train" else 106 if condition == "night" else 100
    layout = _anonymised(f"{condition}/{split}", count)
    file = f"gt_detection/{condition}/instancesonly_{condition}_{split}_gt_detection.json"
    boxes = partial(Boxes, indices=steps.class_indices(street.CLASSES, {}), forgiving=True)
    with_boxes = _with_boxes(layout, partial(steps.coco_file, file, boxes))
    return {f"{condition}-{split}": layout, f"{condition}-{split}-boxes": with_boxes}


def _gta5(count: int, choose: Step, *then: Step) -> Layout:
    layout = _masked("images/*", "labels/*.png", count, choose=(choose,))
    return replace(layout, steps=(*layout.steps, *then))


def _nightcity(split: str, count: int) -> Layout:
    masks = f"label/{split}/*_labelIds.png"
    return _masked(f"images/{split}/*", masks, count, kind=street.StretchedMask)


SETS = (
    _street_set(
        "cityscapes",
        "Cordts and others (CVPR 2016)",
        _NON_COMMERCIAL,
        "leftImg8bit_trainvaltest.zip and gtFine_trainvaltest.zip from cityscapes-dataset.com",
        layouts=_cityscapes("leftImg8bit/{}/*_leftImg8bit"),
        targets=_ADVERSE | {"game": "gta5/val", "foggy-cityscapes": "foggy-cityscapes/val"},
        target_tune="acdc/night-train",
    ),
    _street_set(
        "foggy-cityscapes",
        "Sakaridis, Dai and Van Gool (IJCV 2018)",
        _NON_COMMERCIAL,
        "leftImg8bit_trainvaltest_foggy.zip and gtFine_trainvaltest.zip from "
        "cityscapes-dataset.com",
        layouts=_cityscapes("leftImg8bit_foggy/{}/*_leftImg8bit_foggy_beta_0.02"),
        shared_folder="cityscapes",
        simulated=True,
    ),
    _street_set(
        "acdc",
        "Sakaridis, Dai and Van Gool (ICCV 2021)",
        _NON_COMMERCIAL,
        "rgb_anon_trainvaltest.zip, gt_trainval.zip and, for boxes, gt_detection_trainval.zip "
        "from acdc.vision.ee.ethz.ch",
        layouts={
            name: layout
            for condition in _ACDC_CONDITIONS
            for split in ("train", "val")
            for name, layout in _acdc(condition, split).items()
        }
        | {"all-train": _anonymised("*/train", 1600), "all-val": _anonymised("*/val", 406)},
        targets={condition: f"{condition}-val" for condition in _ACDC_CONDITIONS},
        source_train="night-train",
        source_test="night-val",
    ),
    _street_set(
        "gta5",
        "Richter, Vineet, Roth and Koltun (ECCV 2016)",
        "Research and education only; see its download page.",
        "the ten image and ten label archives from download.visinf.tu-darmstadt.de/data/from_games",
        layouts={
            "train": _gta5(12_382, partial(steps.listed_in, "gtav_split_train.txt")),
            "val": _gta5(
                1000,
                partial(steps.listed_in, "gtav_split_val.txt"),
                partial(steps.for_every_frame, street.CentreCrop(1046, 1914)),
            ),
            "all": _gta5(24_966 - len(_BAD_GTA5_FRAMES), partial(steps.without, _BAD_GTA5_FRAMES)),
        },
        targets=_ADVERSE | {"real": "cityscapes/val"},
        target_tune="acdc/night-train",
        simulated=True,
    ),
    _street_set(
        "synthia",
        "Ros, Sellart, Materzynska, Vázquez and López (CVPR 2016)",
        _NON_COMMERCIAL,
        "SYNTHIA-RAND-CITYSCAPES from synthia-dataset.net",
        layouts={
            "train": _masked(
                "RGB/*", "GT/LABELS/*.png", 9400, street.SYNTHIA_IDS, street.SynthiaMask
            )
        },
        targets={"real": "cityscapes/val"},
        simulated=True,
    ),
    _street_set(
        "dark-zurich",
        "Sakaridis, Dai and Van Gool (ICCV 2019)",
        _NON_COMMERCIAL,
        "Dark_Zurich_val_anon.zip and, for unlabelled frames, Dark_Zurich_train_anon.zip from "
        "trace.ethz.ch/publications/2019/GCMA_UIoU",
        layouts={
            "night-val": _anonymised("val/night", 50),
            "night-train": Layout("rgb_anon/train/night/*_rgb_anon", 2416),
        },
        targets={"night": "night-val"},
        target_tune="night-train",
        source_test="night-val",
    ),
    _street_set(
        "nighttime-driving",
        "Dai and Van Gool (ITSC 2018)",
        _UNSTATED,
        "data.vision.ee.ethz.ch/daid/NighttimeDriving/NighttimeDrivingTest.zip",
        layouts={
            "test": _masked(
                "leftImg8bit/test/*_leftImg8bit",
                "gtCoarse_daytime_trainvaltest/test/*_gtCoarse_labelTrainIds.png",
                50,
                street.TRAIN_IDS,
            )
        },
        source_test="test",
    ),
    _street_set(
        "nightcity",
        "Tan and others (IEEE Transactions on Image Processing, 2021)",
        _UNSTATED,
        "NightCity-images and NightCity-label from the paper's project page",
        layouts={"train": _nightcity("train", 2998), "test": _nightcity("val", 1299)},
        source_test="test",
    ),
)
