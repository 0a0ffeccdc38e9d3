"""The graph of stages, and the processes that share it out on one machine."""

import threading
from collections import Counter
from dataclasses import replace

import psutil
import pytest
import torch

from poda_nb import Method
from poda_nb.errors import InputError
from poda_nb.experiments import pool
from poda_nb.experiments.catalogue import plan
from poda_nb.experiments.compare import compared_trials
from poda_nb.experiments.graph import Job, Maker, graph_of, portable
from poda_nb.experiments.measuring import measure
from poda_nb.experiments.sweep import measured

SMOKE = {"dataset": "streets", "profile": "smoke", "seeds": 2}


def job(name, **options):
    return Job(name, plan(name, **SMOKE | options), ["miou"])


def graph(*jobs):
    return graph_of(jobs, Maker())


def test_a_stage_that_two_experiments_share_is_one_node(empty_store):
    stages = graph(job("main"), job("ablation_layers", layers=["1", "1+2"])).values()
    kinds = Counter((stage.job.name, stage.kind) for stage in stages)
    # Each seed has a source model, a control and PØDA, with one block of styles.
    assert (kinds["main", "mine"], kinds["main", "train"]) == (2, 6)
    # The ablation takes seed 0's styles for layer 1, and adds only its own two arms.
    assert [s.layer for s in stages if (s.job.name, s.kind) == ("ablation_layers", "mine")] == [2]
    assert kinds["ablation_layers", "train"] == 4


def test_seeds_that_redraw_their_styles_each_mine_their_own(empty_store):
    for settings, count in (({"style_seed": [0]}, 1), ({"redraw_styles": [True]}, 2)):
        stages = graph(job("main", settings=settings)).values()
        assert sum(stage.kind == "mine" for stage in stages) == count


def test_stages_stand_in_an_order_that_can_be_run_seed_by_seed(empty_store):
    stages, made = graph(job("ablation_steps", steps=[3, 1, 2]), job("main")), set()
    for number, stage in stages.items():
        assert stage.after <= made
        made.add(number)
    turns = [(s.job.name, s.run.settings.run.seed) for s in stages.values() if s.kind != "mine"]
    assert turns == sorted(turns)

    mining = [number for number, stage in stages.items() if stage.kind == "mine"][:3]
    assert [stages[number].run.settings["mining_steps"] for number in mining] == [1, 2, 3]
    assert [stages[number].after for number in mining] == [set(), {mining[0]}, {mining[1]}]


def test_work_is_shared_out_only_where_that_pays(empty_store, monkeypatch):
    monkeypatch.setattr(pool, "usable_cores", lambda: 2)
    monkeypatch.setattr(pool, "processes_in_memory", lambda: 8)
    small = {"profile": "laptop", "device": "cpu", "settings": {"frames": [16]}}
    wide = graph(job("main", **small))
    assert pool.processes_for(wide) == 2
    assert pool.processes_for(wide, asked=3) == 3
    assert pool.processes_for(graph(job("main", device="cpu"))) == 1
    chain = Job("one", plan("main", "streets", seeds=1, **small))
    assert pool.processes_for(graph(chain)) == 1

    settings = {"frames": 16, "device": "cpu"}
    mine = Method("mine", lambda layer, features, generator: features)
    for method, count in ((mine, 1), ("poda", 2)):
        compared = Job("compare", compared_trials(method, None, 2, settings))
        assert pool.processes_for(graph(compared)) == count

    monkeypatch.setattr(pool, "processes_in_memory", lambda: 0)
    assert pool.processes_for(wide) == 1


def test_a_worker_can_tell_that_a_data_set_was_changed_in_memory():
    usual = job("main", seeds=1)
    data = usual.trials[0].run.dataset
    fewer = {**data.splits, "day-train": data["day-train"].thinned(2)}
    changed = job("main", seeds=1, dataset=replace(data, splits=fewer))
    assert pool._identity(portable(usual), Maker()) == pool._identity(usual, Maker()) != []
    assert pool._identity(portable(changed), Maker()) != pool._identity(changed, Maker())


def workers():
    return [p for p in psutil.Process().children() if "popen_loky" in " ".join(p.cmdline())]


def test_a_worker_shares_the_work_and_nothing_is_lost_when_it_is_killed(empty_store, monkeypatch):
    work, kept, scored = job("main", device="cpu"), [], threading.Event()
    threads, make = torch.get_num_threads(), Maker.make

    def make_once_the_worker_has_scored(maker, stage):
        assert scored.wait(timeout=300)
        for worker in workers():
            worker.kill()
        return make(maker, stage)

    def keep(name, rows):
        kept.append(rows)
        scored.set()

    # This process is held up in seed 0's mining, so the worker does all of seed 1. The two seeds
    # have no split in common, so that neither waits for the other's features.
    parts = {0: slice(1, None), 1: slice(1)}
    work = replace(work, trials=[t.on(t.splits[parts[t.common["seed"]]]) for t in work.trials])
    with monkeypatch.context() as patch, pytest.raises(InputError, match="worker process was kill"):
        patch.setattr(Maker, "make", make_once_the_worker_has_scored)
        pool.run_here([work], keep, processes=2)
    assert (workers(), torch.get_num_threads()) == ([], threads)

    finished = {file: file.stat().st_mtime_ns for file in empty_store.glob("model/*.safetensors")}
    rows = measured(work)
    assert finished == {file: file.stat().st_mtime_ns for file in finished}
    assert set(rows.query("seed == 1")["origin"]) == {"stored"}
    assert list(rows.query("seed == 1")["value"]) == list(kept[0]["value"])
    again = measure("main", work.trials, work.metrics)
    assert rows.drop(columns="origin").equals(again.drop(columns="origin"))

    # Scores that are stored need no model.
    for file in empty_store.glob("model/*.safetensors"):
        file.unlink()
    assert [stage.kind for stage in graph(work).values()] == ["read"]
