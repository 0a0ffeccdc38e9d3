"""The settings list names without importing what they name. These keep the two in step."""

from typing import get_args

import pytest

from poda_nb.adapt.tasks import TASKS
from poda_nb.data.catalogue import DATASETS, open_dataset
from poda_nb.inference.predict import WRITERS
from poda_nb.models.assembly import _ALL_HEADS
from poda_nb.models.backbones import BACKBONES
from poda_nb.config import fields
from poda_nb.settings.profiles import PROFILES


@pytest.mark.parametrize(
    ("field", "table"),
    [
        (fields.Backbone, BACKBONES),
        (fields.Head, _ALL_HEADS),
        (fields.Profile, PROFILES),
        (fields.Task, TASKS),
        (fields.Task, WRITERS),
    ],
)
def test_every_choice_is_implemented_and_everything_can_be_chosen(field, table):
    literal = get_args(field)[0]
    assert set(get_args(literal)) == set(table)


def test_every_data_set_opens_under_its_own_name():
    assert tuple(open_dataset(name).name for name in DATASETS) == tuple(DATASETS)
