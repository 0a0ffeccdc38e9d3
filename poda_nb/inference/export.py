"""Exporting a saved model to ONNX, and checking the export against PyTorch."""

import logging
import operator
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from poda_nb.data.views import LONGEST_SHAPE, SMALLEST_SIDE
from poda_nb.engine.saved_model import SavedModel, read_model
from poda_nb.errors import InputError
from poda_nb.guard import claim
from poda_nb.models.heads import Features
from poda_nb.outputs import write_errors
from poda_nb.tasks.segment import Segmentation, Segmenter

OPSET = 18  # the first that resizes with antialiasing
# The largest difference allowed in a logit, as a share of the largest logit.
TOLERANCE = 1e-3
_TRACED_SHAPE = (2, 3, 521, 650)
# Unlike the traced shape in every way, to show that no size was baked in.
_CHECKED_SHAPES = ((1, 3, 270, 202), (3, 3, 45, 131))


class _WithPreprocessing(nn.Module):
    """`Segmenter.forward`, with its sizes left as arithmetic that the graph can hold."""

    def __init__(self, model: Segmenter) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        model, size, sizing = self.model, images.shape[2:], self.model.viewing.sizing
        scale: Any = sizing.scale
        if sizing.short_side:
            held_back = torch.sym_max(*size) / LONGEST_SHAPE
            scale = sizing.short_side / torch.sym_max(
                torch.sym_float(torch.sym_min(*size)), held_back
            )
        shrunk: Any = [torch.sym_max(SMALLEST_SIDE, round(side * scale)) for side in size]
        pixels = interpolate(images / 255, shrunk, mode="bilinear", antialias=True)
        logits = interpolate(model.head(Features(model.trunk(pixels))), size, mode="bilinear")
        return logits, logits.argmax(1).to(torch.uint8)


def _noise(shape: tuple[int, ...]) -> Tensor:
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, shape, generator=generator, dtype=torch.uint8)


def _size_arithmetic() -> dict[Any, Any]:
    """Python's rounding, in Python's precision, so a half falls the same way in both."""
    from onnxscript import ir, opset18

    def multiply(size: Any, factor: Any) -> Any:
        if isinstance(factor, float):
            size = opset18.Cast(size, to=ir.DataType.DOUBLE)
            exact: Any = ir.tensor(factor, ir.DataType.DOUBLE)
            factor = opset18.Constant(value=exact)
        return opset18.Mul(size, factor)

    def to_nearest(size: Any, digits: None = None) -> Any:
        return opset18.Cast(opset18.Round(size), to=ir.DataType.INT64)

    return {operator.mul: multiply, round: to_nearest}


def _traced(model: Segmenter) -> Any:
    # The exporter reports on its own internals; the check that follows judges the result.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            _WithPreprocessing(model).eval(),
            (_noise(_TRACED_SHAPE),),
            input_names=["images"],
            output_names=["logits", "mask"],
            dynamic_shapes=({0: "batch", 2: "height", 3: "width"},),
            opset_version=OPSET,
            custom_translation_table=_size_arithmetic(),
            verbose=False,
        )
    assert program is not None
    graph = program.model_proto
    for node in graph.graph.node:
        # Stack traces, which name folders of this machine.
        del node.metadata_props[:]
    return graph


@torch.no_grad()
def _largest_difference(model: Segmenter, exported: bytes) -> float:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    runtime = onnxruntime.InferenceSession(exported, options, providers=["CPUExecutionProvider"])
    differences = []
    for images in map(_noise, _CHECKED_SHAPES):
        ours = model(images / 255)
        theirs = torch.from_numpy(runtime.run(["logits"], {"images": images.numpy()})[0])
        differences.append((ours - theirs).abs().max() / ours.abs().max())
    return float(torch.stack(differences).max())


def _checked_export(saved: SavedModel) -> tuple[bytes, float]:
    saved.require(Segmentation.name)
    segmenter = saved.model("cpu", "float32")
    assert isinstance(segmenter, Segmenter)
    if saved.card.architecture.resolutions != "single":
        raise InputError(
            "An HRDA model cannot be exported: its windows depend on the image's size."
        )
    graph = _traced(segmenter)
    graph.metadata_props.add(
        key="card", value=saved.card.model_dump_json(exclude={"training_frames"})
    )
    exported = graph.SerializeToString()
    difference = _largest_difference(segmenter, exported)
    if not difference <= TOLERANCE:
        raise InputError(
            f"The export's logits differ from PyTorch's by {difference:.2g} of the largest, and "
            f"{TOLERANCE} is allowed. Nothing was written. Try upgrading torch and onnxscript."
        )
    return exported, difference


def export_onnx(model: str | Path, file: str | Path, overwrite: bool = False) -> float:
    """Write one float32 ONNX file, and return how far its logits lie from PyTorch's.

    It takes `images` (N×3×H×W uint8 RGB, any size) and gives `logits` and `mask`.
    """
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise InputError("Export needs the ONNX extra. In the clone, run: pip install -e '.[onnx]'")
    with claim([file], [model], overwrite) as draft:
        exported, difference = _checked_export(read_model(model))
        with write_errors(file):
            draft(Path(file)).write_bytes(exported)
    return difference
