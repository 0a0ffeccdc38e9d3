import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors import safe_open

from poda_nb.engine import store as store_module
from poda_nb.engine.keys import Key
from poda_nb.engine.store import Entry, Store
from poda_nb.errors import InputError

KEY = Key("model", {"seed": 0})


def one():
    return Entry({"x": torch.ones(2)}, {"note": "é"})


def never():
    raise AssertionError("made twice")


def test_an_entry_is_made_once_and_carries_its_settings(tmp_path):
    Store(tmp_path).get_or_make(KEY, one)
    again = Store(tmp_path).get_or_make(KEY, never)
    assert (again.tensors["x"].tolist(), again.notes) == ([1, 1], {"note": "é"})
    with safe_open(Store(tmp_path).path(KEY), "pt") as file:
        assert json.loads(file.metadata()["settings"]) == {"seed": 0}
        assert file.metadata()["format_version"] == "2"


def test_a_failed_write_leaves_nothing_behind(tmp_path, monkeypatch):
    def fill_the_disk(tensors, path, metadata):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr("poda_nb.models.described_file.save_file", fill_the_disk)
    with pytest.raises(InputError, match="No space left"):
        Store(tmp_path).get_or_make(KEY, one)
    assert {path.suffix for path in (tmp_path / "model").iterdir()} <= {".lock"}


def test_a_truncated_entry_is_made_again(tmp_path):
    store = Store(tmp_path)
    store.get_or_make(KEY, one)
    store.path(KEY).write_bytes(store.path(KEY).read_bytes()[:-3])
    assert store.get(KEY) is None
    assert store.get_or_make(KEY, one).tensors["x"].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("whole", "damaged"),
    [(b"\x80\x3f", b"\0\0"), (b"u00e9", b"u00e8"), (b"F32", b"I32"), (b"checksum", b"checksun")],
    ids=["values", "notes", "type", "no checksum"],
)
def test_a_damaged_entry_is_made_again(tmp_path, whole, damaged):
    store = Store(tmp_path)
    store.write(KEY, one())
    store.path(KEY).write_bytes(store.path(KEY).read_bytes().replace(whole, damaged))
    assert store.get(KEY) is None
    store.get_or_make(KEY, one)
    assert store.get(KEY).tensors["x"].tolist() == [1, 1]


def test_tensors_of_any_type_and_shape_pass_their_checksum(tmp_path):
    tensors = {
        "half": torch.ones(2, 3, dtype=torch.bfloat16).T,
        "empty": torch.zeros(0, 3),
        "scalar": torch.tensor(True),
        "strided": torch.ones(3, 5)[:1, 0],
    }
    Store(tmp_path).write(KEY, Entry(tensors))
    torch.testing.assert_close(Store(tmp_path).get(KEY).tensors, tensors, rtol=0, atol=0)


def test_concurrent_runs_make_an_entry_once(tmp_path):
    made, together = [], threading.Barrier(4)

    def ask(_):
        together.wait()
        return Store(tmp_path).get_or_make(KEY, lambda: made.append(1) or one())

    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(ask, range(4)))) == 4
    assert made == [1]


def test_new_code_renews_its_stage_and_later_ones():
    def hashes(model_code):
        styles = Key("styles", {}, code=["mining"])
        model = Key("model", {}, [styles], code=[model_code])
        return [key.hash for key in (styles, model, Key("scores", {}, [model]))]

    assert [old == new for old, new in zip(hashes("old"), hashes("new"))] == [True, False, False]


def test_only_features_are_dropped_past_the_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "FEATURE_BUDGET_BYTES", 1)
    store, keys = Store(tmp_path), [KEY, Key("features", {"n": 1}), Key("features", {"n": 2})]
    for key in keys:
        store.get_or_make(key, one)
    assert [store.path(key).exists() for key in keys] == [True, False, True]
