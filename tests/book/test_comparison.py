import matplotlib.pyplot as plt
import pandas as pd
import pytest
import torch
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from scipy import stats

from poda_nb import report
from poda_nb.errors import InputError

PROMPT = r"[a] $\undefined$ 100% & #1_{x} ~^ <b> --"


def run(method, values, **columns):
    usual = {"dataset": "mine", "split": "fog", "seed": range(len(values)), "metric": "miou"}
    return pd.DataFrame({"method": method, **usual, "value": values, **columns})


def rows_of(*runs):
    return pd.concat(runs)  # with a repeated index, as a user's would have


CONTROL = run("control", [10.0, 20, 30])
ROWS = rows_of(CONTROL, run("mix", [11.0, 22, 33]))


def test_a_gain_is_over_the_control_with_its_seed_and_the_controls_settings():
    rows = rows_of(
        run("control", [10, 20, 30], rate=0.1),
        run("control", [0, 0, 0], rate=0.2),
        run("mix", [11, 22, 33], rate=0.1, gain=1.5)[::-1],
        run("mix", [9, 19, 29], rate=0.1, gain=0.0),
        run("mix", [5, 5, 5], rate=0.2, gain=1.5),
        run("other", [5, 5, 5], rate=0.3, draw=["a", "b", "c"]),
    )
    comparison = report.Comparison(rows)
    gains, table = comparison.gains(), comparison.table()
    assert list(gains.index) == list(table.frame.index)
    low, high = stats.ttest_rel([11, 22, 33], [10, 20, 30]).confidence_interval()
    gains = gains.loc["fog"]
    assert dict(gains.loc["mix, rate=0.1, gain=1.5"]) == pytest.approx(
        {"mean": 2, "low": low, "high": high, "seeds": 3}
    )
    assert gains["mean"].dropna().tolist() == [2, -1, 5]
    assert gains["seeds"].tolist() == [0, 0, 3, 3, 3, 0]
    assert table.frame.loc["fog", "other, rate=0.3"]["Measured gain over control"] == "no control"
    assert "and so no gain: 3." in table.caption


def test_all_rows_are_kept_and_can_be_compared_again():
    rows = rows_of(ROWS, ROWS.assign(metric="iou/car")).assign(alpha=2)
    comparison = report.Comparison(report.with_gains(report.with_conditions(rows)))
    assert list(comparison.rows) == [*ROWS, "alpha"]
    assert comparison.rows["value"].tolist() == rows["value"].tolist()
    for again in (comparison.rows, comparison.scores, rows_of(rows, CONTROL.assign(alpha=2))):
        assert report.Comparison(again).gains().equals(comparison.gains())
        assert report.gain_of(again, "mix").mean == 2


def test_published_rows_meet_their_measured_ones_without_a_wording():
    rows = report.book_records("ablation_layers")
    frame = report.Comparison(rows, report.published("table_05")).table().frame
    line = frame.loc["dusk", "PØDA, layers=1"]
    assert line["Published mIoU"].startswith("25.03")
    assert "not run" not in set(frame["Measured mIoU"])


def test_a_missing_control_is_said_to_be_missing():
    comparison = report.Comparison(run("mix", [1, 2], metric="depth error"))
    assert "No row is a control" in comparison.table().caption
    assert comparison.table().frame.iloc[0].tolist() == ["1.5 ± 0.7", "no control"]
    assert comparison.plot().drawing.axes[0].get_xlabel() == "depth error"


@pytest.mark.parametrize(
    ("dataset", "split"),
    [
        ("camvid", "dusk-tune"),
        ("camvid", "day-test"),
        ("camvid", "day-train"),
        ("streets", "sim-fog-tune"),
        ("camvid", "nowhere/val"),
        ("pytorch", "val"),
    ],
)
def test_any_split_is_shown_under_its_own_name(dataset, split):
    comparison = report.Comparison(ROWS.assign(dataset=dataset, split=split))
    assert comparison.gains().loc[split, "mix"]["mean"] == 2
    assert "real" not in repr(comparison.table())
    assert split in comparison.plot().drawing.axes[0].get_title()


def test_data_sets_and_profiles_are_never_pooled():
    doubled = ROWS.assign(value=2 * ROWS["value"])
    by_data = report.Comparison(rows_of(ROWS, doubled.assign(dataset="yours"))).gains()
    assert dict(by_data["mean"].dropna()) == {("fog of mine", "mix"): 2, ("fog of yours", "mix"): 4}
    rows = rows_of(ROWS.assign(profile="smoke"), doubled.assign(profile="laptop"))
    assert report.Comparison(rows).gains().loc["fog", "mix, profile=laptop"]["mean"] == 4


def test_the_source_score_is_the_same_runs_without_a_recipe_column():
    rows = rows_of(ROWS.assign(split="dusk-test"), run("mix", [70, 70, 70], split="day-test"))
    frame = report.Comparison(rows.assign(dataset="camvid")).table().frame
    assert frame["Measured source mIoU"].tolist() == ["", "70.0 ± 0.0"]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        *((ROWS.drop(columns=name), f"lack a column: {name}") for name in ROWS),
        (ROWS[:0], "no rows"),
        (ROWS.assign(value="high"), "'value' must hold numbers"),
        (ROWS.assign(seed=None), "needs its seed"),
        (rows_of(ROWS, run("mix", [1])), "different values for method mix.*seed 0"),
        ([], "pandas table"),
    ],
)
def test_bad_rows_are_named(rows, cause):
    with pytest.raises(InputError, match=cause):
        report.Comparison(rows)


def test_the_caption_counts_only_the_origins_that_occur():
    rows = ROWS.assign(origin=["recorded"] * 4 + ["stored"] * 2)
    caption = report.Comparison(rows_of(rows, rows.assign(metric="iou/car"))).table().caption
    assert caption.endswith("Scores: 4 read from the records, 2 kept from an earlier run.")
    caption = report.Comparison(ROWS.assign(origin="computed")).table().caption
    assert caption.endswith("Scores: 6 computed just now.")


@pytest.mark.parametrize("count", [3, 9])
def test_each_unknown_method_has_its_own_colour(count):
    rows = rows_of(CONTROL, run("poda", [1]), *(run(f"idea {n}", [n]) for n in range(count)))
    lines = report.Comparison(rows).plot().drawing.axes[0].lines
    assert len({line.get_color() for line in lines if line.get_marker() == "D"}) == count + 2


def test_latex_keeps_kinds_apart_and_text_as_text(tmp_path):
    columns = {"Published": ["1.0 ± 0.1", ""], "Measured": [-2.0, "not run"]}
    table = report.Table(pd.DataFrame(columns, index=["PØDA", PROMPT]), "50%\n\nof it")
    latex = table.to_latex()
    assert r"P\O{}DA & \textit{1.0 $\pm$ 0.1} & $-$2.0 \\" in latex
    assert (
        r"{[}a] \$\textbackslash{}undefined\$ 100\% \& \#1\_\{x\} \textasciitilde{}"
        r"\textasciicircum{} \textless{}b\textgreater{} -{}- &  & \textsc{not run} \\"
    ) in latex
    assert r"\caption{50\% of it}" in latex
    table.to_latex(tmp_path / "table.tex")
    assert (tmp_path / "table.tex").read_text("utf-8") == latex


def test_a_script_saves_vectors_and_prints_nothing(tmp_path, capsys):
    figure = report.Comparison(rows_of(CONTROL, run(PROMPT, [1, 2]))).plot()
    for ending in ("pdf", "svg", "png"):
        figure.savefig(tmp_path / f"a.{ending}")
    pdf = (tmp_path / "a.pdf").read_bytes()
    assert b"/FontFile2" in pdf
    assert b"/Type3" not in pdf
    assert b"/Subtype /Image" not in pdf
    assert r"$\undefined$ 100%" in (tmp_path / "a.svg").read_text("utf-8")
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    plt.plot([1, 2])
    report.show("caption", "alt").savefig(tmp_path / "shown.pdf")
    report.picture_grid([[torch.rand(3, 4, 4)]], [PROMPT]).savefig(tmp_path / "grid.pdf")
    assert len(list(tmp_path.glob("*.pdf"))) == 3
    assert (capsys.readouterr().out, plt.get_fignums()) == ("", [])
    with pytest.raises(InputError, match=r"ending.*'docx'"):
        figure.savefig(tmp_path / "a.docx")


def test_a_notebook_shows_a_plot_once_wherever_it_stands(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(user_ns={"found": report.Comparison(ROWS)})
    try:
        for cell in ("found.plot()", "found.plot()\nx = 1", "figure = found.plot()", "figure"):
            with capture_output() as captured:
                shell.run_cell(cell, store_history=True).raise_error()
            assert sum("image/png" in output.data for output in captured.outputs) == 1, cell
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()


def test_a_plots_numbers_keep_the_papers_own_name_for_its_condition():
    rows = report.book_records("warp_results").query("condition == 'night'")
    paper = report.published("warp_table_05")
    numbers = report.Comparison(rows, paper, control=report.UNWARPED).plot().numbers
    assert numbers.groupby("kind")["condition"].agg(set).to_dict() == {
        "measured": {"night"},
        "published": {"adverse"},
    }
