"""Download all of MNIST (about 12 MB) into PODA_NB_DATA, for `colored-mnist-full`."""

import argparse
from pathlib import Path

from torchvision.datasets import MNIST

from poda_nb.locations import data_folder


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=data_folder(), help="the data folder")
    root = parser.parse_args().data
    print("MNIST is the work of LeCun and Cortes.")
    try:
        counts = [len(MNIST(root, training, download=True)) for training in (True, False)]
    except (OSError, RuntimeError) as error:
        raise SystemExit(f"MNIST could not be downloaded: {error}") from None
    print(f"{root / 'MNIST'} holds {counts[0]:,} training and {counts[1]:,} test digits.")


if __name__ == "__main__":
    main()
