"""What `poda-nb sweep` prints: scores, paired gains and a dry run's plan."""

import math
from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from poda_nb.errors import printable
from poda_nb.experiments.dry_run import Outlook, outlooks
from poda_nb.experiments.records import varied_columns
from poda_nb.experiments.sweep import Sweep
from poda_nb.progress import duration
from poda_nb.report.comparison import Comparison
from poda_nb.report.evidence import FINE_TUNED, UNWARPED, with_conditions

_CONTROLS = {FINE_TUNED: "the control", UNWARPED: "no warp"}


def _by_task(sweep: Sweep) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each run's rows of the first of the experiment's metrics that it has."""
    rows, shown = sweep.rows(), set[str]()
    for headline in sweep.job.metrics:
        if len(own := rows[(rows["metric"] == headline) & ~rows["recipe"].isin(shown)]):
            shown.update(own["recipe"])
            yield headline, own


def print_scores(sweep: Sweep) -> None:
    for headline, rows in _by_task(sweep):
        sources = ["dataset"] if sweep.rows()["dataset"].nunique() > 1 else []
        groups = rows.groupby([*sources, "split", "method", *varied_columns(rows)], sort=False)
        table = groups["value"].agg(mean="mean", sd="std", seeds="count").round(1).reset_index()
        table = table.rename(columns={"mean": headline})
        print(table.sort_values("split", kind="stable").to_string(index=False, na_rep="-"))


def print_gains(sweep: Sweep) -> None:
    for headline, rows in _by_task(sweep):
        conditions = list(with_conditions(rows)["condition"].unique())
        for (column, value), against in _CONTROLS.items():
            if column not in rows or not (rows[column] == value).any():
                continue
            gains = Comparison(rows, control=(column, value), conditions=conditions).gains()
            if (gains := gains[gains["seeds"] > 0].reset_index()).empty:
                continue
            print(f"\n{sweep.job.name}: paired gains in {headline} over {against}")
            lines = [
                (
                    row["condition"],
                    row["label"],
                    f"{row['mean']:+.1f}",
                    _interval(row),
                    row["seeds"],
                )
                for _, row in gains.iterrows()
            ]
            _print_table(("condition", "arm", "gain", "95% interval", "seeds"), lines)


def _interval(gain: "pd.Series[float]") -> str:
    return "-" if math.isnan(gain["low"]) else f"[{gain['low']:+.1f}, {gain['high']:+.1f}]"


def _print_table(header: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    cells = [[printable(str(cell)) for cell in line] for line in (header, *lines)]
    widths = [max(map(len, column)) for column in zip(*cells)]
    for line in cells:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def print_skipped(sweeps: Sequence[Sweep], unsuited: Mapping[str, str]) -> None:
    """The experiments that cannot be run, and once for each data set how to get it."""
    for name, reason in unsuited.items():
        print(printable(f"Skipped {name}: {reason}"))
    for sweep in sweeps:
        if sweep.skipped:
            share = f"{sweep.skipped} of the {sweep.score_count} scores of {sweep.job.name}"
            print(printable(f"Skipped {share}, for lack of {', '.join(sweep.lacking)}."))
    for problem in {n: p for sweep in sweeps for n, p in sweep.lacking.items()}.values():
        print(printable(problem))


def _time(seconds: float, is_whole: bool) -> str:
    if is_whole:
        return f"about {duration(seconds)}" if seconds else "-"
    return f"over {duration(seconds)}" if seconds else "unknown"


def print_plan(sweeps: Sequence[Sweep], processes: int | None) -> None:
    found, count = outlooks([sweep.wanted for sweep in sweeps], processes)
    lines = []
    for sweep in sweeps:
        outlook = found[sweep.job.name]
        is_blocked = bool(outlook.problem or (sweep.skipped and not sweep.wanted.trials))
        data = (name + " (missing)" * (name in sweep.lacking) for name in sweep.datasets)
        lines.append(
            (
                sweep.job.name,
                f"{outlook.scores + sweep.skipped} of {sweep.score_count}",
                "unknown" if is_blocked else outlook.models,
                "unknown" if is_blocked else _time(outlook.seconds, outlook.is_whole),
                ", ".join(data) or "-",
            )
        )
    _print_table(("experiment", "scores missing", "models to train", "time", "data"), lines)
    print(_total(list(found.values()), count))
    for problem in dict.fromkeys(o.problem for o in found.values() if o.problem):
        print(printable(f"A dry run downloads nothing, so some times are unknown. {problem}"))


def _total(found: Sequence[Outlook], processes: int) -> str:
    if not any(outlook.scores for outlook in found):
        return "Nothing would be computed."
    time = _time(sum(o.seconds for o in found), all(o.is_whole for o in found))
    sharing = "one process" if processes == 1 else f"{processes} processes"
    return f"Time for all that can be run, with {sharing} on this machine: {time}."
