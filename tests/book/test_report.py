import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from poda_nb import report


@given(st.lists(st.tuples(st.integers(0, 99), st.integers(0, 99)), min_size=2, max_size=10))
@pytest.mark.filterwarnings("ignore:Precision loss")
def test_the_interval_is_scipys_paired_t_interval(pairs):
    first, second = (pd.Series(side, dtype=float) for side in zip(*pairs))
    ours = report.paired(first, second[::-1])  # seeds pair up by name, not by position
    theirs = stats.ttest_rel(first, second).confidence_interval()
    if (first - second).nunique() > 1:
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high))
    else:
        assert ours.low == ours.high == ours.mean


def test_each_gain_is_against_the_control_with_the_same_settings():
    rows = report.with_gains(report.book_records("generalisation"))
    where = {"style_noise_db": 20, "condition": "night"}
    expected = report.select(rows, method="poda", style_mixing=True, **where)
    expected -= report.select(rows, method="control", **where)
    gains = report.select(
        rows.assign(value=rows["gain"]), method="poda", style_mixing=True, **where
    )
    assert len(gains) >= 3
    assert gains.tolist() == pytest.approx(expected.tolist())


def test_a_users_text_stays_text_in_a_table():
    markup = "<script>x</script>"
    html = report.Table(pd.DataFrame({markup: [markup]}, index=[markup]), markup)._repr_html_()
    assert "<script>" not in html
    assert html.count("&lt;script&gt;") == 5
