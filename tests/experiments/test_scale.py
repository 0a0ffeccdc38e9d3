"""Real Dask workers and real torchrun processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest
from distributed import Client, LocalCluster

from poda_nb import Run
from poda_nb.errors import InputError
from poda_nb.experiments import cluster
from poda_nb.experiments.catalogue import find_experiment, plan
from poda_nb.experiments.measuring import measure
from poda_nb.experiments.sweep import sweep

OPTIONS = {"dataset": "streets", "profile": "smoke", "seeds": 2}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def log_writes_and_die_once(folder):
    from poda_nb.engine.store import Store

    write = Store.write

    def logged(store, key, entry):
        if key.stage == "model" and not (folder / "died").exists():
            (folder / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        write(store, key, entry)
        with (folder / "written").open("a") as log:
            print(key.stage, key.hash, file=log)

    Store.write = logged


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_sweep_on_two_workers_survives_losing_one(empty_store, tmp_path, monkeypatch):
    import cloudpickle

    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    shape = {"n_workers": 2, "threads_per_worker": 2, "memory_limit": None}
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(
            **shape, **local, scheduler_kwargs={"dashboard_address": "127.0.0.1:0"}
        ) as workers,
        Client(workers) as client,
    ):
        client.register_worker_callbacks(lambda: log_writes_and_die_once(tmp_path))
        rows, _ = sweep("main", workers.scheduler_address, **OPTIONS)
        written = (tmp_path / "written").read_text().splitlines()
        assert (tmp_path / "died").exists()
        assert len(written) == len(set(written))
        assert sum(line.startswith("model") for line in written) == 2 * 3
        again = measure("main", plan("main", **OPTIONS), find_experiment("main").metrics)
        assert rows.drop(columns="origin").equals(again.drop(columns="origin"))
        assert (set(rows["origin"]), set(again["origin"])) == ({"computed"}, {"stored"})

        monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / "elsewhere"))
        with pytest.raises(InputError, match="same shared folder"):
            sweep("main", workers.scheduler_address, **OPTIONS)


def test_a_missing_scheduler_is_named(cli, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.5)
    refused = cli("sweep", "main", "--scheduler", f"tcp://127.0.0.1:{free_port()}")
    assert (refused.code, "No Dask scheduler answers" in refused.err) == (2, True)


TWO_PROCESSES = """
import json, os, sys
import torch
from poda_nb import Run
from poda_nb.distributed import average_gradients, process_number
from poda_nb.engine import loop, run as runs
from poda_nb.experiments.scoring import score
from poda_nb.tasks.scores import count_scores

rank, found, train = process_number(), {}, runs.train
weight = torch.zeros(2, requires_grad=True)
weight.grad = torch.tensor([4.0, 6.0]) if rank else None
average_gradients([weight])
found["gradient"] = weight.grad.tolist()

def watched(model, batches_from, loss_of, *rest):
    def loss(model, batch):
        found.setdefault("seen", []).append(int(batch.labels.sum()))
        return loss_of(model, batch)
    losses = train(model, batches_from, loss, *rest)
    found["weights"] = sum(float(w.detach().double().sum()) for w in model.parameters())
    return losses

runs.train, loop.SECONDS_PER_CHECKPOINT, loop.STEPS_PER_CHECK = watched, 0, 1
options = dict(source_batch=4, adapt_batch=4, test_frames=3, device="cpu")
run = Run("smoke", setup="instance-warp", **options)
found["pixels"] = score(run, "day-test").confusion.sum(1).tolist()
(one,) = count_scores([run.model()], run.test_frames("day-test").thinned(1), run.task.scores)
found["one frame"] = int(one.sum())
detector = Run("smoke", task="detect", backbone="resnet18", method="control", **options)
found["boxes"] = score(detector, "day-test").precision.nan_to_num().tolist()
open(f"{sys.argv[1]}/{rank}.json", "w").write(json.dumps(found))
"""


def test_two_processes_train_one_model_and_count_each_image_once(empty_store, tmp_path):
    (tmp_path / "script.py").write_text(TWO_PROCESSES)
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    command = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        *launch,
        tmp_path / "script.py",
        tmp_path,
    ]
    loopback = os.environ | {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    done = subprocess.run(
        command, env=loopback, capture_output=True, text=True, timeout=300, check=False
    )
    assert done.returncode == 0, done.stderr
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in (0, 1))
    assert first.pop("seen") != second.pop("seen")
    assert first == second
    assert first["gradient"] == [2, 3]
    labels = [sample.label for sample in Run("smoke", test_frames=3).test_frames("day-test")]
    assert first["pixels"] == [sum(int((label == k).sum()) for label in labels) for k in range(11)]
    assert first["one frame"] == int((labels[0] != 255).sum())


def test_a_batch_that_cannot_be_shared_is_refused(monkeypatch):
    for name, value in {"WORLD_SIZE": "3", "LOCAL_RANK": "0", "RANK": "0"}.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match="3 processes or parts cannot share a batch of 8"):
        Run("laptop", device="cpu").check()
