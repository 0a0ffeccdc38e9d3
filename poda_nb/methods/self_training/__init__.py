"""Self-training: learning from unlabelled target images, with a teacher that trails the model.

A segmenter follows DAFormer, and a detector 2PCNet.
"""

from dataclasses import replace

from torch import Tensor

from poda_nb.config import fields
from poda_nb.config.settings import setting
from poda_nb.data.catalogue import owner_of
from poda_nb.data.split import BONNET_ROWS, Split, without_labels
from poda_nb.errors import InputError
from poda_nb.methods import METHODS, Method
from poda_nb.methods.context import Context, TargetOptions, Training
from poda_nb.methods.self_training.daformer import DAFormer
from poda_nb.methods.self_training.teacher import teacher_of
from poda_nb.methods.self_training.two_phase import TwoPhase
from poda_nb.tasks.detect import Detector
from poda_nb.tasks.network import Batch, Network
from poda_nb.tasks.segment import Segmenter


class SelfTrainingOptions(fields.Validated):
    teacher_rate: fields.Share = setting(0.999, "What the teacher keeps of itself at each step")
    keep_teacher: bool = setting(False, "The teacher, not the student, is the adapted model")
    feature_distance: fields.Weight = setting(0.005, "Weight of DAFormer's feature distance")
    mic: bool = setting(False, "Add MIC's loss on masked images")
    bonnet: bool = setting(
        False, "Drop pseudo-labels where Cityscapes has its car's bonnet, on any data set"
    )
    warp_target: bool = setting(False, "Warp target images too, by a fixed prior")


class SelfTraining(Method):
    own_options = (TargetOptions, SelfTrainingOptions)

    def check(self, run: Context) -> None:
        head = run.task.heads.get(run.settings.model.head)
        if run.task.network is not Segmenter and not (head and head.two_stage):
            raise InputError(
                "Self-training needs a segmenter, or one of our Faster R-CNNs, whose two stages it "
                f"teaches apart. The head is {run.settings.model.head!r}."
            )
        if run.settings["warp_target"] and not run.settings.warp.is_fixed:
            raise InputError(
                "Target images have no boxes, so only the static or geometric prior can warp them."
            )

    def idle(self, run: Context) -> dict[str, str]:
        if run.task.network is not Segmenter:
            return dict.fromkeys(("feature_distance", "mic", "bonnet"), "only a segmenter uses it")
        if run.settings.model.frozen_layers == 4 or not run.backbone.widths:
            return {"feature_distance": "no published backbone is being trained"}
        return {}

    def uses_objects(self, run: Context) -> bool:
        """The feature distance is taken on objects alone."""
        return run.settings["feature_distance"] > 0 and "feature_distance" not in self.idle(run)

    def targets(self, run: Context) -> Split:
        return run.target_frames(run.settings["target_split"])

    def prepare(self, run: Context, model: Network, training: Training) -> Training:
        options = run.settings.option(SelfTrainingOptions)
        guide = run.guide if options.warp_target else None
        teacher = teacher_of(model)
        taught = replace(
            training,
            targets=without_labels(self.targets(run)),
            teacher=teacher,
            result=teacher if options.keep_teacher else None,
        )
        if isinstance(teacher, Detector):
            steps = run.settings.schedule.steps
            phases = TwoPhase(teacher, options.teacher_rate, steps, guide)

            def loss(model: Detector, batch: Batch) -> Tensor:
                return training.loss(model, batch) + phases.target_loss(model, batch)

            return replace(taught, loss=loss)

        assert isinstance(teacher, Segmenter)
        target_set = owner_of(
            run.dataset, run.settings["target_split"] or run.dataset.target_tune or ""
        )
        anchored = self.uses_objects(run)
        recipe = DAFormer(
            teacher,
            options.teacher_rate,
            run.frozen_trunk() if anchored else None,
            tuple(map(run.classes.index, run.objects)) if anchored else (),
            options.feature_distance,
            guide,
            options.mic,
            BONNET_ROWS if options.bonnet else target_set.unreliable_rows,
        )
        return replace(taught, loss=recipe.loss)


METHODS.add(SelfTraining("self-training", cacheable=False))
