"""The methods. A file in this folder adds its own to `METHODS`, and that is all it takes."""

from poda_nb.config.registry import Registry
from poda_nb.methods.method import Method

METHODS: Registry[Method] = Registry("method", __name__)

SOURCE_ONLY = METHODS.add(Method("source-only", label="source only"))
SOURCE_ONLY.adapts = False
# The same fine-tuning steps as any other method, with nothing added.
CONTROL = METHODS.add(Method("control"))
