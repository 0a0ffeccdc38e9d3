"""One sample type, the readers, the built-in scenes and simulated weather."""
