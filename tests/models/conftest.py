import pytest
import torch
from PIL import Image

import poda_nb
from poda_nb.data.catalogue import open_dataset


@pytest.fixture(scope="session")
def write_folder():
    """Writes splits of samples as a user's folder with colour masks."""

    def write(root, classes, splits):
        colours = [(12 * index + 10, 200 - 9 * index, 90) for index in range(len(classes))]
        palette = torch.zeros(256, 3, dtype=torch.uint8)
        palette[: len(colours)] = torch.tensor(colours)
        for split, samples in splits.items():
            for index, sample in enumerate(samples):
                pictures = {"images": sample.image.permute(1, 2, 0)}
                pictures["labels"] = palette[sample.label.long()]
                for kind, pixels in pictures.items():
                    path = root / split / kind / f"{index:04}.png"
                    path.parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(pixels.numpy()).save(path, compress_level=0)
        rows = [f"{i},{name},#{bytes(colours[i]).hex()}" for i, name in enumerate(classes)]
        (root / "classes.csv").write_text("\n".join(["id,name,color", *rows, "255,void,#000000"]))
        return root

    return write


@pytest.fixture(scope="session")
def streets():
    return open_dataset("streets")


@pytest.fixture(scope="session")
def own_folder(tmp_path_factory, write_folder, streets):
    splits = {"train": streets["day-train"].thinned(4), "val": streets["day-test"].thinned(2)}
    return write_folder(tmp_path_factory.mktemp("own") / "my frames", streets.classes, splits)


@pytest.fixture(scope="session")
def own_run(own_folder):
    return poda_nb.Adaptation("smoke", dataset=own_folder)


@pytest.fixture(scope="session")
def model_file(tmp_path_factory, own_run):
    path = tmp_path_factory.mktemp("models") / "night.safetensors"
    poda_nb.save_model(own_run, path)
    return path


@pytest.fixture(scope="session")
def source_file(tmp_path_factory, own_run):
    path = tmp_path_factory.mktemp("models") / "day.safetensors"
    poda_nb.save_model(own_run.but(method="source-only"), path)
    return path
