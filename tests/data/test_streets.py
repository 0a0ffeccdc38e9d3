import pytest
import torch

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.sample import STREET_CLASSES
from poda_nb.data.streets import CONDITIONS, render_street

SMALL = (120, 160)
BOXED = {STREET_CLASSES.index(name) for name in ("car", "pedestrian", "bicyclist", "sign")}


@pytest.fixture(scope="module")
def streets():
    return [render_street(seed, size=SMALL) for seed in range(16)]


def test_the_seed_decides_the_scene(streets):
    assert torch.equal(render_street(0, size=SMALL).image, streets[0].image)
    assert len({street.label.numpy().tobytes() for street in streets}) == len(streets)
    assert len({street.vanishing_point for street in streets}) == len(streets)


@pytest.mark.parametrize("condition", CONDITIONS[1:])
def test_a_condition_changes_only_the_image(streets, condition):
    day, other = streets[3], render_street(3, condition, SMALL)
    for field in ("label", "instances", "boxes", "box_classes", "depth"):
        assert torch.equal(getattr(day, field), getattr(other, field))
    assert day.vanishing_point == other.vanishing_point
    assert (day.image.float() - other.image.float()).abs().mean() > 10


def test_every_class_is_in_most_frames(streets):
    counts = torch.stack([street.label.flatten().bincount(minlength=11) for street in streets])
    assert counts.shape[1] == len(STREET_CLASSES)
    assert ((counts > 0).float().mean(dim=0) > 0.5).all()


def test_boxes_are_tight_on_their_instances(streets):
    for street in streets:
        assert street.instances.max() == len(street.boxes) == len(street.box_classes)
        for index, box in enumerate(street.boxes):
            mask = street.instances == index + 1
            rows, columns = mask.nonzero().T
            assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert (street.label[mask] == street.box_classes[index]).all()
        boxed = torch.isin(street.label, torch.tensor(list(BOXED)))
        assert torch.equal(boxed, street.instances > 0)


def test_depth_is_infinite_only_in_the_sky(streets):
    for street in streets:
        assert torch.equal(street.depth.isinf(), street.label == STREET_CLASSES.index("sky"))
        assert (street.depth > 0).all()


def test_the_road_recedes_to_the_vanishing_point(streets):
    for street in streets:
        rows, columns = (street.label == STREET_CLASSES.index("road")).nonzero().T
        below_horizon = rows + 0.5 - street.vanishing_point[1]
        product = (street.depth[rows, columns] * below_horizon)[below_horizon > 10]
        assert product.std() < 0.02 * product.mean()


def test_size_changes_the_resolution_but_not_the_scene(streets):
    larger = render_street(5, size=(240, 320))
    assert (larger.label[::2, ::2] == streets[5].label).float().mean() > 0.85


@pytest.mark.parametrize("size", [(64, 64), (67, 201), (199, 65)])
@pytest.mark.parametrize("condition", ["day", "night"])
def test_odd_sizes_fill_every_field(size, condition):
    street = render_street(1, condition, size)
    assert (street.image.shape, street.image.dtype) == ((3, *size), torch.uint8)
    assert (street.label.shape, street.label.dtype) == (size, torch.uint8)
    assert (street.instances.shape, street.instances.dtype) == (size, torch.int32)
    assert (street.depth.shape, street.depth.dtype) == (size, torch.float32)
    assert (street.boxes.dtype, street.box_classes.dtype) == (torch.float32, torch.int64)


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match=r"'hail'.*day, night"):
        render_street(0, "hail")
    with pytest.raises(ValueError, match="size"):
        render_street(0, size=(0, 64))


def test_the_version_is_raised_when_the_pictures_change():
    """Records follow the version. If this fails, raise it, and then write in the new figures."""
    means = [float(render_street(0, c, (90, 120)).image.float().mean()) for c in CONDITIONS]
    pinned = [128.62, 33.19, 176.74, 120.5, 177.67, 121.8, 58.2, 121.37]
    assert open_dataset("streets").version == "streets 1, weather 1"
    assert means == pytest.approx(pinned, abs=0.05)
