"""One training loop, the segmentation task and the baselines."""
