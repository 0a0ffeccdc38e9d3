import pickle
from itertools import product

import numpy as np
import pytest
import yaml
from data_trees import (
    HEIGHT,
    WIDTH,
    check_dataset,
    coco,
    noise,
    orientation,
    paletted,
    read_class_list,
    save,
    stripes,
    voc,
    write,
)
from PIL import Image
from pycocotools import mask as codes

import poda_nb
from poda_nb.data.catalogue import find_split, open_dataset
from poda_nb.data.objects import for_detection, object_classes
from poda_nb.errors import InputError
from poda_nb.outputs import as_cell

CAR = ("car", 3, 3, 12, 9)
LINE = "0 0.5 0.5 0.5 0.5"


def tree(root, *names):
    """Files by their endings: .jpg is a photograph, .png a mask. `{}` is each split."""
    for name, split in product(names, ("train", "val")):
        path = root / name.replace("{}", split)
        if path.suffix in (".jpg", ".png"):
            save(path, stripes(0, 1) if path.suffix == ".png" else noise())
        else:
            texts = {".xml": voc(CAR), ".txt": LINE}
            write(path, texts.get(path.suffix) or coco({1: "car"}, {"a.jpg": [(1, [1, 1, 5, 5])]}))
    return root


def outline(root):
    dataset = open_dataset(root)
    check_dataset(dataset)
    return {name: (len(split), *split.labels) for name, split in dataset.splits.items()}


def follow(root, choice=0):
    """Writes the lines that the refusal shows, as a user would."""
    with pytest.raises(InputError) as refusal:
        check_dataset(open_dataset(root))
    lines = str(refusal.value).split("Write in dataset.yaml:")[1].split("\nor:\n")[choice]
    file = root / "dataset.yaml"
    earlier = yaml.safe_load(file.read_text()) if file.exists() else {}
    write(file, yaml.safe_dump(earlier | yaml.safe_load(lines)))
    return str(refusal.value)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["{}/a.jpg", "{}/a_mask.png"], "masks"),
        (["{}/a.jpg", "{}/a.png"], "masks"),
        (["{}/a.jpg", "{}/a-truth.png"], "masks"),
        (["{}/7_sat.jpg", "{}/7_mask.png"], "masks"),
        (["{}/img/image_1.jpg", "{}/gt/gt_1.png"], "masks"),
        (["{}/rgb/a.jpg", "{}/masks/a.jpg.png"], "masks"),
        (["{}/a.jpg", "{}annot/a.png"], "masks"),
        (["{}_images/a.jpg", "{}_masks/a.png"], "masks"),
        (["zip/set/images/{}/ulm/a.jpg", "zip/set/labels/{}/ulm/a.png"], "masks"),
        (["{}/a.jpg", "{}/a.xml"], "boxes"),
        (["{}/a.jpg", "{}/a.txt"], "boxes"),
        (["{}/images/a.jpg", "{}/labels/a.txt", "README.roboflow.txt"], "boxes"),
        (["{}/a.jpg", "{}/_annotations.coco.json"], "boxes"),
        (["{}/a.jpg", "{}.json"], "boxes"),
        (["{}/mask/a.jpg"], "image classes"),
    ],
)
def test_standard_layouts(tmp_path, names, labels):
    assert outline(tree(tmp_path, *names)) == {"train": (1, labels), "val": (1, labels)}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("old/b.jpg", "reads old/b.jpg"),
        ("val/labels/spare.png", "reads val/labels/spare.png"),
        ("val/images/phone.heic", "phone.heic: this format is not read"),
        ("settings/data.yaml", "reads settings/data.yaml"),
        ("grades.csv", "reads grades.csv"),
        ("val/labels/a.npy", "reads val/labels/a.npy"),
    ],
)
def test_a_file_that_is_not_read_is_named_until_it_is_skipped(tmp_path, name, message):
    write(tree(tmp_path, "{}/images/a.jpg", "{}/labels/a.png") / name, "x")
    assert message in follow(tmp_path)
    assert outline(tmp_path) == {"train": (1, "masks"), "val": (1, "masks")}
    assert open_dataset(tmp_path).notes == (f"Left out as `skip` says: {name}.",)


@pytest.mark.parametrize("other", ["eval", "holdout"])
def test_a_folder_beside_train_is_never_trained_on(tmp_path, other):
    for split in ("train", other):
        tree(tmp_path, f"images/{split}/a.jpg", f"labels/{split}/a.png")
    assert outline(tmp_path) == {"train": (1, "masks"), other: (1, "masks")}


def test_ignoring_boxes(tmp_path):
    write(tree(tmp_path, "a.jpg") / "a.xml", voc(CAR, ("bus", 1, 1, 5, 5)))
    for ignored, classes in (("0", ("bus", "car")), ("Bus", ("car",))):
        write(tmp_path / "dataset.yaml", f"ignore: {ignored}")
        split = open_dataset(tmp_path)["all"]
        assert (split.classes, len(split[0].boxes)) == (classes, len(classes))
    write(tmp_path / "dataset.yaml", "ignore: [bus, car]")
    with pytest.raises(InputError, match="no box to train on"):
        open_dataset(tmp_path)


def test_the_output_of_predict_is_not_taken_for_data(tmp_path):
    tree(tmp_path, "images/a.jpg", "labels/a.png", "out/masks/a.png", "out/overlays/a.jpg")
    assert outline(tmp_path) == {"all": (1, "masks")}


@pytest.mark.parametrize(
    ("names", "choice", "expected"),
    [
        (["a.jpg", "a.xml", "a.txt"], 1, {"all": (1, "boxes")}),
        (["images/a.jpg", "gt/a.png", "masks/a.png"], 1, {"all": (1, "masks")}),
        (["left/a.jpg", "truth/a.png"], 0, {"all": (1, "masks")}),
        (["left/a.jpg", "truth/a.png"], 1, {"all": (2, "image classes")}),
        (["a.jpg", "more/b.jpg"], 1, {"all": (2,)}),
    ],
)
def test_the_lines_that_a_refusal_shows_settle_it(tmp_path, names, choice, expected):
    follow(tree(tmp_path, *names), choice)
    if expected["all"][0] == 1 and len(names) == 3:
        follow(tmp_path)  # the rival is then left over
    assert outline(tmp_path) == expected


@pytest.mark.parametrize("name", ["cat/{}/a.jpg", "site/{}/a.jpg", "images/site/{}/a.jpg"])
def test_buried_held_out_frames_are_never_trained_on(tmp_path, name):
    with pytest.raises(InputError, match=r"(?s)val lies where no standard layout.*splits:"):
        open_dataset(tree(tmp_path, name, name.replace("cat", "dog").replace("site", "town")))


@pytest.mark.parametrize(
    ("name", "content", "tool"),
    [
        ("a.json", [{"annotations": [{"result": [{"from_name": "label"}]}]}], "Label Studio"),
        ("via.json", {"a.jpg": {"regions": [{"shape_attributes": {}}]}}, "VGG Image Annotator"),
        ("a.json", [{"image": "a.jpg", "annotations": [{"coordinates": {}}]}], "CreateML"),
        ("a.txt", "Car 0 0 -1.5 6 2 9 8 1.5 1.6 3.8 -3.2 1.7 9.1 -1.5\n", "KITTI"),
        ("_annotations.csv", "filename,width,height,class,xmin", "TensorFlow CSV"),
    ],
)
def test_other_tools_exports_are_refused_by_name(tmp_path, name, content, tool):
    write(tree(tmp_path, "a.jpg") / name, content)
    with pytest.raises(InputError, match=f"{tool} export.*COCO JSON"):
        open_dataset(tmp_path)


def test_a_description_states_any_layout(tmp_path):
    for folder in ("mon", "tue", "wed"):
        save(tmp_path / folder / "cam/x-1.jpg")
        save(tmp_path / folder / "drawn/1.ids.png", stripes(4, 10, 0, 7))
    parts = [f"{{images: {d}/cam/x-*, masks: {d}/drawn/*.ids.png}}" for d in ("mon", "tue", "wed")]
    text = f"splits:\n  day: [{parts[0]}, {parts[1]}]\n  night: {parts[2]}\ntrain_on: day\n"
    write(tmp_path / "dataset.yaml", text + "classes: {4: no, 10: 010, 7: rig}\nignore: [0, rig]")
    dataset = open_dataset(tmp_path)
    assert (dataset.classes, len(dataset[dataset.source_train])) == (("no", "010"), 2)
    assert np.array_equal(find_split(dataset, "night")[0].label, stripes(0, 1, 255, 255))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("clases: [a]", "Did you mean 'classes'"),
        ("splits: {train: {image: x}}", "Did you mean 'images'"),
        ("splits: {train: images}", "images: FOLDER"),
        ("splits: {train: {images: nowhere}}", "nowhere holds no images"),
        ("splits: {train: {images: '*/a'}}", "one \\*"),
        ("exif: sideways", "'stored' or 'upright'"),
        ("ignore: 0\nignore: 1", "line 2: 'ignore' is given twice"),
        ("ignore: #000000", "needs quotes"),
        ("ignore: rig", "no id, colour or class"),
        ("skip: *.json", "line 1.*in quotes"),
        ("train_on: day", "Unknown split 'day'"),
        ("classes: !!python/object/apply:len [[]]", "list of names"),
        ("splits: {a: []}", "at least 1"),
        ("- a", "key: value"),
    ],
)
def test_a_bad_description(tmp_path, text, message):
    write(tree(tmp_path, "images/a.jpg", "labels/a.png") / "dataset.yaml", text)
    with pytest.raises(InputError, match=message):
        open_dataset(tmp_path)


@pytest.mark.parametrize(("policy", "boxes"), [("empty", [1, 0]), ("skip", [1])])
@pytest.mark.parametrize("labels", ["a.xml", "boxes.json"])
def test_frames_that_the_tool_wrote_nothing_for(tmp_path, labels, policy, boxes):
    with pytest.raises(InputError, match=f"b.jpg: missing boxes.*`missing_labels: {policy}`"):
        outline(tree(tmp_path, "a.jpg", "b.jpg", labels))
    write(tmp_path / "dataset.yaml", f"missing_labels: {policy}")
    dataset = open_dataset(tmp_path)
    assert [len(sample.boxes) for sample in dataset["all"]] == boxes
    assert len(dataset.notes) == 1


def test_voc_2012(tmp_path):
    base = tmp_path / "VOCdevkit/VOC2012"
    for name in "abcde":
        tree(base, f"JPEGImages/{name}.jpg", f"Annotations/{name}.xml")
    for name, folder in product("ab", ("SegmentationClass", "SegmentationObject")):
        save(base / folder / f"{name}.png", stripes(0, 7, 255))
    lists = {"Segmentation/train": "a", "Segmentation/val": "b", "Segmentation/trainval": "ab"}
    for name, frames in (
        lists | {"Main/train": "ac", "Main/val": "bd", "Main/car_val": "b"}
    ).items():
        write(base / f"ImageSets/{name}.txt", "\r\n".join(frames))
    both, boxes = (1, "masks", "boxes"), (2, "boxes")
    assert outline(tmp_path) == {
        "train": both,
        "val": both,
        "train-boxes": boxes,
        "val-boxes": boxes,
    }
    dataset = open_dataset(tmp_path)
    assert (len(dataset.classes), dataset.classes[7]) == (21, "car")
    assert "JPEGImages/e.jpg" in "".join(dataset.notes)
    detecting = poda_nb.Run("smoke", dataset=tmp_path, task="detect")
    assert (len(detecting.source_frames), detecting.classes) == (2, ("car",))
    warping = poda_nb.Run("smoke", dataset=tmp_path, setup="instance-warp", warp="instance")
    assert "masks" in warping.source_frames.labels


def test_voc_names_are_not_assumed_for_other_ids(tmp_path):
    tree(tmp_path, "JPEGImages/a.jpg", "Annotations/a.xml", "SegmentationClass/a.png")
    with pytest.raises(InputError, match=r"(?s)which values.*classes:"):
        open_dataset(tmp_path)
    write(tmp_path / "labelmap.txt", "# label:color_rgb:parts:actions\nroad:0,0,0::\ncar:9,9,200::")
    assert object_classes(open_dataset(tmp_path)["all"], None, signs=False) == ("car",)


@pytest.mark.parametrize(
    ("images", "file", "text"),
    [
        ("{}/images", "data.yaml", "train: ../train/images\nval: ../val/images\ntest: ../test/x"),
        ("images/{}", "coco8.yaml", "path: ../sets/coco8\ntrain: images/train\nval: images/val"),
        ("images/{}", "dataset.yaml", "train: C:\\x\\images\\train\nval: [/x/images/val]\ntest:"),
        ("images/{}", "data.yml", "train: one.txt\nval: two.txt\ndownload: exit 1"),
        ("{}/images", "data.yaml", "train: train\nval: val\nnc: 2"),
    ],
)
def test_data_yaml(tmp_path, images, file, text):
    tree(tmp_path, f"{images}/a.jpg", f"{images.replace('images', 'labels')}/a.txt")
    if "one.txt" in text:
        write(tmp_path / "one.txt", "./images/train/a.jpg")
        write(tmp_path / "two.txt", "/elsewhere/images/val/a.jpg")
    write(tmp_path / file, f"{text}\nnames:\n  1: bus\n  0: on")
    assert outline(tmp_path) == {"train": (1, "boxes"), "val": (1, "boxes")}
    split = open_dataset(tmp_path)["val"]
    assert (split.classes, split[0].box_classes.tolist()) == (("on", "bus"), [0])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 13 9 6 4", "line 2: .*from 0 to 1"),
        ("0 0.5 0.5 0.2 0.2 0.9", "line 2: it needs a class"),
        ("0 0,5 0,5 0,2 0,2", "line 2: .*0,5"),
        ("0.5 0.5 0.5 0.2 0.2", "not a whole number"),
        ("1 0.5 0.5 0.2 0.2", "outside the class list"),
    ],
)
def test_bad_yolo_lines(tmp_path, line, message):
    write(tree(tmp_path, "a.jpg") / "a.txt", f"{LINE}\n{line}")
    write(tmp_path / "obj.names", "car")
    with pytest.raises(InputError, match=message):
        outline(tmp_path)


@pytest.mark.parametrize("name", ["classes.txt", "obj.names", "_darknet.labels"])
def test_yolo_names_beside_the_labels(tmp_path, name):
    for split in ("train", "val"):
        write(tree(tmp_path, "{}/a.jpg", "{}/a.txt") / split / name, "lime\n")
    assert open_dataset(tmp_path)["val"].classes == ("lime",)


def test_yolo_polygons_give_boxes_and_masks(tmp_path):
    write(tree(tmp_path, "a.jpg") / "a.txt", "3 0 0 0.5 0 0.5 0.5 0 0.5")
    (sample,) = split = open_dataset(tmp_path)["all"]
    assert (split.classes, sample.boxes.tolist()) == (("background", "class 3"), [[0, 0, 13, 9]])
    assert sample.label.sum() == sample.label[:9, :13].sum() == 13 * 9


def with_outline(root, segmentation):
    content = coco({5: "car"}, {"a.jpg": [(5, [2, 1, 20, 15])]})
    content["annotations"][0]["segmentation"] = segmentation
    write(tree(root, "a.jpg") / "a.json", content)
    return open_dataset(root)["all"]


@pytest.mark.parametrize("form", ["polygons", "text", "counts"])
def test_outlines_are_painted_as_pycocotools_paints_them(tmp_path, form):
    polygons = [[2.5, 1, 14, 3.2, 8, 16], [15, 5, 22, 5, 20.7, 12, 16, 11]]
    code = codes.merge(codes.frPyObjects(polygons, HEIGHT, WIDTH))
    expected = codes.decode(code)
    edges = np.flatnonzero(np.diff(expected.flatten("F"), prepend=0, append=2))
    counts = {"text": code["counts"].decode(), "counts": np.diff(edges, prepend=0).tolist()}
    given = polygons if form == "polygons" else {"size": [HEIGHT, WIDTH], "counts": counts[form]}
    split = pickle.loads(pickle.dumps(with_outline(tmp_path, given)))
    assert np.array_equal(split[0].label, expected)


@pytest.mark.parametrize(
    "segmentation",
    [
        {"size": [HEIGHT, WIDTH], "counts": [3, 4]},
        {"size": [HEIGHT, WIDTH], "counts": [3, 4000]},
        {"size": [WIDTH, HEIGHT], "counts": [HEIGHT * WIDTH]},
        [[0, 0, 1e9, 0, 5, 5]],
        [[0, 0, 9, 0, 5, 5, 1]],
    ],
)
def test_a_bad_outline(tmp_path, segmentation):
    with pytest.raises(InputError, match=r"a.json.*not valid"):
        with_outline(tmp_path, segmentation)[0]


def test_a_blank_box_is_taken_from_its_polygon_and_an_infinite_one_is_refused(tmp_path):
    content = coco({1: "car"}, {"a.jpg": [(1, [])]})
    content["annotations"][0]["segmentation"] = [[2, 1, 9, 3, 4, 8]]
    write(tree(tmp_path, "a.jpg") / "a.json", content)
    assert open_dataset(tmp_path)["all"][0].boxes.tolist() == [[2, 1, 9, 8]]
    content["annotations"][0]["bbox"] = [np.inf, 1, 7, 7]
    write(tmp_path / "a.json", content)
    with pytest.raises(InputError, match="off the image"):
        outline(tmp_path)


@pytest.mark.parametrize("name", ["data.yaml", "a.json"])
def test_an_export_that_failed_is_refused(tmp_path, name):
    write(tree(tmp_path, "a.jpg") / name, "")
    with pytest.raises(InputError, match=f"{name}(: not valid| needs the classes)"):
        open_dataset(tmp_path)


@pytest.mark.parametrize("name", [{"name": None}, {"name": ""}, {"name": " "}, {}])
def test_a_nameless_category_is_refused_by_its_id(tmp_path, name):
    content = coco({1: "car"}, {"a.jpg": [(7, [1, 1, 5, 5])]})
    content["categories"].append({"id": 7, **name})
    write(tree(tmp_path, "a.jpg") / "a.json", content)
    with pytest.raises(InputError, match=r"a.json.*category with the id 7 needs a name"):
        open_dataset(tmp_path)


def test_small_objects_lie_on_large_ones_and_roboflows_parent_is_no_class(tmp_path):
    boxes = [(2, [4, 4, 2, 2]), (1, [0, 0, 10, 10]), (2, [20, 0, 3, 3])]
    content = coco({0: "walls", 1: "wall", 2: "crack"}, {"a.jpg": boxes})
    content["categories"][1]["supercategory"] = "walls"
    for entry in content["annotations"][:2]:
        x, y, side, _ = entry["bbox"]
        entry["segmentation"] = [[x, y, x + side, y, x + side, y + side, x, y + side]]
    write(tree(tmp_path, "a.jpg") / "_annotations.coco.json", content)
    split = open_dataset(tmp_path)["all"]
    assert split.classes == ("background", "wall", "crack")
    assert split[0].label[[17, 1, 5, 1], [0, 1, 5, 21]].tolist() == [0, 1, 2, 255]


def test_coco_files_may_divide_one_folder_of_images(tmp_path):
    for split, name in (("train", "a.jpg"), ("val", "b.jpg")):
        content = coco({1: "car"}, {name: [(1, [1, 1, 5, 5])]})
        write(tree(tmp_path, f"images/{name}") / f"annotations/{split}.json", content)
    assert outline(tmp_path) == {"train": (1, "boxes"), "val": (1, "boxes")}
    with pytest.raises(InputError, match="reads images/c"):
        outline(tree(tmp_path, "images/c.jpg"))


@pytest.mark.parametrize("code", range(2, 9))
def test_labels_drawn_on_stored_pixels_stay_on_their_object(tmp_path, code):
    stored = np.zeros((HEIGHT, WIDTH), np.uint8)
    stored[2:9, 2:12] = 1
    save(tmp_path / "images/a.png", stored, exif=orientation(code))
    save(tmp_path / "labels/a.png", stored)
    write(tmp_path / "labels/a.xml", voc(CAR))
    write(tmp_path / "dataset.yaml", "exif: stored\nclasses: [road, car]")
    (sample,) = open_dataset(tmp_path)["all"]
    rows, columns = np.nonzero(sample.image[0].numpy())
    assert sample.label.equal(sample.image[0])
    assert sample.boxes.tolist() == [[min(columns), min(rows), max(columns) + 1, max(rows) + 1]]


@pytest.mark.parametrize(("choice", "last"), [(0, 2), (1, 255)])
def test_white_among_shades_may_be_a_class(tmp_path, choice, last):
    save(tree(tmp_path, "images/a.jpg") / "labels/a.png", stripes(0, 128, 255))
    follow(tmp_path, choice)
    assert np.array_equal(open_dataset(tmp_path)["all"][0].label, stripes(0, 1, last))


def test_ignoring_the_only_other_value_does_not_score_100(tmp_path):
    save(tree(tmp_path, "images/a.jpg") / "labels/a.png", stripes(0, 255))
    write(tmp_path / "dataset.yaml", "ignore: 255")
    with pytest.raises(InputError, match="one class"):
        open_dataset(tmp_path)


def test_palettes_that_differ_need_colours_or_a_word(tmp_path):
    for name, colours in (("a", [(9, 0, 0), (0, 9, 0)]), ("b", [(0, 9, 0), (9, 0, 0)])):
        tree(tmp_path, f"images/{name}.jpg")
        save(tmp_path / f"labels/{name}.png", paletted(stripes(0, 1), colours))
    write(tmp_path / "classes.txt", "road\ncar")
    assert "different colours" in follow(tmp_path)
    assert np.array_equal(open_dataset(tmp_path)["all"][1].label, stripes(0, 1))


def test_blending_is_noticed_even_where_every_value_is_a_class(tmp_path, camvid_folder):
    write(tmp_path / "classes.txt", "\n".join("abcdefghijkl"))
    mask = Image.open(camvid_folder / "testannot/0001TP_008550.png")
    save(tmp_path / "images/a.jpg", noise(height=450, width=600))
    save(tmp_path / "labels/a.png", mask.resize((600, 450), Image.Resampling.NEAREST))
    assert outline(tmp_path) == {"all": (1, "masks")}
    save(tmp_path / "labels/a.png", mask.resize((600, 450), Image.Resampling.BILINEAR))
    with pytest.raises(InputError, match="blended"):
        outline(tmp_path)


def test_a_jpeg_mask_that_was_saved_again_as_png_is_refused(tmp_path):
    disc = 255 * (np.hypot(*np.mgrid[-32:32, -32:32]) < 20).astype(np.uint8)
    lossy = save(tmp_path / "lossy.jpg", disc, quality=95)
    save(tmp_path / "data/images/a.jpg", noise(height=64, width=64))
    save(tmp_path / "data/labels/a.png", Image.open(lossy))
    with pytest.raises(InputError, match="lossy compression"):
        outline(tmp_path / "data")


def test_a_list_keeps_names_apart_that_differ_only_in_case(tmp_path):
    boxes = {"a.jpg": [(2, [1, 1, 5, 5])]}
    write(tree(tmp_path, "a.jpg") / "a.json", coco({1: "a", 2: "A"}, boxes))
    split = open_dataset(tmp_path)["all"]
    assert (split.classes, split[0].box_classes.tolist()) == (("a", "A"), [1])


def test_our_own_quotes_are_read_back(tmp_path):
    names = ("=1+1", "-", "'tis", "'=x")
    rows = [f"{index},{as_cell(name)}" for index, name in enumerate(names)]
    file = write(tmp_path / "classes.csv", "\n".join(["id,name", *rows, "9,'90s"]))
    assert read_class_list(file).classes == (*names, "'90s")


def test_the_most_classes_work_and_one_more_is_refused(tmp_path):
    def categories(count):
        names = {number: f"c{number}" for number in range(count)}
        write(tmp_path / "a.json", coco(names, {"a.jpg": [(99_999, [1, 1, 5, 5])]}))
        return open_dataset(tree(tmp_path, "a.jpg"))["all"]

    split = categories(100_000)
    assert for_detection(split, split.classes[::-1])[0].box_classes.tolist() == [0]
    with pytest.raises(InputError, match="100,001 classes; the limit is 100,000"):
        categories(100_001)
