import re
from pathlib import Path

import poda_nb

ROOMS = [
    "data",
    "settings",
    "guard",
    "models",
    "styles",
    "warp",
    "adapt",
    "inference",
    "experiments",
    "report",
    "tools",
    "cli",
]


def test_imports_point_one_way():
    package = Path(poda_nb.__file__).parent
    for level, room in enumerate(ROOMS):
        for file in [*(package / room).rglob("*.py"), *package.glob(f"{room}.py")]:
            imported = set(re.findall(r"(?:from|import) poda_nb\.(\w+)", file.read_text("utf-8")))
            assert not imported & set(ROOMS[level + 1 :]), file
