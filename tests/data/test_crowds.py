import math

import pytest
import torch
from data_trees import coco, save, write
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.objects import for_detection, scored_objects
from poda_nb.data.views import Views
from poda_nb.tasks.box_scores import BoxScores, Sighting, average_precisions

BOXES = [(1, [1, 1, 6, 6]), (2, [1, 10, 6, 6]), (1, [10, 0, 16, 18])]


def with_a_crowd(folder, flags):
    content = coco({1: "car", 2: "bus"}, {"a.jpg": BOXES})
    for number, (entry, flag) in enumerate(zip(content["annotations"], flags), 1):
        entry |= {"id": number, "iscrowd": flag, "area": math.prod(entry["bbox"][2:])}
    save(folder / "a.jpg")
    return write(folder / "boxes.json", content)


@pytest.mark.parametrize("flags", [(0, 0, 1), ("0", "false", "1"), (None, False, True)])
def test_a_crowd_is_kept_apart_from_the_training_boxes(tmp_path, flags):
    with_a_crowd(tmp_path, flags)
    (sample,) = for_detection(open_dataset(tmp_path)["all"], ["bus", "car"])
    assert Views.of(sample).boxes[0].tolist() == [[1, 1, 7, 7], [1, 10, 7, 16]]
    assert (sample.crowds.tolist(), sample.crowd_classes.tolist()) == ([[10, 0, 26, 18]], [1])


def test_crowds_are_scored_as_pycocotools_scores_them(tmp_path):
    truth = COCO(with_a_crowd(tmp_path, (0, 0, 1)))
    # Two cars and a bus inside the crowd of cars, all surer than the true car and bus.
    corners = [(12, 2), (18, 9), (12, 9), (1, 1), (1, 10)]
    labels, scores = [0, 0, 1, 0, 1], [0.9, 0.8, 0.7, 0.6, 0.5]
    results = [
        {"image_id": 0, "category_id": label + 1, "bbox": [x, y, 6, 6], "score": score}
        for (x, y), label, score in zip(corners, labels, scores)
    ]
    judge = COCOeval(truth, truth.loadRes(results), "bbox")
    for stage in (judge.evaluate, judge.accumulate, judge.summarize):
        stage()

    (sample,) = for_detection(open_dataset(tmp_path)["all"], ["car", "bus"])
    boxes = torch.tensor([(x, y, x + 6.0, y + 6.0) for x, y in corners])
    found = {"boxes": boxes, "labels": torch.tensor(labels), "scores": torch.tensor(scores)}
    sighting = Sighting(found, scored_objects(sample), (18, 26))
    ours = BoxScores(average_precisions([sighting], 2), ("car", "bus"), 1)
    assert ours.ap50 == pytest.approx({"car": 100, "bus": 50})
    assert ours.map == pytest.approx(100 * judge.stats[0])
