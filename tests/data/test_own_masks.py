import numpy as np
import pytest
from data_trees import (
    noise,
    orientation,
    paletted,
    read_class_list,
    save,
    save_deep_png,
    stripes,
    write,
)
from PIL import Image

from poda_nb.data.catalogue import open_dataset
from poda_nb.errors import InputError

ROAD, CAR, SKY, VOID = (128, 64, 128), (0, 0, 142), (70, 130, 180), (0, 0, 0)
CLASSES = "id,name,color\n3,road,#804080\n7,car,#00008E\n20,sky,#4682b4\n0,void,#000000\n"
EXPECTED = stripes(0, 1, 2, 255)


def label_of(folder, mask, classes=CLASSES, suffix="png"):
    save(folder / "images/a.png")
    save(folder / f"labels/a.{suffix}", mask)
    if classes:
        write(folder / "classes.csv", classes)
    return open_dataset(folder)["all"][0].label.numpy()


@pytest.mark.parametrize(
    "mask",
    [
        stripes(3, 7, 20, 0),
        stripes(3, 7, 20, 255),
        stripes(3, 7, 20, 65_535, dtype=np.uint16),
        np.dstack([stripes(3, 7, 20, 0)] * 3),
        stripes(ROAD, CAR, SKY, VOID),
        stripes((*ROAD, 255), (*CAR, 255), (*SKY, 255), (9, 9, 9, 0)),
        paletted(stripes(3, 7, 20, 255), [(i, 1, 2) for i in range(256)]),
        paletted(stripes(0, 3, 2, 1), [ROAD, VOID, SKY, CAR]),
        paletted(stripes(0, 1, 2, 3), [(3, 3, 3), (7, 7, 7), (20, 20, 20), (255, 255, 255)]),
    ],
    ids=[
        "index",
        "255",
        "16-bit",
        "grey-rgb",
        "colour",
        "alpha",
        "palette",
        "renumbered",
        "optimised",
    ],
)
def test_every_kind_of_mask_gives_the_same_labels(tmp_path, mask):
    assert np.array_equal(label_of(tmp_path, mask), EXPECTED)
    dataset = open_dataset(tmp_path)
    assert (dataset.classes, dataset.colours) == (("road", "car", "sky"), (ROAD, CAR, SKY))


@pytest.mark.parametrize(
    ("mask", "classes"),
    [
        (stripes(5, 1000, dtype=np.uint16), "id,name\n5,a\n1000,b"),
        (stripes(0, 255), "id,name\n0,a\n255,b"),
        (stripes(0, 255), "id,name,color\n0,a,#000000\n1,b,#ffffff"),
        (stripes(False, True, dtype=bool), "id,name\n0,a\n1,b"),
        (stripes(4, 9), None),
        (stripes(CAR, ROAD), None),
    ],
)
def test_two_classes(tmp_path, mask, classes):
    assert np.array_equal(label_of(tmp_path, mask, classes), stripes(0, 1))


def test_without_a_class_list_all_splits_share_the_classes_found(tmp_path):
    for split, ids in (("train", (2, 9, 255)), ("val", (9, 4))):
        save(tmp_path / split / "images/a.png")
        save(tmp_path / split / "labels/a.png", stripes(*ids))
    dataset = open_dataset(tmp_path)
    assert dataset.classes == ("class 2", "class 4", "class 9")
    assert np.array_equal(dataset["val"][0].label, stripes(2, 1))


@pytest.mark.parametrize(
    ("mask", "suffix", "message"),
    [
        (stripes(3, 8), "png", "outside the class list: 8"),
        (stripes(ROAD, (1, 2, 3)), "png", "outside the class list: #010203"),
        (paletted(stripes(3, 0), [(1, 2, 3), VOID, VOID, CAR]), "png", "#010203"),
        (noise(), "png", "blended"),
        (stripes(3, 7), "jpg", "JPEG blurs"),
        (stripes(3, 7, width=9), "png", "the mask is 9×18 and its image is 26×18"),
        (stripes(3, 7).T.copy(), "png", "size mismatch"),
    ],
)
def test_a_bad_mask_is_named_with_its_cause(tmp_path, mask, suffix, message):
    with pytest.raises(InputError, match=f"a.{suffix}: .*{message}"):
        label_of(tmp_path, mask, suffix=suffix)


def test_black_and_white_masks_need_a_class_list(tmp_path):
    with pytest.raises(InputError, match="only 0 and 255"):
        label_of(tmp_path, stripes(0, 255), classes=None)


def test_deep_colour_masks_are_refused_rather_than_read_as_zeros(tmp_path):
    label_of(tmp_path, stripes(3))
    save_deep_png(tmp_path / "labels/a.png", np.dstack([stripes(3, 7)] * 3))
    with pytest.raises(InputError, match="8-bit RGB"):
        open_dataset(tmp_path)["all"][0]


@pytest.mark.parametrize("code", [5, 6, 7, 8])
@pytest.mark.parametrize("drawn_on", ["stored", "upright", "tagged"])
def test_a_mask_stays_on_its_rotated_photograph(tmp_path, code, drawn_on):
    stored = noise() % 3
    save(tmp_path / "images/a.png", stored, exif=orientation(code))
    upright = open_dataset(tmp_path)["all"][0].image[0].numpy()
    mask = Image.fromarray(upright if drawn_on == "upright" else stored[..., 0])
    save(tmp_path / "labels/a.png", mask, exif=orientation(code if drawn_on == "tagged" else 1))
    assert np.array_equal(open_dataset(tmp_path)["all"][0].label, upright)


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,name,color\r\n0,forêt,#00ff00\r\n1,NA,#0000FF\r\n",
        "My classes;;\n;;\nID; Name ;Colour\n1;NA;0000ff\n;;\n0;forêt ;#00FF00\n",
        'sep=\t\nname\tnotes\tid\tcolor\n"fore\u0302t"\ta, b\t0.0\t#00ff00\nNA\t\t1\t#0000ff',
    ],
)
def test_a_class_list_from_a_spreadsheet(tmp_path, text):
    legend = read_class_list(write(tmp_path / "classes.csv", text))
    assert (legend.classes, legend.colours) == (("forêt", "NA"), ((0, 255, 0), (0, 0, 255)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0,road\n1,car", "needs the header"),
        ("id,name\n", "no classes"),
        ("id,name\n0,road\n0,car", "line 3: another class already has the id 0"),
        ("id,name\n1.000,road", "line 2: the id '1.000'"),
        ("id,name\n0,road, wet", "line 2: more cells"),
        ("id,name\n0,\x1b[31m", "printable"),
        ("id,name,color\n0,road,red", "#rrggbb"),
        ("id,name,color\n0,a,#000001\n1,b,#000001", "line 3: another class has the colour"),
        ("id,name\n" + "0,a\n" * 300_000, "1,000,000 bytes"),
    ],
    ids=range(9),
)
def test_a_bad_class_list(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_class_list(write(tmp_path / "classes.csv", text))


def test_more_classes_than_a_label_can_hold(tmp_path):
    classes = "id,name\n" + "".join(f"{i},c{i}\n" for i in range(256))
    with pytest.raises(InputError, match="256 classes"):
        label_of(tmp_path, stripes(0), classes)
