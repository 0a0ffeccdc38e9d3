import pandas as pd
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


def divisors(name):
    """What each row's class scores were divided by to give its stated mean."""
    table = published(f"warp_table_{name}")
    first = "road" if "road" in table else "person"
    return (table.loc[:, first:].apply(pd.to_numeric).sum(axis=1) / table["value"]).tolist()


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        *((name, 19) for name in ("05", "09", "12", "13", "14", "15", "18")),
        *(("01", 4), ("02", 10), ("03", 10), ("04", 8), ("10", 16), ("17", 10)),
    ],
)
def test_instance_warps_class_scores_give_its_means(name, classes):
    found = divisors(name)
    assert found == pytest.approx([classes] * len(found), abs=0.05)


def test_two_rows_of_instance_warps_table_6_have_another_divisor():
    assert divisors("06") == pytest.approx([19, 18, 19, 18] + [19] * 9, abs=0.05)
