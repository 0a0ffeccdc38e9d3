"""The text that `poda-nb data check` prints for a sound data set."""

from collections import Counter
from collections.abc import Iterator, Mapping

import pandas as pd

from poda_nb.data.check import Census
from poda_nb.data.sample import IGNORE
from poda_nb.data.split import Dataset, Labels
from poda_nb.errors import printable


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
        cells = {i: f"{counts[i] / max(counts.total(), 1):.1%}" for i in rows}
        if labels != "masks":
            cells = {i: f"{counts[i]:,} ({share})" for i, share in cells.items()}
        columns[name] = pd.Series([cells[i] if counts[i] else "-" for i in rows], [*rows.values()])
    if columns:
        title = {"masks": "Share of pixels", "boxes": "Boxes", "image classes": "Images"}[labels]
        yield f"\n{title} by class:\n{pd.DataFrame(columns).to_string(line_width=100)}"


def _warnings(dataset: Dataset, censuses: Mapping[str, Census]) -> Iterator[str]:
    yield from dataset.notes
    for name, census in censuses.items():
        if census.split.whole_count not in (None, len(census.split)):
            yield f"A whole download has {census.split.whole_count:,} frames in {name}."
    if train := censuses.get(dataset.source_train):
        if "masks" in train.split.labels:
            unseen = [name for i, name in enumerate(train.split.classes) if not train.pixels[i]]
            if unseen:
                yield (
                    f"No mask in {dataset.source_train} has {', '.join(unseen)}. The value 255 "
                    "means unlabelled unless the class list gives it to a class."
                )
        test = censuses.get(dataset.source_test)
        if test and (shared := len(train.image_hashes & test.image_hashes)):
            yield f"{shared:,} of the images in {dataset.source_test} are also trained on."
        if train.split.labels and dataset.source_test not in dataset.splits:
            yield f"There is no labelled {dataset.source_test} split, so no frames are held out."


def summarise(dataset: Dataset, censuses: Mapping[str, Census]) -> str:
    lines = [dataset.name]
    for name in dataset.splits:
        line = _split_line(censuses[name]) if name in censuses else "not downloaded"
        lines.append(f"  {name}: {line}")
    for labels in ("masks", "boxes", "image classes"):
        lines += _shares(censuses, labels)
    lines += ["", *(f"Note: {warning}" for warning in _warnings(dataset, censuses))]
    return printable("\n".join([*lines, "Every file reads correctly."]))
