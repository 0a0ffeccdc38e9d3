"""The package behind the book. Its public names are listed in `__init__.pyi`.

Each is imported on first use, so that commands which need no PyTorch start at once.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
