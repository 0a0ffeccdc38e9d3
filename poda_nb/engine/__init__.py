"""A run, its stages and their keys; the store; and the one training loop."""
