"""MFNet, MSRS and PACS: their scripts on miniatures, and their readers on the real files too."""

import re
import shutil
from dataclasses import replace
from functools import partial
from itertools import combinations, product

import numpy as np
import pytest
from data_trees import noise, save, stripes, write
from miniatures import run_script, serving

from poda_nb.data import mfnet, msrs, pacs
from poda_nb.data.catalogue import open_dataset, opener_of
from poda_nb.data.objects import for_detection
from poda_nb.data.published.pinned import checksum
from poda_nb.locations import data_folder

MODULES = {"mfnet": mfnet, "msrs": msrs, "pacs": pacs}
CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
COLOUR = noise(0)
BOXES = "0 0.25 0.5 0.5 1\n1 0.5 0.5 0.2 0.2\n2 0.75 0.5 0.5 1\n"


def makers_mfnet(root):
    root /= "ir_seg_dataset"
    for name in ("00101D", "00101D_flip", "00141D", "00701N", "01101N", "01569D"):
        save(root / f"images/{name}.png", np.dstack([COLOUR, stripes(0, 90)]))
        save(root / f"labels/{name}.png", stripes(*range(9)))
    return {"images": root / "images", "labels": root / "labels"}


def makers_msrs(root):
    images, labels = root / "MSRS-main/test", root / "MSRS-detection-label-main"
    for name, boxes in {"00055D": "", "00004N": BOXES}.items():
        save(images / f"vi/{name}.png", COLOUR)
        save(images / f"ir/{name}.png", noise(1))
        write(labels / f"visible/test/{name}.txt", boxes)
        write(labels / f"infrared/test/{name}.txt", "2 0.5 0.5 1 1")
    return {"images": images / "vi", "labels": labels / "visible/test"}


def makers_pacs(root):
    folders = {
        name: root / "kfold" / name for name in ("photo", "art_painting", "cartoon", "sketch")
    }
    for seed, (folder, kind) in enumerate(product(folders.values(), CLASSES)):
        for number in range(3 if folder.name == "photo" else 1):
            save(folder / f"{kind}/{kind}_{number}.png", noise(seed))
    return folders


MAKERS = {"mfnet": makers_mfnet, "msrs": makers_msrs, "pacs": makers_pacs}


def shrunk(pinned, folders):
    """The set, with only the files that are in these folders and with their checksums."""
    parts = []
    for part in pinned.parts:
        paths = (folders[part.folder] / name for name in part.checksums)
        parts.append(replace(part, checksums={p.name: checksum(p) for p in paths if p.exists()}))

    def present(root, frames):
        return (frame for frame in frames if frame.image.exists())

    layouts = {
        name: replace(layout, steps=(layout.steps[0], present, *layout.steps[1:]))
        for name, layout in pinned.layouts.items()
    }
    return replace(pinned, parts=tuple(parts), layouts=layouts)


@pytest.fixture
def miniature(tmp_path, monkeypatch):
    """Makes a set's download, and gives its folders and its script, which has only a mirror."""
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    monkeypatch.setattr("poda_nb.data.published.obtain.count_frames", len)
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path / "data"))

    def make(name):
        folders = MAKERS[name](tmp_path / "makers")
        monkeypatch.setattr(MODULES[name], name.upper(), shrunk(opener_of(name), folders))
        url = mirror.url + "/pacs.zip" * (name == "pacs")
        return folders, partial(run_script, name, tmp_path / "data", "--url", url)

    with serving(tmp_path / "mirror") as mirror:
        make.mirror = mirror
        yield make


def files_in(folder):
    return sorted(p.relative_to(folder).as_posix() for p in folder.rglob("*") if p.is_file())


def zipped(tmp_path, name="download"):
    return shutil.make_archive(tmp_path / name, "zip", tmp_path / "makers")


def test_mfnet_drops_the_thermal_channel_the_rare_classes_and_the_flips(
    miniature, tmp_path, capsys
):
    _, script = miniature("mfnet")
    script(zipped(tmp_path))
    assert "no licence" in capsys.readouterr().out
    assert len(files_in(tmp_path / "data")) == 2 * 4
    (sample,) = open_dataset("mfnet")["day-train"]
    assert np.array_equal(sample.image.permute(1, 2, 0), COLOUR)
    assert np.array_equal(sample.label, stripes(0, 1, 2, 3, 4, 5, 255, 6, 255))
    assert miniature.mirror.asked == []


def test_msrs_takes_the_visible_files_and_scores_camvids_classes(miniature, tmp_path):
    _, script = miniature("msrs")
    script(*(tmp_path / "makers").iterdir())
    dataset, objects = open_dataset("msrs"), ("car", "pedestrian", "bicyclist")
    (night,), (day,) = for_detection(dataset["night"], objects), dataset["day"]
    height, width = COLOUR.shape[:2]
    assert np.array_equal(night.image.permute(1, 2, 0), COLOUR)
    assert night.boxes.tolist() == [[0, 0, width / 2, height], [width / 2, 0, width, height]]
    assert [objects[index] for index in night.box_classes] == ["pedestrian", "car"]
    assert len(day.boxes) == 0


def test_what_an_archive_lacks_and_what_is_damaged_are_downloaded(miniature, tmp_path):
    folders, script = miniature("msrs")
    for name, folder in folders.items():
        shutil.copytree(folder, miniature.mirror.folder / name)
    script(tmp_path / "makers/MSRS-main")
    write(tmp_path / "data/msrs/images/00004N.png", "half of it")
    script()
    assert miniature.mirror.asked == ["labels/00055D.txt", "labels/00004N.txt", "images/00004N.png"]


def test_a_file_that_differs_is_taken_only_on_request(miniature, tmp_path):
    folders, script = miniature("mfnet")
    save(folders["labels"] / "01101N.png", stripes(1))
    with pytest.raises(SystemExit, match=r"wrong for labels/01101N\.png.*--unchecked"):
        script(tmp_path / "makers")
    assert not (tmp_path / "data/mfnet/labels/01101N.png").exists()
    script("--unchecked", tmp_path / "makers")
    assert open_dataset("mfnet")["night-test"][0].label.unique().tolist() == [1]


def test_the_wrong_folder_is_named(miniature, tmp_path):
    _, script = miniature("mfnet")
    with pytest.raises(SystemExit, match="labels holds no folder named images or labels"):
        script(tmp_path / "makers/ir_seg_dataset/labels")


def test_pacs_is_downloaded_once_and_holds_out_photographs(miniature, tmp_path):
    _, script = miniature("pacs")
    zipped(tmp_path, "mirror/pacs")
    script()
    script()
    assert miniature.mirror.asked == ["pacs.zip"]
    assert [path.name for path in (tmp_path / "data").iterdir()] == ["pacs"]
    dataset = open_dataset("pacs")
    assert [sample.image_class for sample in dataset["sketch"]] == list(range(7))
    train, test = ({f.name for f in dataset[s].frames} for s in ("photo-train", "photo-test"))
    assert test and not train & test and len(train | test) == 21

    save(tmp_path / "data/pacs/sketch/dog/mine.png", COLOUR)
    with pytest.raises(SystemExit, match=r"still wrong for sketch/dog\. Move"):
        script()
    assert (tmp_path / "data/pacs/sketch/dog/mine.png").exists()


def test_a_wrong_pacs_folder_from_the_server_is_not_kept(miniature, tmp_path):
    folders, script = miniature("pacs")
    save(folders["cartoon"] / "horse/horse_0.png", COLOUR)
    zipped(tmp_path, "mirror/pacs")
    with pytest.raises(SystemExit, match="wrong for cartoon/horse"):
        script()
    assert not (tmp_path / "data/pacs/cartoon/horse").exists()


@pytest.mark.parametrize(("name", "count"), [("mfnet", 2 * 220), ("msrs", 2 * 311), ("pacs", 28)])
def test_every_address_is_pinned_and_everything_has_a_checksum(name, count):
    pinned = opener_of(name)
    assert all(re.search("/[0-9a-f]{40}[/.]", p.url or pinned.archive_url) for p in pinned.parts)
    checksums = [value for part in pinned.parts for value in part.checksums.values()]
    assert len(checksums) == count
    assert all(re.fullmatch("[0-9a-f]{64}", value) for value in checksums)


def test_no_frame_is_in_two_splits_of_mfnet_and_msrs():
    splits = {}
    for name, module in (("mfnet", mfnet), ("msrs", msrs)):
        for row in module._ROWS:
            splits.setdefault(f"{name}/{row['split']}", set()).add(row["name"])
    assert [len(names) for names in splits.values()] == [80, 30, 50, 60, 156, 155]
    assert not any(one & other for one, other in combinations(splits.values(), 2))
    for split, names in splits.items():
        assert {name[-1] for name in names} == {"N" if "night" in split else "D"}


@pytest.mark.parametrize("name", MODULES)
def test_the_real_files(name):
    root = data_folder() / name
    if not root.is_dir():
        pytest.skip(f"{name} is not in PODA_NB_DATA; run `python data_scripts/{name}.py`")
    for part in opener_of(name).parts:
        first, expected = next(iter(part.checksums.items()))
        assert checksum(root / part.folder / first) == expected
    for split in open_dataset(name).splits.values():
        assert len(split) == split.whole_count
        assert split[0].image.shape == ((3, 227, 227) if name == "pacs" else (3, 480, 640))
