"""One training loop, the three tasks, self-training, the baselines and prediction."""
