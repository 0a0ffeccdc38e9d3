import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchmetrics.functional.classification import multiclass_jaccard_index

from poda_nb import Run
from poda_nb.data.crops import Crops
from poda_nb.data.sample import IGNORE
from poda_nb.seeding import generator_for
from poda_nb.tasks.scores import confusion_matrix, count_scores
from poda_nb.tasks.segment import PixelScores, mean_cross_entropy


@given(st.integers(2, 19), st.integers(0, 100))
def test_miou_matches_torchmetrics(classes, seed):
    predicted, labels = torch.randint(classes, (2, 20, 30), generator=generator_for(seed))
    labels[:3] = IGNORE
    names = tuple(map(str, range(classes)))
    ours = PixelScores(confusion_matrix(predicted, labels.byte(), classes), names, 1)
    theirs = multiclass_jaccard_index(predicted, labels, classes, "macro", ignore_index=IGNORE)
    assert ours.miou == pytest.approx(100 * float(theirs), abs=1e-3)


def test_a_class_neither_present_nor_predicted_is_left_out():
    scores = PixelScores(torch.tensor([[3, 1, 0], [0, 0, 0], [0, 0, 0]]), ("a", "b", "c"), 1)
    assert math.isnan(scores.iou["c"])
    assert scores.miou == (75 + 0) / 2


def test_a_batch_with_no_labels_has_zero_loss():
    assert mean_cross_entropy(torch.randn(1, 3, 2, 2), torch.full((1, 2, 2), IGNORE)) == 0


def test_cached_points_give_the_dense_heads_logits_and_labels():
    one_crop = {"frames": 1, "crop": 96, "points": 50}
    run = Run("smoke", method="source-only", precision="float32", **one_crop)
    model, training = run.new_network().eval(), run.plain_training()
    sparse, dense = (next(r.batches(model, training)) for r in (run, run.but(copies=None)))

    columns, rows = ((sparse.features.points[0, :, 0] + 1) / 2 * 24).long().T
    expected = model.head(dense.features)[0][:, rows, columns]
    torch.testing.assert_close(model.head(sparse.features)[0, :, :, 0], expected)
    assert torch.equal(sparse.labels[0, :, 0], dense.labels[0, 4 * rows + 2, 4 * columns + 2])


@pytest.mark.parametrize("head", ["slim", "deeplab", "fpn"])
def test_heads_predict_at_an_odd_images_own_size(head):
    model = Run("smoke", head=head, scale=1.0).new_network().eval()
    assert model(torch.rand(1, 3, 71, 101)).shape == (1, 11, 71, 101)


def test_scoring_together_equals_scoring_alone():
    run = Run("smoke")
    models, frames = [run.model(), run.but(method="control").model()], run.test_frames("day-test")
    for together, model in zip(count_scores(models, frames, PixelScores), models):
        assert torch.equal(together, count_scores([model], frames, PixelScores)[0])
        assert together.sum() == sum((f.label != IGNORE).sum() for f in frames)


def test_crops_keep_labels_on_their_pixels_and_reflect_past_the_edge():
    frames = Run("smoke").source_frames.thinned(1)
    view = Crops(frames, 512, ("test",), flip=True)[0]
    image, label = view.images[0], view.labels[0]
    assert (image.shape, label.shape) == ((3, 512, 512), (512, 512))
    assert torch.equal(label[359], label[360])

    def coloured(image, label):
        return set(map(tuple, torch.cat([image, label[None]]).flatten(1).T.tolist()))

    assert coloured(image, label) == coloured(frames[0].image, frames[0].label)
