"""Scoring many runs, named grids of them, `compare`, and the records."""
