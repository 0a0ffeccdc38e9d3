"""Interruptions, full disks, shared stores and changed inputs."""

import errno
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from poda_nb import Run
from poda_nb.engine import loop
from poda_nb.engine import store as store_module
from poda_nb.engine.store import StoredCheckpoints, checkpoint_key
from poda_nb.errors import InputError
from poda_nb.experiments.scoring import score
from poda_nb.models.backbones import BACKBONES

QUICK = {"backbone": "resnet18", "device": "cpu", "source_steps": 5}
ADAPTED = QUICK | {"adapt_steps": 5}
KINDS = {
    "cached": QUICK | {"method": "source-only"},
    "dropout and SGD": QUICK | {"method": "source-only", "head": "deeplab", "optimiser": "sgd"},
    "DAFormer": ADAPTED | {"setup": "instance-warp", "mic": True},
    "cached detector": ADAPTED | {"task": "detect", "method": "control"},
    "2PCNet": ADAPTED | {"setup": "instance-warp", "task": "detect", "night_aug": True},
}


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[n], second[n]) for n in first)


@pytest.fixture
def a_checkpoint_every_step(monkeypatch):
    monkeypatch.setattr(loop, "SECONDS_PER_CHECKPOINT", 0)
    monkeypatch.setattr(loop, "STEPS_PER_CHECK", 1)


@pytest.mark.parametrize("changes", KINDS.values(), ids=KINDS)
def test_resumed_training_matches_bit_for_bit(
    changes, empty_store, a_checkpoint_every_step, monkeypatch
):
    run, save, saved = Run("smoke", **changes), StoredCheckpoints.save, []
    whole = {name: tensor.clone() for name, tensor in run.trained().tensors.items()}
    run.store.path(run.model_key).unlink()

    def stop_at_the_second(checkpoints, state):
        save(checkpoints, state)
        saved.append(len(state["losses"]))
        if len(saved) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(StoredCheckpoints, "save", stop_at_the_second)
    with pytest.raises(KeyboardInterrupt):
        run.trained()
    assert run.store.get(run.model_key) is None
    assert same(run.trained().tensors, whole)
    assert saved == [1, 2, 3, 4]
    assert not run.store.path(checkpoint_key(run.model_key)).exists()


def in_a_process(run_python, script, store):
    prelude = f"from poda_nb import Run\nrun = Run('smoke', method='control', **{ADAPTED})\n"
    variables = os.environ | {"PODA_NB_CACHE": str(store), "OMP_NUM_THREADS": "1"}
    return run_python(prelude + script, env=variables)


DIE_WHILE_WRITING = """
import os, signal
from poda_nb.engine import loop
from poda_nb.engine import store
loop.SECONDS_PER_CHECKPOINT, loop.STEPS_PER_CHECK, save = 0, 1, store.write_checksummed
def save_or_die(path, tensors, metadata):
    save(path, tensors, metadata)
    if len(tensors.get("losses", ())) == 3:
        os.truncate(path, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
store.write_checksummed = save_or_die
run.trained()
"""
COUNT_STEPS = """
from poda_nb.engine import loop
rate_at, steps = loop.rate_at, []
loop.rate_at = lambda own, step: steps.append((own.stage, step)) or rate_at(own, step)
print(run.losses().tolist(), len(dict.fromkeys(steps)), sep=";")
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_after_a_kill_two_runs_on_one_store_do_the_rest_once(run_python, tmp_path):
    run = partial(in_a_process, run_python)
    with ThreadPoolExecutor(2) as pool:
        stores = (tmp_path / "killed", tmp_path / "clean")
        killed, clean = pool.map(run, (DIE_WHILE_WRITING, COUNT_STEPS), stores)
        assert killed.returncode == -signal.SIGKILL
        assert not list(tmp_path.glob("killed/model/*.safetensors"))
        both = [p.stdout.split(";") for p in pool.map(run, [COUNT_STEPS] * 2, stores[:1] * 2)]
    losses, steps = clean.stdout.split(";")
    assert [found for found, _ in both] == [losses, losses]
    assert (int(steps), sum(int(taken) for _, taken in both)) == (10, 10 - 2)


def test_a_full_disk_keeps_the_last_checkpoint(empty_store, a_checkpoint_every_step, monkeypatch):
    run, real = Run("smoke", method="source-only", **QUICK), store_module.write_checksummed

    def fill_up(path, tensors, metadata):
        real(path, tensors, metadata)
        if len(tensors.get("losses", ())) > 2:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(store_module, "write_checksummed", fill_up)
    with pytest.raises(InputError, match="No space left"):
        run.trained()
    assert run.store.get(run.model_key) is None
    assert len(StoredCheckpoints(run.store, run.model_key).load()["losses"]) == 2
    assert not list(empty_store.rglob("*.partial"))


def test_changed_weights_never_give_a_stale_result(tmp_path, monkeypatch):
    weights, file = (
        load_file(BACKBONES["resnet18"].find_weights()),
        tmp_path / "resnet18/model.safetensors",
    )
    file.parent.mkdir()
    monkeypatch.setenv("PODA_NB_WEIGHTS", str(tmp_path))
    found = []
    for factor in (1, 2):
        save_file(weights | {"bn1.weight": factor * weights["bn1.weight"]}, file)
        found.append(Run("smoke", method="source-only", **QUICK).losses())
    assert not torch.equal(*found)


@pytest.mark.parametrize("changed", ["train/images", "val/images", "target"])
def test_a_changed_image_never_gives_a_stale_result(tmp_path, changed):
    def write(folder, shade):
        (tmp_path / folder).mkdir(parents=True, exist_ok=True)
        is_mask = folder.endswith("labels")
        for number in range(2):
            picture = Image.linear_gradient("L").resize((64, 64))
            picture = picture.point(lambda v: v // 128 if is_mask else (v + shade) % 256)
            picture.save(tmp_path / folder / f"{number}.png")

    def result():
        own = {"method": "self-training", "dataset": tmp_path, "source_steps": 20}
        run = Run("smoke", **ADAPTED | own)
        return run.losses().tolist(), score(run, "val").confusion.tolist()

    for folder in ("train/images", "train/labels", "val/images", "val/labels", "target"):
        write(folder, len(folder))
    before = result()
    assert result() == before
    write(changed, 128)
    assert result() != before


def test_a_non_finite_loss_names_its_step_and_leaves_no_checkpoint_of_it(
    empty_store, a_checkpoint_every_step
):
    run = Run("smoke", method="source-only", optimiser="sgd", source_rate=1e30, **QUICK)
    for _ in range(2):
        with pytest.raises(InputError, match=r"diverged: the loss is \w+ at step \d"):
            run.model()
    assert StoredCheckpoints(run.store, run.model_key).load()["losses"].isfinite().all()
