"""`Method` and `compare`, as a researcher uses them from a notebook."""

import pytest
import torch

from poda_nb import Method, Run, compare, score
from poda_nb.errors import InputError
from poda_nb.experiments.records import FIRST_COLUMNS, LAST_COLUMNS


def dim(layer, features, generator, gain=0.5):
    return features * gain if layer == 0 else features


def test_the_result_has_a_control_paired_gains_a_table_and_a_plot(tmp_path):
    mine = Method("dim", augment=dim, label="dimming")
    found = compare(
        [mine, "poda"], splits=["sim-night"], seeds=2, profile="smoke", adapt_rate=[0.002, 0.01]
    )
    rows = found.rows.query("metric == 'miou'")
    assert list(rows.columns) == [*FIRST_COLUMNS, "adapt_rate", *LAST_COLUMNS, "origin"]
    counts = rows.query("split == 'day-test'")["method"].value_counts().to_dict()
    assert counts == {"source-only": 2, "control": 4, "dim": 4, "poda": 4}

    runs = [Run("smoke", method=mine, adapt_rate=0.01, seed=seed) for seed in range(2)]
    gains = [
        score(run, "sim-night").miou - score(run.but(method="control"), "sim-night").miou
        for run in runs
    ]
    line = found.gains().loc["night", "dimming, adapt_rate=0.01"]
    assert (line["mean"], line["seeds"]) == (pytest.approx(sum(gains) / 2, abs=2e-3), 2)
    assert line["low"] < line["mean"] < line["high"]
    assert "dimming" in found.table().to_latex()
    found.plot().savefig(tmp_path / "ablation.pdf")
    assert (tmp_path / "ablation.pdf").read_bytes().startswith(b"%PDF")


def test_a_functions_own_parameter_is_a_setting_and_one_control_serves_its_grid():
    found = compare(dim, seeds=1, profile="smoke", gain=[1, 0.1])
    rows = found.rows.query("metric == 'miou' and split == 'sim-night'")
    scores = dict(zip(zip(rows["method"], rows["gain"]), rows["value"]))
    assert set(scores) == {("source-only", ""), ("control", ""), ("dim", "1"), ("dim", "0.1")}
    assert scores["dim", "1"] == scores["control", ""] != scores["dim", "0.1"]


def test_a_loss_takes_the_place_of_the_tasks():
    def weighted(model, batch, weight=3.0):
        return weight * model.loss(batch)

    run = Run("smoke", method=Method("weighted", loss=weighted))
    assert run.losses()[0] == pytest.approx(3 * run.but(method="control").losses()[0])


def test_poda_is_a_mining_loss_and_another_mines_other_styles():
    def distance(embeddings, target):
        return 1 - embeddings @ target

    def anchored(embeddings, target, original, weight=50.0):
        return distance(embeddings, target) + weight * (embeddings - original).square().sum(1)

    poda = Run("smoke", prompt="fog", precision="float32")
    rebuilt = poda.but(method=Method("rebuilt", mining_loss=distance))
    torch.testing.assert_close(rebuilt.trained().tensors, poda.trained().tensors, atol=0, rtol=0)

    other = poda.but(method=Method("anchored", mining_loss=anchored))
    first, second = (other.styles().loss - poda.styles().loss).T
    assert first.abs().max() < 1e-5 < second.min()  # it starts at the original, and then pays
    torch.testing.assert_close(other.but(weight=0).styles().mean, poda.styles().mean)


def _broken(**hooks):
    return lambda: Run("smoke", method=Method("mine", **hooks)).model()


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: Method(dim), "first argument is its name"),
        (lambda: Method("mine", lambda features: features), r"function of \(layer, features, gen"),
        (lambda: Method("mine", "poda"), "must be a function"),
        (lambda: Method("mine", lambda a, b, c, scale=1: b), "'scale', a name that is taken"),
        (lambda: Run(method=Method("poda", dim)), "Give yours another name"),
        (_broken(augment=lambda layer, features, generator: None), "returned None"),
        (_broken(loss=lambda model, batch: 1.0), "must be one number"),
        (_broken(mining_loss=lambda found, target: (found @ target).mean()), "for each image"),
        (lambda: compare([]), "at least one method"),
        (lambda: compare(["pda"]), "Did you mean 'poda'"),
        (lambda: compare([Method("a", dim), Method("a", dim)]), "one name"),
        (lambda: compare("poda", adapt_rte=[1, 2]), "Did you mean 'adapt_rate'"),
        (lambda: compare("darken", prompt="fog"), "would ignore 'prompt'"),
        (lambda: compare("poda", adapt_rate=[]), "no values"),
        (lambda: compare("poda", seeds=10**9), "runs"),
        (lambda: compare("poda", splits=["night"]), "Unknown streets split"),
    ],
)
def test_a_mistake_is_named(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
