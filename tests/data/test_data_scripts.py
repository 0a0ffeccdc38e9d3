import hashlib
import io
import re
import runpy
import shutil
import sys
import tarfile
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from data_trees import add_acdc, save, stripes, write

from poda_nb.data import camvid
from poda_nb.data.catalogue import open_dataset
from poda_nb.data.published import PUBLISHED, segmentation
from poda_nb.data.published.unpack import unpack
from poda_nb.errors import InputError

SCRIPTS = Path(__file__).parents[2] / "data_scripts"
FILES = ("train/a.png", "trainannot/a.png", "test/b.png")


@pytest.fixture
def script(tmp_path, monkeypatch):
    def run(name, *arguments):
        command = [name, "--data", tmp_path / "data", *arguments]
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        runpy.run_path(str(SCRIPTS / f"{name}.py"), run_name="__main__")

    return run


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves `folder` on loopback, and lists what was `asked` for."""

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.asked.append(self.path[1:])

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("pooch.core.time.sleep", lambda seconds: None)
    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "mirror"))
    server.folder, server.asked = tmp_path / "mirror", []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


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


def test_the_gta5_script_fetches_the_split_lists(script, mirror, tmp_path, monkeypatch, capsys):
    for number, name in enumerate(segmentation.GTA5_LISTS):
        write(mirror.folder / name, f"0000{number}.png\n")
        save(tmp_path / f"data/gta5/images/0000{number}.png")
        save(tmp_path / f"data/gta5/labels/0000{number}.png", stripes(7))
    layouts = {n: replace(layout, count=None) for n, layout in PUBLISHED["gta5"].layouts.items()}
    monkeypatch.setitem(PUBLISHED, "gta5", replace(PUBLISHED["gta5"], layouts=layouts))
    lists = checksums(mirror.folder, segmentation.GTA5_LISTS)
    monkeypatch.setattr(segmentation, "GTA5_LISTS", lists)
    script("gta5", "--url", mirror.url)
    assert "train: 1 frames\nval: 1 frames\nall: 2 frames" in capsys.readouterr().out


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
