"""Downloading a list of files, each checked against its SHA-256."""

from collections.abc import Mapping
from pathlib import Path

import pooch

from poda_nb.errors import InputError
from poda_nb.progress import progress


def download_files(base_url: str, checksums: Mapping[str, str], folder: Path) -> None:
    """Fetch what is missing or damaged. A file appears only once it is whole and correct."""
    pooch.get_logger().setLevel("WARNING")
    remote = pooch.Pooch(folder, base_url, dict(checksums), retry_if_failed=2)
    for name in progress(checksums, "Downloading"):
        try:
            remote.fetch(name)
        except (OSError, ValueError) as failure:
            raise InputError(
                f"{name} could not be downloaded: {failure}\n"
                "Finished files are kept. Run the command again to go on."
            ) from failure
