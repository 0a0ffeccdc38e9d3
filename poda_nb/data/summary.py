"""The text that `poda-nb data check` prints for a sound data set."""

from collections import Counter
from collections.abc import Iterator, Mapping

import pandas as pd

from poda_nb.data.check import Census, notes_on
from poda_nb.data.sample import IGNORE
from poda_nb.data.split import Dataset, Labels
from poda_nb.errors import printable

_MOST_ROWS = 300


def _counts(census: Census, labels: Labels) -> Counter[int]:
    return {"masks": census.pixels, "boxes": census.boxes, "image classes": census.images}[labels]


def _split_line(census: Census) -> str:
    by_area = sorted(census.sizes, key=lambda size: size[0] * size[1])
    sizes = " to ".join(dict.fromkeys(f"{w}×{h}" for w, h in (by_area[0], by_area[-1])))
    labels = " and ".join(census.split.labels) or "no labels"
    frames = len(census.split)
    return f"{frames:,} frame{'s' if frames > 1 else ''}, {sizes}, {labels}"


def _shares(censuses: Mapping[str, Census], labels: Labels) -> Iterator[str]:
    columns = {}
    for name, census in censuses.items():
        if labels not in census.split.labels:
            continue
        counts, rows = _counts(census, labels), dict(enumerate(census.split.classes))
        if labels == "masks":
            rows[IGNORE] = "(unlabelled)"
        elif objects := set(census.split.objects or ()):
            rows = {index: name for index, name in rows.items() if name in objects}
        total = max(counts.total(), 1)
        cells = {i: f"{counts[i] / total:.1%}" for i in rows}
        if labels != "masks":
            cells = {i: f"{counts[i]:,} ({share})" for i, share in cells.items()}
        columns[name] = pd.Series([cells[i] if counts[i] else "-" for i in rows], [*rows.values()])
    if columns:
        title = {"masks": "Share of pixels", "boxes": "Boxes", "image classes": "Images"}[labels]
        table = pd.DataFrame(columns).to_string(line_width=100, max_rows=_MOST_ROWS)
        yield f"\n{title} by class:\n{table}"


def summarise(dataset: Dataset, censuses: Mapping[str, Census]) -> str:
    lines = [dataset.name]
    for name in dataset.splits:
        line = _split_line(censuses[name]) if name in censuses else "not downloaded"
        lines.append(f"  {name}: {line}")
    for labels in ("masks", "boxes", "image classes"):
        lines += _shares(censuses, labels)
    lines += ["", *(f"Note: {note}" for note in notes_on(dataset, censuses))]
    return printable("\n".join([*lines, "Every file reads correctly."]))
