"""Handing out and grading the assignments, with Otter. Their solutions are not in the package."""
