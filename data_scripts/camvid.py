"""Download CamVid (about 125 MB) into PODA_NB_DATA and verify it. Run it again to resume."""

import argparse
from pathlib import Path

from poda_nb.data.camvid import SOURCE_URL, camvid_checksums
from poda_nb.data.published.unpack import download_files
from poda_nb.errors import InputError
from poda_nb.locations import data_folder

TERMS = (
    "CamVid is the work of Brostow, Shotton, Fauqueur and Cipolla. We found no primary licence\n"
    "text, and its mirrors allow non-commercial use only."
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=data_folder(), help="the data folder")
    parser.add_argument("--url", default=SOURCE_URL, help="a mirror of the CamVid folder")
    options = parser.parse_args()
    print(TERMS)
    checksums = camvid_checksums()
    try:
        download_files(options.url.rstrip("/") + "/", checksums, options.data / "camvid")
    except InputError as error:
        raise SystemExit(str(error)) from None
    print(f"Verified {len(checksums)} files in {options.data / 'camvid'}.")


if __name__ == "__main__":
    main()
