"""The papers' data sets as they are distributed, each described as data over a few readers."""

from poda_nb.data.published import classification, detection, segmentation

PUBLISHED = {
    published.name: published
    for published in (*segmentation.SETS, *detection.SETS, *classification.SETS)
}
