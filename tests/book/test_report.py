import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from poda_nb import report
from poda_nb.report.verdicts import verdict_for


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


@pytest.mark.parametrize(
    ("differences", "verdict"),
    [
        ([1, 1.1, 1.2], "reproduced"),
        ([-1, -1.1, -1.2], "contradicted"),
        ([1, 9, 2], "inconclusive"),
        ([1, 1.01], "inconclusive"),
        ([], "not run"),
    ],
)
def test_verdicts(differences, verdict):
    assert verdict_for(report.Difference.of(pd.Series(differences, dtype=float))) == verdict


def test_every_claim_points_the_way_of_the_papers_numbers():
    judgements = report.judge()
    assert len({j.claim.key for j in judgements}) == len(judgements)
    assert all(j.published is None or j.published > 0 for j in judgements)
    assert judgements[0].published == pytest.approx(25.03 - 18.31)


def test_only_claims_without_data_weights_or_a_gpu_are_not_run():
    not_run = {j.claim.key for j in report.judge() if j.verdict == "not run"}
    missing = {"helps_nighttime_driving", "helps_nightcity", "rn101"}
    missing |= {"detection", "paintings", "warp_dark_zurich", "warp_detect_fog", "warp_detect_rain"}
    too_slow = {"warp_mic", "warp_hrda", "warp_hrda_whole", "warp_mic_hrda"}
    assert not_run == missing | too_slow | {
        "warp_detect_beats_static",
        "warp_detect_beats_geometric",
    }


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
