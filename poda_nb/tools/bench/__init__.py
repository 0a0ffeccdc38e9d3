"""Timing the default path beside a plain baseline, in one run."""
