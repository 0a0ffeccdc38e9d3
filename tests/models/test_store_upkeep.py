import os

import pytest
import torch

import poda_nb
from poda_nb.engine import caching
from poda_nb.engine.keys import Key
from poda_nb.engine.store import Entry, Store


@pytest.mark.parametrize("method", ["source-only", "darken"])
def test_a_cache_in_many_shards_trains_the_same_model(tmp_path, monkeypatch, method):
    def trained(store):
        monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / store))
        changes = {"method": method, "pretrain": False, "frames": 5, "copies": 2}
        return poda_nb.Run("smoke", source_steps=6, device="cpu", **changes).trained().tensors

    whole = trained("roomy")
    monkeypatch.setattr(caching, "SHARD_PIXELS", 1)
    # With no room on disk either, the store drops each shard while it is still in use.
    if method == "darken" and os.name == "posix":
        monkeypatch.setattr("poda_nb.engine.store.FEATURE_BUDGET_BYTES", 1)
    torch.testing.assert_close(trained("tight"), whole, rtol=0, atol=0)
    assert len(list(tmp_path.glob("roomy/features/*.safetensors"))) == 1
    kept = len(list(tmp_path.glob("tight/features/*.safetensors")))
    assert kept == (1 if method == "darken" and os.name == "posix" else 3)


def test_no_more_than_a_shard_is_built_at_once(monkeypatch, empty_store):
    run, built = poda_nb.Run("smoke"), []
    monkeypatch.setattr(caching, "SHARD_PIXELS", 10 * 64 * 64)

    def shards(caches, rows):
        built.append(len(rows))
        return [{"labels": torch.tensor(rows)}]

    monkeypatch.setattr(caching, "_shards", shards)
    crops = run.crops(run.source_frames)
    cache = caching.Cache(None, None, crops, None, 101, Key("features", {}), Store())
    assert torch.stack(cache.columns()["labels"]).tolist() == list(range(101))
    assert (sum(built), max(built)) == (101, 8)


def test_a_damaged_shard_is_made_again(empty_store):
    def mapped():
        return Store().mapped(Key("features", {}), lambda: Entry({"labels": torch.arange(1, 31)}))

    mapped()
    (shard,) = empty_store.glob("features/*.safetensors")
    shard.write_bytes(shard.read_bytes()[:-16] + bytes(16))
    assert mapped()["labels"].tolist() == list(range(1, 31))


def test_list_and_prune_touch_only_the_stores_own_files(cli, empty_store):
    store, entries = Store(), {}
    for stage in ("features", "model", "scores"):
        store.get_or_make(Key(stage, {}), lambda: Entry({"values": torch.zeros(250_000)}))
        entries[stage] = store.path(Key(stage, {}))
    stale, fresh = (empty_store / f"model/.{'a' * 32}.safetensors.{pid}.partial" for pid in (1, 2))
    mine = [empty_store / name for name in ("notes.txt", "features/mine.safetensors", ".partial")]
    for path in (stale, fresh, *mine):
        path.touch()
    for path in (stale, entries["scores"], *mine):
        os.utime(path, (0, 0))

    listed = [line.split() for line in cli("store", "list").out.splitlines()]
    assert ["features", "1", "1.0"] in listed
    assert listed[-1] == ["total", "5", "3.0"]

    def left_after(*options):
        assert cli("store", "prune", *options).code == 0
        return [stage for stage, path in entries.items() if path.exists()]

    assert "Did you mean 'model'" in cli("store", "prune", "--stage", "models").err
    assert left_after("--all", "--dry-run") == ["features", "model", "scores"]
    assert left_after() == ["model", "scores"]
    assert left_after("--all", "--older-than", "30") == ["model"]
    assert left_after("--stage", "model") == []
    assert not stale.exists()
    assert all(path.exists() for path in (fresh, *mine))
