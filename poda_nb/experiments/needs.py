"""The data sets that trials read, and whether this machine has them."""

from collections.abc import Iterator

from poda_nb.data.catalogue import find_split, owner_of
from poda_nb.data.split import Labels
from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.methods.style_bank import TARGET_PHOTO


def _splits_read(run: Run, tested: str) -> Iterator[tuple[str, Labels | None]]:
    yield run.dataset.source_train, None
    yield tested, run.task.labels
    for settings in (stage.in_effect for stage in run.stages):
        sees_targets = "target_split" in settings or settings.get("photo") == TARGET_PHOTO
        if sees_targets and (name := settings.get("target_split") or run.dataset.target_tune):
            yield name, None


class DataNeeds:
    """It opens only a split's first frame. Damage to the others is an error once work starts."""

    def __init__(self) -> None:
        self._known: dict[object, tuple[str, str]] = {}

    def of(self, run: Run, tested: str) -> list[tuple[str, str]]:
        """For each split that this score needs: its data set, and what is wrong or else ""."""
        return [self._of_split(run, *split) for split in _splits_read(run, tested)]

    def _of_split(self, run: Run, name: str, labels: Labels | None) -> tuple[str, str]:
        asked = (run.dataset.name, name, labels)
        if asked not in self._known:
            owner, problem = owner_of(run.dataset, name).name, ""
            try:
                for frame in find_split(run.dataset, name, labels).thinned(1).frames:
                    frame.fingerprint()
            except InputError as error:
                problem = str(error)
            self._known[asked] = owner, problem
        return self._known[asked]
