"""`sweep all`, a dry run, and what a sweep prints."""

import re
from dataclasses import replace

import pytest

from poda_nb.cli import sweep_output
from poda_nb.config.profiles import PROFILES
from poda_nb.experiments import catalogue, estimate
from poda_nb.experiments.catalogue import EXPERIMENTS, Experiment, by_importance, plan
from poda_nb.experiments.graph import Job, Maker, Stage, graph_of
from poda_nb.experiments.measuring import FrameMarks
from poda_nb.experiments.records import read_file, read_records, records_file
from poda_nb.experiments.sweep import Sweep
from poda_nb.experiments.trial import Trial
from poda_nb.report.evidence import UNWARPED, book_records, gain_of

ALL = ("sweep", "all", "--seeds", 2, "--processes", 1)


def lesser(data):
    return [Trial("source-only", ("day-test", "camvid/dusk-test"))]


def greater(data):
    return [Trial(method, ("day-test",)) for method in ("control", "darken")]


@pytest.fixture
def two_experiments(tmp_path, empty_store, monkeypatch):
    """With a `laptop` profile as small as `smoke`, which is never recorded."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")  # so that a dry run's change of it is undone
    monkeypatch.setitem(PROFILES, "laptop", PROFILES["smoke"] | {"backbone": "resnet18"})
    few = {grid.__name__: Experiment(grid, 2, dataset="streets") for grid in (lesser, greater)}
    monkeypatch.setattr(catalogue, "EXPERIMENTS", few)
    monkeypatch.setattr(catalogue, "MOST_IMPORTANT", ("greater",))


def test_every_experiment_has_one_place_in_the_order():
    assert sorted(by_importance()) == sorted(EXPERIMENTS)


def test_all_records_as_it_goes_skips_missing_data_and_resumes(two_experiments, cli, monkeypatch):
    make, made = Maker.make, []

    def interrupted_once(maker, stage):
        made.append((stage.job.name, stage.kind, stage.run.settings.run.seed))
        if len(made) == 5:
            raise KeyboardInterrupt
        return make(maker, stage)

    monkeypatch.setattr(Maker, "make", interrupted_once)
    stopped = cli(*ALL)
    assert (stopped.code, "run the same command" in stopped.err) == (130, True)
    assert "Skipped 2 of the 4 scores of lesser, for lack of camvid." in stopped.out
    assert "data_scripts/camvid.py" in stopped.out
    assert list(read_file(records_file("greater"))["seed"]) == [0, 0]

    done = cli(*ALL)
    assert done.code == 0, done.err
    # The source models that `lesser` scores were trained for `greater`.
    rest = [("greater", "train", 1)] * 3 + [("greater", "score", 1)]
    assert made[5:] == [*rest, ("lesser", "score", 0), ("lesser", "score", 1)]
    assert len(read_file(records_file("greater"))) == 4
    assert set(read_file(records_file("lesser"))["split"]) == {"day-test"}
    assert re.search(r"(?m)^source +.*[Dd]arken.* \[.+, .+\] +2$", done.out)

    # The records are enough for `all`, while one experiment's sweep asks the store.
    made.clear()
    assert (cli(*ALL).out, made) == (done.out, [])
    assert "Nothing would be computed." in cli(*ALL, "--dry-run").out
    assert cli("sweep", "greater").code == 0
    assert made == [("greater", "read", 0)]


def test_a_dry_run_counts_what_is_missing_and_keeps_nothing(two_experiments, cli, empty_store):
    outcome = cli(*ALL, "--dry-run")
    assert outcome.code == 0, outcome.err
    greater, lesser = (re.split("  +", line) for line in outcome.out.splitlines()[1:3])
    assert [*greater[:3], greater[4]] == ["greater", "4 of 4", "6", "streets"]
    assert [*lesser[:3], lesser[4]] == ["lesser", "4 of 4", "0", "streets, camvid (missing)"]
    assert greater[3].startswith("about ")
    assert not list(empty_store.rglob("*.safetensors"))
    assert not records_file("greater").exists()


def test_a_dry_run_says_what_it_cannot_know(two_experiments, cli, monkeypatch, tmp_path):
    monkeypatch.setattr(estimate, "BUDGET_SECONDS", 0)
    assert re.search(r"4 of 4 +6 +unknown", cli("sweep", "greater", "--dry-run").out)
    monkeypatch.setenv("PODA_NB_WEIGHTS", str(tmp_path))
    outcome = cli("sweep", "greater", "--dry-run")
    assert re.search(r"4 of 4 +unknown +unknown", outcome.out)
    assert "holds no model.safetensors" in outcome.out


def test_an_estimate_scales_the_timings_by_the_work_that_is_left(
    tmp_path, empty_store, monkeypatch
):
    for name in ("_time_mining", "_time_training"):
        monkeypatch.setattr(estimate.Estimator, name, lambda *_: (100.0, 1.0))
    monkeypatch.setattr(estimate.Estimator, "_time_scoring", lambda *_: (100.0, 10.0, 1.0))
    trials = plan("ablation_steps", "streets", "smoke", seeds=1, steps=[3, 10])
    job = Job("steps", [trial.on(["day-test"]) for trial in trials])
    estimator, seconds = estimate.Estimator(tmp_path), {}
    for stage in graph_of([job], Maker()).values():
        seconds.setdefault(stage.kind, []).append(estimator.seconds(stage))
    assert seconds == {
        "mine": [2 * (100 + 3), 2 * (100 + 7)],  # two styles, of which the second stage goes on
        "cache": [0],  # it is counted with the models that read it
        "train": [4 * 100 + 4, *[4 * 100 + 2] * 3],  # four frames to cache, and then the steps
        "score": [2 * (100 + 10 + 4)],  # two frames, in one first pass with four heads
    }
    styled = Stage("train", replace(job, trials=[replace(trials[-1], method="clipstyler")]))
    assert not estimate.is_timed_whole(styled)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("-p", "adapt_rate", "0.1"), "Name that experiment"),
        (("--profile", "laptp"), "Did you mean 'laptop'"),
        (("--processes", 2, "--scheduler", "tcp://127.0.0.1:1"), "not both"),
    ],
)
def test_all_refuses_a_wrong_option(words, cause, two_experiments, cli):
    refused = cli("sweep", "all", *words)
    assert (refused.code, cause in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("name", "arm", "where"),
    [
        ("main", "PØDA", {}),
        ("warp_diagnosis", "instance", {"method": "self-training", "warp": "instance"}),
    ],
)
def test_the_printed_gains_are_the_books(name, arm, where, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    sweep = Sweep(Job(name, plan(name), ["miou"]))
    sweep.take(read_records(name, prefer_own=False), FrameMarks())
    sweep_output.print_gains(sweep)
    control = {"control": UNWARPED} if where else {}
    gain = gain_of(book_records(name), condition="night", **control, **where)
    lines = capsys.readouterr().out.splitlines()
    (line,) = (line for line in lines if line.startswith("night") and arm in line)
    expected = [f"{gain.mean:+.1f}", f"[{gain.low:+.1f}, {gain.high:+.1f}]", str(gain.seeds)]
    assert re.split("  +", line)[2:] == expected
