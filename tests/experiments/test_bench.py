import shutil
import subprocess
import sys
from pathlib import Path

import open_clip
import pytest
import torch

from poda_nb import mine_styles
from poda_nb.errors import InputError
from poda_nb.experiments.records import read_file, read_records
from poda_nb.styles import mining
from poda_nb.tasks import likeliest
from poda_nb.tools.bench import benchmark
from poda_nb.tools.bench.races import RACES
from poda_nb.tools.bench.timing import Race


def test_every_operation_runs_offline_and_agrees_with_its_baseline(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("downloaded")

    for module in ("backbones", "backbones.clip"):
        monkeypatch.setattr(f"poda_nb.models.{module}.downloaded", refuse)
    # The baseline embeds its prompt at every call, for ten seconds, and no time is checked here.
    encode, embedded = open_clip.CLIP.encode_text, {}

    def encode_once(model, tokens):
        if (asked := tokens.numpy(force=True).tobytes()) not in embedded:
            embedded[asked] = encode(model, tokens)
        return embedded[asked].to(tokens.device)

    monkeypatch.setattr(open_clip.CLIP, "encode_text", encode_once)
    found = {
        (row.method, row.metric): row.value
        for rows in benchmark(profile="smoke", offline=True)
        for row in rows.itertuples()
    }
    assert all(found[name, "difference"] <= found[name, "tolerance"] for name in RACES)
    assert found["daformer+hrda", "memory_mb"] != found["daformer", "memory_mb"]
    assert ("data-check", "growth") in found
    assert all(value > 0 for (_, metric), value in found.items() if metric == "floor_seconds")
    assert found["warp", "speedup_low"] <= found["warp", "speedup"] <= found["warp", "speedup_high"]


def test_a_benchmark_changes_the_books_records_only_when_asked(cli, tmp_path, monkeypatch):
    for name in ("results", "notebooks"):
        shutil.copytree(Path(__file__).parents[2] / name, tmp_path / name)
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(Path(__file__).parents[2] / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(
        RACES, "warp", lambda _: Race("a job", [6.0, 9.0, 2.0], [2.0] * 3, "the gap", 0, 1)
    )
    of_book, bench = Path("results/measured/speed.csv"), ("bench", "warp", "--device", "cpu")
    before = read_file(of_book)

    def speedup(file):
        rows = read_file(file).query("method == 'warp' and precision == 'default'")
        return rows.query("metric == 'speedup'")["value"].tolist()

    assert cli(*bench).code == 0
    assert speedup(Path("runs/measured/speed.csv")) == [3]
    assert read_file(of_book).equals(before)
    assert cli(*bench, "--update-book").code == 0
    assert speedup(of_book) == [3]


def test_outputs_that_disagree_give_no_figure():
    with pytest.raises(InputError, match="disagree"):
        Race("a job", [2.0], [1.0], "the gap", float("nan"), 0.1).metrics()


def test_the_records_hold_a_speedup_for_every_operation():
    rows = read_records("speed").query("metric == 'speedup' and precision == 'default'")
    assert set(rows["method"]) == set(RACES)


@pytest.mark.parametrize("pool_first", [True, False])
def test_minings_memory_estimate_covers_what_it_keeps(clip, pool_first):
    def kept_bytes(count):
        kept = {}

        def note(tensor):
            kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            mine_styles(clip, torch.rand(count, 3, 384, 384), "fog", 1, pool_first=pool_first)
        return sum(storage.nbytes() for storage in kept.values())

    each = kept_bytes(2) - kept_bytes(1)
    assert each < mining.bytes_per_image(clip, (384, 384), 1, pool_first) < 3 * each


def test_mining_shrinks_its_batch_to_the_memory_it_has(clip, monkeypatch):
    sizes, real = [], mining._mine_batch
    room = 2.5 * mining.bytes_per_image(clip, (64, 64), 1, True)
    monkeypatch.setattr(mining, "spare_memory", lambda device: int(room))
    monkeypatch.setattr(
        mining, "_mine_batch", lambda c, x, *r: sizes.append(len(x)) or real(c, x, *r)
    )
    assert len(mine_styles(clip, torch.rand(5, 3, 64, 64), "fog", 0, batch_size=128)) == 5
    assert sizes == [2, 2, 1]


def test_classes_found_a_few_at_a_time_are_the_argmax(monkeypatch):
    from poda_nb import Run

    model, image = Run("smoke", scale=1.0).new_network().eval(), torch.rand(1, 3, 70, 90)
    monkeypatch.setattr(likeliest, "_LOGITS_AT_ONCE", 3 * 70 * 90)
    assert (model.predict(image) == model(image).argmax(1).cpu()).float().mean() > 0.999


def test_help_imports_nothing_heavy():
    heavy = "print({'torch', 'pandas', 'numpy'} & set(sys.modules))"
    command = [sys.executable, "-c", f"import sys, poda_nb.cli; {heavy}"]
    assert subprocess.check_output(command, text=True).strip() == "set()"
