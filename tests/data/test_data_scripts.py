import hashlib
import io
import re
import shutil
import tarfile
import zipfile
from functools import partial

import pytest
from data_trees import add_acdc, stripes, write
from miniatures import run_script, serving

from poda_nb.data import camvid
from poda_nb.data.catalogue import open_dataset, opener_of
from poda_nb.data.published.unpack import unpack
from poda_nb.errors import InputError

FILES = ("train/a.png", "trainannot/a.png", "test/b.png")


@pytest.fixture
def script(tmp_path):
    return lambda name, *arguments: run_script(name, tmp_path / "data", *arguments)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    with serving(tmp_path / "mirror") as server:
        yield server


def checksums(folder, names):
    return {name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in names}


@pytest.fixture
def download(mirror, script, monkeypatch):
    for name in FILES:
        write(mirror.folder / name, f"the bytes of {name}")
    listed = checksums(mirror.folder, FILES)
    monkeypatch.setattr(camvid, "camvid_checksums", lambda: listed)
    return partial(script, "camvid", "--url", mirror.url)


def test_camvid_is_pinned_and_every_file_has_a_checksum():
    listed = camvid.camvid_checksums()
    assert re.search("/[0-9a-f]{40}/", camvid.SOURCE_URL)
    assert len(listed) == 2 * (305 + 57 + 62 + 62)
    assert all(re.fullmatch("[0-9a-f]{64}", checksum) for checksum in listed.values())


def test_a_download_resumes_where_it_stopped(download, mirror, tmp_path):
    away = (mirror.folder / FILES[2]).rename(tmp_path / "away")
    with pytest.raises(SystemExit, match=r"(?s)test/b\.png could not be.*again"):
        download()
    away.rename(mirror.folder / FILES[2])
    mirror.asked.clear()
    download()
    assert mirror.asked == [FILES[2]]
    assert checksums(tmp_path / "data/camvid", FILES) == checksums(mirror.folder, FILES)


def test_a_damaged_file_is_fetched_again(download, mirror, tmp_path):
    download()
    damaged = write(tmp_path / "data/camvid" / FILES[1], "the by")
    mirror.asked.clear()
    download()
    assert mirror.asked == [FILES[1]]
    assert damaged.read_text() == f"the bytes of {FILES[1]}"


def test_a_wrong_file_from_the_server_is_not_kept(download, mirror, tmp_path):
    write(mirror.folder / FILES[0], "something else")
    with pytest.raises(SystemExit, match="SHA256"):
        download()
    assert not [path for path in (tmp_path / "data").rglob("*") if path.is_file()]


def test_a_damaged_camvid_file_is_named_when_used(camvid_folder, tmp_path, monkeypatch):
    frame = open_dataset("camvid")["day-test"].frames[0]
    write(tmp_path / "camvid" / frame.folder / frame.name, "damaged")
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    with pytest.raises(InputError, match=f"{frame.name} is damaged"):
        open_dataset("camvid")["day-test"].fingerprint  # noqa: B018


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_a_script_unpacks_and_counts(script, tmp_path, capsys, kind):
    def archive(numbers):
        for number in numbers:
            add_acdc(tmp_path / "source/wrapper", "val/night", number, stripes(0))
        return shutil.make_archive(tmp_path / "download", kind, tmp_path / "source")

    with pytest.raises(SystemExit, match="night-val has 49 frames, not 50"):
        script("dark_zurich", archive(range(49)))
    script("dark_zurich", archive([49]))
    assert "night-val: 50 frames\nnight-train: not downloaded" in capsys.readouterr().out

    next((tmp_path / "data").rglob("*000007_gt_labelTrainIds.png")).unlink()
    with pytest.raises(SystemExit, match=r"000007_gt_labelTrainIds\.png: there is no such file"):
        script("dark_zurich")


@pytest.mark.parametrize("name", ["gta5", "dense"])
def test_split_lists_are_pinned_and_a_wrong_one_is_refused(script, mirror, tmp_path, name):
    published = opener_of(name)
    assert re.search("/[0-9a-f]{40}/", published.lists_url)
    for file in published.lists:
        write(mirror.folder / file, "00001.png")
    (tmp_path / "data" / name).mkdir(parents=True)
    with pytest.raises(SystemExit, match="SHA256"):
        script(name, "--url", mirror.url)


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as zipped:
        zipped.writestr("../escaped", "x")
    with tarfile.open(tmp_path / "a.tar", "w") as tarred:
        tarred.addfile(tarfile.TarInfo("../escaped"), io.BytesIO())
    unpack(tmp_path / "a.zip", tmp_path / "inside")
    with pytest.raises(InputError, match="outside the destination"):
        unpack(tmp_path / "a.tar", tmp_path / "inside")
    assert list(tmp_path.rglob("escaped")) == [tmp_path / "inside/escaped"]


@pytest.mark.parametrize("name", ["a.zip", "a.rar"])
def test_a_damaged_archive_is_named(script, tmp_path, name):
    with pytest.raises(SystemExit, match=f"{name} cannot be unpacked"):
        script("acdc", write(tmp_path / name, "half a download"))
