"""Each experiment as a grid of settings. The first line of its docstring is its summary."""
