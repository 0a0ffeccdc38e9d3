import pytest

from poda_nb.experiments.prompts import IRRELEVANT, PARAPHRASES, TABLE_4_PROMPTS
from poda_nb.report import published, select


def test_class_means_match_the_stated_miou():
    table = published("table_15")
    classes = table.drop(columns=["method", "condition", "value", "sd"]).astype(float)
    assert classes.shape == (15, 19)
    assert classes.mean(axis=1).tolist() == pytest.approx(table["value"].tolist(), abs=0.006)


def test_table_15_details_table_2():
    summary, detail = (
        published(n).set_index(["method", "condition"]) for n in ("table_02", "table_15")
    )
    assert detail[["value", "sd"]].sort_index().equals(summary.sort_index())


@pytest.mark.parametrize("name", ["table_03", "table_08"])
def test_stated_gains_are_the_differences(name):
    table = published(name)
    gains = table["value"] - table["source_only"].astype(float)
    assert gains.tolist() == pytest.approx(table["stated_gain"].astype(float).tolist())


@pytest.mark.parametrize("condition", PARAPHRASES)
def test_table_4s_means(condition):
    table, means = published("table_04"), published("table_04_means")
    assert set(table["prompt"]) == {"", *TABLE_4_PROMPTS}
    for kind, prompts in (("relevant", TABLE_4_PROMPTS[:-6]), ("irrelevant", IRRELEVANT)):
        stated = select(means, prompts=kind, condition=condition).item()
        found = select(table, prompt=list(prompts), condition=condition).item()
        assert found == pytest.approx(stated, abs=0.011)
